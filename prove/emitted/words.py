"""What integer instructions compute, as formulas.

A register is described by any formula that equals it modulo 2^32. Sums and products can therefore be
left as they are; only an instruction that looks at the upper bits first reduces its operand.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial, reduce

from ldsproof.model.expr import ZERO, Index, apply, equal, index, maximum, minimum, select, weighted_sum
from ldsproof.model.expr.polynomial import as_formula, expand
from ldsproof.model.hardware.targets import WORD
from ldsproof.model.rounding import ceil_div

HALF = WORD // 2
_LARGEST_DIVISOR = 1 << 12


def _centred(value: int) -> int:
    return (value + HALF) % WORD - HALF


def constant(value: int) -> Index:
    return index(_centred(value))


def reduced(word: Index) -> Index:
    """The same register, without the multiples of 2^32."""
    terms, offset = word.linear()
    if all(-HALF <= c < HALF for c, _ in (*terms, (offset, None))):
        return word
    return weighted_sum(((_centred(c), term) for c, term in terms), _centred(offset))


@lru_cache(maxsize=1 << 12)
def overflow(value: Index) -> Index:
    """value // 2^32, spelt the same way for all values that share their low word, so that carries cancel."""
    if 0 <= value.lo <= value.hi < WORD:
        return ZERO
    whole = as_formula(expand(value))
    low = reduced(whole)
    terms, offset = (whole - low).linear()
    return low // WORD + weighted_sum(((c // WORD, term) for c, term in terms), offset // WORD)


def unsigned(word: Index) -> Index:
    return word - WORD * overflow(word)


def signed(word: Index) -> Index:
    return word if -HALF <= word.lo <= word.hi < HALF else unsigned(word + HALF) - HALF


def _left(value: Index, count: Index) -> Index:
    return value << count % 32


def _right(value: Index, count: Index) -> Index:
    return unsigned(value) >> count % 32


def _arithmetic_right(value: Index, count: Index) -> Index:
    return signed(value) >> count % 32


def _field(value: Index, start: Index, width: Index) -> Index:
    inside = (start % 32 + width).hi <= 32
    return (value >> start % 32 if inside else _right(value, start)) % (1 << width)


def _and(a: Index, b: Index) -> Index:
    for value, mask in ((a, b), (b, a)):
        if mask.is_fixed and mask.lo > 0 and mask.lo & (mask.lo + 1) == 0:
            return value % (mask.lo + 1)
    return a & b


def _low_product(a: Index, b: Index) -> Index:
    return a % (1 << 24) * (b % (1 << 24))


def _quotient(value: Index, divisor: int) -> Index:
    """Spelt as one division: (x // e + k) // d is (x + k * e) // (e * d)."""
    offset = value.linear()[1]
    if (inner := value - offset).op == "div" and inner.args[1].is_fixed:
        return (inner.args[0] + offset * inner.args[1]) // (inner.args[1] * divisor)
    return value // divisor


def _high_product(a: Index, b: Index) -> Index:
    """With b * d = 2^32 + e, it is a / d + a * e / (d * 2^32), rounded down. While a * e is below 2^32, the
    second term is below 1 / d and changes nothing."""
    if b.is_fixed and b.lo > WORD // _LARGEST_DIVISOR and a.lo >= 0:
        divisor = ceil_div(WORD, b.lo)
        if 0 < (excess := b.lo * divisor - WORD) < divisor and a.hi * excess < WORD:
            return _quotient(a, divisor)
    return overflow(a * b)


def three_input_logic(table: int, *sources: Index) -> Index:
    """Bit 4a + 2b + c of the table is the result for the source bits a, b and c."""
    rows = [
        [x if row >> (2 - n) & 1 else ~x for n, x in enumerate(sources)]
        for row in range(8)
        if table >> row & 1
    ]
    return reduce(partial(apply, "or"), (a & b & c for a, b, c in rows), ZERO)


_BOTH: dict[str, Callable[..., Index]] = {
    "mov_b32": lambda a: a,
    "add_u32": lambda a, b: a + b,
    "sub_u32": lambda a, b: a - b,
    "and_b32": _and,
    "or_b32": lambda a, b: a | b,
    "xor_b32": lambda a, b: a ^ b,
    "min_i32": lambda a, b: minimum(signed(a), signed(b)),
    "max_i32": lambda a, b: maximum(signed(a), signed(b)),
    "cmp_lt_i32": lambda a, b: signed(a) < signed(b),
    "cmp_eq_u32": lambda a, b: equal(unsigned(a), unsigned(b)),
}

# Sources are in printed order. SCC, where an instruction reads it, comes last.
SEMANTICS: dict[str, Callable[..., Index]] = {
    **{unit + name: meaning for name, meaning in _BOTH.items() for unit in ("s_", "v_")},
    **dict.fromkeys(("s_cmp_lg_u32", "v_cmp_ne_u32"), lambda a, b: 1 - equal(unsigned(a), unsigned(b))),
    **dict.fromkeys(("s_mul_i32", "v_mul_lo_u32"), lambda a, b: a * b),
    **{f"s_lshl{n}_add_u32": partial(lambda n, a, b: (a << n) + b, n) for n in range(1, 5)},
    "s_addc_u32": lambda a, b, carry: a + b + carry,
    "s_mul_hi_u32": lambda a, b: _high_product(unsigned(a), unsigned(b)),
    "s_lshl_b32": _left,
    "s_lshr_b32": _right,
    "s_ashr_i32": _arithmetic_right,
    "s_bfe_u32": lambda a, field: _field(a, field % 32, minimum(field // (1 << 16) % 128, 32)),
    "s_cselect_b32": lambda a, b, condition: select(condition, a, b),
    "v_lshlrev_b32": lambda count, a: _left(a, count),
    "v_lshrrev_b32": lambda count, a: _right(a, count),
    "v_ashrrev_i32": lambda count, a: _arithmetic_right(a, count),
    "v_lshl_add_u32": lambda a, count, b: _left(a, count) + b,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_bfe_u32": lambda a, start, width: _field(a, start, width % 32),
    "v_mul_u32_u24": _low_product,
    "v_mad_u32_u24": lambda a, b, c: _low_product(a, b) + c,
    "v_cndmask_b32": lambda a, b, condition: select(condition, b, a),
    "v_accvgpr_write_b32": lambda a: a,
}


def carry(a: Index, b: Index) -> Index:
    return overflow(unsigned(a) + unsigned(b))
