"""Writes tests on polynomials in linear arithmetic, which Z3 decides reliably.

Each product of atoms is a new unknown. What ties them is that a test survives being multiplied by an atom:

    row < M    gives    stride * row + stride <= stride * M
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import combinations

from ldsproof.prove.algebra.polynomials import (
    NO,
    YES,
    Atom,
    Monomial,
    Poly,
    as_poly,
    poly,
    product,
    span,
    without,
)
from ldsproof.prove.engine.smt import integer, total


def _cases(value: Poly) -> list[Poly]:
    """What it may be on the sides of its last choice."""
    chosen = next((factor for factor in reversed(value.atoms) if factor.kind == "choice"), None)
    return [value.replaced(chosen, side) for side in chosen.args[1:]] if chosen else [value]


class Linear:
    """For tests without columns."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[Atom | Monomial, str] = {}
        self._products: list[Monomial] = []
        self._margins: dict[Poly, None] = {}  # polynomials whose signs are worth multiplying

    def query(self, tests: Iterable[Atom]) -> str:
        for test in tests:
            self._assert(self._atom(test))
        for margin in list(self._margins):
            self._note_cofactors(margin)
        self._around_quotients()
        factors = dict.fromkeys(factor for monomial in self._products for factor in monomial)
        for margin in list(self._margins):
            for factor in factors:
                if all(product(m, (factor,)) in self._names for m in margin.terms if m):
                    self._multiply(margin, as_poly(factor) - factor.lo)
        return "\n".join(self._lines)

    def _around_quotients(self) -> None:
        """Whatever bounds a quotient is multiplied by its divisor. So are the distances between quotients."""
        quotients = [node for node in self._names if isinstance(node, Atom) and node.kind == "quotient"]
        for first, second in combinations(quotients, 2):
            if first.hi == second.hi:
                for gap in (as_poly(first) - as_poly(second), first.args[1] - second.args[1]):
                    self._note(gap)
                    self._note(gap - 1)
        for margin in [m for m in self._margins if not any(monomial[1:] for monomial in m.terms)]:
            for node in quotients:
                if node in margin.atoms:
                    self._multiply(margin, node.args[1] - 1)
                if {*node.args[1].atoms} & {*margin.atoms}:
                    self._multiply(margin, as_poly(node))

    def _assert(self, text: str) -> None:
        self._lines.append(f"(assert {text})")

    def _sum(self, value: Poly) -> str:
        parts = []
        for monomial, c in value.terms.items():
            assert isinstance(c, int)
            parts.append(f"(* {integer(c)} {self._monomial(monomial)})" if monomial else integer(c))
        return total(parts)

    def _note(self, margin: Poly) -> None:
        """x < y // c is also noted as c * (x + 1) <= y."""
        if not margin.atoms:
            return
        self._margins[margin := margin.mapped(operator.floordiv, margin.content)] = None
        floors = [factor for factor in margin.atoms if factor.kind == "floor"]
        if len(floors) == 1 and (sign := margin.cofactor(floors[0])).lo == sign.hi and abs(sign.lo) == 1:
            (dividend, step), rest = floors[0].args, margin.replaced(floors[0], as_poly(0))
            self._note(dividend + rest * step if sign.lo > 0 else (rest + 1) * step - 1 - dividend)

    def _note_cofactors(self, value: Poly) -> None:
        for factor in dict.fromkeys(f for monomial in value.terms if monomial[1:] for f in monomial):
            if len((rest := value.cofactor(factor)).terms.keys() - {()}) > 1:
                self._note(rest)
                self._note(rest - 1)
                self._note_cofactors(rest)

    def _multiply(self, margin: Poly, above: Poly) -> None:
        sides = f"(>= {self._sum(margin * above)} 0) (<= {self._sum((margin + 1) * above)} 0)"
        fact = f"(ite (>= {self._sum(margin)} 0) {sides})"
        self._assert(fact if above.lo >= 0 else f"(=> (>= {self._sum(above)} 0) {fact})")

    def _declare(self, key: Atom | Monomial, sort: str = "Int") -> str:
        self._names[key] = name = f"x{len(self._names)}"
        self._lines.append(f"(declare-const {name} {sort})")
        return name

    def _define(self, key: Atom, sort: str, body: str) -> str:
        self._names[key] = name = f"x{len(self._names)}"
        self._lines.append(f"(define-fun {name} () {sort} {body})")
        return name

    def _atom(self, node: Atom) -> str:
        if node in self._names or node in (YES, NO):
            return self._names.get(node) or ("true" if node is YES else "false")
        match node.kind:
            case "flag":
                return self._declare(node, "Bool")
            case "if":
                return self._define(node, "Bool", f"(ite {' '.join(map(self._atom, node.args))})")
            case "ge" | "eq":
                self._note(node.args[0])
                if node.kind == "eq":
                    self._note(node.args[0] - 1)
                return self._define(
                    node, "Bool", f"({'>=' if node.kind == 'ge' else '='} {self._sum(node.args[0])} 0)"
                )
        name = self._declare(node)
        self._assert(f"(<= {integer(node.lo)} {name} {integer(node.hi)})")
        for fact in self._meaning(node, as_poly(1)):
            self._assert(fact)
        return name

    def _meaning(self, node: Atom, factor: Poly) -> Iterator[str]:
        """The definition of an atom, multiplied by a factor."""
        whole = as_poly(node) * factor
        if node.kind == "choice":
            then, otherwise = (self._sum(side * factor) for side in node.args[1:])
            yield f"(= {self._sum(whole)} (ite {self._atom(node.args[0])} {then} {otherwise}))"
        elif node.kind == "floor" and factor.lo >= 0:
            rest = node.args[0] * factor - whole * node.args[1]
            yield f"(<= 0 {self._sum(rest)} {self._sum(factor * (node.args[1] - 1))})"
        elif node.kind == "below" and factor.lo >= 0:
            yield from (f"(<= {self._sum(whole)} {self._sum(most * factor)})" for most in node.args[1:])
        elif node.kind == "quotient" and not factor.atoms:
            dividend, by = node.args
            for case in _cases(by):
                self._note(case - 1)
            for margin in (rest := dividend - whole * by, by - 1 - rest):
                self._note(margin)
                yield f"(=> (> {self._sum(by)} 0) (>= {self._sum(margin)} 0))"

    def _monomial(self, monomial: Monomial) -> str:
        if len(monomial) == 1:
            return self._atom(monomial[0])
        if monomial not in self._names:
            self._declare(monomial)
            self._products.append(monomial)
            for fact in self._facts(monomial):
                self._assert(fact)
        return self._names[monomial]

    def _facts(self, monomial: Monomial) -> Iterator[str]:
        for factor in dict.fromkeys(monomial):
            others = without(monomial, factor)
            rest, (lo, hi) = poly([(others, 1)]), span(others)
            for a in (as_poly(factor) - factor.lo, as_poly(factor.hi) - as_poly(factor)):
                yield from (f"(>= {self._sum(a * b)} 0)" for b in (rest - lo, as_poly(hi) - rest))
            yield from self._meaning(factor, rest)
