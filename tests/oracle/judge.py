"""Runs LLVM's wait and hazard passes on finished assembly, and reports what they add.

They judge registers, not the contents of LDS, and know nothing of barriers. Nothing added means that the
code is no worse than the compiler's.
"""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from tests.oracle.listing import instructions_of
from tests.oracle.mir import llc, machine_ir

# The hazard pass goes first, so that it does not count another pass's additions as wait states.
HAZARDS = "post-RA-hazard-rec"
ALL_PASSES = f"{HAZARDS},amdgpu-wait-sgpr-hazards,si-insert-waitcnts"

_LINE = re.compile(
    r"^ +(?:.* = )?(?:[a-z-]+ )*([A-Z]\w+) ?(-?\d+)?.*?(?:debug-instr-number (\d+))?$", re.MULTILINE
)
_TOP = {"vmcnt": 63, "lgkmcnt": 15, "expcnt": 7, "kmcnt": 31, "va_vdst": 15, "vm_vsrc": 7}
_ALU_FIELDS = {"va_vdst": (12, 15), "va_sdst": (9, 7), "va_ssrc": (8, 1), "vm_vsrc": (2, 7)}
_ALU_FIELDS |= {"hold_cnt": (7, 1), "va_vcc": (1, 1), "sa_sdst": (0, 1)}


class Addition(NamedTuple):
    position: int  # of the instruction that LLVM holds back, among the kernel's instructions
    before: str  # its text
    what: str  # "nops", or a counter
    amount: int  # wait states, or the count to wait for


@cache
def _counts(opcode: str, value: int) -> dict[str, int]:
    """What an instruction waits for; nothing if it is no wait."""
    if opcode == "S_WAITCNT":
        return {"vmcnt": value & 15 | value >> 10 & 48, "expcnt": value >> 4 & 7, "lgkmcnt": value >> 8 & 15}
    if opcode == "S_WAITCNT_DEPCTR":
        return {name: value >> shift & top for name, (shift, top) in _ALU_FIELDS.items()}
    names = re.findall(r"[a-z]+cnt", opcode.lower()) if opcode.startswith("S_WAIT_") else []
    return dict(zip(names, (value >> 8, value & 63) if len(names) == 2 else (value,), strict=False))


def _demands(mir: str) -> dict[int, dict[str, int]]:
    """For each instruction that does work: the nops, and the lowest count of each counter, before it."""
    demands, pending = {}, defaultdict[str, int](int)
    for opcode, value, number in _LINE.findall(mir.partition("body:")[2]):
        if opcode in ("S_NOP", "V_NOP_e32"):
            pending["nops"] += int(value or 0) + 1
        elif counts := _counts(opcode, int(value or 0)):
            pending.update({name: min(count, pending.get(name, count)) for name, count in counts.items()})
        elif number:
            demands[int(number) - 1], pending = dict(pending), defaultdict(int)
    return demands


def _after(mir: str, target: str, passes: str, *options: str) -> str:
    done = llc(mir, target, passes, *options)
    assert done.returncode == 0, sorted(
        set(re.findall(r"(?:error|Bad machine code|- instruction):.*", done.stderr))
    )[::-1][:4]
    return done.stdout


def additions(
    assembly: str, target: str, passes: str = ALL_PASSES, expert_mode: bool = False
) -> list[Addition]:
    code = instructions_of(assembly, target)
    mir = machine_ir(code, target)
    options = ["-amdgpu-expert-scheduling-mode"] if expert_mode else []
    ours, added = _demands(mir), []
    for position, demands in _demands(_after(mir, target, passes, *options)).items():
        for what, amount in demands.items():
            if what == "nops":
                amount -= ours[position].get(what, 0)
                is_more = amount > 0
            else:
                top = _ALU_FIELDS[what][1] if what in _ALU_FIELDS else _TOP.get(what, 63)
                have = ours[position].get(what, top)
                # LLVM never waits for a counter's top value, but for one less.
                is_more = amount < have and not (amount == top - 1 and what in ours[position] and top > 7)
            # LLVM switches to multi-group replay, and then needs s_wait_xcnt. The default mode does not.
            if is_more and what != "xcnt":
                added.append(Addition(position, code[position].text, what, amount))
    return added


def bank_switches(assembly: str) -> tuple[dict[int, int], dict[int, int]]:
    """The text's own s_set_vgpr_msb and LLVM's, each by the position of the next instruction."""
    code = instructions_of(assembly, "gfx1250")
    ours = {
        n + 1: int(item.operands[0][1]) & 0xFFFF for n, item in enumerate(code) if "VGPR_MSB" in item.opcode
    }
    theirs, switch = {}, None
    for opcode, value, number in _LINE.findall(
        _after(machine_ir(code, "gfx1250"), "gfx1250", "amdgpu-lower-vgpr-encoding")
    ):
        if opcode == "S_SET_VGPR_MSB":
            switch = int(value) & 0xFFFF
        elif number and switch is not None:
            theirs[int(number) - 1], switch = switch, None
    return ours, theirs
