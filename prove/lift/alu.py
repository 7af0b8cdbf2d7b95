"""Carries out scalar and vector ALU instructions on a frame."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial

from ldsproof.asm.effects import Decoded
from ldsproof.asm.expressions import evaluate
from ldsproof.asm.operands import EXEC, SCC, VCC, Operand
from ldsproof.prove.lift import crosslane, division
from ldsproof.prove.lift.arithmetic import (
    HALVES,
    RULES,
    Rule,
    add_with_carry,
    compare,
    high,
    less,
    signed,
    truth_table,
    wide,
)
from ldsproof.prove.lift.crosslane import Results
from ldsproof.prove.lift.floats import RELATIONS, compare_floats
from ldsproof.prove.lift.frame import Frame, NotModelled
from ldsproof.prove.lift.guards import reachable
from ldsproof.prove.lift.jumps import gathered
from ldsproof.prove.lift.nodes import BY_LANE, Symbol
from ldsproof.prove.lift.opaque import masks, opaque
from ldsproof.prove.lift.rewrite import picked_bit
from ldsproof.prove.lift.terms import FALSE, TRUE, ZERO, Term, ballot, call, const, eq, ite, join, resize, ult

Meaning = Callable[[Frame, Decoded], Results | None]

_SPELLINGS = {
    "_nc_": "_",
    r"^s_(add|addk|sub)_co_(?=[iu]32)": r"s_\1_",
    r"^s_add_co_ci_": "s_addc_",
    r"^s_sub_co_ci_": "s_subb_",
    "^v_mad_co_": "v_mad_",
    "_not0_": "n1_",
    "_not1_": "n2_",
    "bfrev": "brev",
    "ff1_i32_|ffbl_": "ctz_i32_",
    "flbit_i32_b32|ffbh_u32": "clz_i32_u32",
    r"accvgpr_\w+": "mov_b32",
}
_SELECTS = {
    "DWORD": (0, 32),
    "WORD_0": (0, 16),
    "WORD_1": (16, 16),
    **{f"BYTE_{n}": (8 * n, 8) for n in range(4)},
}
_SOURCE_MODIFIERS = {"src0_sel", "src1_sel", "dst_sel", "dst_unused"}
ROWS: list[tuple[str, Callable[..., Results | None]]] = []


def _row(pattern: str) -> Callable[[Callable[..., Results | None]], Callable[..., Results | None]]:
    def enter(meaning: Callable[..., Results | None]) -> Callable[..., Results | None]:
        ROWS.append((pattern, meaning))
        return meaning

    return enter


def _source(frame: Frame, ins: Decoded, position: int, width: int = 32) -> Term:
    operand = ins.sources[position]
    value = frame.read(operand, width)
    start, bits = _SELECTS[
        "WORD_1" if operand.half == "h" else ins.modifiers.get(f"src{position}_sel", "DWORD")
    ]
    if bits < 32:
        return signed(value >> start, bits) if operand.sign_extend else value >> start & (1 << bits) - 1
    return value


def _sources(frame: Frame, ins: Decoded, widths: tuple[int, ...] = ()) -> list[Term]:
    return [_source(frame, ins, n, widths[n] if n < len(widths) else 32) for n in range(len(ins.sources))]


def _result(ins: Decoded, value: Term) -> Results:
    if ins.operands[0].count not in (value.width // 32, 1 if ins.operands[0].index not in ins.writes else 0):
        raise NotModelled(f"its result has {value.width} bits")
    return [(ins.operands[0].index, value)]


def _with_scc(ins: Decoded, value: Term, condition: Term | None = None) -> Results:
    flag = [(SCC, condition or ~eq(value, 0))] if SCC in ins.writes else []
    return [*_result(ins, value), *flag]


def _short(ins: Decoded, is_signed: bool = True) -> Term:
    value = const(int(ins.operands[-1].value) & 0xFFFF)
    return signed(value, 16) if is_signed else value


def _signed_sum(ins: Decoded, a: Term, b: Term, sign: int) -> Results:
    total = a + b * sign
    overflow = (total ^ a) & (~(a ^ b) if sign > 0 else a ^ b)
    return _with_scc(ins, total, less(overflow, ZERO, True))


@_row(r"s_(add|sub)([cb]?)_([ui])32")
def _scalar_sum(name: str, carries: str, sign: str, frame: Frame, ins: Decoded) -> Results:
    a, b = _sources(frame, ins)
    if sign == "i":
        return _signed_sum(ins, a, b, 1 if name == "add" else -1)
    total, carry = _long_sum(frame, name == "sub", a, b, frame.get(SCC) if carries else FALSE, TRUE)
    return _with_scc(ins, total, carry)


def _long_sum(
    frame: Frame, subtracts: bool, a: Term, b: Term, carry: Term, active: Term
) -> tuple[Term, Term]:
    """The upper word of two sums with a carry between them is taken from one sum of 64 bits."""
    total, out = add_with_carry(subtracts, a, b, carry)
    if carry is FALSE:
        frame.group.carries[subtracts, out & active, active] = a, b
    elif lows := frame.group.carries.get((subtracts, carry, active)):
        total = high(gathered(join(lows[0], a) + join(lows[1], b) * (-1 if subtracts else 1)))
    return total, out


@_row(r"s_lshl([1-4])_add_u32")
def _shift_and_add(count: str, frame: Frame, ins: Decoded) -> Results:
    a, b = _sources(frame, ins)
    return _with_scc(ins, (a << int(count)) + b, ~ult((wide(a) << int(count)) + wide(b), 1 << 32))


@_row(r"s_(min|max)_([ui])32")
def _extreme(name: str, sign: str, frame: Frame, ins: Decoded) -> Results:
    """The manuals differ on SCC after the maximum of equal numbers."""
    a, b = _sources(frame, ins)
    below = less(a, b, sign == "i")
    flag = below if name == "min" else ite(eq(a, b), frame.anything(SCC), ~below)
    return _with_scc(ins, RULES[f"{name}_{sign}32"].function(a, b), flag)


@_row(r"s_(mov|add|mul|cmov)k_i32")
def _with_short(name: str, frame: Frame, ins: Decoded) -> Results:
    if name == "mov":
        return _result(ins, _short(ins))
    old = frame.read(ins.operands[0])
    if name == "add":
        return _signed_sum(ins, old, _short(ins), 1)
    return _result(ins, old * _short(ins) if name == "mul" else ite(frame.get(SCC), _short(ins), old))


@_row(r"s_(?:cselect|cmov)_b(32|64)")
def _scalar_select(bits: str, frame: Frame, ins: Decoded) -> Results:
    chosen, otherwise = (*ins.sources, ins.operands[0])[:2]
    test, values = frame.get(SCC), (frame.read(chosen, int(bits)), frame.read(otherwise, int(bits)))
    return _result(ins, ite(test, *map(reachable, values, (test, ~test))))


@_row(r"s_bitset([01])_b(32|64)")
def _set_bit(value: str, bits: str, frame: Frame, ins: Decoded) -> Results:
    old, bit = frame.read(ins.operands[0], int(bits)), _source(frame, ins, 0)
    mask = RULES[f"lshl_b{bits}"].function(const(1, int(bits)), bit)
    return _result(ins, old | mask if value == "1" else old & ~mask)


@_row(r"s_bitcmp([01])_b(32|64)")
def _test_bit(value: str, bits: str, frame: Frame, ins: Decoded) -> Results:
    shifted = RULES[f"lshr_b{bits}"].function(*_sources(frame, ins, (int(bits),)))
    return [(SCC, eq(shifted & 1, int(value)))]


@_row(r"s_cmp(k?)_(\w+)_([ui])(32|64)")
def _scalar_compare(
    short: str, relation: str, sign: str, bits: str, frame: Frame, ins: Decoded
) -> Results | None:
    a = _source(frame, ins, 0, int(bits))
    b = _short(ins, sign == "i") if short else _source(frame, ins, 1, int(bits))
    condition = compare(relation, sign == "i", a, b)
    return [(SCC, condition)] if condition else None


@_row(r"s_(\w+)_saveexec_b(32|64)")
def _save_exec(name: str, bits: str, frame: Frame, ins: Decoded) -> Results:
    old = frame.read(Operand(EXEC, int(bits) // 32), int(bits))
    new = RULES[f"{name}_b{bits}"].function(_source(frame, ins, 0, int(bits)), old)
    return [*_result(ins, old), (EXEC, new), (SCC, ~eq(new, 0))]


@_row(r"v_cmpx?_(\w+)_([ui])(16|32|64)")
def _vector_compare(relation: str, sign: str, bits: str, frame: Frame, ins: Decoded) -> Results | None:
    a, b = _sources(frame, ins, (max(int(bits), 32),) * 2)
    if bits == "16":
        a, b = (signed(value, 16) if sign == "i" else value & 0xFFFF for value in (a, b))
    condition = compare(relation, sign == "i", a, b)
    return masks(frame, ins, condition) if condition else None


@_row(rf"([sv])_cmpx?_(n?)({'|'.join(RELATIONS)}|u)_f32")
def _float_compare(unit: str, negates: str, relation: str, frame: Frame, ins: Decoded) -> Results | None:
    """What differs among lanes is data, of which nothing is known anyway."""
    a, b = _sources(frame, ins)
    if (a.varies | b.varies) & BY_LANE or frame.group.changes_float_mode:
        return None
    condition = compare_floats(relation, a, b)
    condition = ~condition if negates or relation == "u" else condition
    return [(SCC, condition)] if unit == "s" else masks(frame, ins, condition)


@_row(r"v_cndmask_b32")
def _vector_select(frame: Frame, ins: Decoded) -> Results:
    condition = frame.mask(ins.sources[2]) if len(ins.sources) == 3 else frame.mask_at(VCC)
    return _result(ins, ite(condition, _source(frame, ins, 1), _source(frame, ins, 0)))


@_row(r"v_(add|sub)[cb]?(rev)?_co(?:_ci)?_u32")
def _vector_sum(name: str, reverses: str | None, frame: Frame, ins: Decoded) -> Results:
    a, b = (_source(frame, ins, n) for n in ((1, 0) if reverses else (0, 1)))
    total, carry = _long_sum(
        frame, name == "sub", a, b, frame.mask(ins.sources[2]) if ins.sources[2:] else FALSE, frame.active
    )
    return [*_result(ins, total), (ins.operands[1].index, ballot(carry & frame.active, frame.lanes))]


@_row(r"[sv]_mul_hi_u32")
def _upper_product(frame: Frame, ins: Decoded) -> Results:
    a, b = _sources(frame, ins)
    division.note_product(frame.group, a, b, upper := high(wide(a) * wide(b)))
    return _result(ins, upper)


@_row(r"v_bitop[23]_b(16|32)")
def _bit_operation(bits: str, frame: Frame, ins: Decoded) -> Results | None:
    function = partial(truth_table, evaluate(ins.modifiers.get("bitop3", "0"), {}))
    if bits == "16":
        return _half(function, frame, ins) if ins.operands[0].half else None
    return _result(ins, function(*[*_sources(frame, ins), ZERO][:3]))


@_row(r"v_cvt_(pk_)?(b?f16)_f32")
def _narrow(pair: str | None, kind: str, frame: Frame, ins: Decoded) -> Results | None:
    """Each has a symbol of its own, as it rounds in the mode of the moment."""
    symbol = Symbol(f"to_{kind}", frame.group.serial(), hi=0xFFFF, ones=0xFFFF)
    if not pair:
        return _half(partial(call, symbol), frame, ins)
    low, upper = (call(symbol._replace(key=(n,)), source) for n, source in enumerate(_sources(frame, ins)))
    return _result(ins, low + (upper << 16))


@_row(r"v_cvt_f32_f16")
def _widen(frame: Frame, ins: Decoded) -> Results | None:
    if not ins.sources[0].count:
        return None
    return _result(ins, call(Symbol("from_f16", frame.group.serial()), _source(frame, ins, 0) & 0xFFFF))


def _plain(rule: Rule, frame: Frame, ins: Decoded) -> Results:
    return _with_scc(ins, rule.function(*_sources(frame, ins, rule.widths)))


def _half(function: Callable[..., Term], frame: Frame, ins: Decoded) -> Results | None:
    """What becomes of the other half of a whole register depends on opcode, target and encoding."""
    if any(isinstance(operand.value, float) for operand in ins.sources):
        return None
    result, value = ins.operands[0], function(*_sources(frame, ins)) & 0xFFFF
    if result.half:
        old = frame.word(result.index)
        return _result(ins, (old & 0xFFFF) + (value << 16) if result.half == "h" else (old & ~0xFFFF) + value)
    clears = frame.lanes == 64 and not re.fullmatch(r"v_(mad_[ui]|add_i|sub_i)16", ins.name)
    return _result(ins, value if clears else value + (frame.anything(result.index) << 16))


def _saturating(frame: Frame, ins: Decoded) -> Results:
    a, b = _sources(frame, ins)
    subtracts = ins.name.startswith("v_sub")
    total, wrapped = add_with_carry(subtracts, *((b, a) if "rev" in ins.name else (a, b)), FALSE)
    return _result(ins, ite(wrapped, const(0 if subtracts else -1), total))


@cache
def _meaning(mnemonic: str, clamps: bool) -> Meaning | None:
    name = mnemonic
    for old, new in _SPELLINGS.items():
        name = re.sub(old, new, name)
    if clamps:
        return _saturating if name in ("v_add_u32", "v_sub_u32", "v_subrev_u32") else None
    for pattern, meaning in (*ROWS, *crosslane.ROWS):
        if found := re.fullmatch(pattern, name):
            return partial(meaning, *found.groups())
    if rule := RULES.get(name) or RULES.get(name[2:]):
        return partial(_plain, rule)
    return partial(_half, HALVES[name[2:]]) if name[2:] in HALVES else None


def _is_plain(ins: Decoded) -> bool:
    """Whether the rules know all of its modifiers."""
    modifiers = ins.modifiers
    return (
        modifiers.keys() <= {"clamp", "bitop3", *_SOURCE_MODIFIERS}
        and modifiers.get("dst_sel", "DWORD") == "DWORD"
        and all(modifiers.get(name, "DWORD") in _SELECTS for name in ("src0_sel", "src1_sel"))
        and not any(operand.negate or operand.absolute for operand in ins.operands)
    )


def _results(frame: Frame, ins: Decoded, index: int) -> Results:
    meaning = _meaning(ins.name, "clamp" in ins.modifiers)
    try:
        results = meaning(frame, ins) if meaning and _is_plain(ins) else crosslane.data_parallel(frame, ins)
    except (TypeError, ValueError, IndexError):
        raise NotModelled("its operands are not those of this instruction") from None
    results = results or opaque(frame, ins, index)
    if results and ins.name.endswith("cvt_u32_f32"):
        division.note_estimate(frame.group, results[0][1])
    elif results and (whole := results[0][1]).op == "mul" and whole.width == 64:
        a, b = (resize(factor, 32) for factor in whole.args)
        if wide(a) * wide(b) is whole:
            division.note_product(frame.group, a, b, high(whole))
    return [(register, frame.group.named(gathered(picked_bit(value)))) for register, value in results]


def execute(frame: Frame, ins: Decoded, index: int) -> None:
    """All sources are read before any result is written, and EXEC is written last."""
    if crosslane.write_lane(frame, ins):
        return
    results = [result for part in ins.halves or (ins,) for result in _results(frame, part, index)]
    written = {register + n for register, value in results for n in range(max(1, value.width // 32))}
    for register, value in sorted(results, key=lambda result: result[0] == EXEC):
        frame.write(register, resize(value, 1) if register == SCC else value)
    frame.forget(tuple(register for register in ins.writes if register not in written))
