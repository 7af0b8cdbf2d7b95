"""ClassicSpec: puts the tensors of a solution together into a Layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from ldsproof.model.classic.faults import CORRECTED, UPSTREAM, Fault, Faults
from ldsproof.model.classic.image import same_values
from ldsproof.model.classic.plan import TensorPlan
from ldsproof.model.classic.reads import read_of
from ldsproof.model.classic.repairs import Plans, repaired
from ldsproof.model.classic.tdm import tdm_write
from ldsproof.model.classic.tiling import Tiling, product_of, slot_of
from ldsproof.model.classic.writes import write_of
from ldsproof.model.expr import Index, index
from ldsproof.model.layout import Access, Buffers, Layout, Tensor, Write, toggle_mask
from ldsproof.model.product import Slot


@dataclass(frozen=True, kw_only=True)
class ClassicSpec:
    """A solution, reduced to what decides its layout."""

    tiling: Tiling
    tensors: Plans
    tail: Plans | None  # where the tail loop reads otherwise
    buffers: int
    buffer_stride: int
    saves_masks: bool  # each address register has a swap mask of its own
    lds_bytes: int
    upstream: bool

    def build(self) -> Layout:
        if self.upstream:
            return self._layout(UPSTREAM)
        layout = self._layout(CORRECTED)
        return replace(layout, notes=tuple(self._differences(layout)))

    def _layout(self, faults: Faults) -> Layout:
        tail = self._loop(self.tail, faults) if self.tail else None
        return replace(self._loop(self.tensors, faults), tail=tail)

    def _loop(self, plans: Plans, faults: Faults) -> Layout:
        tiling, plans = repaired(self.tiling, plans, faults)
        tensors = tuple(_tensor(plan, slot_of(tiling, plan.name), faults) for plan in plans)
        return Layout(
            target=plans[0].target,
            threads=tiling.threads,
            tensors=tensors,
            lds_bytes=self.lds_bytes,
            buffers=self._buffers(faults),
            product=product_of(tiling),
        )

    def _buffers(self, faults: Faults) -> Buffers:
        stride = self.buffer_stride
        if self.buffers != 2:
            return Buffers(self.buffers, stride)
        is_one_bit = stride & (stride - 1) == 0
        by_stride = not self.saves_masks and (is_one_bit or Fault.SWAP_MASK in faults)
        return Buffers(2, stride, index(stride) if by_stride else toggle_mask(stride))

    def _differences(self, corrected: Layout) -> Iterator[str]:
        """A note for each fault that would change an address."""
        if not _differing(corrected, self._layout(UPSTREAM)):
            return
        for fault in Fault:
            if names := _differing(corrected, self._layout(frozenset({fault}))):
                yield f"TensileLite differs for {' and '.join(names)}: {fault.value}; see --upstream"


@lru_cache(maxsize=1 << 14)
def _tensor(plan: TensorPlan, slot: Slot, faults: Faults) -> Tensor:
    read, formulas = read_of(plan, slot, faults)
    writes: tuple[Write, ...] = ()
    if loading := plan.loading:
        write, named = tdm_write(plan, loading) if loading.path == "tdm" else write_of(plan, loading, faults)
        writes, formulas = (write,), {**named, **formulas}
    return Tensor(
        name=plan.name,
        dtype=plan.image.dtype,
        writes=writes,
        reads=(read,),
        regions=plan.image.regions if loading else (),
        memory=plan.memory,
        formulas=formulas,
    )


def _differing(ours: Layout, theirs: Layout) -> list[str]:
    """What is addressed differently in two layouts of one solution."""
    names = [
        a.name
        for a, b in zip(ours.tensors, theirs.tensors, strict=True)
        if not all(map(_same_access, (*a.writes, *a.reads), (*b.writes, *b.reads)))
    ]
    if ours.buffers != theirs.buffers:
        names.append("the buffers")
    if not names and ours.tail and theirs.tail:
        return [f"the tail of {name}" for name in _differing(ours.tail, theirs.tail)]
    return names


def _same_access(a: Access, b: Access) -> bool:
    if a == b:
        return True
    if (a.instruction, a.counters) != (b.instruction, b.counters):
        return False
    return all(map(same_values, _observed(a), _observed(b)))


def _observed(access: Access) -> Iterator[Index]:
    """The formulas of an access that do not depend on a stride."""
    if access.instruction.path == "global":
        stride = {v: 1 << 14 for v in access.base.variables if v.name.startswith("stride")}
        yield (access.base + access.offset).subs(stride)
        return
    yield access.base + access.offset
    yield access.base + (access.offset if access.second_offset is None else access.second_offset)
    if isinstance(access, Write):
        yield from (access.row, access.k, access.offset >= 1 << 16)
