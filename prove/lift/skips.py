"""Branches that only save a wave without active lanes some time. Not taking them keeps the waves together.

A compiler may copy what follows the skipped code onto its end, so the two ways need not meet at once:

        s_cbranch_execnz far                 far:  ds_write_b32 v1, v2
        s_andn2_saveexec_b64 s[2:3], s[2:3]        s_andn2_saveexec_b64 s[2:3], s[2:3]
        s_cbranch_execnz other                     s_cbranch_execz done
    done:                                    other:
"""

from __future__ import annotations

from collections.abc import Mapping

from ldsproof.asm.cfg import Code
from ldsproof.prove.lift.roles import Role

_MOST_SKIPPED, _MOST_COPIED = 1 << 10, 32  # instructions


def ways_by_exec(code: Code, branch: int) -> tuple[int, int]:
    """Where a wave goes without any active lane, and with one."""
    onwards, taken = code.successors[branch]
    return (taken, onwards) if code.instructions[branch].name.endswith("execz") else (onwards, taken)


def past_jumps(code: Code, index: int) -> int:
    ins = code.instructions.get(index)
    return code.successors[index][0] if ins and ins.name == "s_branch" else index


def _is_harmless(role: Role, wanted: int) -> bool:
    """While no lane is active."""
    ins = role.ins
    acts_anyway = ins.unit in ("smem", "tensor", "matrix", "branch") or "lane" in ins.name
    return not (acts_anyway or role.writes & wanted or role.kind in ("barrier", "unknown"))


def catches_up(code: Code, roles: Mapping[int, Role], inside: int, idle: int, wanted: int) -> bool:
    """Whether a wave without active lanes does the same from either place, to the registers in `wanted`."""
    for _ in range(_MOST_SKIPPED):
        if (inside := past_jumps(code, inside)) == idle or inside not in roles:
            break
        if not _is_harmless(roles[inside], wanted):
            break
        inside += 1
    return _is_copy(code, inside, idle)


def _is_copy(code: Code, first: int, second: int) -> bool:
    for _ in range(_MOST_COPIED):
        if (first := past_jumps(code, first)) == (second := past_jumps(code, second)):
            return True
        mine, theirs = code.instructions.get(first), code.instructions.get(second)
        if not mine or not theirs:
            return False
        if all(ins.name.startswith("s_cbranch_exec") for ins in (mine, theirs)):
            ways = zip(ways_by_exec(code, first), ways_by_exec(code, second), strict=True)
            return all(past_jumps(code, a) == past_jumps(code, b) for a, b in ways)
        if (
            mine is not theirs
            or mine.unit in ("branch", "unknown")
            or "_pc_" in mine.name
            or "getpc" in mine.name
        ):
            return False
        first, second = first + 1, second + 1
    return False
