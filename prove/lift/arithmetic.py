"""What integer instructions compute, as terms. It shares nothing with the emulator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ldsproof.prove.lift.terms import Term, const, eq, ite, join, resize, ult


class Rule(NamedTuple):
    function: Callable[..., Term]
    widths: tuple[int, ...] = ()  # of the sources; 32 bits where it has no entry


def wide(word: Term) -> Term:
    return resize(word, 64)


def high(pair: Term) -> Term:
    return resize(pair >> 32, 32)


def signed(value: Term, bits: int = 32, width: int | None = None) -> Term:
    """The low `bits` bits, extended by their sign."""
    half = 1 << bits - 1
    if value.hi < half:
        return resize(value, width or value.width)
    return resize(value + half & 2 * half - 1, width or value.width) - half


def less(a: Term, b: Term, is_signed: bool) -> Term:
    half = is_signed << a.width - 1
    return ult(a + half, b + half) if (a.hi | b.hi) >= half > 0 else ult(a, b)


def smaller(is_signed: bool, *values: Term) -> Term:
    return reduce(lambda a, b: ite(less(a, b, is_signed), a, b), values)


def larger(is_signed: bool, *values: Term) -> Term:
    return reduce(lambda a, b: ite(less(a, b, is_signed), b, a), values)


def _count(count: Term, width: int) -> Term:
    return resize(count & width - 1, width)


def _left(value: Term, count: Term) -> Term:
    return value << _count(count, value.width)


def _right(value: Term, count: Term) -> Term:
    return value >> _count(count, value.width)


def _arithmetic_right(value: Term, count: Term) -> Term:
    half = const(1 << value.width - 1, value.width)
    return _right(value, count) if value.hi < half.lo else _right(value + half, count) - _right(half, count)


def _ones(count: Term, width: int = 32) -> Term:
    return _left(const(1, width), count) - 1


def _field(is_signed: bool, value: Term, start: Term, length: Term) -> Term:
    """A field that runs past the top is cut there, and has the sign of the whole word."""
    mask = ite(ult(length, value.width), _ones(length, value.width), const(-1, value.width))
    if not is_signed:
        return _right(value, start) & mask
    sign = mask ^ mask >> 1
    return (_arithmetic_right(value, start) & mask ^ sign) - sign


def _bytes(upper: Term, lower: Term, selector: Term) -> Term:
    """v_perm_b32. Neighbours that stay together are one field, so that an element of 16 bits stays whole."""
    picks, result = selector.lo.to_bytes(4, "little"), const(0)
    if selector.number is not None and all(pick < 8 or pick == 12 for pick in picks):
        for n in (0, 2):
            is_whole = not picks[n] % 2 and picks[n + 1] == picks[n] + 1
            for at, mask in [(n, 0xFFFF)] if is_whole else [(n, 0xFF), (n + 1, 0xFF)]:
                result += (
                    {0: lower, 1: upper, 3: const(0)}[picks[at] // 4] >> 8 * (picks[at] % 4) & mask
                ) << 8 * at
        return result
    pair = join(lower, upper)
    for n in range(4):
        choice = selector >> 8 * n & 255
        sign = resize(_right(pair, (choice & 3) * 16 + 15), 32) & 1
        special = ite(ult(choice, 12), sign * 255, ite(eq(choice, 12), const(0), const(255)))
        result += ite(ult(choice, 8), resize(_right(pair, choice * 8), 32) & 255, special) << 8 * n
    return result


def _bits(value: Term) -> list[Term]:
    return [resize(value >> n, 32) & 1 for n in range(value.width)]


def bit_count(value: Term) -> Term:
    return reduce(Term.__add__, _bits(value))


def _first_one(bits: list[Term]) -> Term:
    return reduce(lambda rest, n: ite(eq(bits[n], 0), rest, const(n)), reversed(range(len(bits))), const(-1))


def truth_table(table: int, *sources: Term) -> Term:
    """Bit 4a + 2b + c of the table is the result for the source bits a, b and c."""
    if not sources:
        return const(-(table & 1))
    half = 1 << len(sources) - 1
    off, on = (truth_table(part & (1 << half) - 1, *sources[1:]) for part in (table, table >> half))
    return off ^ sources[0] & (off ^ on)


def _u24(value: Term) -> Term:
    return value & 0xFF_FFFF


_LOGIC: dict[str, Callable[..., Term]] = {
    "mov": lambda a: a,
    "not": lambda a: ~a,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
}
_SHIFTS = {"lshl_b": _left, "lshr_b": _right, "ashr_i": _arithmetic_right}
_RING: dict[str, Callable[..., Term]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "subrev": lambda a, b: b - a,
    "mul": lambda a, b: a * b,
    "mul_lo": lambda a, b: a * b,
    "mad": lambda a, b, c: a * b + c,
}
_ORDER: dict[str, Callable[..., Term]] = {
    "min": smaller,
    "min3": smaller,
    "max": larger,
    "max3": larger,
    "med3": lambda s, a, b, c: larger(s, smaller(s, a, b), smaller(s, larger(s, a, b), c)),
    "add_min": lambda s, a, b, c: smaller(s, a + b, c),
    "add_max": lambda s, a, b, c: larger(s, a + b, c),
}
_WORDS: dict[str, Callable[..., Term]] = {
    "add3_u32": lambda a, b, c: a + b + c,
    "or3_b32": lambda a, b, c: a | b | c,
    "xor3_b32": lambda a, b, c: a ^ b ^ c,
    "and_or_b32": lambda a, b, c: a & b | c,
    "xad_u32": lambda a, b, c: (a ^ b) + c,
    "lshl_add_u32": lambda a, n, c: _left(a, n) + c,
    "lshl_or_b32": lambda a, n, c: _left(a, n) | c,
    "add_lshl_u32": lambda a, b, n: _left(a + b, n),
    "bfi_b32": lambda a, b, c: a & b | ~a & c,
    "bfm_b32": lambda length, start: _left(_ones(length), start),
    "mul_hi_i32": lambda a, b: high(signed(a, 32, 64) * signed(b, 32, 64)),
    "mul_u32_u24": lambda a, b: _u24(a) * _u24(b),
    "mul_i32_i24": lambda a, b: signed(a, 24) * signed(b, 24),
    "mul_hi_u32_u24": lambda a, b: high(wide(_u24(a)) * wide(_u24(b))),
    "mad_u32_u24": lambda a, b, c: _u24(a) * _u24(b) + c,
    "mad_i32_i24": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "mad_u32_u16": lambda a, b, c: (a & 0xFFFF) * (b & 0xFFFF) + c,
    "abs_i32": lambda a: ite(less(a, const(0), True), a * -1, a),
    "sext_i32_i8": lambda a: signed(a, 8),
    "sext_i32_i16": lambda a: signed(a, 16),
    "alignbit_b32": lambda a, b, n: resize(join(b, a) >> wide(n & 31), 32),
    "alignbyte_b32": lambda a, b, n: resize(join(b, a) >> wide((n & 3) * 8), 32),
    "perm_b32": _bytes,
    "bcnt_u32_b32": lambda a, b: bit_count(a) + b,
    "bcnt1_i32_b32": bit_count,
    "brev_b32": lambda a: reduce(Term.__add__, (bit << 31 - n for n, bit in enumerate(_bits(a)))),
    "ctz_i32_b32": lambda a: _first_one(_bits(a)),
    "clz_i32_u32": lambda a: _first_one(_bits(a)[::-1]),
    "pack_ll_b32_b16": lambda a, b: (a & 0xFFFF) + (b << 16),
    "pack_lh_b32_b16": lambda a, b: (a & 0xFFFF) + (b & 0xFFFF_0000),
    "pack_hl_b32_b16": lambda a, b: (a >> 16) + (b << 16),
    "pack_hh_b32_b16": lambda a, b: (a >> 16) + (b & 0xFFFF_0000),
}
# These give the low half of a register.
HALVES: dict[str, Callable[..., Term]] = {
    **{f"{name}_b16": _LOGIC[name] for name in ("mov", "not", "and", "or", "xor")},
    **{f"{name}_{sign}16": function for name, function in _RING.items() for sign in "ui"},
    "mad_legacy_u16": _RING["mad"],
    "lshlrev_b16": lambda n, a: a << (n & 15),
    "lshrrev_b16": lambda n, a: (a & 0xFFFF) >> (n & 15),
}


def _reversed(shift: Callable[[Term, Term], Term], count: Term, value: Term) -> Term:
    return shift(value, count)


def _scalar_field(is_signed: bool, value: Term, field: Term) -> Term:
    return _field(is_signed, value, field, field >> 16 & 127)


def _vector_field(is_signed: bool, value: Term, start: Term, length: Term) -> Term:
    return _field(is_signed, value, start, length & 31)


# By mnemonic, without the unit's prefix where both units mean the same.
RULES: dict[str, Rule] = {
    **{name: Rule(function) for name, function in _WORDS.items()},
    **{f"{name}_b{n}": Rule(f, (n, n)) for name, f in _LOGIC.items() for n in (32, 64)},
    **{f"{name}_{s}{n}": Rule(f, (n, n, n)) for name, f in _RING.items() for s in "ui" for n in (32, 64)},
    **{f"{name}_{s}32": Rule(partial(f, s == "i")) for name, f in _ORDER.items() for s in "ui"},
    **{f"{name}{n}": Rule(f, (n, 32)) for name, f in _SHIFTS.items() for n in (32, 64)},
    **{
        f"{name.replace('_', 'rev_')}{n}": Rule(partial(_reversed, f), (32, n))
        for name, f in _SHIFTS.items()
        for n in (32, 64)
    },
    **{f"s_bfe_{s}{n}": Rule(partial(_scalar_field, s == "i"), (n,)) for s in "ui" for n in (32, 64)},
    **{f"v_bfe_{s}32": Rule(partial(_vector_field, s == "i")) for s in "ui"},
    "bfm_b64": Rule(lambda length, start: _left(_ones(length, 64), start)),
    "bcnt1_i32_b64": Rule(bit_count, (64,)),
    "ctz_i32_b64": Rule(lambda a: _first_one(_bits(a)), (64,)),
    "lshl_add_u64": Rule(lambda a, n, c: (a << wide(n & 7)) + c, (64, 32, 64)),
    "mad_u64_u32": Rule(lambda a, b, c: wide(a) * wide(b) + c, (32, 32, 64)),
    "mad_i64_i32": Rule(lambda a, b, c: signed(a, 32, 64) * signed(b, 32, 64) + c, (32, 32, 64)),
}


def compare(relation: str, is_signed: bool, a: Term, b: Term) -> Term | None:
    if relation in ("eq", "ne", "lg"):
        return eq(a, b) if relation == "eq" else ~eq(a, b)
    if relation not in ("lt", "gt", "le", "ge"):
        return None
    strict = less(a, b, is_signed) if relation in ("lt", "ge") else less(b, a, is_signed)
    return strict if relation[1] == "t" else ~strict


def add_with_carry(subtracts: bool, a: Term, b: Term, carry: Term) -> tuple[Term, Term]:
    """The result, and the carry or borrow out."""
    if subtracts:
        return a - b - resize(carry, 32), ult(a, b) | carry & eq(a, b)
    return a + b + resize(carry, 32), ~ult(wide(a) + wide(b) + wide(carry), 1 << 32)
