"""The LDS address registers of one access: as few as its immediates allow, and how they change buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ldsproof.emit.context import Context, offset_modifier
from ldsproof.model.expr import Formula, Index
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import DS_OFFSET_LIMIT
from ldsproof.model.layout import REGISTER, Access

Counters = tuple[int, ...]
Issue = tuple[Counters, ...]  # the one or two instances of an access that one instruction serves


@dataclass(frozen=True)
class Address:
    register: Register
    first: Index  # the register's value in the first buffer
    offset: int


class LdsAddresses:
    def __init__(
        self, context: Context, stream: Stream, access: Access, name: str, home: Register | None = None
    ) -> None:
        """`home` is where an access that is issued only once is to keep its address."""
        self._context, self._name = context, f"{stream.tensor.name}.{name}"
        self._access = access
        self._firsts: dict[Register, Index] = {}
        per_lane = access.instruction.path not in ("direct", "tensor")
        # What an immediate can add. A two-address form counts in steps, and a lone address is issued plainly.
        field = access.instruction.offsets if access.instruction.is_paired else range(DS_OFFSET_LIMIT)
        reach = min(field.stop, DS_OFFSET_LIMIT)
        # Addresses that differ by a constant can share a register.
        shapes: dict[object, list[tuple[int, Counters, Index]]] = {}
        for point in access.instances():
            formula = stream.bound(access.base + access.offset, point)
            formula = formula if per_lane else formula.subs({context.tables.threads.lane: 0})
            shape, level = context.tables.shape_and_level(formula)
            shapes.setdefault((shape, level % field.step), []).append((level, tuple(point.values()), formula))
        self._of: dict[Counters, Address] = {}
        for members in shapes.values():
            lowest = None
            for level, counters, formula in sorted(members, key=lambda member: member[:2]):
                if lowest is None or (per_lane and level - lowest >= reach):
                    lowest, register = level, home or context.builder.new("V" if per_lane else "S")
                    self._firsts[register] = formula
                self._of[counters] = Address(register, self._firsts[register], level - lowest)
        # An unrolled loop swaps nothing: each register has a counterpart, or an offset, for each buffer.
        self._starts = {r: [Address(r, first, 0)] for r, first in self._firsts.items()}
        self._swapped = list(self._firsts.items()) if len(context.gemm.copies) == 1 else []
        stride = context.gemm.layout.buffers.stride
        for register, starts in self._starts.items():
            farthest = max(address.offset for address in self._of.values() if address.register == register)
            for _ in context.gemm.copies[1:]:
                last, offset = starts[-1], starts[-1].offset + stride
                if not per_lane or (offset + farthest < reach and offset % field.step == 0):
                    starts.append(Address(last.register, last.first, offset))
                else:
                    starts.append(Address(context.builder.new("V"), last.first + offset, 0))
                    self._firsts[starts[-1].register] = starts[-1].first

    def at(self, counters: Counters, tile: int) -> Address:
        own = self._of[counters]
        starts = self._starts[own.register]
        start = starts[(self._context.copy + tile) % len(starts)]
        return Address(start.register, start.first, start.offset + own.offset)

    def grouped(self, instances: Iterable[Counters]) -> list[Issue]:
        """The instructions that serve some instances. A two-address form takes two that have the same
        address register and the same active lanes."""
        access, issues = self._access, list[Issue]()
        if not access.instruction.is_paired:
            return [(counters,) for counters in instances]
        waiting: dict[tuple[Register, Index], int] = {}
        for counters in instances:
            shared = self._of[counters].register, access.active.subs(access.at(counters))
            if shared in waiting:
                issues[waiting.pop(shared)] += (counters,)
            else:
                waiting[shared] = len(issues)
                issues.append((counters,))
        return issues

    def ds_form(self, issue: Issue, tile: int) -> tuple[str, Register, str]:
        """The mnemonic, the address register and the modifiers."""
        instruction, first = self._access.instruction, self.at(issue[0], tile)
        if len(issue) == 1:
            return instruction.unpaired_name, first.register, offset_modifier(first.offset)
        offsets = (self.at(counters, tile).offset // instruction.offsets.step for counters in issue)
        return instruction.name, first.register, "offset0:{} offset1:{}".format(*offsets)

    def set_up(self, initialise: Callable[[Register, Index], None]) -> None:
        with self._context.builder.noting(self._name):
            for register, first in self._firsts.items():
                initialise(register, first)

    def _change(self, first: Index, buffer: Formula) -> tuple[str, Index]:
        buffers = self._context.gemm.layout.buffers
        if buffers.mask is None:
            return "add", buffers.step(buffer)
        return "xor", buffers.mask.subs({REGISTER: first})

    def prepare_masks(self) -> None:
        """While the registers still hold their first values, a mask is two instructions away."""
        if self._context.gemm.layout.buffers.count > 1:
            with self._context.builder.noting(f"{self._name} swap mask"):
                for _, first in self._swapped:
                    self._context.lowering.value(self._change(first, 0)[1])

    def swap(self, buffer: Formula) -> None:
        """Go on from `buffer` to the next."""
        lowering = self._context.lowering
        if self._context.gemm.layout.buffers.count > 1:
            with self._context.builder.noting(f"{self._name} swap"):
                for register, first in self._swapped:
                    op, change = self._change(first, buffer)
                    lowering.binary(op, register, lowering.value(change), register)

    def catch_up(self) -> None:
        """After an unrolled loop: take the first buffer's registers to the buffer that is next."""
        gemm, lowering = self._context.gemm, self._context.lowering
        with self._context.builder.noting(f"{self._name} swap"):
            for register in () if self._swapped else self._starts:
                lowering.binary(
                    "add", register, lowering.value(gemm.buffer * gemm.layout.buffers.stride), register
                )

    def invariants(self) -> Iterator[tuple[Register, Index]]:
        gemm = self._context.gemm
        return (
            (register, first + gemm.buffer * gemm.layout.buffers.stride) for register, first in self._swapped
        )
