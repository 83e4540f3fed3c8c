"""How many workers a trainer has, and how they share its data."""

from dataclasses import dataclass
from typing import Any

from .. import _lacking

_PLACEMENTS = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")


@dataclass
class ScalingConfig:
    num_workers: int | tuple[int, int] = 1  # or the least and the most
    use_gpu: bool = False
    resources_per_worker: dict[str, float] | None = None
    placement_strategy: str = "PACK"
    accelerator_type: str | None = None
    trainer_resources: dict[str, float] | None = None
    label_selector: Any = None
    use_tpu: bool = False
    topology: str | None = None

    def __post_init__(self) -> None:
        _lacking.arguments("ScalingConfig", use_tpu=self.use_tpu, topology=self.topology)
        _lacking.arguments(
            "ScalingConfig",
            "start the nodes with --resources, and ask for that in resources_per_worker",
            label_selector=self.label_selector,
        )
        if any((self.trainer_resources or {}).values()):
            _lacking.arguments("ScalingConfig", trainer_resources=self.trainer_resources)

    @property
    def bounds(self) -> tuple[int, int]:
        count = self.num_workers
        least, most = count if isinstance(count, tuple | list) else (count, count)
        if not 1 <= least <= most:
            raise ValueError(f"num_workers is {count}; it must be at least 1, or a pair of the least and the most")
        return int(least), int(most)

    @property
    def resources(self) -> dict[str, float]:
        """Returns what each worker needs. As on Ray, one with a GPU takes no CPU unless it asks."""
        given = self.resources_per_worker
        each = {"CPU": float(given is None and not self.use_gpu), "GPU": float(self.use_gpu), **(given or {})}
        if self.use_gpu != (each["GPU"] > 0):
            raise ValueError(f"use_gpu is {self.use_gpu}, but resources_per_worker asks for {each['GPU']:g} GPUs")
        if self.accelerator_type:
            each[f"accelerator_type:{self.accelerator_type}"] = 0.001
        return each

    def request(self) -> dict[str, Any]:
        if self.placement_strategy not in _PLACEMENTS:
            raise ValueError(f"placement_strategy is {self.placement_strategy!r}; it must be one of {_PLACEMENTS}")
        return {
            "min_workers": self.bounds[0],
            "num_workers": self.bounds[1],
            "entrypoint_resources": self.resources,
            "placement": self.placement_strategy.lower(),
        }


@dataclass
class DataConfig:
    datasets_to_split: str | list[str] = "all"  # each worker gets the whole of the others
    # These tune Ray's own execution.
    execution_options: Any = None
    enable_shard_locality: bool = True

    def __post_init__(self) -> None:
        if self.datasets_to_split != "all" and not isinstance(self.datasets_to_split, list):
            raise TypeError(f'datasets_to_split is {self.datasets_to_split!r}; it must be "all" or a list of names')

    def splits(self, name: str) -> bool:
        return self.datasets_to_split == "all" or name in self.datasets_to_split
