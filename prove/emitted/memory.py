"""The formulas for global memory, held against the tensors: each access finds its element, and the range
checks let through just what the tensors have.

Emitter and prover take these formulas from one place, so a mistake in them would otherwise go unseen. What
is wanted is put in terms of single elements, and of `Memory`, which says where each one lies.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ldsproof.model.epilogue import Vector
from ldsproof.model.expr import (
    ONE,
    ZERO,
    Index,
    all_of,
    equal,
    index,
    maximum,
    minimum,
    select,
    total,
    variable,
)
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.descriptors import Descriptor, buffer_descriptor, tensor_descriptor
from ldsproof.model.hardware.targets import OUT_OF_RANGE, WORD
from ldsproof.model.layout import Write


class Wanted(NamedTuple):
    found: Index
    value: Index
    otherwise: str  # what it means if the two differ


def _descriptor(found: Descriptor, wanted: Descriptor, what: str) -> Iterator[Wanted]:
    yield Wanted(found.address, wanted.address, f"{what} does not start at the tile's first element")
    for pair in zip(found.words, wanted.words, strict=True):
        yield Wanted(*pair, f"{what} does not end with the last element that the tile has")


def _last(count: Index, granule: int) -> Index:
    """The last of so many indices, with the padding of the host."""
    return (count + granule - 1) // granule * granule - 1


def _corner(gemm: Gemm, axis: int) -> Index:
    return gemm.product.extent[axis] * gemm.order.tile[axis]


def plainly(gemm: Gemm, formula: Index) -> Index:
    """For any tiles, however the workgroup may find them."""
    tiles = zip("MNK", (*gemm.order.tile, gemm.order.k_tile(gemm.iteration)), strict=True)
    named = {
        tile: variable(f"tile{name}", tile.hi - tile.lo + 1, tile.lo)
        for name, tile in tiles
        if tile.op not in ("var", "add", "const")
    }
    result: Index = formula.xreplace(named) if named else formula
    return result


def _rows(gemm: Gemm, axis: int) -> Iterator[Wanted]:
    """So many rows from the tile's first one on, the matrix ends. No workgroup is without a row."""
    extent, size = gemm.product.extent[axis], arguments.size("MN"[axis])
    found, first = (plainly(gemm, formula) for formula in (gemm.rows_left(axis), _corner(gemm, axis)))
    few, many = variable("rows", extent, 1), variable("rows", size.hi, extent)
    for rows, count in ((few, few), (many, index(extent))):
        yield Wanted(found.subs({size: first + rows}), count, f"a tile miscounts its rows along {size.name}")


