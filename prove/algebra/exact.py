"""What a term is as a whole number. A wrap-around is written out only where it is not shown to be absent."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce

import numpy as np

from ldsproof.model.rounding import ceil_div
from ldsproof.prove.algebra.conditions import (
    at_least_0,
    choice,
    either,
    floor,
    is_0,
    negated,
    on_side,
    quotient,
    split,
    within,
    wrapped_round,
)
from ldsproof.prove.algebra.polynomials import NO, YES, Atom, Coefficient, Poly, as_poly, atom, column, poly
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.ranges import alignment, centred
from ldsproof.prove.lift.rewrite import in_thread
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, const, eq, ite

_LEAST_WRAP = 1 << 24  # a division by as much is meant to change nothing
_MOST_MONOMIALS = 400


def _given(diagram: Term, atom: Term, side: int) -> Term:
    if diagram is atom:
        return TRUE if side == 1 else FALSE
    if not diagram.atoms or atom not in diagram.atoms:
        return diagram
    test, *sides = diagram.args
    return sides[side - 1] if test is atom else ite(test, *(_given(each, atom, side) for each in sides))


@lru_cache(maxsize=1 << 12)
def _nearest_0(coefficient: Coefficient, width: int) -> Coefficient:
    """The same modulo 2^width. A column's numbers stay close to each other."""
    if isinstance(coefficient, int):
        return centred(coefficient, width)
    first = centred(coefficient.values[0], width)
    return column(first + centred(value - first, width) for value in coefficient.values)


