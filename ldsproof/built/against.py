"""The claim that a kernel's LDS addresses are those of a layout, wave for wave and lane for lane."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.model.expr.evaluate import Array
from ldsproof.model.gemm.buffering import rebuffered
from ldsproof.model.layout import Layout
from ldsproof.model.placement import address, footprint_bytes
from ldsproof.offsets import Issued, at_stride, family_members
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.kernel.threads import instances
from ldsproof.prove.lift.footprints import PARKING, may_be_active, spread, without_parked
from ldsproof.prove.lift.records import Use
from ldsproof.prove.lift.state import Access
from ldsproof.prove.verdict import Counterexample, Result
from ldsproof.status import Status

KIND, NAME = "against", "the kernel's LDS addresses are those of its layout"
IDLE = -1
_MOST_VALUES = 256

Sort = tuple[str, int]  # "read" or "write", and the bytes of a lane


class Wanted(NamedTuple):
    """One instruction of the layout, in one buffer."""

    name: str
    table: Array  # by [wave, lane]
    is_required: bool  # a kernel need not have a tail loop


def table_of(study: Study, access: Access, waves: int) -> Array:
    """The addresses by [wave, lane], of an access whose address is a constant."""
    table = spread(study.group, access.address)
    is_parked = (table >= PARKING.start) & (table < PARKING.stop)
    return np.where(may_be_active(study.group, access.active, waves) & ~is_parked, table, IDLE)


def _wanted(layout: Layout, is_tail: bool = False) -> Iterator[tuple[Sort, Wanted]]:
    threads, buffers = layout.threads, layout.buffers
    for tensor in layout.tensors:
        for access in tensor.lds_accesses:
            issued = Issued(access, threads, family_members(layout)[0])
            places = issued.table(at_stride(address(access, threads), layout, tensor))
            tables = zip(places, issued.table(access.active), strict=True)
            for number, (table, active) in enumerate(tables):
                for buffer in range(buffers.count):
                    name = f"{tensor.name}'s {access.instruction.name} number {number}"
                    name += f" in buffer {buffer}" * (buffers.count > 1) + " of the tail loop" * is_tail
                    moved = np.where(active, table + buffer * buffers.stride, IDLE).reshape(threads.waves, -1)
                    yield (access.role, footprint_bytes(access)), Wanted(name, moved, not is_tail)
    if layout.tail:
        yield from _wanted(layout.tail, True)


def _rows(sort: Sort, table: Array) -> Iterator[tuple[Sort, int, bytes]]:
    rows = enumerate(table.astype(np.int64))
    return ((sort, wave, row.tobytes()) for wave, row in rows if (row != IDLE).any())


def _told(byte: int) -> str:
    return "is idle" if byte == IDLE else f"has byte {byte}"


def _accumulates(ins: Decoded) -> bool:
    """Whether it is a VALU instruction that adds a product of two vectors in place."""
    is_in_place = bool(ins.writes) and ins.writes[0] in ins.reads
    return (
        is_in_place
        and bool(re.match("v_(pk_)?fma|v_dot", ins.name))
        and all(o.is_vector for o in ins.operands)
    )


class _Comparison:
    def __init__(self, study: Study, layout: Layout) -> None:
        self.study, self.code = study, study.plan.code
        self.wanted = defaultdict[Sort, list[Wanted]](list)
        for sort, each in _wanted(layout):
            self.wanted[sort].append(each)
        self.allowed = {row for s, own in self.wanted.items() for each in own for row in _rows(s, each.table)}
        self.made: set[tuple[Sort, int, bytes]] = set()
        self.doubts: list[str] = []
        self.later: set[int] = set()

    def _after_the_product(self) -> set[int]:
        """The statements of the epilogue, which may use LDS for what no layout describes."""
        code = self.code
        products = [n for n, ins in code.instructions.items() if ins.unit == "matrix"]
        last = max(products or (n for n, ins in code.instructions.items() if _accumulates(ins)), default=None)
        return set() if last is None else {n for n in code.instructions if n > last}

    def stray(self) -> Counterexample | None:
        """The first access that the layout does not have."""
        study, epilogue = self.study, self._after_the_product()
        for guard, transfer in sorted(study.evidence.all(Use), key=lambda use: use.transfer.statement):
            assert transfer.access
            access, at = without_parked(transfer.access), transfer.statement
            found = (
                None
                if access.address.op == "const"
                else instances(study.oracle, guard, [access], _MOST_VALUES)
            )
            for each in [access] if found is None else (instance.accesses[0] for instance in found):
                sort, is_fixed = (each.mode, each.size), each.address.op == "const"
                table = table_of(study, each, transfer.waves) if is_fixed else None
                rows = set() if table is None else set(_rows(sort, table))
                self.made |= rows
                if is_fixed and rows <= self.allowed:
                    continue
                if at in epilogue:
                    self.later.add(at)
                elif study.oracle.excludes(guard):
                    break
                elif table is None:
                    self.doubts.append(f"the address of {study.evidence.at(at)} depends on the launch")
                elif found is None:
                    return self._difference(at, sort, table)
                else:  # a loop that was summed up may seem to reach values that it does not
                    self.doubts.append(f"it may be that {self._difference(at, sort, table).message}")
        return None

    def _difference(self, at: int, sort: Sort, table: Array) -> Counterexample:
        where, code = self.study.evidence.at(at), self.code
        values = {
            "instruction": code.instructions[at].name,
            **code.program.place(code.statements[at].line)._asdict(),
        }
        if sort not in self.wanted:
            return Counterexample(f"{where}: the layout has no {sort[0]} of {sort[1]} bytes", values)
        part = (table != IDLE).any(axis=1, keepdims=True)
        nearest = min(
            self.wanted[sort],
            key=lambda each: (((each.table != table) & part).sum(), (abs(each.table - table) * part).sum()),
        )
        thread = int(((nearest.table != table) & part).argmax())
        found, wanted = int(table.flat[thread]), int(nearest.table.flat[thread])
        message = f"{where}: thread {thread} {_told(found)}, but in {nearest.name} it {_told(wanted)}"
        return Counterexample(message, {**values, "thread": thread, "address": found, "expected": wanted})

    def missing(self) -> Counterexample | None:
        for sort, own in self.wanted.items():
            for each in own:
                for row in _rows(sort, each.table) if each.is_required else ():
                    if row not in self.made:
                        lanes = each.table[row[1]]
                        lane = int((lanes != IDLE).argmax())
                        thread, byte = row[1] * len(lanes) + lane, int(lanes[lane])
                        message = (
                            f"the kernel never makes {each.name}, in which thread {thread} has byte {byte}"
                        )
                        return Counterexample(message, {"thread": thread, "expected": byte})
        return None


def _misfit(study: Study, layout: Layout) -> Counterexample | None:
    program, threads = study.plan.code.program, study.group.waves * study.group.lanes
    if program.target != layout.target.name:
        return Counterexample(f"the kernel is for {program.target}, and the layout for {layout.target.name}")
    if threads != layout.threads.count:
        return Counterexample(f"the kernel has {threads} threads, and the layout {layout.threads.count}")
    return None


def against(study: Study, layout: Layout) -> Result:
    """A kernel may have the layout's own buffers, or as many as `emit` takes."""
    results = [_against(study, layout)]
    emitted = rebuffered(layout, layout.product) if layout.product else layout
    if emitted is not layout and not results[0].status.holds:
        results.insert(emitted.lds_bytes != study.group.launches.lds_bytes, _against(study, emitted))
    return next((result for result in results if result.status.holds), results[0])


def _against(study: Study, layout: Layout) -> Result:
    def result(status: Status, note: str = "", found: Counterexample | None = None) -> Result:
        return Result(KIND, None, NAME, status, found, "exploration", note)

    if found := _misfit(study, layout):
        return result(Status.REFUTED, found=found)
    if len(family_members(layout)) > 1 and layout.product is None:
        return result(Status.UNSUPPORTED, "the layout is a family; fix its parameters")
    comparison = _Comparison(study, layout)
    if found := comparison.stray():
        return result(Status.REFUTED, found=found)
    if study.gap:
        return result(*study.gap)
    if not any("depends on" in doubt for doubt in comparison.doubts) and (found := comparison.missing()):
        return result(Status.REFUTED, found=found)
    if comparison.doubts:
        return result(Status.UNKNOWN, comparison.doubts[0])
    later = len(comparison.later)
    return result(Status.PROVED, f"{later} after the last product were left out" * bool(later))
