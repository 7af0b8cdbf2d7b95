"""A list scheduler: puts other work into the gaps between matrix instructions. Gap n is ahead of the nth.

Work is cut into pieces that each end with a memory instruction, and pieces never mix, so SCC, VCC and M0
need no tracking. They run in the order of the gaps that they ask for, and among equals in the order given.
What a gap has no time for slips into the next, unless it is due.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ldsproof.emit.isa import M0, MEMORY, Instruction
from ldsproof.model.hardware.matrix import MatrixInstruction
from ldsproof.model.hardware.targets import Target
from ldsproof.model.hardware.timing import TIMINGS, matrix_clocks

_BURST = 8  # reads: two waves then fill the queue of their pair of SIMDs
_Unit = list[Instruction]  # no matrix instruction may come between these


class _Piece(NamedTuple):
    gap: int
    units: list[_Unit]
    is_due: bool


def _writes_a_vector(instruction: Instruction) -> bool:
    return instruction.result is not None and instruction.result.is_vector


def _units(code: Sequence[Instruction]) -> Iterator[_Unit]:
    """Single instructions, but for those that run while lanes are switched off."""
    unit: _Unit = []
    for instruction in code:
        result = instruction.result
        is_masked = instruction.operands[1] != -1 if result and result.file.startswith("exec") else bool(unit)
        unit.append(instruction)
        if not is_masked:
            yield unit
            unit = []


def _cut(code: Sequence[Instruction]) -> list[list[_Unit]]:
    found: list[list[_Unit]] = [[]]
    for unit in _units(code):
        found[-1].append(unit)
        if any(instruction.kind in MEMORY for instruction in unit):
            found.append([])
    return found if found[-1] else found[:-1]


class Timeline:
    def __init__(self, target: Target, matrix: MatrixInstruction, is_banked: bool) -> None:
        """Where the accumulators have banks of their own, all else that writes a vector register costs two
        changes of bank, so such work is kept together."""
        self._is_banked = is_banked
        timing, size = TIMINGS[target.name], matrix.result_registers
        self.clocks = (
            timing.issue if matrix.is_valu else matrix_clocks(target, matrix.mnemonic, size, matrix.formats)
        )
        self._slots = max(self.clocks // timing.issue - 1 - ("_scale" in matrix.issued_as), 1)
        self.products: list[Instruction] = []
        self._pieces: list[_Piece] = []

    @property
    def latest(self) -> int:
        return max(piece.gap for piece in self._pieces)

    def put(self, gap: int, code: Sequence[Instruction], is_due: bool = False) -> None:
        self._pieces.append(_Piece(gap, list(_units(code)), is_due))

    def spread(self, code: Sequence[Instruction], start: int, stop: int) -> None:
        """Evenly, from one gap until just before another."""
        found = _cut(code)
        burst = _BURST if self._is_banked and all(_writes_a_vector(units[-1][-1]) for units in found) else 1
        for number, units in enumerate(found):
            gap = start + number // burst * burst * max(stop - start, 0) // len(found)
            self._pieces.append(_Piece(gap, units, False))

    def merged(self) -> list[Instruction]:
        ordered, end = sorted(self._pieces, key=lambda piece: piece.gap), len(self.products)
        limits = list(accumulate((piece.gap if piece.is_due else end for piece in reversed(ordered)), min))
        gaps: list[list[Instruction]] = [[] for _ in range(end + 1)]
        gap = 0
        for piece, limit in zip(ordered, reversed(limits), strict=True):
            gap = max(gap, piece.gap)
            for unit in piece.units:
                gap += gap < limit and self._is_full(gaps[gap], unit[0])
                gaps[gap] += unit
        code = gaps[0]
        for product, following in zip(self.products, gaps[1:], strict=True):
            code += [product, *following]
        return code

    def _is_full(self, gap: Sequence[Instruction], following: Instruction) -> bool:
        """A matrix instruction after a write of M0 saves a nop. A barrier takes a gap for itself."""
        if self._is_banked and gap and _writes_a_vector(gap[-1]) and _writes_a_vector(following):
            return False
        closes = bool(gap) and (gap[-1].result == M0 or "s_barrier" in (gap[-1].op, following.op))
        return closes or sum(1 + (instruction.kind == "valu") for instruction in gap) >= self._slots
