"""The addresses of a layout as numbers: workgroup 0, first iteration, first buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.model.expr import Index, by_name
from ldsproof.model.expr.evaluate import Array, Grid, Point, domain_size, points, value_at
from ldsproof.model.layout import Access, Layout, Tensor, Write
from ldsproof.model.placement import address
from ldsproof.model.product import Threads
from ldsproof.model.rounding import round_up

MAX_ADDRESSES = 1 << 24
MAX_MEMBERS = 64
_MEMBERS_TRIED = 4096


@dataclass(frozen=True)
class Issued:
    """The instructions of one access. Its tables have a row for each, in issue order, and a column for
    each thread. A parameter of a family has its value in `member`, or else its lowest."""

    access: Access
    threads: Threads
    member: Point = field(default_factory=dict, hash=False)

    @cached_property
    def _grid(self) -> Grid:
        own = (*self.access.counters, self.threads.wave, self.threads.lane)
        if domain_size(own) > MAX_ADDRESSES:
            raise Unsupported(f"{self.access.instruction.name} has more than {MAX_ADDRESSES:,} addresses")
        return Grid(own)

    def everywhere(self, formula: Index) -> Array:
        own = self._grid.variables
        fixed = formula.subs({v: self.member.get(v, v.lo) for v in formula.variables.difference(own)})
        return self._grid.table(fixed).reshape(-1, self.threads.count)

    @cached_property
    def _is_issued(self) -> Array:
        return np.asarray(self.everywhere(self.access.active).any(axis=1))

    def table(self, formula: Index) -> Array:
        return self.everywhere(formula)[self._is_issued]

    def counters(self) -> list[dict[str, int]]:
        every = zip(points(self.access.counters), self._is_issued, strict=True)
        return [{v.name: x for v, x in point.items() if not v.is_fixed} for point, on in every if on]

    def by_thread(self, formula: Index) -> list[list[int | None]]:
        """None for an idle thread."""
        return list(np.where(self.table(self.access.active), self.table(formula), np.array(None)).tolist())


def family_members(layout: Layout) -> list[Point]:
    """The values of a layout's parameters. A family of more than MAX_MEMBERS gives a fixed spread of that
    many, with its lowest and highest. A layout that is no family has one member, which is empty."""
    free = set(layout.given.variables)
    for tensor in layout.tensors:
        stride = [tensor.memory.stride] if tensor.memory else []
        for access in (*tensor.reads, *tensor.writes):
            own = (*access.counters, layout.threads.wave, layout.threads.lane, *stride)
            free |= (access.base.variables | access.active.variables).difference(own)
    parameters = by_name(free)
    candidates = points(parameters) if domain_size(parameters) <= MAX_MEMBERS else _spread(parameters)
    admitted = (point for point in candidates if value_at(layout.given, point))
    return list(islice(admitted, MAX_MEMBERS)) or [{}]


def _spread(parameters: Sequence[Index]) -> Iterator[dict[Index, int]]:
    yield from ({v: v.lo for v in parameters}, {v: v.hi for v in parameters})
    for draw in range(_MEMBERS_TRIED):
        yield {v: v.values[crc32(f"{draw} {v.name}".encode()) % len(v.values)] for v in parameters}


def dense_stride(layout: Layout, tensor: Tensor) -> int:
    """The stride, in elements, of a matrix that is exactly one tile."""
    assert tensor.memory and layout.product
    memory, product = tensor.memory, layout.product
    rows, depth = product.extent[product.axis(tensor.name)], product.depth // product.slot(tensor.name).span
    row_granule, k_granule = memory.granules
    rows, depth = round_up(rows, row_granule), round_up(depth, k_granule)
    line = depth * row_granule if memory.k_major else rows * k_granule
    return line // memory.strided_step


def at_stride(formula: Index, layout: Layout, tensor: Tensor) -> Index:
    """The formula at the stride that the input gives, or else at the dense one."""
    memory = tensor.memory
    if memory is None or memory.stride not in formula.variables:
        return formula
    return formula.subs({memory.stride: memory.given_stride or dense_stride(layout, tensor)})


def _instructions(access: Access, layout: Layout, tensor: Tensor, member: Point) -> Iterator[dict[str, Any]]:
    issued, place = Issued(access, layout.threads, member), address(access, layout.threads)
    # DirectToVgpr bypasses LDS: its reads have only a global address.
    formulas = {"global" if access.instruction.path == "global" else "lds": place}
    extra: dict[str, Any] = {}
    if isinstance(access, Write):
        formulas |= {} if access.source is None else {"global": access.source}
        extra = {"box": vars(access.box)} if access.box else {}
    tables = {name: issued.by_thread(at_stride(f, layout, tensor)) for name, f in formulas.items()}
    for number, counters in enumerate(issued.counters()):
        rows = {"lds": [None] * layout.threads.count} | {name: rows[number] for name, rows in tables.items()}
        yield {"instruction": access.instruction.name, "counters": counters, **rows, **extra}


def _tensor_offsets(layout: Layout, tensor: Tensor, member: Point) -> dict[str, Any]:
    document: dict[str, Any] = {
        name: [row for access in accesses for row in _instructions(access, layout, tensor, member)]
        for name, accesses in (("reads", tensor.reads), ("writes", tensor.writes))
    }
    if tensor.memory:
        stride = at_stride(tensor.memory.stride, layout, tensor).lo
        document |= {"stride": stride, "stride_given": tensor.memory.given_stride is not None}
    return document


def list_offsets(layout: Layout, tail: bool = False) -> dict[str, Any]:
    """For each tensor, the LDS byte and the global byte offset of each thread in each instruction."""
    chosen = layout.tail if tail and layout.tail else layout
    member = family_members(chosen)[0]
    tensors = {tensor.name: _tensor_offsets(chosen, tensor, member) for tensor in chosen.tensors}
    notes = [
        f"{name} has no stride given, so its global offsets are for the dense one: {found['stride']} elements"
        for name, found in tensors.items()
        if found.get("stride_given") is False
    ]
    if member and layout.product is None:
        notes.append("this is a family of layouts; these are the addresses of its first member")
    if tail and not layout.tail:
        notes.append("the tail loop uses the addresses of the main loop")
    return {
        "target": layout.target.name,
        "threads": layout.threads.count,
        "loop": "tail" if tail else "main",
        "tensors": tensors,
        "notes": notes,
    }
