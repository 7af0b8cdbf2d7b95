"""Puts in the nops that keep dependent instructions apart, by the safe figures of model/hardware/hazards.py.

gfx9 counts wait states: any instruction gives one, and `s_nop n` gives n + 1. gfx1250 counts only vector
ALU instructions. This pass knows only the instructions that the emitter writes, and is not trusted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ldsproof.emit.isa import M0, TRADE, Instruction, Operand
from ldsproof.emit.passes.flow import Outstanding, rewrite
from ldsproof.model.hardware.hazards import TRANSCENDENTAL, First, Then, gaps, matrix_kind
from ldsproof.model.hardware.matrix import MatrixInstruction
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import Target

_LONGEST_NOP = 16
# A set of registers is the bits of an integer.
_FIRST_BITS = {"v": 0, "a": 1024, "s": 1280, "m0": 1400, "vcc": 1401, "vcc_lo": 1401}
_Roles = tuple[dict[First, int], dict[Then, int]]
_VECTORS = (1 << _FIRST_BITS["s"]) - 1


def _bits(operands: Iterable[Operand | None]) -> int:
    mask = 0
    for operand in operands:
        if isinstance(operand, Register) and operand.file in _FIRST_BITS:
            mask |= (1 << operand.size) - 1 << _FIRST_BITS[operand.file] + operand.start
    return mask


def _roles(instruction: Instruction) -> _Roles:
    """The registers with which it can begin a hazard, and those with which it can end one.
    Every product accumulates in place, so two accumulators are the same or apart."""
    kind, op, written = instruction.kind, instruction.op, _bits([instruction.result])
    if kind == "salu":
        return {First.SALU_M0: written & _bits([M0])}, {}
    read = _bits(instruction.sources)
    if kind == "matrix":
        factors = read & ~written
        firsts = {First.MATRIX_RESULT: written, First.MATRIX_SOURCE: factors}
        return firsts, {Then.MATRIX_READ: factors, Then.SAME_SUMS: written}
    if op.startswith("v_dot"):
        return {First.DOT_RESULT: written}, {Then.VALU_READ: read & ~written}
    if kind == "valu":
        thens = {Then.VALU_READ: read & _VECTORS, Then.VALU_WRITE: written, Then.CONSTANT: read & ~_VECTORS}
        if op.startswith(TRADE):
            written = thens[Then.PERMLANE] = thens[Then.VALU_WRITE] = read
        elif "lane" in op:
            thens[Then.LANE_READ] = read
        firsts = {First.VALU_VGPR: written & _VECTORS, First.VALU_SGPR: written & ~_VECTORS}
        if TRANSCENDENTAL.match(op):
            return firsts | {First.TRANS_RESULT: written, First.TRANS_SOURCE: read}, thens | {
                Then.TRANS_READ: read
            }
        thens[Then.PLAIN_READ], thens[Then.PLAIN_WRITE] = read, written
        return firsts | {First.SUSPECT_RESULT: written * op.startswith("v_pk_")}, thens
    if kind not in ("lds", "vmem"):
        return {}, {}
    thens = {Then.MEMORY_READ: read & _VECTORS, Then.LOAD_WRITE: written, Then.VMEM_SGPR: read & ~_VECTORS}
    data = instruction.operands[0] if op.startswith("buffer_store") else None
    firsts = {First.STORE_DATA: _bits([data])} if isinstance(data, Register) and data.size > 2 else {}
    return firsts, thens | {Then.M0_USE: _bits([M0]) if instruction.loads_to_lds else 0}


class _Spacing:
    """Follows the code, and makes up for each shortfall with the fewest nops."""

    def __init__(self, target: Target, matrix: MatrixInstruction) -> None:
        self._gfx9 = target.family == "gfx9"
        kind = (
            None if matrix.is_valu else matrix_kind(matrix.mnemonic, matrix.result_registers, matrix.formats)
        )
        self._gaps: dict[First, dict[Then, int]] = defaultdict(dict)
        for row in gaps(target.name):
            if row.matrix in (None, kind):
                self._gaps[row.first][row.then] = row.safe
        if self._gfx9:  # an accumulator that has just been cleared
            self._gaps[First.VALU_VGPR][Then.SAME_SUMS] = self._gaps[First.VALU_VGPR][Then.XDL_SUMS]
        self._longest = {first: max(row.values()) for first, row in self._gaps.items()}
        self._roles: dict[object, _Roles] = {}
        self._clock = 0
        self._recent: dict[tuple[First, int], int] = {}  # when each was issued

    def step(self, instruction: Instruction) -> list[Instruction]:
        if (key := (instruction.op, instruction.operands)) not in self._roles:
            self._roles[key] = _roles(instruction)
        firsts, thens = self._roles[key]
        missing = self._missing(thens) if thens and self._recent else 0
        counts = instruction.kind != "label" if self._gfx9 else instruction.kind in ("valu", "matrix")
        self._clock += missing + counts
        for first, registers in firsts.items():
            if registers and first in self._longest:
                self._recent[first, registers] = self._clock
        return [*self._nops(missing), instruction] if missing else [instruction]

    def _missing(self, thens: dict[Then, int]) -> int:
        touched, missing = 0, 0
        for registers in thens.values():
            touched |= registers
        for (first, registers), issued in list(self._recent.items()):
            if (elapsed := self._clock - issued) >= self._longest[first]:
                del self._recent[first, registers]
            elif registers & touched:
                wanted = (self._gaps[first].get(then, 0) for then, used in thens.items() if used & registers)
                missing = max(missing, max(wanted) - elapsed)
        return missing

    def _nops(self, missing: int) -> list[Instruction]:
        if not self._gfx9:
            return [Instruction("v_nop") for _ in range(missing)]
        return [Instruction("s_nop", (min(n, _LONGEST_NOP) - 1,)) for n in range(missing, 0, -_LONGEST_NOP)]

    def save(self) -> Outstanding:
        left = {key: issued + self._longest[key[0]] - self._clock for key, issued in self._recent.items()}
        return {key: time for key, time in left.items() if time > 0}

    def restore(self, outstanding: Outstanding) -> None:
        entries: dict[Any, int] = outstanding
        self._recent = {key: self._clock + left - self._longest[key[0]] for key, left in entries.items()}


def insert_nops(code: Sequence[Instruction], target: Target, matrix: MatrixInstruction) -> list[Instruction]:
    return [instruction for group in rewrite(code, _Spacing(target, matrix)) for instruction in group]
