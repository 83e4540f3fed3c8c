"""The steps of a lazy dataset. Each can yield any chosen rows, so a rank computes little more than its own shard."""

import itertools
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import _block
from ._block import Block, Rows

ALL = range(sys.maxsize)
UNSTEADY = (
    "the dataset gave a different number of rows when it was read again, so it cannot be divided: make its filter, "
    "flat_map and map_batches keep the same rows each time, or call materialize() after them in the driver"
)


def is_prefix(rows: Rows) -> bool:
    return isinstance(rows, range) and rows.start == 0


def within(rows: Rows, start: int, count: int) -> Rows:
    """Returns those of rows that are among the count rows from start, numbered from start."""
    if isinstance(rows, range):
        return range(max(rows.start - start, 0), max(min(rows.stop - start, count), 0))
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, start + count)] - start


def select(blocks: Iterable[Block], rows: Rows) -> Iterator[Block]:
    start = 0
    for block in blocks if len(rows) else ():
        if len(local := within(rows, start, _block.size(block))):
            yield _block.take(block, local)
        start += _block.size(block)
        if start > rows[-1]:
            return


def even_sizes(count: int, parts: int) -> list[int]:
    return [count // parts + (part < count % parts) for part in range(parts)]


class Seed:
    """Is drawn when a shuffle is declared, so all ranks agree. A script's own seed gives every epoch the same order."""

    def __init__(self, seed: int | None) -> None:
        self.varies = seed is None
        self.value = secrets.randbits(64) if seed is None else seed

    def generator(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.value, epoch if self.varies else 0])


class Plan(ABC):
    def varies(self) -> bool:
        """Says whether the order of the rows depends on the epoch."""
        return False

    def count(self, epoch: int) -> int:
        return sum(map(_block.size, self.read(ALL, epoch)))

    @abstractmethod
    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        """Yields the given rows in blocks that are not empty. The rows ascend, and a range may pass the end."""

    def limited(self, limit: int) -> "Plan":
        return Slice(self, 0, limit)

    def reordered(self, seed: Seed) -> "Plan":
        starts = list(itertools.accumulate(even_sizes(self.count(0), 8)[:-1], initial=0))
        return Concat([Slice(self, a, b) for a, b in itertools.pairwise([*starts, ALL.stop])], seed)


@dataclass
class Held(Plan):
    block: Block

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        return select([self.block], rows)


@dataclass
class Indexed(Plan):
    length: int
    block_rows: int
    load: Callable[[Rows], Block]

    def count(self, epoch: int) -> int:
        return self.length

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        rows = within(rows, 0, self.length)
        for start in range(0, len(rows), self.block_rows):
            yield self.load(rows[start : start + self.block_rows])


@dataclass
class Stream(Plan):
    """Is a source that can only be read from its start."""

    blocks: Callable[[], Iterable[Block]]
    length: int | None = None

    def count(self, epoch: int) -> int:
        if self.length is None:
            self.length = super().count(epoch)
        return self.length

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        return select(self.blocks(), rows)

    def limited(self, limit: int) -> Plan:
        return Limit(self, limit)


@dataclass
class Concat(Plan):
    parts: Sequence[Plan]
    seed: Seed | None = None

    def varies(self) -> bool:
        return bool(self.seed and self.seed.varies) or any(part.varies() for part in self.parts)

    def count(self, epoch: int) -> int:
        return sum(part.count(epoch) for part in self.parts)

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        start = 0
        for index in self.seed.generator(epoch).permutation(len(self.parts)) if self.seed else range(len(self.parts)):
            part = self.parts[index]
            if not len(rows) or start > rows[-1]:
                return
            if is_prefix(rows):  # It needs no counts, which can cost a pass over the data.
                for block in part.read(rows if rows is ALL else range(len(rows) - start), epoch):
                    start += _block.size(block)
                    yield block
            else:
                count = part.count(epoch)
                if len(local := within(rows, start, count)):
                    yield from part.read(local, epoch)
                start += count

    def limited(self, limit: int) -> Plan:
        return Limit(self, limit)

    def reordered(self, seed: Seed) -> Plan:
        return self.parts[0].reordered(seed) if len(self.parts) == 1 else Concat(self.parts, seed)


@dataclass
class Step(Plan):
    parent: Plan

    def varies(self) -> bool:
        return self.parent.varies()

    def count(self, epoch: int) -> int:
        return self.parent.count(epoch)


@dataclass
class Slice(Step):
    start: int
    stop: int

    def count(self, epoch: int) -> int:
        return len(within(range(self.parent.count(epoch)), self.start, self.stop - self.start))

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        rows = within(rows, 0, self.stop - self.start)
        if isinstance(rows, range):
            return self.parent.read(range(rows.start + self.start, rows.stop + self.start), epoch)
        return self.parent.read(rows + self.start, epoch)


