"""The shapes that a claim can take. Each has two independent readings: as one formula, which Z3
decides and on which a counterexample is replayed, and as an exhaustive search with NumPy."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd
from typing import NamedTuple, Protocol

import numpy as np

from ldsproof.model.expr import ONE, ZERO, Formula, Index, all_of, by_name, equal, index, maximum, variable
from ldsproof.model.expr.evaluate import Array, Grid, Point, domain_size, points
from ldsproof.model.expr.polynomial import by_run_time_factor, expand
from ldsproof.prove.engine.solver import Undecided

MAX_POINTS = 1 << 24  # of one enumeration
WIDE = 1 << 12  # a variable with more values than this is a run-time quantity, such as a stride
MAX_MEMBERS = 1 << 10  # of a family that is enumerated


class Search(NamedTuple):
    """The outcome of trying every point."""

    witness: Point | None
    premises_hold: bool = True


class Claim(Hashable, Protocol):
    def formula(self) -> tuple[Index, Index]:
        """(given, claim): wherever the first is not 0, the second must not be."""

    def search(self) -> Search:
        """Raises Undecided if there are too many points."""


def grid_of(*formulas: Index, extra: Sequence[Index] = ()) -> Grid:
    variables = by_name(set(extra).union(*(formula.variables for formula in formulas)))
    if domain_size(variables) > MAX_POINTS:
        raise Undecided("there are too many points to try them all")
    return Grid(variables)


def other(v: Index, copy: int = 1) -> Index:
    """A further, independent variable with the same range."""
    return variable(v.name + "'" * copy, v.hi - v.lo + 1, v.lo)


@dataclass(frozen=True)
class Always:
    claim: Index
    given: Index = ONE

    def formula(self) -> tuple[Index, Index]:
        return self.given, self.claim

    def search(self) -> Search:
        grid = grid_of(self.claim, self.given)
        given = grid.table(self.given) != 0
        failing = given & (grid.table(self.claim) == 0)
        return Search(grid.point(int(failing.argmax())) if failing.any() else None, bool(given.any()))


def identical(left: Index, right: Formula, given: Index = ONE) -> Always:
    """The two are equal. Where they are polynomials in run-time quantities, their coefficients are
    compared: that holds for every stride, and leaves the solver no symbolic product."""
    difference = left - right
    small = frozenset(v for v in difference.variables if v.hi - v.lo < WIDE)
    coefficients = by_run_time_factor(expand(difference), small)
    if any(factor.op != "var" and len(coefficients) > 2 for wide in coefficients for factor in wide):
        return Always(equal(left, right), given)  # the run-time parts may be equal though spelt differently
    return Always(all_of(*(equal(c, 0) for c in sorted(coefficients.values(), key=repr))), given)


def pack(*formulas: Formula, like: Sequence[Formula] = ()) -> Index:
    """One number that tells tuples apart. `like` is another tuple that is packed to match."""
    result = ZERO
    for formula, partner in zip(map(index, formulas), map(index, like or formulas), strict=True):
        lo, hi = min(formula.lo, partner.lo), max(formula.hi, partner.hi)
        result = (result << (hi - lo).bit_length()) + (formula - lo)
    return result


@dataclass(frozen=True)
class Side:
    """A key and a value at each active point. Variables that are not `own` are shared with the other side."""

    own: tuple[Index, ...]
    active: Index
    key: Index
    value: tuple[Index, ...] = ()

    @property
    def formulas(self) -> tuple[Index, ...]:
        return (self.active, self.key, *self.value)

    def subs(self, values: Point | dict[Index, Index]) -> Side:
        active, key, *value = (formula.subs(values) for formula in self.formulas)
        return Side(self.own, active, key, tuple(value))

    def renamed(self) -> Side:
        return replace(self.subs({v: other(v) for v in self.own}), own=tuple(map(other, self.own)))


class _Table:
    """The active points of a side, flat."""

    def __init__(self, side: Side, unit: int) -> None:
        self.grid = grid_of(*side.formulas)
        self.kept = None if side.active is ONE else np.flatnonzero(self.grid.table(side.active))
        self.keys = self.flat(side.key // unit)

    def flat(self, formula: Index) -> Array:
        values = self.grid.table(formula).ravel()
        return values if self.kept is None else values[self.kept]

    def point(self, position: int) -> dict[Index, int]:
        return self.grid.point(position if self.kept is None else int(self.kept[position]))


def _key_unit(sides: Sequence[Side]) -> int:
    linear = [side.key.linear() for side in sides]
    return gcd(*(factor for terms, constant in linear for factor, _ in (*terms, (constant, None)))) or 1


def _compact(*keys: Array) -> tuple[list[Array], int]:
    """The keys as small table positions, and the size of the table."""
    every = np.concatenate(keys)
    if not every.size:
        return list(keys), 0
    lo, hi = int(every.min()), int(every.max())
    if hi - lo < MAX_POINTS:
        return [(key - lo).astype(np.int64, copy=False) for key in keys], hi - lo + 1
    distinct = np.unique(every)
    return [np.searchsorted(distinct, key) for key in keys], len(distinct)


def _members(sides: Sequence[Side], given: Index) -> Iterator[tuple[Point, list[Side]]]:
    """The sides, at each admitted value of their shared variables."""
    shared = by_name({v for side in sides for f in side.formulas for v in f.variables if v not in side.own})
    if domain_size(shared) > MAX_MEMBERS:
        raise Undecided("the family has too many members to try them all")
    for member in points(shared):
        admitted = Always(ZERO, given.subs(member)).search().witness if given is not ONE else {}
        if admitted is not None:
            yield {**member, **admitted}, [side.subs(member) for side in sides]


@dataclass(frozen=True)
class Match:
    """Points with equal keys have equal values. In a witness, the left side's variables are `other(v)`."""

    left: Side
    right: Side
    given: Index = ONE

    def formula(self) -> tuple[Index, Index]:
        left, right = self.left.renamed(), self.right
        same_key = all_of(self.given, left.active, right.active, equal(left.key, right.key))
        return same_key, all_of(*map(equal, left.value, right.value))

    def search(self) -> Search:
        met = False
        for member, (left, right) in _members((self.left, self.right), self.given):
            found = _mismatch(left, right)
            if found.witness is not None:
                return Search({**member, **found.witness})
            met |= found.premises_hold
        return Search(None, met)