class _Input:
    def __init__(self, gemm: Gemm, stream: Stream) -> None:
        self._gemm, self._stream, self._memory = gemm, stream, stream.memory
        self._name, self._turn = stream.tensor.name, gemm.iteration
        self._span = gemm.product.slot(self._name).span
        self._axis, self._depth = gemm.product.axis(self._name), gemm.product.depth // self._span
        self._elements = (arguments.size("K") + self._span - 1) // self._span
        self._first_k = self._depth * gemm.order.k_tile(self._turn)

    def _address(self) -> Index:
        """Of the granule that the tile starts in."""
        memory, granule = self._memory, self._memory.granules[0]
        whole = next(count for count in (1, 2, 4, 8) if not count * memory.dtype.bits % 8)
        between = arguments.batch_stride(self._name) // whole * memory.dtype.bytes_of(whole)
        first_row = _corner(self._gemm, self._axis) // granule * granule
        start = arguments.pointer(self._name) + self._gemm.order.batch * between
        return start + memory.offset(first_row, self._first_k)

    def _size(self) -> Index:
        """Up to the dword of the last element. A line that runs along k goes on beyond the tile, but not
        beyond the largest stride."""
        memory, (row_granule, k_granule) = self._memory, self._memory.granules
        if memory.k_major:
            count, skipped = minimum(self._elements, memory.stride.hi), memory.offset(0, self._first_k)
        else:
            count, skipped = maximum(minimum(self._elements - self._first_k, self._depth), 0), ZERO
        rows = _corner(self._gemm, self._axis) % row_granule + self._gemm.rows_left(self._axis)
        lines, place = memory.split(_last(rows, row_granule), _last(count, k_granule))
        return maximum(lines * memory.pitch + ((place + 1) * memory.dtype.bits + 31) // 32 * 4 - skipped, 0)

    def _copy(self, write: Write) -> Iterator[Wanted]:
        """TDM must take each element of its box that the tensor has, and no byte without one."""
        assert write.box and write.source is not None
        gemm, memory, line, bits = self._gemm, self._memory, write.box.line, self._memory.dtype.bits
        found, lane = self._stream.copy(write, {}, self._turn, ZERO), {gemm.layout.threads.lane: 0}
        line_bytes, lines = (word >> 16 for word in found.words[5:7])
        valid, source = (f.subs({line: 0, write.item: 0, **lane}) for f in (write.active, write.source))
        place = self._address() + source, memory.pitch * write.line_step
        wanted = tensor_descriptor(write.box, valid, ZERO, *place, line_bytes, lines)
        yield from _descriptor(found, wanted, f"{self._name}'s TDM descriptor")
        has = all_of(
            write.row.subs(lane) <= _last(gemm.rows_left(self._axis), memory.granules[0]),
            self._first_k + write.k.subs(lane) <= _last(self._elements, memory.granules[1]),
        )
        takes_all = all_of(line < lines, (write.item + 1) * bits <= 8 * line_bytes)
        takes_more = all_of(line < lines, write.item * bits + 8 <= 8 * line_bytes)
        is_right = plainly(gemm, select(valid, select(has, takes_all, 1 - takes_more), 1))
        size, most = arguments.size("MN"[self._axis]), arguments.MAX_SIZE
        from_here = {
            size: plainly(gemm, _corner(gemm, self._axis)) + variable("rows", most, 1),
            arguments.size("K"): plainly(gemm, self._span * self._first_k)
            + variable("k_left", 4 * most, -2 * most),
        }
        yield Wanted(is_right.subs(from_here), ONE, f"TDM does not copy just what {self._name} has")

    def _is_zero_past_k(self, write: Write | None) -> bool:
        """TDM stops at any byte, and a descriptor after any line. Idle lanes leave what was there."""
        if write and write.box:
            return not self._memory.dtype.bits % 8
        is_ranged = not write or write.instruction.path != "async"
        return is_ranged and not self._memory.k_major and self._memory.granules[1] == 1

    def wanted(self) -> Iterator[Wanted]:
        gemm, stream, name, size = self._gemm, self._stream, self._name, self._size()
        descriptor, writes = (
            buffer_descriptor(gemm.layout.target, self._address(), size),
            stream.tensor.writes,
        )
        lead = _corner(gemm, self._axis) % self._memory.granules[0]
        yield Wanted(stream.lead, lead, f"{name} starts at the wrong row of its granule")
        if not writes or not all(write.box for write in writes):
            yield from _descriptor(stream.descriptor(self._turn), descriptor, f"{name}'s descriptor")
        for write in writes:
            if write.box:
                yield from self._copy(write)
            elif write.instruction.path == "async" and write.source is not None:
                yield Wanted(stream.base(self._turn).address, descriptor.address, f"{name}'s base is wrong")
                lanes = stream.bound(select(write.active, write.source, WORD // 2 - 1), {}) < size
                found = stream.loading_lanes(write, {}, self._turn)
                yield Wanted(found, lanes, f"not just the lanes within {name} load from it")
        is_masked = gemm.has_tail and stream.needs_tail_mask
        if gemm.product.depth > 1 and name != "Metadata" and not is_masked:  # any index is harmless beside 0
            is_cut = all(map(self._is_zero_past_k, writes or [None]))
            yield Wanted(ONE * is_cut, ONE, f"what lies past K in {name} is not masked")


def _output(gemm: Gemm, name: str) -> Iterator[Wanted]:
    """An offset is the sum of two terms, each of which alone can take it out of range."""
    strides, size = arguments.output_strides(name, gemm.product, gemm.output), gemm.output.bits // 8
    first = total(_corner(gemm, axis) * stride for axis, stride in enumerate(strides))
    address = arguments.pointer(name) + size * (first + gemm.order.batch * arguments.batch_stride(name))
    descriptor = buffer_descriptor(gemm.layout.target, address, OUT_OF_RANGE)
    yield from _descriptor(gemm.output_descriptor(name), descriptor, f"{name}'s descriptor")

    def along(axis: int, row: Index, part: Index) -> Index:
        is_stored = all_of(equal(part, 0), row < gemm.rows_left(axis))
        return select(is_stored, size * row * strides[axis], OUT_OF_RANGE)

    otherwise, (m, n, part) = f"an access does not reach just its element of {name}", gemm.result
    offsets = gemm.output_offsets(name, gemm.product.result_slots)
    for found, wanted in zip(offsets, (along(0, m, part), along(1, n, ZERO)), strict=True):
        yield Wanted(found, wanted, otherwise)
    end = total(size * extent * stride for extent, stride in zip(gemm.product.extent, strides, strict=True))
    yield Wanted(end <= OUT_OF_RANGE, ONE, f"a tile of {name} may not fit its descriptor")
    for store in gemm.stores:
        corner, across = gemm.store_corner(store), 1 - gemm.store_axis
        terms = along(across, corner[across], corner[2]), size * corner[gemm.store_axis]
        yield from (
            Wanted(*pair, otherwise) for pair in zip(gemm.store_offsets(name, store), terms, strict=True)
        )


def _vector(gemm: Gemm, vector: Vector) -> Iterator[Wanted]:
    """One without an axis has one element. Only the first part of K has a bias."""
    size, axis, role = vector.dtype.bits // 8, vector.axis, vector.role
    first, count = (ZERO, ONE) if axis is None else (_corner(gemm, axis), gemm.rows_left(axis))
    count = select(equal(gemm.order.part, 0), count, 0) if role == "bias" else count
    wanted = buffer_descriptor(gemm.layout.target, arguments.pointer(role) + size * first, size * count)
    yield from _descriptor(gemm.vector_descriptor(vector), wanted, f"the descriptor of {role}")
    found = gemm.vector_offset(vector, gemm.product.result_slots)
    yield Wanted(
        found, ZERO if axis is None else size * gemm.result[axis], f"{role} is read in the wrong place"
    )


def wanted(gemm: Gemm) -> Iterator[Wanted]:
    for axis in (0, 1):
        yield from _rows(gemm, axis)
    for stream in gemm.streams.values():
        yield from _Input(gemm, stream).wanted()
    for name in "CD":
        yield from _output(gemm, name)
    for vector in gemm.epilogue.vectors:
        yield from _vector(gemm, vector)
