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
        _session.report({**metrics[0], **({CHECKPOINT_PATH_KEY: checkpoint.path} if checkpoint else {})}, None)