def _mismatch(left: Side, right: Side) -> Search:
    unit = _key_unit((left, right))
    first = _Table(left, unit)
    second = first if left == right else _Table(right, unit)
    (left_keys, right_keys), size = _compact(first.keys, second.keys)
    left_values = first.flat(pack(*left.value, like=right.value))
    right_values = left_values if second is first else second.flat(pack(*right.value, like=left.value))
    held = np.full(size, -1, dtype=left_values.dtype)  # -1: no such key; -2: it has several values
    held[left_keys] = left_values
    held[left_keys[held[left_keys] != left_values]] = -2
    found = held[right_keys]
    failing = (found != -1) & (found != right_values)
    if not failing.any():
        return Search(None, bool((found != -1).any()))
    at = int(failing.argmax())
    partner = int(((left_keys == right_keys[at]) & (left_values != right_values[at])).argmax())
    return Search({**{other(v): x for v, x in first.point(partner).items()}, **second.point(at)})


def injective(side: Side, given: Index = ONE) -> Match:
    """No two active points share a key."""
    labelled = replace(side, value=side.own)
    return Match(labelled, labelled, given)


def disjoint(left: Side, right: Side, given: Index = ONE) -> Match:
    """No key occurs on both sides. Its premises hold nowhere exactly when it is true."""
    return Match(replace(left, value=(ZERO,)), replace(right, value=(ONE,)), given)


@dataclass(frozen=True)
class Covered:
    """Every key that is needed is among those supplied.

    "There is a writer" is a quantifier. `formula` lists the supplied keys with NumPy, and writes them as
    a few arithmetic progressions. Where Z3 must decide alone, writers.py does without that list.
    """

    supplied: tuple[Side, ...]
    needed: Side
    given: Index = ONE

    def formula(self) -> tuple[Index, Index]:
        inside = []
        for member, sides in _members(self.supplied, self.given):
            keys = np.sort(np.concatenate([_Table(side, 1).keys for side in sides]))
            keys = keys[np.diff(keys, prepend=keys[:1] - 1) > 0]  # np.unique is much slower
            chosen = all_of(*(equal(v, x) for v, x in member.items() if self._depends_on(v)))
            inside.append(chosen & _membership(self.needed.key, keys))
        return self.given & self.needed.active, any_of(inside)

    def _depends_on(self, v: Index) -> bool:
        return any(v in formula.variables for side in self.supplied for formula in side.formulas)

    def search(self) -> Search:
        anything_needed = False
        for member, sides in _members((self.needed, *self.supplied), self.given):
            tables = [_Table(side, _key_unit(sides)) for side in sides]
            (needed, *supplied), size = _compact(*(table.keys for table in tables))
            present = np.zeros(size, dtype=bool)
            for keys in supplied:
                present[keys] = True
            if not present[needed].all():
                return Search({**member, **tables[0].point(int(present[needed].argmin()))})
            anything_needed |= bool(needed.size)
        return Search(None, anything_needed)


def any_of(conditions: Sequence[Index]) -> Index:
    if len(conditions) > 2:  # a balanced tree, since there can be hundreds
        middle = len(conditions) // 2
        return maximum(any_of(conditions[:middle]), any_of(conditions[middle:]))
    return reduce(maximum, conditions, ZERO)


def _progressions(values: Array) -> Iterator[tuple[int, int, int]]:
    """Sorted values as (first, step, count)."""
    steps = np.append(np.diff(values), 1)
    changes = [*(np.flatnonzero(np.diff(steps[:-1])) + 1).tolist(), len(values) - 1]
    start = 0
    while start < len(values):
        last = changes[min(bisect_right(changes, start), len(changes) - 1)]
        yield int(values[start]), int(steps[start]), last + 1 - start
        start = last + 1


def _membership(key: Index, keys: Array) -> Index:
    """A formula that holds where the key is one of the sorted `keys`: runs of them, repeated evenly."""
    starts: dict[tuple[int, int], list[int]] = {}
    for first, step, count in _progressions(keys):
        starts.setdefault((step, count), []).append(first)
    conditions = []
    for (step, count), firsts in starts.items():
        for first, period, repeats in _progressions(np.array(firsts)):
            distance, length = key - first, step * (count - 1) + 1
            within = distance % period if repeats > 1 else distance
            in_range = (distance >= 0) & (distance < period * (repeats - 1) + length)
            conditions.append(all_of(in_range, within < length, equal(within % step, 0)))
    return any_of(conditions)
