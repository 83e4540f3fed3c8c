"""Meetings of all ranks, which need no framework."""

from typing import Any

from ._session import _context


def barrier() -> None:
    _context().ranks.gather("a barrier")


def broadcast_from_rank_zero(data: Any) -> Any:
    context = _context()
    return context.ranks.gather("a broadcast", data if context.get_world_rank() == 0 else None)[0]
