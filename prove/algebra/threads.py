"""Lets one query stand for many threads and instructions: each column becomes an unknown in its range."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.algebra.conditions import at_least_0, either, is_0
from ldsproof.prove.algebra.normal import normal
from ldsproof.prove.algebra.polynomials import YES, Atom, Column, Poly, as_poly, atom


class Shape:
    """Tests without their columns. Those that differ only in columns have the same `key`."""

    def __init__(self, tests: Iterable[Atom]) -> None:
        self.tests, self.columns = list(tests), dict[Column, int]()
        self._numbers: dict[Atom | Poly, int] = {}
        self._rows: list[object] = []
        self.key = tuple(map(self._of, self.tests)), tuple(self._rows)

    def _of(self, node: object) -> object:
        if isinstance(node, Column):
            return "column", self.columns.setdefault(node, len(self.columns))
        if not isinstance(node, Atom | Poly) or not node.varies:
            return node
        if node not in self._numbers:
            if isinstance(node, Poly):
                pairs = sorted(node.terms.items(), key=lambda pair: [factor.order for factor in pair[0]])
                row: object = tuple((*map(self._of, monomial), self._of(c)) for monomial, c in pairs)
            else:
                row = (node.kind, *map(self._of, node.args))
            self._numbers[node] = len(self._rows)
            self._rows.append(row)
        return "node", self._numbers[node]

    def for_rows(self, rows: NDArray[np.object_]) -> tuple[list[Atom], Iterator[Atom]]:
        """Tests without columns, which can hold if these can with the columns of any one row; and further
        ones, that each unknown has one of its column's values, and how far any two lie apart."""
        unknowns, relations = _unknowns(list(rows.T))
        tests = normal(self.tests, dict(zip(self.columns, unknowns, strict=True)))
        distinct = {unknown.atoms[0]: n for n, unknown in enumerate(unknowns) if unknown.atoms}.values()
        gaps = (gap for n in distinct for gap in _gaps(unknowns[n], rows[:, n]))
        return tests + relations, chain(gaps, _apart([(unknowns[n], rows[:, n]) for n in distinct]))


def _gaps(unknown: Poly, values: NDArray[np.object_]) -> Iterator[Atom]:
    for below, above in pairwise(np.unique(values)):
        if above - below > unknown.content:
            yield either(at_least_0(unknown - above), YES, at_least_0(as_poly(below) - unknown))


def _apart(columns: Sequence[tuple[Poly, NDArray[np.object_]]]) -> Iterator[Atom]:
    for (first, mine), (second, theirs) in combinations(columns, 2):
        for factor in (first.content, -first.content):
            gap, values = first * second.content + second * factor, mine * second.content + theirs * factor
            yield from (at_least_0(gap - min(values)), at_least_0(as_poly(max(values)) - gap))


def _unknowns(columns: Sequence[NDArray[np.object_]]) -> tuple[list[Poly], list[Atom]]:
    """A polynomial for each column, and the linear relations that hold among them in every row."""
    found: list[Poly] = []
    known: dict[tuple[int, ...], Poly] = {}
    relations: list[Atom] = []
    independent: dict[tuple[int, ...], Poly] = {}
    echelon: list[tuple[int, NDArray[np.object_], Poly]] = []
    for values in columns:
        steps = values - values[0]
        step = np.gcd.reduce(steps) * (1 if next(filter(None, steps), 0) >= 0 else -1)
        steps //= step or 1
        if (key := tuple(steps)) not in known:
            least = steps.min()
            rest = steps
            meaning = known[key] = as_poly(atom("free", "column", len(known), hi=steps.max() - least)) + least
            for pivot, row, its_meaning in echelon:
                if rest[pivot]:
                    common = np.gcd(rest[pivot], row[pivot], dtype=object)
                    mine, theirs = row[pivot] // common, rest[pivot] // common
                    rest, meaning = rest * mine - row * theirs, meaning * mine - its_meaning * theirs
            if rest.any():
                independent[key] = known[key]
                echelon.append((int(np.flatnonzero(rest)[0]), rest, meaning))
            else:
                relations.append(is_0(meaning))
        found.append(known[key] * step + values[0])
    return found, [*relations, *_distances(known), *_residuals(independent)]


def _distances(known: Mapping[tuple[int, ...], Poly]) -> Iterator[Atom]:
    """How far one stays from a multiple of another, as an element's k does from that of its load."""
    for pair in combinations(known, 2):
        (coarse, unit), (fine, near) = sorted(
            ((np.array(key, object), known[key]) for key in pair), key=lambda p: _width(p[0])
        )
        centred = coarse.astype(float) - coarse.astype(float).mean()
        for times in [round(centred @ fine.astype(float) / (centred @ centred))] if coarse.any() else ():
            if 0 < 2 * _width(rest := fine - coarse * times) <= _width(fine):
                yield at_least_0(near - unit * times - rest.min())
                yield at_least_0(unit * times - near + rest.max())


def _residuals(independent: Mapping[tuple[int, ...], Poly]) -> Iterator[Atom]:
    """How far one stays from a sum of several others, as a row does from the difference of two offsets."""
    if len(independent) < 3:
        return
    table, unknowns = np.array([*independent], object).T, [*independent.values()]
    centred = table.astype(float) - table.astype(float).mean(axis=0)
    for n in range(len(unknowns)):
        fitted = np.linalg.lstsq(np.delete(centred, n, axis=1), centred[:, n], rcond=None)[0]
        weights = np.insert(np.array([-round(weight) for weight in fitted], object), n, 1)
        if np.count_nonzero(weights) > 2 and 2 * _width(rest := table @ weights) <= _width(table[:, n]):
            gap = sum(
                (unknown * weight for unknown, weight in zip(unknowns, weights, strict=True)), as_poly(0)
            )
            yield from (at_least_0(gap - rest.min()), at_least_0(as_poly(rest.max()) - gap))


def _width(values: NDArray[np.object_]) -> int:
    return int(max(values) - min(values))
