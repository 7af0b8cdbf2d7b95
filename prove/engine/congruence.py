"""Turns "this register equals that formula" into claims that a solver finds easy.

Both are polynomials in run-time quantities (strides, pointers, the iteration) whose coefficients are
formulas of the wave, the lane and the buffer. It is enough that the coefficients agree, and that
holds for every stride at once. Inside a minimum or a condition, coefficients that are equal but spelt
differently are first given one spelling; each such step is a claim of its own.

For example, the code has left `(lane >> 3) * stride * 2 + (lane & 7) * 16` in a register, and the layout
wants `2 * stride * (lane // 8) + 16 * (lane % 8)`. Their difference, grouped by run-time factor, is

    stride * 0  +  1 * (16 * (lane & 7) - 16 * (lane % 8))

The first coefficient cancels as it is spelt. The second becomes the condition
`16 * (lane & 7) - 16 * (lane % 8) == 0`, on 64 lanes and with no product in it, which the solver proves.
NumPy only picks the conditions. Had the code shifted by 2, the stride's coefficient would not vanish,
and `refutable` would look for a stride at which the two differ.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import cache

from ldsproof.model.expr import Index, apply, by_name, equal, index, total
from ldsproof.model.expr.evaluate import Grid, value_at
from ldsproof.model.expr.polynomial import Polynomial, by_run_time_factor, combine, expand
from ldsproof.model.hardware.targets import WORD
from ldsproof.prove.engine.claims import Always

_TRIALS = 2000


class Congruence:
    def __init__(self, small: tuple[Index, ...]) -> None:
        self._small, self._grid = frozenset(small), Grid(small)
        self._canonical: dict[Index, Index] = {}
        self._arguments: dict[Index, Index] = {}
        self._spellings: dict[tuple[int, ...], Index] = {}
        self._respelt = cache(self._spelling)
        self.lemmas: dict[Index, None] = {}  # conditions on the small variables, in the order found

    def _spelling(self, coefficient: Index) -> Index:
        if coefficient.is_fixed:
            return coefficient
        table = self._grid.table(coefficient).ravel()
        level = int(table[0])
        shape = table - level
        chosen = (
            self._spellings.setdefault(tuple(shape.tolist()), coefficient - level)
            if shape.any()
            else index(0)
        )
        if chosen + level is not coefficient:
            self.lemmas[equal(coefficient, chosen + level)] = None
        return chosen + level

    def _expanded(self, formula: Index) -> Polynomial:
        parts = formula.args if formula.op == "add" else (formula,)
        return combine(*((1, expand(self._canon(part))) for part in parts))

    def _argument(self, formula: Index) -> Index:
        if formula.is_fixed:
            return formula
        if formula not in self._arguments:
            groups = by_run_time_factor(self._expanded(formula), self._small)
            self._arguments[formula] = total(
                apply("mul", self._respelt(c), *factors) for factors, c in groups.items()
            )
        return self._arguments[formula]

    def _canon(self, formula: Index) -> Index:
        if formula.op == "var" or formula.variables <= self._small:
            return formula
        if formula not in self._canonical:
            op, args = formula.op, formula.args
            if op in ("add", "mul"):
                result = apply(op, *map(self._canon, args))
            elif op == "rem" and args[1].lo == WORD:  # so that the two halves of a pointer add up to it
                result = self._canon(args[0]) - WORD * self._canon(args[0] // WORD)
            elif op == "exp2":  # its argument must keep its range
                result = apply(op, self._canon(args[0]))
            else:
                result = apply(op, *map(self._argument, args))
            self._canonical[formula] = result
        return self._canonical[formula]

    def conditions(self, actual: Index, expected: Index, modulus: int) -> list[Index] | None:
        """True conditions on the small variables from which the congruence follows, if there are any."""
        if actual is expected:
            return []
        difference = combine((1, self._expanded(actual)), (-1, self._expanded(expected)))
        difference = {monomial: c for monomial, c in difference.items() if c % modulus}
        coefficients = by_run_time_factor(difference, self._small).values()
        if any((self._grid.sparse(c % modulus) != 0).any() for c in coefficients):
            return None
        return [equal(c if abs(c.lo) + abs(c.hi) < modulus else c % modulus, 0) for c in coefficients]

    def _trials(self, formula: Index) -> Iterator[dict[Index, int]]:
        """Most faults show in the first workgroup and iteration at small sizes; a few only at the limits."""
        chance, variables = random.Random(0), by_name(formula.variables)
        for _ in range(_TRIALS):
            sizes = {v: chance.choice((0, 0, 2, 4, 6, 8, 10, 64)) for v in variables}
            yield {
                v: chance.choice(v.values) if v in self._small else min(v.lo + chance.getrandbits(bits), v.hi)
                for v, bits in sizes.items()
            }

    def refutable(self, actual: Index, expected: Index, modulus: int) -> tuple[Always, dict[Index, int]]:
        """For a pair whose coefficients differ: the claim at run-time values that break it, which are
        returned too, or else the whole claim for the solver."""
        holds = equal((actual - expected) % modulus, 0)
        for trial in self._trials(holds):
            if not value_at(holds, trial):
                wide = {v: value for v, value in trial.items() if v not in self._small}
                return Always(holds.subs(wide)), wide
        return Always(holds), {}
