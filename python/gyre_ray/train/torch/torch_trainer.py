from collections.abc import Callable
from typing import Any

from ..data_parallel_trainer import DataParallelTrainer
from .config import TorchConfig


class TorchTrainer(DataParallelTrainer):
    """Runs a function on each worker, in a process group of torch.distributed. options are DataParallelTrainer's."""

    def __init__(
        self,
        train_loop_per_worker: Callable[..., Any],
        *,
        torch_config: TorchConfig | None = None,
        **options: Any,
    ) -> None:
        super().__init__(train_loop_per_worker, backend_config=torch_config or TorchConfig(), **options)
