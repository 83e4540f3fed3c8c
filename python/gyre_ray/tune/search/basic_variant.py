from dataclasses import dataclass
from typing import Any

from ... import _lacking


@dataclass
class BasicVariantGenerator:
    """Random and grid search. A seed repeats its draws, which are not those that Ray makes with that seed."""

    points_to_evaluate: Any = None
    max_concurrent: int = 0
    constant_grid_search: bool = False
    random_state: int | None = None

    def __post_init__(self) -> None:
        _lacking.arguments(
            "BasicVariantGenerator",
            "list the values with tune.grid_search",
            points_to_evaluate=self.points_to_evaluate,
            constant_grid_search=self.constant_grid_search,
        )
        if not isinstance(self.random_state, int | None):
            raise TypeError("random_state must be a whole number")
