from typing import Any

from ... import _session
from ..._checkpoint import Checkpoint
from ...train._run import TrainRunContext, UserCallback

CHECKPOINT_PATH_KEY = "checkpoint_path"


class TuneReportCallback(UserCallback):
    """Passes the reports of a trainer that runs inside a trial on to the search."""

    def __init__(self) -> None:
        _session.session()

    def after_report(
        self, run_context: TrainRunContext, metrics: list[dict[str, Any]], checkpoint: Checkpoint | None
    ) -> None:
        row, trial = dict(metrics[0]), _session.session()
        if trial.reports < run_context.resumed_reports:  # so that a scheduler compares like with like after a restore
            trial.reports = run_context.resumed_reports
            row.setdefault("training_iteration", trial.reports + 1)
        if checkpoint:
            row[CHECKPOINT_PATH_KEY] = checkpoint.path
        _session.report(row, None)
