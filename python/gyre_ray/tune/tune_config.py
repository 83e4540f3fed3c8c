import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from .. import _lacking
from .._metrics import sign
from .schedulers import FIFOScheduler
from .search import BasicVariantGenerator


@dataclass
class TuneConfig:
    mode: str | None = None
    metric: str | None = None
    search_alg: BasicVariantGenerator | str | None = None  # the text is "random" or "tpe"
    scheduler: FIFOScheduler | None = None
    num_samples: int = 1  # -1 for as many as the time allows
    max_concurrent_trials: int | None = None
    time_budget_s: float | timedelta | None = None
    reuse_actors: bool = False
    trial_name_creator: Callable[[Any], str] | None = None
    trial_dirname_creator: Callable[[Any], str] | None = None

    def __post_init__(self) -> None:
        if self.mode is not None:
            sign(self.mode)
        if not isinstance(self.scheduler, FIFOScheduler | None):
            raise TypeError(_lacking.describe(f"scheduler {self.scheduler!r}", "use one of ray.tune.schedulers"))
        if not isinstance(self.search_alg, BasicVariantGenerator | None) and self.search_alg not in ("random", "tpe"):
            raise TypeError(_lacking.describe(f"search_alg {self.search_alg!r}", 'give "random" or "tpe"'))
        if self.num_samples < 1 and self.num_samples != -1:
            raise ValueError(f"num_samples is {self.num_samples}; it must be at least 1, or -1")
        if (self.search_alg == "tpe" or self.schedule.settings()) and None in self.objective:
            raise ValueError("the scheduler or search algorithm needs a metric and a mode; give them to TuneConfig")

    @property
    def schedule(self) -> FIFOScheduler:
        return self.scheduler or FIFOScheduler()

    @property
    def objective(self) -> tuple[str | None, str | None]:
        """Returns the metric and the mode. With only a mode, the metric is the number that the function returns."""
        mode = self.schedule.mode or self.mode
        return self.schedule.metric or self.metric or mode and "_metric", mode

    @property
    def concurrency(self) -> int | None:
        return self.max_concurrent_trials or getattr(self.search_alg, "max_concurrent", None)

    @property
    def seconds(self) -> float:
        budget = self.time_budget_s
        return budget.total_seconds() if isinstance(budget, timedelta) else budget or 0

    def draw_seed(self) -> int:
        """Follows numpy's global generator, as Ray's search does, so a script that seeds that repeats its search."""
        if (given := getattr(self.search_alg, "random_state", None)) is not None:
            return int(given) % 2**63
        return int(sys.modules["numpy"].random.randint(2**31)) if "numpy" in sys.modules else random.getrandbits(63)