@dataclass
class Limit(Step):
    """Never counts its parent, which may be far longer, or endless."""

    limit: int
    length: int | None = field(default=None, init=False)

    def count(self, epoch: int) -> int:
        if self.length is None:
            self.length = Plan.count(self, epoch)
        return self.length

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        return select(self.parent.read(range(self.limit), epoch), rows)


@dataclass
class Pinned(Step):
    """Keeps one epoch's order, so that no row moves from one split to another."""

    epoch: int

    def varies(self) -> bool:
        return False

    def count(self, epoch: int) -> int:
        return self.parent.count(self.epoch)

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        return self.parent.read(rows, self.epoch)


@dataclass
class Shuffle(Step):
    """Holds the rows that it is asked for."""

    seed: Seed

    def varies(self) -> bool:
        return self.seed.varies or self.parent.varies()

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        if rows is ALL:
            blocks = list(self.parent.read(ALL, epoch))
            order = self.seed.generator(epoch).permutation(sum(map(_block.size, blocks)))
        else:
            everything = self.seed.generator(epoch).permutation(self.count(epoch))
            chosen = everything[rows.start : rows.stop] if isinstance(rows, range) else everything[rows]
            ascending = np.sort(chosen)
            blocks = list(self.parent.read(ascending, epoch))
            order = np.searchsorted(ascending, chosen)
        sizes = [_block.size(block) for block in blocks]
        if sum(sizes) != len(order):
            raise RuntimeError(UNSTEADY)
        blocks = [_block.concat(blocks)]
        blocks = [_block.take(blocks[0], order)]
        yield from _block.cut(blocks, sizes)


@dataclass
class Repartition(Step):
    blocks: int

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        *sizes, _ = even_sizes(self.count(epoch), self.blocks)
        return _block.cut(self.parent.read(rows, epoch), [*filter(None, sizes), ALL.stop])


@dataclass
class Map(Step):
    """Applies a function that gives one row for each row. start makes the function, once in a pass."""

    start: Callable[[], Callable[[Block], Iterable[Block]]]
    batch_size: int | None = None

    def batches(self, rows: Rows, epoch: int) -> Iterator[Block]:
        blocks = self.parent.read(rows, epoch)
        return _block.cut(blocks, itertools.repeat(self.batch_size)) if self.batch_size else blocks

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        apply = self.start()
        for batch in self.batches(rows, epoch):
            blocks = list(filter(_block.size, apply(batch)))
            if (count := sum(map(_block.size, blocks))) != _block.size(batch):
                raise ValueError(f"a function that must keep the number of rows made {count} of {_block.size(batch)}")
            yield from blocks

    def limited(self, limit: int) -> Plan:
        return replace(self, parent=self.parent.limited(limit))

    def reordered(self, seed: Seed) -> Plan:
        return replace(self, parent=self.parent.reordered(seed))


@dataclass
class FlatMap(Map):
    """Applies a function that gives any number of rows.

    To count is to run it on everything. That notes the rows into and out of each batch, so that later reads run only
    the batches that they need.
    """

    noted: dict[int, list[tuple[int, int]]] = field(default_factory=dict, init=False)

    def sizes(self, epoch: int) -> list[tuple[int, int]]:
        key = epoch if self.varies() else 0
        if key not in self.noted:
            apply = self.start()
            self.noted = {key: [(_block.size(b), sum(map(_block.size, apply(b)))) for b in self.batches(ALL, epoch)]}
        return self.noted[key]

    def count(self, epoch: int) -> int:
        return sum(made for _, made in self.sizes(epoch))

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        if is_prefix(rows):
            apply = self.start()
            yield from select((block for batch in self.batches(ALL, epoch) for block in apply(batch)), rows)
            return
        needed = []
        start_in = start_out = 0
        for given, made in self.sizes(epoch):
            if len(local := within(rows, start_out, made)):
                needed.append((range(start_in, start_in + given), made, local))
            start_in, start_out = start_in + given, start_out + made
        if not needed:
            return
        spans = [span for span, _, _ in needed]
        inputs: Rows = range(spans[0].start, spans[-1].stop)
        if len(inputs) != sum(map(len, spans)):
            inputs = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        apply = self.start()
        batches = _block.cut(self.parent.read(inputs, epoch), map(len, spans))
        for _, made, local in needed:
            blocks = list(apply(batch)) if (batch := next(batches, None)) else []
            if sum(map(_block.size, blocks)) != made:
                raise RuntimeError(UNSTEADY)
            yield from select(blocks, local)

    def limited(self, limit: int) -> Plan:
        return Limit(self, limit)
