"""Instructions that move values between lanes, or count them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.asm.expressions import evaluate
from ldsproof.prove.lift.arithmetic import bit_count
from ldsproof.prove.lift.frame import Frame, NotModelled
from ldsproof.prove.lift.nodes import BY_LANE, BY_WAVE
from ldsproof.prove.lift.rewrite import in_thread
from ldsproof.prove.lift.terms import TRUE, ZERO, Term, ballot, const, eq, ite

Results = list[tuple[int, Term]]  # the first register of each, and its value


def _two_sources(frame: Frame, ins: Decoded) -> list[Term]:
    if len(ins.sources) != 2:
        raise NotModelled("its operands are not those of this instruction")
    return list(map(frame.read, ins.sources))


def _first_lane(frame: Frame, ins: Decoded) -> Results:
    """With no lane active, it reads lane 0."""
    whole, active = frame.get(ins.sources[0].index), frame.active
    if active.op == "const":
        lanes = np.broadcast_to(active.data, (frame.group.waves, frame.lanes)).argmax(axis=1)
        return [(ins.operands[0].index, in_thread(whole, None, const(lanes[:, None])))]
    seen = frame.read(ins.sources[0])
    if seen.varies & BY_LANE:
        some = frame.group.unknown("first_lane", BY_WAVE, ones=frame.lanes - 1)
        seen = in_thread(seen, None, some)
    idle = eq(ballot(active, frame.lanes), 0)
    return [(ins.operands[0].index, ite(idle, in_thread(whole, None, ZERO), seen))]


def _read_lane(frame: Frame, ins: Decoded) -> Results:
    lane = frame.read(ins.sources[1]) & frame.lanes - 1
    return [(ins.operands[0].index, in_thread(frame.get(ins.sources[0].index), None, lane))]


def write_lane(frame: Frame, ins: Decoded) -> bool:
    """v_writelane_b32 takes no notice of EXEC. Returns whether that was the instruction."""
    if ins.name != "v_writelane_b32":
        return False
    value, lane = _two_sources(frame, ins)
    index = ins.operands[0].index
    frame.registers[index] = ite(eq(frame.group.lane, lane & frame.lanes - 1), value, frame.get(index))
    return True


def _count_below(half: str, frame: Frame, ins: Decoded) -> Results:
    below = np.clip(np.arange(frame.lanes, dtype=np.int64) - (32 if half == "hi" else 0), 0, 32)
    mask, start = map(frame.read, ins.sources)
    return [(ins.operands[0].index, bit_count(mask & const((1 << below) - 1)) + start)]


def _swap(distance: str | None, frame: Frame, ins: Decoded) -> Results | None:
    """The upper lanes of the first register trade places with the lower lanes of the second."""
    first, second = (operand.index for operand in ins.operands)
    a, b = frame.word(first), frame.word(second)
    if distance is None:
        return [(first, b), (second, a)]
    if frame.active is not TRUE:
        return None
    partner, is_lower = frame.group.lane ^ int(distance), eq(frame.group.lane & int(distance), 0)
    return [
        (first, ite(is_lower, a, in_thread(b, None, partner))),
        (second, ite(is_lower, in_thread(a, None, partner), b)),
    ]


def data_parallel(frame: Frame, ins: Decoded) -> Results | None:
    """A move within quads, with every lane taking part."""
    modifiers = {"row_mask": "15", "bank_mask": "15", **ins.modifiers}
    known = modifiers.keys() - {"bound_ctrl"} == {"row_mask", "bank_mask", "quad_perm"}
    if ins.name != "v_mov_b32" or not known or frame.active is not TRUE:
        return None
    if {evaluate(modifiers[name], {}) for name in ("row_mask", "bank_mask")} != {15}:
        return None
    order = np.array([evaluate(text, {}) & 3 for text in modifiers["quad_perm"].strip("[]").split(",")])
    lane = np.arange(frame.lanes)
    return [
        (
            ins.operands[0].index,
            in_thread(frame.read(ins.sources[0]), None, const(lane & ~3 | order[lane & 3])),
        )
    ]


def backward_permute(frame: Frame, ins: Decoded, offset: int) -> Term:
    """ds_bpermute_b32: a lane that is switched off gives 0."""
    address, data = _two_sources(frame, ins)
    return in_thread(ite(frame.active, data, ZERO), None, address + offset >> 2 & frame.lanes - 1)


ROWS: list[tuple[str, Callable[..., Results | None]]] = [
    (r"v_readfirstlane_b32", _first_lane),
    (r"v_readlane_b32", _read_lane),
    (r"v_mbcnt_(lo|hi)_u32_b32", _count_below),
    (r"v_(?:permlane(16|32)_)?swap_b32", _swap),
]
