from ...data_parallel_trainer import DataParallelTrainer

__all__ = ["DataParallelTrainer"]