class Exact:
    """`limits` has the greatest values of some symbols. `is_impossible` judges a test by the premises."""

    def __init__(
        self, group: Workgroup, limits: Mapping[Term, int], is_impossible: Callable[[Atom], bool]
    ) -> None:
        self._group, self._limits, self._is_impossible = group, limits, is_impossible
        self._residues: dict[Term, Poly] = {}  # each is congruent to its term, modulo 2^width
        self._tests: dict[Term, Atom] = {}
        self._values: dict[Term, Poly] = {}
        self._remainders: dict[tuple[Poly, int], Poly] = {}

    def test(self, condition: Term) -> Atom:
        def is_new(node: Term) -> bool:
            return node not in self._tests and node not in self._residues

        for node in postorder([condition], lambda node: is_new(node) and node.op not in ("call", "ballot")):
            if not node.atoms:
                (self._test if node.width == 1 else self._residue)(node)
        return self._test(condition)

    def _test(self, node: Term) -> Atom:
        if node not in self._tests:
            self._tests[node] = self._new_test(node)
        return self._tests[node]

    def _new_test(self, node: Term) -> Atom:
        match node.op:
            case "const":
                return at_least_0(self._constant(node) - 1) if node.varies else (NO, YES)[node.lo]
            case "ite":
                return self._reordered(node) if node.atoms else either(*map(self._test, node.args))
            case "ult":
                return self._is_below(*node.args)
            case "eq" if node.args[0].op == "or" and node.args[1].number == 0:
                first, second = (self._test(eq(arg, 0)) for arg in node.args[0].args)
                return either(first, second, NO)
            case "eq" if node.args[0].op == "ballot" and node.args[1].number == 0 and not node.varies:
                mask, none = node.args[0], YES
                for test in dict.fromkeys(in_thread(mask.args[0], None, const(n)) for n in range(mask.width)):
                    none = either(self.test(test), NO, none)
                return none
            case "eq":
                a, b = node.args
                return self._is_multiple(self._reduced(self._residue(a) - self._residue(b), a.width), a.width)
        return atom("flag", node, varies=bool(node.varies))

    def _is_below(self, a: Term, b: Term) -> Atom:
        """What is a little below 0 is above any bound."""
        low, bound = self._residue(a), self._value(b)
        if bound.hi - (1 << a.width) <= low.lo < 0 and not low.hi >> a.width and a.op == "sum":
            return either(at_least_0(low), at_least_0(bound - low - 1), NO)
        return at_least_0(bound - self._value(a) - 1)

    def _settled(self, condition: Term) -> Atom:
        """Around a division, most choices are about signs and zeros that the premises rule out."""
        test = self._test(condition)
        if test.varies or not any(
            node.op in ("div", "rem") and node.args[1].op != "const" for node in postorder([condition])
        ):
            return test
        return NO if self._is_impossible(test) else YES if self._is_impossible(negated(test)) else test

    def _reordered(self, diagram: Term) -> Atom:
        """The order of a decision diagram's atoms depends on their tables; that of tests does not."""
        top = min(diagram.atoms or (), key=lambda atom: self._test(atom).order)
        return either(self._test(top), *(self._test(_given(diagram, top, side)) for side in (1, 2)))

    def _is_multiple(self, value: Poly, width: int) -> Atom:
        is_small = -(1 << width) < value.lo and value.hi < 1 << width
        return is_0(
            value if is_small else self._remainder(value + (1 << width - 1), 1 << width) - (1 << width - 1)
        )

    def _constant(self, node: Term) -> Poly:
        if not node.varies:
            return as_poly(node.lo)
        return as_poly(column(np.broadcast_to(node.data, spread(self._group, node).shape).ravel().tolist()))

    def _reduced(self, value: Poly, width: int) -> Poly:
        return poly((monomial, _nearest_0(c, width)) for monomial, c in value.terms.items())

    def _value(self, node: Term) -> Poly:
        if node not in self._values:
            residue = self._residue(node)
            if node.op == "const":
                self._values[node] = self._constant(node)
            elif node.op == "ite" and (residue.lo < 0 or residue.hi >> node.width):
                self._values[node] = choice(self._settled(node.args[0]), *map(self._value, node.args[1:]))
            else:
                self._values[node] = self._remainder(residue, 1 << node.width)
        return self._values[node]

    def _remainder(self, value: Poly, step: int) -> Poly:
        if (value, step) not in self._remainders:
            self._remainders[value, step] = self._new_remainder(split(value, step)[1], step)
        return self._remainders[value, step]

    def _new_remainder(self, value: Poly, step: int) -> Poly:
        choices = [a for a in value.atoms if a.kind == "choice" and a.varies]
        if step >= _LEAST_WRAP and choices and value.lo // step != value.hi // step:
            test = choices[-1].args[0]
            return choice(test, *(self._remainder(on_side(value, test, side), step) for side in (1, 2)))
        rest = value - self._floor(value, step) * step
        return rest if step >= _LEAST_WRAP else within(rest, 0, step - 1)

    def _floor(self, value: Poly, step: int) -> Poly:
        if step >= _LEAST_WRAP and value.lo // step != value.hi // step and not value.varies:
            assert isinstance(value.constant, int)
            usual = (value.constant + (step >> 4)) // step
            rest = value - usual * step
            if self._is_impossible(either(at_least_0(rest), at_least_0(rest - step), YES)):
                return as_poly(usual)
        return floor(value, step)

    def _residue(self, node: Term) -> Poly:
        if node not in self._residues:
            self._residues[node] = self._new_residue(node) or self._free(node)
        return self._residues[node]

    def _free(self, node: Term) -> Poly:
        step = alignment(node.ones)
        lo, hi = ceil_div(node.lo, step), min(node.hi, self._limits.get(node, node.hi)) // step
        return as_poly(atom("free", node, lo=lo, hi=hi, varies=bool(node.varies))) * step

    def _new_residue(self, node: Term) -> Poly | None:
        args, width = node.args, node.width
        match node.op:
            case "const":
                return self._reduced(self._constant(node), width)
            case "sum":
                parts = (self._residue(arg) * weight for arg, weight in zip(args, node.value, strict=True))
                return self._reduced(reduce(Poly.__add__, parts), width)
            case "mul":
                a, b = map(self._residue, args)
                return self._reduced(a * b, width) if len(a.terms) * len(b.terms) <= _MOST_MONOMIALS else None
            case "ite":
                return choice(self._settled(args[0]), *map(self._residue, args[1:]))
            case "resize":
                return (
                    self._reduced(self._residue(args[0]), width)
                    if args[0].width > width
                    else self._value(args[0])
                )
            case "join":
                return self._joined(*args)
            case "div" | "rem":
                a, b = map(self._value, args)
                if node.op == "rem" and a.varies and not b.varies and b.atoms and b.lo > 0:
                    return wrapped_round(a, b)
                return quotient(a, b) if node.op == "div" else a - quotient(a, b) * b
            case "shl" | "shr":
                return self._shifted(node)
            case "and" | "or" | "xor":
                return self._bitwise(node)
        return None

    def _joined(self, low: Term, high: Term) -> Poly:
        return self._reduced(self._value(low) + self._residue(high) * (1 << 32), 64)

    def _shifted(self, node: Term) -> Poly:
        def by(bits: int) -> Poly:
            if node.op == "shr":
                return self._floor(self._value(value), 1 << bits)
            return self._reduced(self._residue(value) * (1 << bits), node.width)

        value, count = node.args
        counts = self._value(count)
        first, last = max(counts.lo, count.lo), min(counts.hi, count.hi)
        result = by(first)
        for bits in range(first + 1, last + 1):
            if not bits % (counts.content if counts.constant == 0 and counts.content else 1):
                result = choice(at_least_0(counts - bits), by(bits), result)
        return result

    def _bitwise(self, node: Term) -> Poly | None:
        """Exact where one side is a number."""
        a, b = sorted(map(self._residue, node.args), key=lambda side: side.lo == side.hi)
        if b.lo != b.hi:
            values, varies = [self._value(arg) for arg in node.args], bool(node.varies)
            if node.op == "and":
                most = min(node.hi, *(value.hi for value in values))
                return as_poly(atom("below", node, *values, hi=most, varies=varies))
            most = (1 << max(value.hi.bit_length() for value in values)) - 1
            return as_poly(atom("free", node, hi=min(most, node.hi), varies=varies))
        common = as_poly(0)
        for run in re.finditer("1+", f"{b.lo % (1 << node.width):b}"[::-1]):
            is_top = run.end() == node.width
            common += (a if is_top else self._remainder(a, 1 << run.end())) - self._remainder(
                a, 1 << run.start()
            )
        return common if node.op == "and" else a + b - common * (1 if node.op == "or" else 2)
