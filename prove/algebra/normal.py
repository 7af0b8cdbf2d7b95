"""Brings tests into the form in which their factors show, once their columns have become unknowns."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from ldsproof.prove.algebra.conditions import at_least_0, choice, either, floor, is_0, on_side, quotient
from ldsproof.prove.algebra.polynomials import NO, Atom, Column, Poly, as_poly, atom

_MOST_LIFTED = 6  # choices, that one test is split on


def normal(tests: Iterable[Atom], columns: Mapping[Column, Poly]) -> list[Atom]:
    @cache
    def new(node: Any) -> Any:
        if isinstance(node, Poly):
            total = as_poly(0)
            for monomial, coefficient in node.terms.items():
                part = columns[coefficient] if isinstance(coefficient, Column) else as_poly(coefficient)
                for factor in monomial:
                    part *= as_poly(new(factor))
                total += part
            return total
        if not isinstance(node, Atom) or node.kind in ("free", "flag"):
            return node
        args = list(map(new, node.args))
        if node.kind == "within":
            return args[0]
        if node.kind == "below":
            return atom(node.kind, *args, hi=node.hi)
        if node.kind in ("ge", "eq"):
            return _test(node.kind, args[0], _MOST_LIFTED)
        if node.kind == "choice":
            return choice(*args, known=None if node.varies else (node.lo, node.hi))
        return either(*args) if node.kind == "if" else (floor if node.kind == "floor" else quotient)(*args)

    return list(map(new, tests))


def _hides_products(factor: Atom) -> bool:
    return factor.kind == "choice" and any(side.has_products for side in factor.args[1:])


@lru_cache(maxsize=1 << 14)
def _test(kind: str, value: Poly, depth: int) -> Atom:
    """Choices among products are taken out, so that like terms cancel."""
    if (test := (at_least_0 if kind == "ge" else is_0)(value)).kind != kind:
        return test
    if depth and (choices := [*filter(_hides_products, value.atoms)]):
        test = choices[-1].args[0]
        return either(test, *(_test(kind, on_side(value, test, side), depth - 1) for side in (1, 2)))
    assert isinstance(value.constant, int)
    if kind == "eq" and value.constant % value.content:
        return NO
    value = value.mapped(operator.floordiv, value.content)
    return (is_0 if kind == "eq" else at_least_0)(value)
