from ...train.xgboost import RayTrainReportCallback as TuneReportCheckpointCallback

__all__ = ["TuneReportCheckpointCallback"]
