"""The formulas of a whole kernel that lie outside LDS: where a workgroup's tile is, how it advances
along K, what happens at the edges, and where results go. The emitter lowers these, and the prover
holds the instructions against them.

Edges rest on the buffer range check, which covers the vector offset but may not cover soffset. So the
descriptor's base advances and its size shrinks, and a load's soffset is added to its vector offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import gcd

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.model import arguments
from ldsproof.model.arguments import MAX_SIZE, Argument
from ldsproof.model.descriptors import Descriptor, buffer_descriptor, tensor_descriptor
from ldsproof.model.dtypes import DType
from ldsproof.model.evaluate import Grid, Point
from ldsproof.model.expr import ZERO, Formula, Index, equal, index, maximum, minimum, select, total, variable
from ldsproof.model.layout import Layout, Tensor, Write
from ldsproof.model.memory import Memory
from ldsproof.model.product import Product
from ldsproof.model.targets import DS_OFFSET_LIMIT, OUT_OF_RANGE

_OUTPUTS = {"f32": ("f32", "f16", "bf16"), "f64": ("f64",), "i32": ("i32",)}


def _clamp(value: Formula, limit: Formula) -> Index:
    return maximum(minimum(value, limit), 0)


def _round_up(value: Index, multiple: int) -> Index:
    return (value + multiple - 1) // multiple * multiple


@dataclass(frozen=True)
class Stream:
    """One input tensor as a workgroup sees it. `tile` counts depths along K."""

    gemm: Gemm
    tensor: Tensor
    memory: Memory

    @cached_property
    def span(self) -> int:
        return self.gemm.product.slot(self.tensor.name).span

    @property
    def axis(self) -> int:
        return self.gemm.product.axis(self.tensor.name)

    @property
    def depth(self) -> int:
        return self.gemm.product.depth // self.span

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
        batch = self.gemm.group(2) * (arguments.batch_stride(name) // unit) * self.memory.dtype.bytes_of(unit)
        first_row = self.gemm.first_row(self.axis) // granule * granule
        return arguments.pointer(name) + batch + self.memory.offset(first_row, self.depth * index(tile))

    def _extent(self, rows: Index, k: Index) -> tuple[Index, Index]:
        """The lines, and the bits of each, that so many rows and k take up."""
        row_granule, k_granule = self.memory.granules
        strides, elements = self.memory.split(_round_up(rows, row_granule), _round_up(k, k_granule))
        return strides, elements * self.memory.dtype.bits

    def descriptor(self, tile: Formula) -> Descriptor:
        """From the tile's first element to the dword that holds the last one of its last line."""
        memory, rows = self.memory, self.gemm.rows_left(self.axis) + self.lead
        k = (
            minimum(self.k_left(0), memory.stride.hi)
            if memory.k_major
            else _clamp(self.k_left(tile), self.depth)
        )
        strides, bits = self._extent(rows, k)
        last = next(digit.step for digit in (*memory.row_digits, *memory.k_digits) if digit.strided)
        size = (strides - last) * memory.pitch + (bits + 31) // 32 * 4
        if memory.k_major:
            size -= memory.offset(0, self.depth * index(tile))
        return buffer_descriptor(self.gemm.layout.target, self.origin(tile), maximum(size, 0))

    def copy(self, write: Write, counters: Point, tile: Formula, lds: Index) -> Descriptor:
        """One TDM instruction. It is told how much of its box the tensor really has."""
        assert write.box is not None and write.source is not None
        corner = {**counters, write.box.line: 0, write.item: 0, self.gemm.layout.threads.lane: 0}
        far = {**corner, write.box.line: write.box.line.hi, write.item: write.item.hi}
        row, k = (formula.subs(corner) for formula in (write.row, write.k))
        rows, depth = (formula.subs(far) + 1 - formula.subs(corner) for formula in (write.row, write.k))
        rows_left = _clamp(self.gemm.rows_left(self.axis) - row, rows)
        lines, bits = self._extent(rows_left, _clamp(self.k_left(tile) - k, depth))
        address, valid = self.origin(tile) + write.source.subs(corner), write.active.subs(corner)
        return tensor_descriptor(write.box, valid, lds, address, self.memory.pitch, (bits + 7) // 8, lines)

    def stored_bytes(self, write: Write, counters: tuple[int, ...]) -> list[int]:
        """Which bytes of its load a store takes, in order."""
        bits, item = (
            self.memory.dtype.bits,
            write.loaded_item.subs(dict(zip(write.counters, counters, strict=True))),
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
        clipped = all(write.box for write in self.tensor.writes) and self.memory.dtype.bits >= 8
        clipped &= bool(self.tensor.writes)
        whole_lines = not self.memory.k_major and self.memory.granules[1] == 1
        return not (clipped or whole_lines or self.tensor.name == "Metadata")

    def tail_mask(self, tile: int, step: int, first_bit: int) -> Index:
        """Keeps the elements below K in the 32 bits of an operand that start at `first_bit`."""
        slot, width = self.gemm.product.slot(self.tensor.name), self.tensor.dtype.bits
        k = self.tensor.reads[0].use.k.subs({slot.tile: tile, slot.step: step})
        items = [i for i in slot.item.values if first_bit < (i + 1) * width and i * width < first_bit + 32]
        masks = []
        for run in self._runs(k, slot.item, items):
            start, stop = max(run[0] * width - first_bit, 0), min((run[-1] + 1) * width - first_bit, 32)
            left = _clamp(self.k_left(self.gemm.iteration), self.depth) - k.subs({slot.item: run[0]})
            bits = _clamp(width * left - max(first_bit - run[0] * width, 0), stop - start)
            masks.append(select(bits < 32, (1 << minimum(bits, 31)) - 1, -1) << start)
        return total(masks)

    def _runs(self, k: Index, item: Index, items: list[int]) -> Iterator[list[int]]:
        """Neighbouring items that hold neighbouring k in every lane."""
        threads = self.gemm.layout.threads
        starts = Grid([item, threads.wave, threads.lane]).table(k - item)
        return (list(run) for _, run in groupby(items, lambda i: np.ascontiguousarray(starts[i]).tobytes()))


class Gemm:
    """D = alpha * A * B^T + beta * C for one workgroup. The grid is (tiles of M, tiles of N, batch)."""

    def __init__(self, layout: Layout) -> None:
        if layout.product is None or any(tensor.memory is None for tensor in layout.tensors):
            raise Unsupported(
                "a kernel needs a TensileLite configuration; a layout file does not describe one"
            )
        self.layout = replace(layout, tail=None)  # the tail reuses the main loop's reads, and masks them
        self.product: Product = layout.product
        self.streams = {t.name: Stream(self, t, t.memory) for t in layout.tensors if t.memory}
        sums = self.product.instruction.accumulator
        self.output: DType = self.product.output if self.product.output.name in _OUTPUTS[sums.name] else sums
        self.arguments: tuple[Argument, ...] = arguments.kernel_arguments(
            layout.tensors, self.product, self.output
        )
        self.iteration = variable("iteration", MAX_SIZE // self.product.depth + 2)
        self.buffer = variable("buffer", layout.buffers.count)  # iteration % count
        self.has_tail = any(stream.needs_tail_mask for stream in self.streams.values())

    @property
    def emulates_xf32(self) -> bool:
        return (self.streams["A"].tensor.dtype.bits, self.product.instruction.types[0].name) == (32, "bf16")

    @property
    def terms(self) -> tuple[tuple[int, int], ...]:
        """The parts of src0 and src1 that are multiplied. XF32 emulation leaves out low times low."""
        return ((0, 0), (0, 1), (1, 0)) if self.emulates_xf32 else ((0, 0),)

    def group(self, axis: int) -> Index:
        count = -(-MAX_SIZE // self.product.extent[axis]) if axis < 2 else 1 << 16
        return variable(f"workgroup{'XYZ'[axis]}", min(count, 1 << 16) if axis else count)

    def first_row(self, axis: int) -> Index:
        return self.product.extent[axis] * self.group(axis)

    def rows_left(self, axis: int) -> Index:
        """Rows of this workgroup's tile that exist. The grid has no workgroup without any."""
        rows = arguments.size("MN"[axis]) - self.first_row(axis)
        return maximum(minimum(rows, self.product.extent[axis]), 1)

    def loops(self, iteration: Formula) -> Index:
        """Whether the main loop takes this tile. Where nothing needs a mask, it takes the last one too."""
        needed = self.product.depth if self.has_tail else 1
        return self.product.depth * index(iteration) < arguments.size("K") + 1 - needed

    def tail_runs(self) -> Index:
        return self.product.depth * self.iteration < arguments.size("K")

    def next_buffer(self) -> Index:
        return select(self.buffer < self.buffer.hi, self.buffer + 1, 0)

    def output_descriptor(self, name: str) -> Descriptor:
        """C has size 0 where beta is 0: it is not read then, so it may be null or hold NaN."""
        strides, element = arguments.output_strides(name, self.product, self.output), self.output.bits // 8
        elements = total(self.first_row(axis) * stride for axis, stride in enumerate(strides))
        address = arguments.pointer(name) + element * (
            elements + self.group(2) * arguments.batch_stride(name)
        )
        size = index(OUT_OF_RANGE)
        if name == "C":
            size = select(equal(self._magnitude("beta"), 0), 0, size)
        return buffer_descriptor(self.layout.target, address, size)

    def _magnitude(self, name: str) -> Index:
        """Not 0 unless the factor is zero, of either sign."""
        kind = self.product.instruction.accumulator
        bits = arguments.factor(name, kind)
        if kind.bits == 64:
            return bits % (1 << 32) | bits // (1 << 32) % (1 << 31)
        return bits if kind.name == "i32" else bits % (1 << 31)

    @property
    def exchange_places(self) -> int:
        """Partial sums that each thread can have in LDS at once."""
        return max(1, min(self.layout.lds_bytes, DS_OFFSET_LIMIT) // self._exchange_bytes)

    @property
    def _exchange_bytes(self) -> int:
        return self.layout.threads.count * self.product.instruction.accumulator.bits // 8

    @property
    def lds_bytes(self) -> int:
        return max(self.layout.lds_bytes, self._exchange_bytes * (self.product.parts > 1))

    def partner(self, part: int) -> Index:
        """For a thread with the first part of the depth, the one with another part of the same sums."""
        threads = self.layout.threads
        parts = Grid([threads.wave, threads.lane]).table(
            self.result[2].subs({self.product.result_slots[2]: 0})
        )
        return (threads.thread + int((parts.ravel() == part).argmax())) % threads.count

    def exchange_address(self, place: int, part: int = 0) -> Index:
        return place * self._exchange_bytes + self.partner(part) * (
            self.product.instruction.accumulator.bits // 8
        )

    @cached_property
    def result(self) -> tuple[Index, Index, Index]:
        return self.product.result()

    def output_offsets(self, name: str, slot: Point) -> tuple[Index, Index]:
        """Two terms whose sum is an accumulator's place in C or D, or is out of range at an edge.
        Of the threads that share a sum, the one with the first part of the depth stores it."""
        *rows, part = (formula.subs(slot) for formula in self.result)
        strides, element = arguments.output_strides(name, self.product, self.output), self.output.bits // 8
        beyond = (self.product.extent[0] * part, ZERO)
        m, n = (
            select(row + beyond[axis] < self.rows_left(axis), element * row * strides[axis], OUT_OF_RANGE)
            for axis, row in enumerate(rows)
        )
        return m, n
