"""One input tensor as a workgroup sees it: where its tile is, how that advances along K, and its edges.

Edges rest on the buffer range check, which covers the vector offset but may not cover soffset. So the
descriptor's base advances and its size shrinks, and a load's soffset is added to its vector offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby
from math import gcd
from typing import TYPE_CHECKING

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.model.expr import ZERO, Formula, Index, index, maximum, minimum, select, total
from ldsproof.model.expr.evaluate import Grid, Point
from ldsproof.model.gemm import arguments
from ldsproof.model.hardware.descriptors import Descriptor, buffer_descriptor, tensor_descriptor
from ldsproof.model.layout import Tensor, Write
from ldsproof.model.memory import Memory

if TYPE_CHECKING:
    from ldsproof.model.gemm.workgroup import Gemm

_BEYOND_ANY_SIZE = (1 << 31) - 1


def _clamp(value: Formula, limit: Formula) -> Index:
    return maximum(minimum(value, limit), 0)


def _round_up(value: Index, multiple: int) -> Index:
    return (value + multiple - 1) // multiple * multiple


class Stream:
    """`tile` counts K tiles along K, and `turn` in the order in which the workgroup takes them."""

    def __init__(self, gemm: Gemm, tensor: Tensor, memory: Memory) -> None:
        self.gemm, self.tensor, self.memory = gemm, tensor, memory
        self.descriptor, self._mask = cache(self._descriptor), cache(self._mask_of)

    @cached_property
    def span(self) -> int:
        return self.gemm.product.slot(self.tensor.name).span

    @property
    def axis(self) -> int:
        return self.gemm.product.axis(self.tensor.name)

    @property
    def depth(self) -> int:
        return self.gemm.product.depth // self.span

    @property
    def is_asynchronous(self) -> bool:
        return any(write.instruction.path == "async" for write in self.tensor.writes)

    @property
    def alignment_bytes(self) -> int:
        """Of the tensor's address and strides. Below a dword, what a load does depends on the driver.
        An asynchronous load takes all of its bytes or none, so memory is read up to a multiple of this."""
        widths = (w.instruction.width for w in self.tensor.writes if w.instruction.path == "async")
        return max((4, *widths))

    @cached_property
    def lead(self) -> Index:
        return self.gemm.first_row(self.axis) % self.memory.granules[0]

    def bound(self, formula: Index, counters: Point) -> Index:
        """A formula of the layout for one instruction of this workgroup."""
        leads = {v: self.lead // unit for unit, v in self.tensor.lead.linear()[0]}
        return formula.subs({**counters, **leads})

    def k_left(self, tile: Formula) -> Index:
        return (arguments.size("K") + self.span - 1) // self.span - self.depth * index(tile)

    def origin(self, tile: Formula) -> Index:
        """The address of the tile's first element: this is the pointer advance."""
        name, granule = self.tensor.name, self.memory.granules[0]
        unit = 8 // gcd(self.memory.dtype.bits, 8)  # elements in a whole number of bytes
        batch = (
            self.gemm.order.batch * (arguments.batch_stride(name) // unit) * self.memory.dtype.bytes_of(unit)
        )
        first_row = self.gemm.first_row(self.axis) // granule * granule
        return arguments.pointer(name) + batch + self.memory.offset(first_row, self.depth * index(tile))

    def _extent(self, rows: Index, k: Index) -> tuple[Index, Index]:
        """The lines, and the bits of each, that so many rows and k take up."""
        row_granule, k_granule = self.memory.granules
        strides, elements = self.memory.split(_round_up(rows, row_granule), _round_up(k, k_granule))
        return strides, elements * self.memory.dtype.bits

    def _descriptor(self, turn: Formula) -> Descriptor:
        tile = self.gemm.order.k_tile(turn)
        return buffer_descriptor(self.gemm.layout.target, self.origin(tile), self._size(tile))

    def _size(self, tile: Formula) -> Index:
        """From the tile's first element to the dword that holds the last one of its last line."""
        memory, rows = self.memory, self.gemm.rows_left(self.axis) + self.lead
        k = (
            minimum(self.k_left(0), memory.stride.hi)
            if memory.k_major
            else _clamp(self.k_left(tile), self.depth)
        )
        strides, bits = self._extent(rows, k)
        size = (strides - memory.strided_step) * memory.pitch + (bits + 31) // 32 * 4
        if memory.k_major:
            size -= memory.offset(0, self.depth * index(tile))
        return maximum(size, 0)

    def base(self, turn: Formula) -> Descriptor:
        """The two scalar registers from which an asynchronous load counts its offset."""
        return Descriptor((ZERO, ZERO), self.origin(self.gemm.order.k_tile(turn)))

    def loading_lanes(self, write: Write, counters: Point, turn: Formula) -> Index:
        """EXEC of an asynchronous load. It has no range check, so lanes beyond the tensor are idle."""
        assert write.source is not None
        offset = select(write.active, write.source, _BEYOND_ANY_SIZE)
        return self.bound(offset, counters) < self._size(self.gemm.order.k_tile(turn))

    def copy(self, write: Write, counters: Point, turn: Formula, lds: Index) -> Descriptor:
        """One TDM instruction. It is told how much of its box the tensor really has."""
        assert write.box is not None and write.source is not None
        tile = self.gemm.order.k_tile(turn)
        corner = {**counters, write.box.line: 0, write.item: 0, self.gemm.layout.threads.lane: 0}
        far = {**corner, write.box.line: write.box.line.hi, write.item: write.item.hi}
        row, k = (formula.subs(corner) for formula in (write.row, write.k))
        rows, depth = (formula.subs(far) + 1 - formula.subs(corner) for formula in (write.row, write.k))
        rows_left = _clamp(self.gemm.rows_left(self.axis) - row, rows)
        lines, bits = self._extent(rows_left, _clamp(self.k_left(tile) - k, depth))
        address, valid = self.origin(tile) + write.source.subs(corner), write.active.subs(corner)
        pitch, lines = self.memory.pitch * write.line_step, (lines + write.line_step - 1) // write.line_step
        return tensor_descriptor(write.box, valid, lds, address, pitch, (bits + 7) // 8, lines)

    def stored_bytes(self, write: Write, counters: tuple[int, ...]) -> list[int]:
        """Which bytes of its load a store takes, in order."""
        bits, item = (
            self.memory.dtype.bits,
            write.loaded_item.subs(write.at(counters)),
        )
        if item.variables - {write.item}:
            raise Unsupported(f"{self.tensor.name}: the lanes of a wave would store from different registers")
        positions = Grid([write.item]).table(item).tolist()
        if bits % 8 == 0:
            return [position * bits // 8 + byte for position in positions for byte in range(bits // 8)]
        if positions != list(range(positions[0], positions[-1] + 1)) or positions[0] * bits % 8:
            raise Unsupported(
                f"{self.tensor.name}: storing {bits}-bit elements one by one is not implemented"
            )
        return list(range(positions[0] * bits // 8, (positions[-1] + 1) * bits // 8))

    @cached_property
    def needs_tail_mask(self) -> bool:
        """Whether what lies beyond K can reach the registers. Any sparse index is harmless beside zeros."""
        if self.gemm.product.depth == 1:  # K is never ragged
            return False
        clipped = all(write.box for write in self.tensor.writes) and self.memory.dtype.bits >= 8
        clipped &= bool(self.tensor.writes)
        whole_lines = not self.memory.k_major and self.memory.granules[1] == 1
        whole_lines &= not self.is_asynchronous  # its idle lanes leave in LDS what was there
        return not (clipped or whole_lines or self.tensor.name == "Metadata")

    def tail_mask(self, tile: int, step: int, first_bit: int) -> Index:
        """Keeps the elements below K in the 32 bits of an operand that start at `first_bit`."""
        use = self.tensor.reads[0].use
        return self._mask(use.k.subs({use.slots[0]: tile, use.slots[1]: step}), first_bit)

    def _mask_of(self, k: Index, first_bit: int) -> Index:
        slot, width = self.gemm.product.slot(self.tensor.name), self.tensor.dtype.bits
        items = [i for i in slot.item.values if first_bit < (i + 1) * width and i * width < first_bit + 32]
        masks = []
        for run in self._runs(k, slot.item, items):
            start, stop = max(run[0] * width - first_bit, 0), min((run[-1] + 1) * width - first_bit, 32)
            left = _clamp(self.k_left(self.gemm.order.dealt(self.gemm.iteration)), self.depth) - k.subs(
                {slot.item: run[0]}
            )
            bits = maximum(width * left - max(first_bit - run[0] * width, 0), 0)
            bits = bits if stop - start == 32 else minimum(bits, stop - start)
            masks.append(select(bits < 32, (1 << minimum(bits, 31)) - 1, -1) << start)
        return total(masks)

    def _runs(self, k: Index, item: Index, items: list[int]) -> Iterator[list[int]]:
        """Neighbouring items that hold neighbouring k in every lane."""
        threads = self.gemm.layout.threads
        starts = Grid([item, threads.wave, threads.lane]).table(k - item)
        return (list(run) for _, run in groupby(items, lambda i: np.ascontiguousarray(starts[i]).tobytes()))
