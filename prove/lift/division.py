"""Knows two sequences that divide by a variable, since the hardware has no such instruction.

Through a reciprocal of 32 bits, as LLVM does it. That gives x / y for any y but 0:

    z = u32(rcp(f32(y)) * 0x4f7ffffe);  z += mulhi(z, -y * z);  q = mulhi(x, z)
    twice: if x - q * y >= y, q += 1

In f32 alone. For x below 2^22 the error of the product is less than 1 / y, so q is the quotient, or one less
where y divides x:

    q = u32(rcp(f32(y)) * f32(x));  r = x - q * y
    to round up:    if r != 0, q += 1
    to round down:  if r == y, q += 1;  if r > y, q -= 1

Both are trusted. Each stage is known by its term, so the order of the instructions and their registers do not
matter.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import product

from ldsproof.prove.lift.arithmetic import RULES, high, wide
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.terms import ZERO, Term, apply, call, eq, ite, resize, ult

SCALE = 0x4F7F_FFFE  # as an f32, a little below 2^32
EXACT_IN_F32 = 1 << 22


def _arguments(term: Term, name: str) -> tuple[Term, ...]:
    return term.args if term.op == "call" and re.fullmatch(f"[sv]_{name}", term.value.name) else ()


def _converted(terms: tuple[Term, ...]) -> Term | None:
    """The integer that the only one of them is made of."""
    integers = _arguments(terms[0], "cvt_f32_u32") if len(terms) == 1 else ()
    return integers[0] if len(integers) == 1 else None


def has_estimate(terms: Iterable[Term]) -> bool:
    """Whether they hold a division in floating point that was not seen to give the quotient."""
    return any(_arguments(node, "cvt_u32_f(32|64)") for node in postorder(terms))


def note_estimate(group: Workgroup, rough: Term) -> None:
    """`rough` has just been converted to an integer."""
    floats = _arguments(rough, "cvt_u32_f32")
    factors = _arguments(floats[0], "mul_f32") if len(floats) == 1 and group.rounds_to_nearest else ()
    for reciprocal, other in (factors, factors[::-1]) if len(factors) == 2 else ():
        by = _converted(_arguments(reciprocal, "(s_)?rcp(_iflag)?_f32"))
        if by and other.number == SCALE:
            refined = rough + high(wide(rough) * wide(by * -1 * rough))
            group.aliases[refined] = call(Symbol("reciprocal", key=rough.value.key), by)
        elif by and (dividend := _converted((other,))):
            _note_quotient(group, dividend, by, rough)


def _note_quotient(group: Workgroup, dividend: Term, by: Term, rough: Term) -> None:
    if dividend.newest or by.newest:  # what is known of a loop's symbols changes, and an alias stays
        return
    if not (group.never(eq(by, 0)) and group.never(~ult(dividend, EXACT_IN_F32))):
        return
    if by.op != "const" and group.never(~ult(dividend, by)):
        quotient, remainder = ZERO, dividend
    else:
        quotient, remainder = (apply(op, dividend, by) for op in ("div", "rem"))

    def rest_of(estimate: Term) -> Term:
        return dividend - RULES["mul_u32_u24"].function(estimate, by)

    rest = rest_of(rough)
    if group.never(~ult(by, 1 << 31)):
        group.aliases[rough + resize(~eq(rest, 0), 32)] = apply("div", dividend + by - 1, by)
    raised, cleared = ite(eq(rest, by), rough + 1, rough), ite(eq(rest, by), ZERO, rest)
    group.aliases |= {raised: quotient, rough + resize(eq(rest, by), 32): quotient, cleared: remainder}
    for estimate, left in product((raised, quotient), (rest, cleared, remainder)):  # r > y never holds
        lowered = ite(ult(by, left), estimate - 1, estimate)
        group.aliases[lowered] = quotient
        if left is not rest:
            group.aliases[ite(ult(by, left), rest_of(lowered), left)] = remainder


def note_product(group: Workgroup, a: Term, b: Term, estimate: Term) -> None:
    """`estimate` is the upper word of a * b."""
    for dividend, factor in ((a, b), (b, a)):
        if factor.op == "call" and factor.value.name == "reciprocal":
            [by], quotient = factor.args, estimate
            rest = dividend - quotient * by
            for _ in range(2):
                is_done = ult(rest, by)
                quotient, rest = ite(is_done, quotient, quotient + 1), ite(is_done, rest, rest - by)
            for result, op in ((quotient, "div"), (rest, "rem")) if by.hi else ():
                undefined = call(Symbol("by_zero", key=(*factor.value.key, op == "div")), dividend)
                group.aliases[result] = ite(eq(by, 0), undefined, apply(op, dividend, by))
