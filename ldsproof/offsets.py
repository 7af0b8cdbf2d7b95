"""The addresses of a layout as numbers: workgroup 0, first iteration, first buffer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.model.evaluate import Array, Grid, domain_size, points
from ldsproof.model.expr import Index
from ldsproof.model.layout import Access, Layout, Tensor, Write
from ldsproof.model.placement import address
from ldsproof.model.product import Threads

MAX_ADDRESSES = 1 << 24


@dataclass(frozen=True)
class Issued:
    """The instructions of one access. Its tables have a row for each, in issue order, and a column for
    each thread. A variable of a family of layouts has its lowest value."""

    access: Access
    threads: Threads

    def everywhere(self, formula: Index) -> Array:
        own = (*self.access.counters, self.threads.wave, self.threads.lane)
        if domain_size(own) > MAX_ADDRESSES:
            raise Unsupported(f"{self.access.instruction.name} has more than {MAX_ADDRESSES:,} addresses")
        fixed = formula.subs({v: v.lo for v in formula.variables.difference(own)})
        return Grid(own).table(fixed).reshape(-1, self.threads.count)

    @property
    def _is_issued(self) -> Array:
        return np.asarray(self.everywhere(self.access.active).any(axis=1))

    def table(self, formula: Index) -> Array:
        return self.everywhere(formula)[self._is_issued]

    def counters(self) -> list[dict[str, int]]:
        every = zip(points(self.access.counters), self._is_issued, strict=True)
        return [{v.name: x for v, x in point.items() if not v.is_constant} for point, on in every if on]

    def by_thread(self, formula: Index) -> list[list[int | None]]:
        """None for an idle thread."""
        return list(np.where(self.table(self.access.active), self.table(formula), np.array(None)).tolist())


def dense_stride(layout: Layout, tensor: Tensor) -> int:
    """The stride, in elements, of a matrix that is exactly one tile."""
    assert tensor.memory and layout.product
    memory, product = tensor.memory, layout.product
    rows, depth = product.extent[product.axis(tensor.name)], product.depth // product.slot(tensor.name).span
    row_granule, k_granule = memory.granules
    rows, depth = -(-rows // row_granule) * row_granule, -(-depth // k_granule) * k_granule
    strided = next(digit for digit in (*memory.row_digits, *memory.k_digits) if digit.strided)
    line = depth * row_granule if memory.k_major else rows * k_granule
    return line // strided.step


def at_stride(formula: Index, layout: Layout, tensor: Tensor) -> Index:
    """The formula at the stride that the input gives, or else at the dense one."""
    memory = tensor.memory
    if memory is None or memory.stride not in formula.variables:
        return formula
    return formula.subs({memory.stride: memory.given_stride or dense_stride(layout, tensor)})


def _instructions(access: Access, layout: Layout, tensor: Tensor) -> Iterator[dict[str, Any]]:
    issued, place = Issued(access, layout.threads), address(access, layout.threads)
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


def _tensor_offsets(layout: Layout, tensor: Tensor) -> dict[str, Any]:
    document: dict[str, Any] = {
        name: [row for access in accesses for row in _instructions(access, layout, tensor)]
        for name, accesses in (("reads", tensor.reads), ("writes", tensor.writes))
    }
    if tensor.memory:
        stride = at_stride(tensor.memory.stride, layout, tensor).lo
        document |= {"stride": stride, "stride_given": tensor.memory.given_stride is not None}
    return document


def list_offsets(layout: Layout, tail: bool = False) -> dict[str, Any]:
    """For each tensor, the LDS byte and the global byte offset of each thread in each instruction."""
    chosen = layout.tail if tail and layout.tail else layout
    tensors = {tensor.name: _tensor_offsets(chosen, tensor) for tensor in chosen.tensors}
    notes = [
        f"{name} has no stride given, so its global offsets are for the dense one: {found['stride']} elements"
        for name, found in tensors.items()
        if found.get("stride_given") is False
    ]
    if tail and not layout.tail:
        notes.append("the tail loop uses the addresses of the main loop")
    return {
        "target": layout.target.name,
        "threads": layout.threads.count,
        "loop": "tail" if tail else "main",
        "tensors": tensors,
        "notes": notes,
    }
