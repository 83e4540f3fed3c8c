"""Divides rows among ranks and into batches. Each rank works it out alone, from the number of rows."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from . import _block
from ._block import Block
from ._plan import even_sizes


def rows(count: int, rank: int, world_size: int) -> range:
    if 0 < count < world_size:
        raise ValueError(f"a dataset of {count} rows cannot be divided among {world_size} workers: use fewer workers")
    sizes = even_sizes(count, world_size)
    return range(sum(sizes[:rank]), sum(sizes[: rank + 1]))


def batch_sizes(count: int, rank: int, world_size: int, batch_size: int | None, drop_last: bool) -> Iterable[int]:
    """Returns the sizes of a rank's batches, of which every rank has the same number."""
    own = len(rows(count, rank, world_size))
    if batch_size is None:
        return [own] if own else []
    full, rest = divmod(count // world_size, batch_size)
    if drop_last or own == 0 or (rest == 0 and count % world_size == 0):
        return itertools.repeat(batch_size, full)
    if rest:
        return itertools.chain(itertools.repeat(batch_size, full), [own - full * batch_size])
    if batch_size == 1:
        raise ValueError(
            f"{count} rows cannot give {world_size} workers equal numbers of batches of 1 row: use a larger "
            f"batch_size, or drop_last=True to leave out {count % world_size} of them"
        )
    # Some ranks have one row more than their full batches hold, so every rank halves its last batch.
    return itertools.chain(itertools.repeat(batch_size, full - 1), even_sizes(own - (full - 1) * batch_size, 2))


def shuffle_locally(blocks: Iterable[Block], buffer_size: int, seed: int | None) -> Iterator[Block]:
    """Draws each row from among at least buffer_size rows, while that many are left, and holds twice that many."""
    generator = np.random.default_rng(seed)
    held: list[Block] = []
    for block in _block.cut(blocks, itertools.repeat(buffer_size)):
        pool = _block.concat([*held, block])
        order = generator.permutation(_block.size(pool))
        held = [_block.take(pool, order[:buffer_size])]
        if len(order) > buffer_size:
            yield _block.take(pool, order[buffer_size:])
    yield from held
