"""The plain images of a layout file's tensor: the starting points to which an arrangement is applied.

The first is the tile itself, line after line, which follows from `row` and `k` alone and so forgets any
swizzle, pad or mistake in the addresses. The second is the addresses as they are, for tensors that are
no plain tile: copies, blocks, or elements with gaps between them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from ldsproof.model.expr import ZERO, Index, total
from ldsproof.model.expr.evaluate import Array, Point, domain_size
from ldsproof.model.layout import Access, Layout, Read, Tensor, Write
from ldsproof.model.placement import address, footprint_bytes
from ldsproof.model.product import Threads
from ldsproof.offsets import Issued
from ldsproof.solve.traffic import Requests, Traffic


@dataclass(frozen=True)
class Placed:
    """A tensor where its layout file has it. Of a family, the first and the last member are looked at."""

    layout: Layout
    tensor: Tensor

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.tensor.writes, *self.tensor.reads)

    @cached_property
    def members(self) -> Sequence[Point]:
        variables = self.layout.parameter_variables
        return [{v: v.lo for v in variables}, {v: v.hi for v in variables}] if variables else [{}]

    def requests(self, access: Access, formula: Index, member: Point) -> Requests:
        """`formula` in each lane of each instruction."""
        issued, lanes = Issued(access, self.layout.threads), self.layout.threads.wave_size
        values, active = (
            issued.everywhere(f.subs(member)).reshape(-1, lanes) for f in (formula, access.active)
        )
        return Requests(access.instruction, values.astype(np.int64), active != 0)

    def values(self, access: Access, formula: Index) -> Array:
        """Those of the active lanes, in the last member."""
        found = self.requests(access, formula, self.members[-1])
        return np.asarray(found.offsets[found.active] if found.active.any() else found.offsets)

    @cached_property
    def origin(self) -> Index:
        """The part of the addresses that only moves the tensor from one member of a family to another."""
        terms, _ = address(self.tensor.writes[0], self.layout.threads).linear()
        return total(c * term for c, term in terms if term.variables <= self.members[-1].keys())

    def relative_address(self, access: Access) -> Index:
        return address(access, self.layout.threads) - self.origin

    @cached_property
    def span(self) -> range:
        """The bytes from the first that is written to the last, counted from `origin`."""
        starts = [(self.values(write, self.relative_address(write)), write) for write in self.tensor.writes]
        first = min(int(values.min()) for values, _ in starts)
        return range(first, max(int(values.max()) + footprint_bytes(write) for values, write in starts))


@dataclass(frozen=True)
class Tile:
    """Lines of `length` elements, which run along k or along the rows. `first` is (line, element)."""

    along: str
    first: tuple[int, int]
    length: int


@dataclass(frozen=True)
class Image:
    placed: Placed
    offsets: Mapping[Access, Index]  # of each lane's payload; for a direct load, the slot that it fills
    size: int
    tile: Tile | None = None

    @property
    def line_bytes(self) -> int | None:
        return self.placed.tensor.dtype.bytes_of(self.tile.length) if self.tile else None

    def traffic(self) -> Traffic:
        placed = self.placed
        return Traffic(
            placed.requests(*entry, member) for entry in self.offsets.items() for member in placed.members
        )


def plain_images(placed: Placed) -> list[Image]:
    """The smaller comes first."""
    return sorted([*_tile_image(placed), _address_image(placed)], key=lambda image: image.size)


def _address_image(placed: Placed) -> Image:
    box = next((write.box for write in placed.tensor.writes if write.box and write.box.pad_bytes), None)

    def unpadded(offset: Index) -> Index:
        return offset - offset // (box.pad_interval + box.pad_bytes) * box.pad_bytes if box else offset

    offsets = {a: unpadded(placed.relative_address(a) - placed.span.start) for a in placed.accesses}
    return Image(placed, offsets, unpadded(ZERO + len(placed.span) - 1).lo + 1)


def _direction(tensor: Tensor) -> str:
    """Along which index the elements of one payload lie."""
    for write in tensor.writes:
        if not write.item.is_fixed:
            return "row" if write.item in write.row.variables else "k"
    read = tensor.reads[0]
    return "row" if (read.use.position in read.use.row.variables) != bool(read.instruction.transpose) else "k"


def _tile_image(placed: Placed) -> Iterator[Image]:
    tensor, along = placed.tensor, _direction(placed.tensor)

    def line_and_element(row: Index, k: Index) -> tuple[Index, Index]:
        return (row, k) if along == "k" else (k, row)

    lines, elements = (
        np.concatenate([placed.values(w, line_and_element(*end)[axis]).ravel() for w, end in _ends(tensor)])
        for axis in (0, 1)
    )
    first = int(lines.min()), int(elements.min())
    tile = Tile(along, first, int(elements.max()) - first[1] + 1)
    size = (int(lines.max()) - first[0] + 1) * tensor.dtype.bytes_of(tile.length)
    if tile.length * tensor.dtype.bits % 8 or size > placed.layout.lds_bytes:
        return
    offsets = dict(_slots(placed, size))
    for access in placed.accesses:
        line, element = line_and_element(*_first_element(access, placed.layout.threads.lane))
        plain = ((line - first[0]) * tile.length + element - first[1]) * tensor.dtype.bits // 8
        offsets.setdefault(access, plain)
    yield Image(placed, offsets, size, tile)


def _ends(tensor: Tensor) -> Iterator[tuple[Write, tuple[Index, Index]]]:
    """The (row, k) of the first and of the last element of each write."""
    for write in tensor.writes:
        within = (write.item, *([write.box.line] if write.box else []))
        for end in ({v: v.lo for v in within}, {v: v.hi for v in within}):
            yield write, (write.row.subs(end), write.k.subs(end))


def _slots(placed: Placed, size: int) -> Iterator[tuple[Access, Index]]:
    """Direct loads keep their places if those fill the tile without gaps. Else they follow one another."""
    threads, done = placed.layout.threads, 0
    for write in placed.tensor.writes:
        if write.instruction.path != "direct":
            continue
        steps = [prod(len(v.values) for v in write.counters[n + 1 :]) for n in range(len(write.counters))]
        turn = total(step * counter for step, counter in zip(steps, write.counters, strict=True))
        following = done + write.instruction.lane_bytes * (threads.thread + threads.count * turn)
        done += write.instruction.lane_bytes * threads.count * domain_size(write.counters)
        stays = len(placed.span) == size and threads.lane not in write.base.variables
        yield write, placed.relative_address(write) - placed.span.start if stays else following


def _first_element(access: Access, lane: Index) -> tuple[Index, Index]:
    """The (row, k) of the element at a lane's address."""
    if isinstance(access, Write):
        first = dict.fromkeys((access.item, *([access.box.line] if access.box else [])), 0)
        return access.row.subs(first), access.k.subs(first)
    assert isinstance(access, Read)
    use = access.use
    place = {use.position: ZERO} if access.instruction.transpose is None else _receiver(access, lane)
    return use.row.subs(place), use.k.subs(place)


def _receiver(read: Read, lane: Index) -> dict[Index, Index]:
    """The lane and item that get the first element which `lane` reads. Transposing only moves bits."""
    assert read.instruction.transpose
    source_lane, item = read.instruction.transpose.source_lane, read.use.position
    receivers = {source_lane(d, j): (d, j) for d in lane.values[:: len(item.values)] for j in item.values}
    bits = range(lane.hi.bit_length())
    return {
        v: total((lane >> bit) % 2 * receivers[1 << bit][side] for bit in bits)
        for side, v in enumerate((lane, item))
    }


def plain_traffic(tensor: Tensor, threads: Threads) -> Traffic:
    """The traffic of a built-in scheme's tensor, with addresses counted from the start of their region."""
    starts, requests = np.array([region.start for region in tensor.regions]), []
    for access in (*tensor.writes, *tensor.reads):
        issued, formulas = Issued(access, threads), (address(access, threads), access.active)
        places, active = (issued.everywhere(f).reshape(-1, threads.wave_size) for f in formulas)
        region = np.maximum(np.searchsorted(starts, places, "right") - 1, 0)
        requests.append(Requests(access.instruction, places - starts[region], active != 0))
    return Traffic(requests)
