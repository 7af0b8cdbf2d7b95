"""Judges the LDS addresses that a launch used: bank conflicts and alignment, instruction by instruction."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from ldsproof.emulator import Finding
from ldsproof.emulator.lds import Pattern, Traffic
from ldsproof.model.hardware.banks import count_conflicts
from ldsproof.model.hardware.lds import Instruction
from ldsproof.model.hardware.targets import Target

_REQUIRED = "must be"


@dataclass(frozen=True)
class BankUse:
    """One DS instruction over the launch: its worst phase, and the conflict cycles of all its executions."""

    line: int | None
    instruction: str
    ways: int
    conflict_cycles: int
    executions: int
    grade: str  # how sure the bank model of this instruction is
    symbol: str | None = None
    offset: int | None = None
    source_file: str | None = None
    source_line: int | None = None


@dataclass(frozen=True)
class BankReport:
    """`uses` has the worst first. `wrong` are always findings; `slow` only where ways are limited."""

    uses: list[BankUse]
    wrong: list[Finding]
    slow: list[Finding]


def judge_banks(target: Target, traffic: Traffic, allowed_ways: int) -> BankReport:
    @cache
    def conflicts(name: str, pattern: Pattern) -> tuple[int, int, int, int, str]:
        found = count_conflicts(target.instruction(name), pattern.addresses, pattern.active)
        return (
            found.ways,
            found.cycles,
            int(pattern.waves[found.access]),
            min(found.lanes, default=0),
            found.describe(),
        )

    counts: defaultdict[tuple[int, str], dict[Pattern, int]] = defaultdict(dict)
    for (line, name, pattern), count in traffic.uses.items():
        counts[line, name][pattern] = count
    report = BankReport([], [], [])
    messages = {}
    for (line, name), patterns in counts.items():
        instruction = target.instruction(name)
        ways, _, wave, lane, text = max(
            (conflicts(name, pattern) for pattern in patterns), key=lambda found: found[0]
        )
        cycles = sum(conflicts(name, pattern)[1] * count for pattern, count in patterns.items())
        executions = sum(len(pattern.waves) * count for pattern, count in patterns.items())
        use = BankUse(line, name, ways, cycles, executions, str(instruction.evidence.grade))
        report.uses.append(use)
        messages[use] = Finding(
            "banks", line, wave, lane, f"{name} has {text} ({cycles} conflict cycles in all)"
        )
        if required := _misaligned(
            line, instruction, list(patterns), instruction.required_alignment, _REQUIRED
        ):
            report.wrong.append(required)
        elif fast := _misaligned(
            line, instruction, list(patterns), instruction.fast_alignment, "is slow unless"
        ):
            report.slow.append(fast)
    report.uses.sort(key=lambda use: (-use.ways, -use.conflict_cycles, use.line))
    report.slow[:0] = [messages[use] for use in report.uses if use.ways > allowed_ways]
    return report


def _misaligned(
    line: int, instruction: Instruction, patterns: list[Pattern], multiple: int, verb: str
) -> Finding | None:
    for pattern in patterns if multiple > 1 else ():
        if (misaligned := (pattern.addresses % multiple != 0) & pattern.active).any():
            row, lane = np.argwhere(misaligned)[0].tolist()
            message = (
                f"{instruction.name} at LDS byte {pattern.addresses[row, lane]} {verb} aligned to {multiple}"
            )
            return Finding("alignment", line, int(pattern.waves[row]), lane, message)
    return None


def is_required_alignment(message: str) -> bool:
    """Whether a finding is of an alignment without which the data are wrong, and not only late."""
    return f"{_REQUIRED} aligned" in message
