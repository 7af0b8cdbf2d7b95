"""Whether two epilogues are one function over the real numbers, so that no order of work is prescribed.

Exponentials stay unknown positive numbers. Two are the same, or each other's reciprocal, if the coefficients
of their exponents agree as closely as constants of 32 bits can.
"""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from functools import lru_cache
from itertools import product

from ldsproof.model.reals import Real, Result, real
from ldsproof.prove.engine.solver import Undecided, solutions

_Polynomial = dict[tuple[str, ...], Fraction]
ROUNDINGS = ("rne", "rna", "rtz")
_BUDGET, _TOLERANCE = 400_000, 2.0**-19
_FORMS = {
    "add": "(+ {} {})",
    "mul": "(* {} {})",
    "max": "(ite (> {0} {1}) {0} {1})",
    "min": "(ite (> {0} {1}) {1} {0})",
    "abs": "(ite (> {0} 0.0) {0} (- {0}))",
    "rcp": "(/ 1.0 {})",
    "above": "(ite (> {} {}) {} {})",
    **dict.fromkeys(ROUNDINGS, "{}"),
}


@lru_cache(maxsize=256)
def difference(found: Real, wanted: Result, zeros: frozenset[str]) -> str | None:
    """How `found` differs, if it does, where the names among `zeros` are 0."""
    if extra := found.names - wanted.value.names:  # even times 0, since it may be NaN
        return f"the epilogue uses {min(extra)}, which the result has not"
    if not all(math.isfinite(part.number) for whole in (found, wanted.value) for part in whole):
        return "the epilogue has a constant that is not finite"
    if fault := _wrong_rounding(found, wanted, True):
        return fault
    mine, theirs = _polynomial(found), _polynomial(wanted.value)
    if mine is not None and mine == theirs:
        return None
    try:
        is_same = _Question().is_same(found, wanted.value, zeros)
    except Undecided:
        is_same = False
    return None if is_same else "what is stored is not seen to be the expression that it should be"


def _wrong_rounding(value: Real, wanted: Result, is_last: bool) -> str | None:
    """Only a result of 16 bits may be rounded on the way, too."""
    if value.op in ROUNDINGS:
        is_integer = value.name[0] == wanted.dtype[0] == "i"
        if not (is_integer or value.name == wanted.dtype) or not (is_last or value.name.endswith("f16")):
            return f"the epilogue rounds to {value.name} on the way"
        if wanted.rounding not in (value.op, "stochastic"):
            return f"the epilogue rounds by {value.op}, not by {wanted.rounding}"
    is_last &= value.op in ("max", "min", "above", *ROUNDINGS)
    return next(filter(None, (_wrong_rounding(arg, wanted, is_last) for arg in value.args)), None)


def _polynomial(value: Real) -> _Polynomial | None:
    if value.op in ("name", "number"):
        return {(value.name,): Fraction(1)} if value.name else {(): Fraction(value.number)}
    if value.op in ROUNDINGS:
        return _polynomial(value.args[0])
    if value.op not in ("add", "mul"):
        return None
    a, b = map(_polynomial, value.args)
    if a is None or b is None:
        return None
    products = ((tuple(sorted(x + y)), a[x] * b[y]) for x, y in product(a, b))
    total = defaultdict[tuple[str, ...], Fraction](Fraction)
    for monomial, coefficient in (*a.items(), *b.items()) if value.op == "add" else products:
        total[monomial] += coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _is_near(a: _Polynomial, b: _Polynomial, sign: int) -> bool:
    return a.keys() == b.keys() and all(math.isclose(a[m], sign * b[m], rel_tol=_TOLERANCE) for m in a)


class _Question:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[Real, str] = {}
        self._powers: list[tuple[_Polynomial, str]] = []

    def is_same(self, a: Real, b: Real, zeros: frozenset[str]) -> bool:
        self._lines.append(f"(assert (distinct {self._name(a)} {self._name(b)}))")
        for name in sorted(zeros):
            self._lines.append(f"(assert (= {self._name(real(name))} 0.0))")
        return next(solutions("\n".join(self._lines), (), _BUDGET), None) is None

    def _name(self, value: Real) -> str:
        if value not in self._names:
            text = self._text(value)
            self._names[value] = name = f"x{len(self._lines)}"
            self._lines.append(f"(define-const {name} Real {text})")
        return self._names[value]

    def _unknown(self) -> str:
        self._lines.append(f"(declare-const u{len(self._lines)} Real)")
        return f"u{len(self._lines) - 1}"

    def _text(self, value: Real) -> str:
        if value.op == "number":
            above, below = abs(value.number).as_integer_ratio()
            return f"({'-' if value.number < 0 else '+'} (/ {above}.0 {below}.0))"
        if value.op == "name":
            return self._unknown()
        if value.op == "exp2":
            return self._power(_polynomial(value.args[0]))
        return _FORMS[value.op].format(*map(self._name, value.args))

    def _power(self, exponent: _Polynomial | None) -> str:
        for (known, name), sign in product(self._powers, (1, -1)):
            if exponent and _is_near(exponent, known, sign):
                return name if sign > 0 else f"(/ 1.0 {name})"
        name = self._unknown()
        self._lines.append(f"(assert (> {name} 0.0))")
        self._powers += [(exponent, name)] if exponent else []
        return name
