"""Frame: the registers of some waves, as one instruction reads and writes them."""

from __future__ import annotations

import struct
from functools import lru_cache

from ldsproof.asm.operands import EXEC, FIRST_SGPR, NULL, SCC, Operand
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import BY_LANE, BY_WAVE
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, const, ite, join, lane_bit, resize

FIRST_SPILL = 2048  # a dword of scratch memory at a fixed place counts as one more vector register
_INLINE = range(-16, 65)
_LARGEST_F32 = 3.4028235e38


class NotModelled(Exception):
    """Nothing is known of what an instruction does, so no proof goes past it."""


def is_vector(index: int) -> bool:
    return not FIRST_SGPR <= index < FIRST_SPILL


def as_seen(value: Term, active: Term) -> Term:
    """Without the choices that are settled in these lanes."""
    while value.op == "ite" and value.args[0].varies and active is not TRUE:
        if active & ~value.args[0] is not FALSE and active & value.args[0] is not FALSE:
            break
        value = value.args[1 if active & ~value.args[0] is FALSE else 2]
    return value


@lru_cache(maxsize=1 << 10)
def _lanes_of(low: Term, high: Term | None) -> Term:
    return lane_bit(join(low, high) if high else low)


class Frame:
    """A register that is not in `registers` may hold anything."""

    def __init__(self, group: Workgroup, registers: dict[int, Term]) -> None:
        self.group, self.registers, self.lanes = group, registers, group.lanes

    def get(self, index: int) -> Term:
        value = self.registers.get(index)
        if value is None:
            value = self.registers[index] = self.anything(index)
        return value

    def anything(self, index: int) -> Term:
        varies = BY_WAVE | BY_LANE if is_vector(index) else BY_WAVE
        return self.group.unknown("unknown", varies, 1 if index == SCC else 32)

    def mask_at(self, index: int) -> Term:
        """Each lane's bit of a mask in scalar registers."""
        return _lanes_of(self.get(index), self.get(index + 1) if self.lanes == 64 else None)

    def mask(self, operand: Operand) -> Term:
        return lane_bit(self.read(operand, self.lanes))

    @property
    def active(self) -> Term:
        return self.mask_at(EXEC)

    def word(self, index: int) -> Term:
        """A register as the active lanes see it."""
        value = self.get(index)
        if value.op == "ite" and is_vector(index):
            return as_seen(value, self.active)
        return resize(value, 32) if index == SCC else value

    def read(self, operand: Operand, width: int = 32) -> Term:
        if not operand.count or operand.index == NULL:
            return self._constant(operand.value, width)
        if operand.count != width // 32:
            raise NotModelled(f"an operand has {operand.count} registers where {width // 32} belong")
        low = self.word(operand.index)
        return low if width == 32 else join(low, self.word(operand.index + 1))

    def _constant(self, value: float, width: int) -> Term:
        if isinstance(value, float):
            if width == 32 and abs(value) > _LARGEST_F32:
                raise NotModelled(f"{value} does not fit 32 bits")
            return const(int.from_bytes(struct.pack("<f" if width == 32 else "<d", value), "little"), width)
        if width == 64 and value not in _INLINE and (-(1 << 31) <= value < 0 or 1 << 31 <= value < 1 << 32):
            extended = self.group.unknown("extension")  # by its sign or not, as the opcode has it
            return join(const(value), extended)
        return const(value, width)

    def write(self, index: int, value: Term) -> None:
        """Vector registers obey EXEC."""
        if index == NULL:
            return
        if value.width == 64:
            self.write(index, resize(value, 32))
            self.write(index + 1, resize(value >> 32, 32))
        elif is_vector(index) and (active := self.active) is not TRUE:
            self.registers[index] = ite(active, value, self.get(index))
        else:
            self.registers[index] = value

    def forget(self, indices: tuple[int, ...]) -> None:
        for index in indices:
            self.registers.pop(index, None)
