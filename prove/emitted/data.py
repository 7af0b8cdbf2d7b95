"""What vector instructions do to data. One without a rule gives a term that no check wants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ldsproof.model.expr import Index, index
from ldsproof.model.hardware.targets import Target
from ldsproof.model.reals import MAGNITUDE, Real, f32_bits
from ldsproof.prove.emitted.origins import (
    UNKNOWN,
    ZERO_BYTE,
    Data,
    Value,
    add,
    as_data,
    bytes_of,
    extended,
    function,
    masked,
    multiply,
    narrow,
    term,
    widen,
)
from ldsproof.prove.emitted.words import constant

_ZERO_HALF = (ZERO_BYTE, ZERO_BYTE)
_PICKS_ZERO = 12  # as a selector of v_perm_b32


def _fused(kind: str, a: Data, b: Data, c: Data) -> Data:
    return add(kind, multiply(kind, a, b), c)


def _packed_product(a: Data, b: Data) -> Data:
    return multiply("f32", a[:4], b[:4]) + multiply("f32", a[4:], b[4:])


def _extreme(op: str, *operands: Data) -> Data:
    return function(op, *dict.fromkeys(operands))


_ARITHMETIC: dict[str, Callable[..., Data]] = {
    **dict.fromkeys(("v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32"), lambda a: a),
    **{
        f"v_{op}_{kind}": partial(operation, kind)
        for op, operation in (("add", add), ("mul", multiply), ("fma", _fused))
        for kind in ("f32", "f64")
    },
    "v_add_u32": partial(add, "i32"),
    "v_mul_lo_u32": partial(multiply, "i32"),
    **{f"v_{op}_f32": partial(function, op) for op in ("sub", "rcp", "max", "min")},
    **{f"v_{op}imum3_f32": partial(_extreme, op) for op in ("max", "min")},
    "v_exp_f32": partial(function, "exp2"),
    "v_rndne_f32": partial(function, "nearest"),
    "v_cvt_i32_f32": partial(function, "to integer"),
    "v_cvt_f32_i32": partial(widen, name="i32"),
    "v_pk_mul_f32": _packed_product,
}


def opaque(op: str, *sources: Value) -> Data:
    return bytes_of(term(op, None, *map(as_data, sources)), 4)


def _constant(value: Value) -> int | None:
    return value.lo % (1 << 32) if isinstance(value, Index) and value.is_fixed else None


def _converted(op: str, sources: Sequence[Data], target: Target) -> Data:
    """v_cvt_[pk_]TO_FROM."""
    *_, to, held = map(target.native, op.split("_"))
    if to != "f32":
        return tuple(byte for source in sources for byte in narrow(source, to))
    if held == "f16":
        return widen(sources[0][:2], held)
    return widen(sources[0][:1], held) + widen(sources[0][1:2], held)


def _rounded_to_bf16(rounded: Value, otherwise: Value, condition: Value) -> Data | None:
    """On gfx942 it is the upper half of `-1 if x is NaN else x + (x >> 16 & 1) + 0x7fff`."""
    test = as_data(condition)[0][0]
    if test.op != "v_cmp_u_f32" or _constant(otherwise) != 0xFFFF_FFFF:
        return None
    x, y = test.inputs
    wanted = opaque("v_add3_u32", x, opaque("v_bfe_u32", x, index(16), index(1)), index(0x7FFF))
    return UNKNOWN[:2] + narrow(x, "bf16") if x == y and rounded == wanted else None


def _moved(op: str, sources: Sequence[Value]) -> Data | None:
    """Bytes that only change places, or are masked."""
    match op, sources:
        case ("v_and_b32", [Index() as mask, tuple() as data] | [tuple() as data, Index() as mask]):
            return masked(data, mask)
        case ("v_lshlrev_b32", [count, tuple() as data]) if _constant(count) == 16:
            return _ZERO_HALF + data[:2]
        case ("v_lshrrev_b32", [count, tuple() as data]) if _constant(count) == 16:
            return data[2:] + _ZERO_HALF
        case ("v_perm_b32", [high, low, selector]) if (picks := _constant(selector)) is not None:
            choices = dict(enumerate(as_data(low) + as_data(high))) | {_PICKS_ZERO: ZERO_BYTE}
            return tuple(choices.get(pick, UNKNOWN[0]) for pick in picks.to_bytes(4, "little"))
        case ("v_bfe_i32", [tuple() as data, start, width]) if _constant(width) == 8:
            return next((extended((byte,)) for n, byte in enumerate(data) if 8 * n == _constant(start)), None)
        case ("v_cndmask_b32", [rounded, otherwise, condition]):
            return _rounded_to_bf16(rounded, otherwise, condition)
    return None


def of_formula(formula: Real, named: Mapping[str, Data], kind: str) -> Data:
    """What instructions must make of the data that the formula's names stand for."""
    if not formula.args:
        return named[formula.name] if formula.name else as_data(constant(f32_bits(formula.number)))
    op, args = formula.op, [of_formula(arg, named, kind) for arg in formula.args]
    if op in ("add", "mul"):
        return add(kind, *args) if op == "add" else multiply(kind, *args)
    if op == "above":
        return opaque("v_cndmask_b32", args[3], args[2], opaque("v_cmp_gt_f32", *args[:2]))
    return masked(args[0], constant(MAGNITUDE)) if op == "abs" else function(op, *args)


def result(op: str, sources: Sequence[Value], target: Target) -> Data:
    """A source of two registers is eight bytes. A result may fill less than its register."""
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](*map(as_data, sources))
    if op.startswith("v_cvt_"):
        return _converted(op, list(map(as_data, sources)), target)
    return _moved(op, sources) or opaque(op, *sources)
