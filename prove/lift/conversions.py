"""Instructions that convert or pack parts of registers. Only a proof about data needs them.

to_TYPE(x)      the bits of the f32 x in that type
from_TYPE(x)    the f32 that the bits x are in that type
"""

from __future__ import annotations

import re

from ldsproof.asm.effects import Decoded
from ldsproof.asm.expressions import evaluate
from ldsproof.asm.operands import Operand
from ldsproof.model.hardware.dtypes import DTYPES
from ldsproof.model.hardware.targets import target
from ldsproof.prove.lift.arithmetic import signed
from ldsproof.prove.lift.crosslane import Results
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.terms import Term, call

_WORDS = ("WORD_0", "WORD_1")
_INLINE = (0.5, 1, 2, 4)  # constants that mean the same in every type


def _flags(ins: Decoded, name: str) -> list[int]:
    texts = ins.modifiers.get(name, "0").strip("[]").split(",")
    return [*(evaluate(text, {}) & 1 for text in texts), 0, 0, 0][:4]


def _half(frame: Frame, operand: Operand, is_upper: object) -> Term:
    return frame.read(operand) >> (16 if is_upper or operand.half == "h" else 0) & 0xFFFF


def _symbol(frame: Frame, way: str, kind: str) -> Symbol:
    """Each has a serial of its own, as it works in the mode of the moment."""
    symbol = Symbol(f"{way}_{target(frame.group.program.target).native(kind)}", frame.group.serial())
    most = (1 << DTYPES[kind].bits) - 1
    return symbol._replace(hi=most, ones=most) if way == "to" else symbol


def _mixed(frame: Frame, ins: Decoded) -> list[Term] | None:
    sources = [*zip(ins.sources, _flags(ins, "op_sel"), _flags(ins, "op_sel_hi"), strict=False)]
    for operand, is_upper, is_half in sources:
        is_exact = isinstance(operand.value, float) and abs(operand.value) in _INLINE and not is_upper
        if is_upper > is_half or (is_half and not operand.count and not is_exact):
            return None
    words = [
        call(_symbol(frame, "from", "f16"), _half(frame, operand, is_upper))
        if is_half and operand.count
        else frame.read(operand)
        for operand, is_upper, is_half in sources
    ]
    result = call(Symbol("v_fma_f32", frame.group.serial()), *words)
    if ins.name.endswith("f32"):
        return [result]
    half, old = call(_symbol(frame, "to", "f16"), result), frame.word(ins.operands[0].index)
    return [(old & 0xFFFF) + (half << 16) if "hi" in ins.name else (old & ~0xFFFF) + half]


def _to_bytes(frame: Frame, ins: Decoded, kind: str) -> list[Term]:
    """The other half of the register stays."""
    low, high = (call(_symbol(frame, "to", kind), frame.read(source)) for source in ins.sources[:2])
    old, pair = frame.word(ins.operands[0].index), low + (high << 8)
    is_upper = any(_flags(ins, "op_sel")[2:]) or ins.operands[0].half == "h"
    return [(old & 0xFFFF) + (pair << 16) if is_upper else (old & ~0xFFFF) + pair]


def _words(frame: Frame, ins: Decoded) -> list[Term] | None:
    name, modifiers, picks = ins.name, ins.modifiers.keys(), _flags(ins, "op_sel")
    if name == "v_bfe_i32":  # in the form that a load gives a signed byte
        value, start, width = map(frame.read, ins.sources)
        return [signed(value >> start, 8)] if width.number == 8 and start.hi <= 24 and not modifiers else None
    if re.fullmatch("v_fma_mix(_f32|lo_f16|hi_f16)", name) and modifiers <= {"op_sel", "op_sel_hi"}:
        return _mixed(frame, ins)
    if name.startswith("v_cvt_pk_f32") and modifiers == {"src0_sel"} and ins.modifiers["src0_sel"] in _WORDS:
        picks[0] = _WORDS.index(ins.modifiers["src0_sel"])
    elif modifiers - {"op_sel"}:
        return None
    if name in ("v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32") and not any(picks[:2]):
        return _to_bytes(frame, ins, name[9:12])
    if not all(operand.count for operand in ins.sources):
        return None
    halves = [_half(frame, *pair) for pair in zip(ins.sources, picks, strict=False)]
    if name == "v_pack_b32_f16":
        return [halves[0] + (halves[1] << 16)]
    if name in ("v_cvt_pk_f32_fp8", "v_cvt_pk_f32_bf8"):
        return [call(_symbol(frame, "from", name[-3:]), halves[0] >> first & 255) for first in (0, 8)]
    if name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8") and not modifiers and not ins.sources[0].half:
        return [call(_symbol(frame, "from", name[-3:]), halves[0] & 255)]
    return [halves[0] << 16] if name == "v_cvt_f32_bf16" else None


def conversion(frame: Frame, ins: Decoded) -> Results:
    """Nothing, if the instruction is none of these."""
    if not re.match("v_(cvt_.*[bf][fp](8|16)|fma_mix|pack|bfe_i32)", ins.name) or any(
        operand.negate or operand.absolute for operand in ins.operands
    ):
        return []
    return list(zip(ins.operands[0].registers, _words(frame, ins) or (), strict=False))
