"""The formulas of a whole kernel that lie outside LDS: its grid, its loop, and where its results go.
The emitter lowers these, and the prover holds the instructions against them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal

import numpy as np

from ldsproof.model.epilogue import Vector
from ldsproof.model.expr import ZERO, Formula, Index, equal, index, maximum, minimum, select, total, variable
from ldsproof.model.expr.evaluate import Grid
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.arguments import MAX_SIZE
from ldsproof.model.gemm.buffering import rebuffered
from ldsproof.model.gemm.order import Order
from ldsproof.model.gemm.stores import Store, widest_stores
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.hardware.descriptors import Descriptor, buffer_descriptor
from ldsproof.model.hardware.targets import DS_OFFSET_LIMIT, OUT_OF_RANGE
from ldsproof.model.layout import Layout, Read, Tensor
from ldsproof.model.placement import needed
from ldsproof.model.product import Product
from ldsproof.model.tabulate import fit


def _with_checked_reads(tensor: Tensor, layout: Layout) -> Tensor:
    """A transposing global load cannot stop at an edge. Plain loads fetch each slot from the same place."""
    read = tensor.reads[0]
    if read.instruction.path != "global" or not read.instruction.transpose or tensor.dtype.bits < 8:
        return tensor
    tile, step, item = read.use.slots
    plain = Read(
        instruction=layout.target.global_read(tensor.dtype.bits // 8),
        counters=(step, tile, item),
        base=needed(read, tensor.dtype, layout.threads).bit // 8,
        use=replace(read.use, picks=(step, tile, item), position=ZERO),
    )
    return replace(tensor, reads=(plain,))


class Gemm:
    """D = alpha * A * B^T + beta * C for one workgroup of (tiles of M, tiles of N, batch x parts of K)."""

    def __init__(self, layout: Layout) -> None:
        # The key of the input that decides how many registers a wave needs.
        self.tile_key = "MatrixInstruction" if layout.product else "tensors.A.read.repeat"
        self.notes: list[str] = []
        if layout.product is None:
            from ldsproof.model.gemm.derive import derive_gemm

            layout = derive_gemm(layout)
            self.notes += layout.notes
        assert layout.product
        # The tail reuses the main loop's reads, and masks them.
        tensors = tuple(_with_checked_reads(tensor, layout) for tensor in layout.tensors)
        self.product: Product = layout.product
        self.layout = rebuffered(replace(layout, tail=None, tensors=tensors), self.product)
        self.order = Order(layout.schedule, self.product)
        self.streams = {t.name: Stream(self, t, t.memory) for t in tensors if t.memory}
        self.epilogue = layout.schedule.epilogue
        self.output, self.factor_type = self.epilogue.types(self.product, layout.target)
        # Wide stores run along the rows of the layout's src1. To that end the sources may change places.
        self.store_axis = int(not self.product.swapped)
        self.issued, self.stores = widest_stores(
            self.product,
            layout.target,
            self.streams,
            self.store_axis,
            self.output.bits // 8,
            layout.schedule.store_width if self.order.parts == 1 else 1,
        )
        self.arguments = arguments.kernel_arguments(layout, self.product, self.output, self.factor_type)
        self.iteration = variable("iteration", MAX_SIZE // self.product.depth // self.order.parts + 2)
        self.buffer = variable("buffer", self.layout.buffers.count)  # iteration % count
        # The buffer of each copy of the loop's body.
        self.copies = tuple(map(index, self.buffer.values)) if layout.schedule.unrolled else (self.buffer,)
        self.notes += [
            f"{old.reads[0].instruction.name} has no range check, so the kernel uses plain loads"
            for old, new in zip(layout.tensors, tensors, strict=True)
            if old is not new
        ]
        if not self.epilogue.output and self.output != self.product.output:
            self.notes.append(f"the kernel writes {self.output.name}, not {self.product.output.name}")
        self.notes += self.order.notes()
        if self.layout.buffers != layout.buffers:
            taken = self.layout.buffers.count
            self.notes.append(
                f"LDS buffers: the layout has {layout.buffers.count}, and the kernel takes {taken}"
            )
        self._offset, self.output_descriptor = cache(self._offset_along), cache(self._output_descriptor)
        self._result_at = cache(self._result_of_slot)
        self.rows_left, self.store_corner = cache(self._rows_left), cache(self._store_corner)
        self.partner, self.wide_rows = cache(self._partner), cache(self._wide_rows)
        self.has_tail = any(stream.needs_tail_mask for stream in self.streams.values())

    @property
    def emulates_xf32(self) -> bool:
        return (self.streams["A"].tensor.dtype.bits, self.product.instruction.types[0].name) == (32, "bf16")

    @property
    def terms(self) -> tuple[tuple[int, int], ...]:
        """The parts of src0 and src1 that are multiplied. XF32 emulation leaves out low times low."""
        return ((0, 0), (0, 1), (1, 0)) if self.emulates_xf32 else ((0, 0),)

    def group(self, axis: int) -> Index:
        return self.order.group(axis)

    def first_row(self, axis: int) -> Index:
        return self.product.extent[axis] * self.order.tile[axis]

    def _rows_left(self, axis: int) -> Index:
        """Rows of this workgroup's tile that exist. The grid has no workgroup without any."""
        rows = arguments.size("MN"[axis]) - self.first_row(axis)
        return maximum(minimum(rows, self.product.extent[axis]), 1)

    def loops(self, iteration: Formula) -> Index:
        """Whether the main loop takes this tile. Where nothing needs a mask, it takes the last one too."""
        least = self.product.depth if self.has_tail else 1
        return self.product.depth * self.order.dealt(iteration) < arguments.size("K") + 1 - least

    def tail_runs(self) -> Index:
        return self.product.depth * self.order.dealt(self.iteration) < arguments.size("K")

    def next_buffer(self, buffer: Index) -> Index:
        if (count := self.layout.buffers.count).bit_count() == 1:
            return (buffer + 1) % count
        return select(buffer < count - 1, buffer + 1, 0)

    def _output_descriptor(self, name: str) -> Descriptor:
        strides, element = arguments.output_strides(name, self.product, self.output), self.output.bits // 8
        elements = total(self.first_row(axis) * stride for axis, stride in enumerate(strides))
        address = arguments.pointer(name) + element * (
            elements + self.order.batch * arguments.batch_stride(name)
        )
        return buffer_descriptor(self.layout.target, address, OUT_OF_RANGE)

    def vector_descriptor(self, vector: Vector) -> Descriptor:
        """It ends with the tile's last row, so that a load needs no test of the edge."""
        size, axis = vector.dtype.bits // 8, vector.axis
        first, count = (0, 1) if axis is None else (self.first_row(axis), self.rows_left(axis))
        count = self._in_first_part(count) if vector.role == "bias" else count
        return buffer_descriptor(
            self.layout.target, arguments.pointer(vector.role) + size * first, size * count
        )

    def vector_offset(self, vector: Vector, slot: tuple[Formula, ...]) -> Index:
        return ZERO if vector.axis is None else vector.dtype.bits // 8 * self._result_at(slot)[vector.axis]

    def _wide_rows(self, name: str) -> Index:
        """The rows along `store_axis` that wide accesses to C or D may reach: none unless it is contiguous
        that way, and each access starts at a whole dword."""
        strides, element = arguments.output_strides(name, self.product, self.output), self.output.bits // 8
        misfit = strides[self.store_axis] ^ 1
        if element < 4:
            steps = strides[1 - self.store_axis] | arguments.batch_stride(name)
            misfit |= arguments.pointer(name) % (1 << 32) % 4 | steps % (4 // element)
        return select(equal(misfit, 0), self.rows_left(self.store_axis), 0)

    def reach(self, stores: Sequence[Store]) -> Index:
        """The last row along `store_axis` that some stores touch in a wave. They are wide if that is below
        `wide_rows`; otherwise each of their elements is stored on its own."""
        threads = self.layout.threads
        grid = Grid([threads.wave, threads.lane])
        corners = dict.fromkeys(self.store_corner(store)[self.store_axis] for store in stores)
        last = np.max([grid.table(corner) for corner in corners], axis=(0, 2)) + len(stores[0].slots) - 1
        return fit(last, (threads.wave,))

    @cached_property
    def ignores_c(self) -> Index:
        """Where beta is 0, of either sign, C is not read: it may be null or hold NaN."""
        return equal(self._in_first_part(self._magnitude("beta")), 0)

    def _in_first_part(self, value: Formula) -> Index:
        """Of the workgroups that share a tile of D, only the first adds C and the bias."""
        return select(equal(self.order.part, 0), value, 0)

    def output_access(self, verb: Literal["load", "store"], width: int) -> tuple[str, str]:
        """The mnemonic, and its further modifier. The parts of K meet by atomics, across the whole device."""
        if verb == "load" or self.order.parts == 1:
            return self.layout.target.buffer_access(verb, width), ""
        return "buffer_atomic_add_f32", "" if self.layout.target.family == "gfx9" else "scope:SCOPE_DEV"

    def _magnitude(self, name: str) -> Index:
        kind = self.factor_type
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
        return max(self.layout.lds_bytes, self._exchange_bytes if self.product.parts > 1 else 0)

    def _partner(self, part: int) -> Index:
        """For a thread with the first part of the K tile, the one with another part of the same sums."""
        threads = self.layout.threads
        grid, first = Grid([threads.wave, threads.lane]), dict.fromkeys(self.product.result_slots, 0)
        held = list(zip(*(grid.table(f.subs(first)).ravel().tolist() for f in self.result), strict=True))
        holders = {result: thread for thread, result in enumerate(held)}
        partners = [holders.get((m, n, part), 0) for m, n, _ in held]
        distances = {partners[thread] - thread for thread, result in enumerate(held) if result[2] == 0}
        if part == 0 or len(distances) == 1:
            return (threads.thread + (distances.pop() if part else 0)) % threads.count
        return fit(np.reshape(partners, grid.shape), grid.variables)

    def exchange_address(self, place: int, part: int = 0) -> Index:
        return place * self._exchange_bytes + self.partner(part) * (
            self.product.instruction.accumulator.bits // 8
        )

    @cached_property
    def result(self) -> tuple[Index, Index, Index]:
        return self.issued.result()

    def _result_of_slot(self, slot: tuple[Formula, ...]) -> tuple[Index, ...]:
        point = dict(zip(self.product.result_slots, slot, strict=True))
        return tuple(formula.subs(point) for formula in self.result)

    def output_offsets(self, name: str, slot: tuple[Formula, ...]) -> tuple[Index, Index]:
        """Two terms whose sum is an accumulator's place in C or D, or is out of range at an edge.
        Of the threads that share a sum, the one with the first part of the K tile stores it."""
        m, n, part = self._result_at(slot)
        return self._offset(name, 0, m, part), self._offset(name, 1, n, ZERO)

    def _store_corner(self, store: Store) -> tuple[Index, ...]:
        """The row, the column and the part of the K tile of the first element of a lane's wide store."""
        corner = list(self._result_at(store.slots[0]))
        if store.distance:
            upper = self.layout.threads.lane // store.distance % 2
            corner[self.store_axis] += upper * (store.leap - len(store.slots) // 2)
        return tuple(corner)

    def store_offsets(self, name: str, store: Store) -> tuple[Index, Index]:
        """Across the store, where there may be an edge, and along it."""
        corner, across = self.store_corner(store), 1 - self.store_axis
        along = self.output.bits // 8 * corner[self.store_axis]
        return self._offset(name, across, corner[across], corner[2]), along

    def _offset_along(self, name: str, axis: int, row: Index, part: Index) -> Index:
        stride = arguments.output_strides(name, self.product, self.output)[axis]
        stored = row + self.product.extent[axis] * part < self.rows_left(axis)
        return select(stored, self.output.bits // 8 * row * stride, OUT_OF_RANGE)
