"""In which order a kernel takes its work: the tiles of D among workgroups, and the K tiles within one.

Any permutation gives the same sums, so these only serve the caches. None divides by a run-time value.
Four workgroups along M by two along N, numbered as they are launched, take these tiles:

    as launched     strips for 2 chiplets     bands of 2     strips, then bands
      0   4               0   4                 0   1             0   2
      1   5               2   6                 2   3             1   3
      2   6               1   5                 4   5             4   6
      3   7               3   7                 6   7             5   7
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ldsproof.model.expr import ZERO, Formula, Index, index, maximum, minimum, select, variable
from ldsproof.model.gemm import arguments
from ldsproof.model.layout import Schedule
from ldsproof.model.product import Product
from ldsproof.model.rounding import ceil_div

_MOST_GROUPS = 1 << 16  # along y and z
_WIDEST_BAND, _MOST_CHIPLETS, _MOST_STARTS = 16, 32, 64
_STAGGER_MAPPINGS = range(5)


def _power_of_two(asked: int, most: int) -> int:
    return 1 << min(max(asked, 1), most).bit_length() - 1


class Order:
    def __init__(self, schedule: Schedule, product: Product) -> None:
        self._schedule, self._extent, self._depth = schedule, product.extent, product.depth
        self.band = _power_of_two(schedule.band, _WIDEST_BAND)
        self.chiplets = _power_of_two(schedule.chiplets, _MOST_CHIPLETS)
        self.parts = schedule.epilogue.parts
        self.batch, self.part = self.group(2) // self.parts, self.group(2) % self.parts
        self.starts = _power_of_two(schedule.starts, _MOST_STARTS) if self.parts == 1 else 1
        self._mapping = schedule.start_mapping if schedule.start_mapping in _STAGGER_MAPPINGS else 0

    def notes(self) -> Iterator[str]:
        schedule = self._schedule
        for key, asked, taken in (
            ("WorkGroupMapping", schedule.band, self.band),
            ("WorkGroupMappingXCC", schedule.chiplets, self.chiplets),
            ("StaggerU", schedule.starts, self.starts),
            ("StaggerUMapping", schedule.start_mapping, self._mapping),
        ):
            if asked != taken:
                yield f"the kernel takes {key} {asked} as {taken}"

    def group(self, axis: int) -> Index:
        count = ceil_div(arguments.MAX_SIZE, self._extent[axis]) if axis < 2 else _MOST_GROUPS
        return variable(f"workgroup{'XYZ'[axis]}", min(count, _MOST_GROUPS) if axis else count)

    def _tiles(self, axis: int) -> Index:
        return (arguments.size("MN"[axis]) + self._extent[axis] - 1) // self._extent[axis]

    def strip_row(self) -> Index:
        """Workgroups go to the chiplets in turn. Within a column, those of each chiplet take a strip of
        neighbouring rows. The rows that are left over stay as they are."""
        x, y, down, count = self.group(0), self.group(1), self._tiles(0), self.chiplets
        share, chiplet = down // count, (x + y * (down % count)) % count
        return select(x // count < share, share * chiplet + x // count, x) if count > 1 else x

    def banded(self, row: Index) -> tuple[Index, Index]:
        """Within each whole band, workgroups go along N first."""
        column, band = self.group(1), self.band
        if band == 1:
            return row, column
        first, serial = column // band * band, column % band * self._tiles(0) + row
        is_whole = (first + band - 1) * self._extent[1] < arguments.size("N")
        return select(is_whole, serial // band, row), select(is_whole, first + serial % band, column)

    @cached_property
    def tile(self) -> tuple[Index, Index]:
        """The workgroup's tile of D. The minimum only narrows the range of the formula."""
        row, column = self.banded(self.strip_row())
        return minimum(row, self.group(0).hi), column

    @property
    def whole_tiles(self) -> Index:
        """Along K."""
        return arguments.size("K") // self._depth

    def _picked(self, mask: Index) -> Index:
        """The number of the workgroup's start along K, as StaggerUMapping says."""
        (row, column), batch, count = self.tile, self.batch, self.starts
        serial = row + self._tiles(0) % count * (column + self._tiles(1) % count * batch)
        return (row & mask, column & mask, batch & mask, serial & mask, mask)[self._mapping]

    @cached_property
    def start(self) -> Index:
        """The first K tile. The starts are halved until the whole tiles have room for them all."""
        mask, stride = ZERO, self._schedule.start_stride
        for count in (2 << n for n in range(self.starts.bit_length() - 1)):
            mask = select(self.whole_tiles < count * stride, mask, count - 1)
        return ZERO if mask is ZERO else self._picked(mask) * stride

    def dealt(self, turn: Formula) -> Index:
        """The K tile that falls to the workgroup, where those that share a tile of D take them in turn."""
        return self.parts * index(turn) + self.part

    def k_tile(self, turn: Formula) -> Index:
        """The whole tiles are taken from `start` on, and round. What lies beyond them keeps its place."""
        turn, count = index(turn), self.whole_tiles
        if self.start is ZERO:
            return self.dealt(turn)
        shift = select(turn < count - self.start, self.start, select(turn < count, self.start - count, 0))
        return maximum(turn + shift, 0)  # which only narrows the range of the formula

    def fixed_parts(self) -> tuple[Index, ...]:
        """All that the loop needs of these formulas."""
        return (*self.tile, *(() if self.start is ZERO else (self.start, self.whole_tiles)))
