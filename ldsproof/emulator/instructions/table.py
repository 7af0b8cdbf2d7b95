"""The instruction table: a pattern of mnemonics, the targets that have them, and their meaning.

A row is a function that takes the decoded instruction and the groups of its pattern, and returns
the step that executes it:

    @instruction(r"s_set_vgpr_msb", GFX1250)
    def _set_vgpr_msb(ins: Instruction) -> Step: ...

Plain arithmetic needs less: one line in arithmetic.py or floats.py.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from ldsproof.asm.operands import DST, FIRST_SGPR, Instruction, Operand
from ldsproof.asm.program import WAVE_SIZES, Program, Statement
from ldsproof.emulator.gang import Gang

Step = Callable[[Gang], None]
Builder = Callable[..., Step]
CDNA, GFX950, GFX1250 = ("gfx942", "gfx950"), ("gfx950",), ("gfx1250",)
_ROWS: list[tuple[str | Collection[str], Collection[str], Builder]] = []


def instruction(
    names: str | Collection[str], targets: Collection[str] = tuple(WAVE_SIZES)
) -> Callable[[Builder], Builder]:
    """Enter a row. `names` is a regular expression or a collection of whole mnemonics."""

    def enter(builder: Builder) -> Builder:
        _ROWS.append((names, targets, builder))
        return builder

    return enter


@cache
def _find(name: str, target: str) -> tuple[Builder, tuple[str | None, ...]] | None:
    for names, builder in ((names, builder) for names, targets, builder in _ROWS if target in targets):
        if isinstance(names, str):
            if found := re.fullmatch(names, name):
                return builder, found.groups()
        elif name in names:
            return builder, ()
    return None


def _build(ins: Instruction) -> Step:
    row = _find(ins.name, ins.program.target)
    if row is None:
        raise ins.unsupported(f"unknown instruction {ins.mnemonic} for {ins.program.target}")
    step = row[0](ins, *row[1])
    if ins.modifiers:
        raise ins.unsupported(f"unknown modifier {next(iter(ins.modifiers))} of {ins.mnemonic}")
    return step


class _Running(Instruction):
    """An instruction as a running wave sees it: registers may be indexed."""

    shifts: tuple[int, ...] = ()  # what is added to the number of a vector register, by operand slot

    def operand(self, position: int, slot: int | None = None) -> Operand:
        operand = super().operand(position, slot)
        if self.shifts and slot is not None and operand.is_vector:
            return replace(operand, index=min(operand.index + self.shifts[slot], FIRST_SGPR - operand.count))
        return operand


def decode(program: Program, statement: Statement, vgpr_msb: int = 0, shifts: tuple[int, ...] = ()) -> Step:
    halves = [_Running(program, statement, text, vgpr_msb) for text in statement.text.split("::")]
    halves[0].shifts = shifts
    if len(halves) == 1:
        return _build(halves[0])
    for half in halves:
        half.name = half.name.replace("v_dual_", "v_")
    first, second = _build(halves[0]), _build(halves[1])
    written = halves[0].operand(0, DST).registers

    def dual_issue(gang: Gang) -> None:
        """Both halves read before either writes."""
        where = slice(written.start, written.stop)
        before = gang.registers[where]
        first(gang)
        result, gang.registers[where] = gang.registers[where], before
        second(gang)
        gang.registers[where] = result

    return dual_issue
