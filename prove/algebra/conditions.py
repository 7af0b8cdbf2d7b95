"""Tests, choices and divisions of polynomials, as far as ranges do not settle them."""

from __future__ import annotations

import operator
from functools import lru_cache
from math import gcd

from ldsproof.prove.algebra.polynomials import (
    NO,
    YES,
    Atom,
    Poly,
    as_poly,
    atom,
    divisor,
    poly,
)

_MOST_STEPS = 2  # of a quotient, that are told apart by tests


def either(test: Atom, then: Atom, otherwise: Atom) -> Atom:
    if test in (YES, NO) or then is otherwise:
        return otherwise if test is NO else then
    if (then, otherwise) == (YES, NO):
        return test
    if test.kind == "if" and test.args[1:] == (NO, YES):
        return either(test.args[0], otherwise, then)
    return atom("if", test, _given(then, test, 1), _given(otherwise, test, 2))


def _given(test: Atom, known: Atom, side: int) -> Atom:
    if test is known:
        return YES if side == 1 else NO
    return test.args[side] if test.kind == "if" and test.args[0] is known else test


def negated(test: Atom) -> Atom:
    return either(test, NO, YES)


def on_side(value: Poly, test: Atom, side: int) -> Poly:
    for choice in value.atoms:
        if choice.kind == "choice" and choice.args[0] is test:
            value = value.replaced(choice, choice.args[side])
    return value


def at_least_0(value: Poly) -> Atom:
    return NO if value.hi < 0 else YES if value.lo >= 0 else atom("ge", value)


def is_0(value: Poly) -> Atom:
    return NO if value.hi < 0 or value.lo > 0 else YES if value.lo == value.hi else atom("eq", value)


def _span_if(value: Poly, test: Atom, holds: bool) -> tuple[int, int]:
    """What a test says of the value that it chooses counts, as in a minimum."""
    lo, hi = value.lo, value.hi
    if test.kind == "ge":
        margin: Poly = test.args[0] if holds else test.args[0] * -1 - 1
        for scale in {1, value.content or 1}:
            lo, hi = max(lo, (value - margin * scale).lo), min(hi, (value + margin * scale).hi)
    return min(lo, hi), hi


@lru_cache(maxsize=1 << 14)
def choice(test: Atom, then: Poly, otherwise: Poly, known: tuple[int, int] | None = None) -> Poly:
    """`known` is its range, if that is known."""
    if test in (YES, NO) or then is otherwise:
        return otherwise if test is NO else then
    if test.kind == "if" and test.args[1:] == (NO, YES):
        return choice(test.args[0], otherwise, then, known)
    then, otherwise = on_side(then, test, 1), on_side(otherwise, test, 2)
    if test.kind == "eq" and (same := _either_way(test.args[0], then, otherwise)):
        return same
    los, his = zip(_span_if(then, test, True), _span_if(otherwise, test, False), strict=True)
    lo, hi = known or (min(los), max(his))
    step = gcd(*(divisor(c) for side in (then, otherwise) for c in side.terms.values())) or 1
    then, otherwise = (side.mapped(operator.floordiv, step) for side in (then, otherwise))
    return as_poly(atom("choice", test, then, otherwise, lo=lo // step, hi=hi // step)) * step


def _either_way(zero: Poly, then: Poly, otherwise: Poly) -> Poly | None:
    """`t == 0 ? f(0) : f(t)` is f(t)."""
    if len(zero.atoms) == 1 and zero.cofactor(zero.atoms[0]) is as_poly(1):
        return otherwise if otherwise.replaced(zero.atoms[0], as_poly(zero.constant) * -1) is then else None
    return None


def within(value: Poly, lo: int, hi: int) -> Poly:
    """A value whose range is known to be narrower than its terms show."""
    if lo <= value.lo and value.hi <= hi:
        return value
    step = gcd(value.content, divisor(value.constant))
    return as_poly(atom("within", value.mapped(operator.floordiv, step), lo=lo // step, hi=hi // step)) * step


def split(value: Poly, step: int) -> tuple[Poly, Poly]:
    """The part whose coefficients are multiples of a step, divided by it, and the rest."""
    whole = poly((monomial, c) for monomial, c in value.terms.items() if not divisor(c) % step)
    return whole.mapped(operator.floordiv, step), value - whole


@lru_cache(maxsize=1 << 14)
def floor(value: Poly, step: int) -> Poly:
    if (first := value.lo // step) == value.hi // step:
        return as_poly(first)
    whole, rest = split(value, step)
    first, last = rest.lo // step, rest.hi // step
    if not rest.atoms:
        return whole + rest.mapped(operator.floordiv, step)
    if (common := gcd(rest.content, step)) > 1:
        return whole + floor(rest.mapped(operator.floordiv, common), step // common)
    if isinstance(rest.constant, int) and (carried := rest.constant // step):
        return whole + carried + floor(rest - carried * step, step)
    if last - first > _MOST_STEPS:
        return whole + as_poly(atom("floor", rest, step, lo=first, hi=last))
    result = as_poly(first)
    for quotient in range(first + 1, last + 1):
        result = choice(at_least_0(rest - quotient * step), as_poly(quotient), result)
    return whole + result


def quotient(dividend: Poly, by: Poly) -> Poly:
    """Of numbers that are not negative. It is anything where the divisor is 0."""
    if by.lo == by.hi > 0:
        return floor(dividend, by.lo)
    return as_poly(atom("quotient", dividend, by, hi=max(dividend.hi, 0) // max(by.lo, 1)))


def wrapped_round(row: Poly, rows: Poly) -> Poly:
    """`row % rows`, for a positive divisor. Beyond the edge it only matters that some row is taken."""
    step = gcd(*(divisor(c) for value in (row, rows) for c in value.terms.values()))
    mine, last = (value.mapped(operator.floordiv, step) for value in (row, rows - step))
    return choice(at_least_0(last - mine), mine, as_poly(atom("below", mine, mine, last, hi=last.hi))) * step
