"""PyTorch. Nothing here imports torch before a worker needs it, so that the driver starts quickly."""

from typing import TYPE_CHECKING, Any

from ... import _imports
from .config import TorchConfig
from .torch_trainer import TorchTrainer
from .train_loop_utils import enable_reproducibility, get_device, get_devices, prepare_data_loader, prepare_model

__all__ = [
    "TorchConfig",
    "TorchTrainer",
    "enable_reproducibility",
    "get_device",
    "get_devices",
    "prepare_data_loader",
    "prepare_model",
]

_AMP = "use torch.autocast and torch.amp.GradScaler"
_PREDICT = "load the model from checkpoint.as_directory() and call it"
_INSTEAD = {
    "TorchCheckpoint": "torch.save into a folder, and report Checkpoint.from_directory(folder)",
    "TorchDetectionPredictor": _PREDICT,
    "TorchPredictor": _PREDICT,
    "accelerate": _AMP,
    "backward": _AMP,
    "prepare_optimizer": _AMP,
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return _imports.attribute(__name__, name, _INSTEAD)
