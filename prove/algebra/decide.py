"""Shows that no thread of any launch meets some conditions. It never shows that one does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.algebra.exact import Exact
from ldsproof.prove.algebra.linear import Linear
from ldsproof.prove.algebra.normal import normal
from ldsproof.prove.algebra.polynomials import NO, YES, Atom
from ldsproof.prove.algebra.threads import Shape
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.guards import assuming, in_order
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.rewrite import all_of
from ldsproof.prove.lift.terms import Term


class _Question(NamedTuple):
    number: int
    shape: Shape
    rows: NDArray[np.object_]  # the shape's columns, in the threads that are asked about


class Algebra:
    """`is_contradictory` takes linear arithmetic as SMT-LIB, and whether a claim hangs on the answer."""

    def __init__(
        self, group: Workgroup, limits: Mapping[Term, int], is_contradictory: Callable[[str, bool], bool]
    ) -> None:
        self._group, self._is_contradictory = group, is_contradictory
        self._answers: dict[frozenset[Atom], bool] = {}
        self._limits = limits
        self.forget_ranges()
        facts = [fact for premise in group.launches.premises for fact in assuming(frozenset(), premise) or ()]
        self._premises = normal(map(Exact(group, {}, lambda _: False).test, in_order(facts)), {})

    def forget_ranges(self) -> None:
        """For when the limits have changed."""
        self.exact = Exact(self._group, self._limits, self._is_impossible)

    def _is_impossible(self, test: Atom) -> bool:
        return self.excludes_tests(normal([test], {}), False)

    def excludes_tests(self, tests: Iterable[Atom], is_claimed: bool = True) -> bool:
        """They have no columns."""
        known = [test for test in dict.fromkeys(tests) if test is not YES]
        if NO in known or not known:
            return bool(known)
        if (key := frozenset(known)) not in self._answers:
            text = Linear().query([*known, *self._bearing_on(known)])
            self._answers[key] = self._is_contradictory(text, is_claimed)
        return self._answers[key]

    def _bearing_on(self, tests: Sequence[Atom]) -> list[Atom]:
        named = frozenset[Atom]().union(*(test.unknowns for test in tests))
        linear = [p for p in self._premises if not p.has_products and p.unknowns & named]
        named = named.union(*(premise.unknowns for premise in linear))
        return [p for p in self._premises if p.unknowns <= named]

    def staying(self, questions: Sequence[Sequence[Term]]) -> Iterator[int]:
        """The numbers of those sets of conditions that may hold in some thread."""
        for group in self._groups(questions):
            yield from self._staying_of(group)

    def roughly_staying(self, questions: Sequence[Sequence[Term]]) -> list[int]:
        """At least those, with one query for all that are alike."""
        groups = (g for g in self._groups(questions) if not g[1:] or not self.excludes_tests(_tests_of(g)[0]))
        return sorted(question.number for group in groups for question in group)

    def _groups(self, questions: Sequence[Sequence[Term]]) -> Iterable[list[_Question]]:
        alike: dict[object, list[_Question]] = {}
        for number, conditions in enumerate(questions):
            threads = spread(self._group, all_of(c for c in conditions if c.op == "const")).ravel() > 0
            tests = [self.exact.test(condition) for condition in conditions if condition.op != "const"]
            if threads.any() and NO not in tests:
                shape = Shape(tests)
                table = np.array([column.values for column in shape.columns], object).reshape(
                    -1, len(threads)
                )
                alike.setdefault(shape.key, []).append(_Question(number, shape, table.T[threads]))
        return alike.values()

    def _staying_of(self, group: list[_Question]) -> Iterator[int]:
        tests, values = _tests_of(group)
        if self.excludes_tests(tests):
            return
        if group[1:]:
            yield from self._staying_of(group[: len(group) // 2])
            yield from self._staying_of(group[len(group) // 2 :])
        elif not self.excludes_tests([*tests, *values]):
            yield group[0].number


def _tests_of(group: list[_Question]) -> tuple[list[Atom], Iterator[Atom]]:
    rows = dict.fromkeys(tuple(row) for question in group for row in question.rows)
    return group[0].shape.for_rows(np.array(list(rows), object))
