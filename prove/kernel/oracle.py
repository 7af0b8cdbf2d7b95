"""Answers questions on terms, for the launches that a proof covers and the turns that its loops can reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from ldsproof.prove.algebra.decide import Algebra
from ldsproof.prove.engine.solver import Undecided, solutions, units_spent
from ldsproof.prove.kernel.bitvectors import BitVectors
from ldsproof.prove.kernel.encoding import Encoding, Query, is_hard
from ldsproof.prove.kernel.integers import Integers
from ldsproof.prove.lift.carried import crossings
from ldsproof.prove.lift.guards import in_order
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.rewrite import substituted, symbols_in
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, call, const, ult

Conditions = frozenset[Term]
TURN_LIMITS = [(1 << bits) - 1 for bits in (4, 8, 10, 12, 16, 20, 24, 28)]


class Effort(NamedTuple):
    """In budgets."""

    claim: int = 3
    polynomials: float = 0.1  # for one query


FOR_A_CONTRACT = Effort(60, 0.6)


class _Method(NamedTuple):
    encoding: Callable[[], Encoding]
    share: float  # of the budget


_SHALLOW, _INTEGERS = _Method(partial(Integers, shallow=True), 0.01), _Method(Integers, 0.05)
_BITS, _FEW_BITS = (
    _Method(BitVectors, 1),
    _Method(BitVectors, 0.15),
)  # what is hard and not decided soon rarely is


class Oracle:
    """`queries` keeps each query that was found to have no solution, if it is a list."""

    def __init__(
        self, group: Workgroup, continued: Mapping[Term, Term], budget: int, queries: list[str] | None = None
    ) -> None:
        self.group, self.continued, self.budget, self.queries = group, continued, budget, queries
        self.asked = self._first_unit = 0
        self.effort = Effort()
        self._excluded: dict[Conditions, bool] = {}
        self._untried: dict[Conditions, list[_Method]] = {}
        self._values: dict[tuple[Conditions, tuple[Term, ...], int], list[list[int]] | None] = {}
        self._requests = Counter[object]()
        self._limits: dict[Term, int] = {}  # of the turns
        self._reached: dict[tuple[Term, Term], list[Term]] = {}

    def excludes(self, conditions: Iterable[Term], thorough: bool = False) -> bool:
        """Whether it is shown that no launch meets them all. Unless `thorough`, one method is tried."""
        key = frozenset(conditions) - {TRUE}
        if not key or FALSE in key:
            return bool(key)
        if key not in self._untried:
            is_costly = is_hard(self.completed(key))
            first = [_SHALLOW] if is_costly else []
            self._untried[key] = [*first, _INTEGERS, _FEW_BITS if is_costly else _BITS]
            self._try_next(key)
        while thorough and self._untried[key]:
            self._try_next(key)
        return self._excluded[key]

    @cached_property
    def algebra(self) -> Algebra:
        return Algebra(self.group, self._limits, self._is_contradictory)

    def _is_contradictory(self, text: str, is_claimed: bool) -> bool:
        share = (self.effort if is_claimed else Effort()).polynomials
        with suppress(Undecided):
            return next(self._solutions(Query(text, [], False, True), share), None) is None
        return False

    def staying(self, questions: Sequence[Sequence[Term]]) -> Iterator[int]:
        """The numbers of those that polynomials do not exclude. Their terms may differ among threads."""
        return self.algebra.staying([[*known, *self._of_turns(known)] for known in questions])

    def rules_out(self, conditions: Sequence[Term]) -> bool:
        return next(self.staying([conditions]), None) is None

    def narrow(self, entered: Mapping[Term, Conditions]) -> None:
        """Finds a limit for each loop's turns, so that ranges show most index arithmetic not to wrap."""
        for turn, guard in sorted(entered.items(), key=lambda item: item[0].newest):
            if turn in self.continued:
                limits = (
                    most for most in TURN_LIMITS if self.rules_out((*in_order(guard), ~ult(turn, most + 1)))
                )
                if (most := next(limits, None)) is not None:
                    self._limits[turn] = most
                    self.algebra.forget_ranges()

    @property
    def limits_all_turns(self) -> bool:
        return self._limits.keys() >= self.continued.keys()

    def narrowed(self, term: Term) -> Term:
        turns = {t: call(t.value._replace(hi=most, ones=most), width=64) for t, most in self._limits.items()}
        return substituted(term, turns) if turns else term

    def _try_next(self, key: Conditions) -> None:
        method, self._excluded[key] = self._untried[key].pop(0), False
        query = method.encoding().query([self.narrowed(c) for c in self.completed(key)])
        with suppress(Undecided):
            self._excluded[key] = next(self._solutions(query, method.share), None) is None
            if self._excluded[key] or query.is_exact:
                self._untried[key] = []

    def values(
        self, conditions: Iterable[Term], terms: Sequence[Term], most: int, patience: int = 0
    ) -> list[list[int]] | None:
        """At least all values that some terms can take together; None if there are more than `most`,
        and the first `patience` times that it is asked."""
        key = frozenset(conditions) - {TRUE}, tuple(terms), most
        self._requests[key] += 1
        if self._requests[key] <= patience:
            return None
        if key not in self._values:
            self._values[key], known = None, self.completed(key[0], terms)
            method = _SHALLOW if is_hard(known) else _INTEGERS if patience else _FEW_BITS
            with suppress(Undecided):
                found = list(
                    islice(self._solutions(method.encoding().query(known, terms), method.share), most + 1)
                )
                self._values[key] = found if len(found) <= most else None
        return self._values[key]

    def allows(self, conditions: Iterable[Term]) -> bool:
        """Whether some launch meets conditions that are all about bits. Raises Undecided."""
        return (
            next(self._solutions(_BITS.encoding().query(self.completed(conditions)), _FEW_BITS.share), None)
            is not None
        )

    def example(
        self, conditions: Iterable[Term], terms: Sequence[Term], roughly: bool = False
    ) -> list[int] | None:
        """The values of some terms in one solution, or `roughly` in what may be none. Raises Undecided."""
        known = self.completed(conditions, terms)
        query = _INTEGERS.encoding().query(known, terms)
        if roughly:
            return next(self._solutions(query, _INTEGERS.share), None)
        with suppress(Undecided):
            if (found := next(self._solutions(query, _INTEGERS.share), None)) is None or query.is_exact:
                return found
        method = _FEW_BITS if is_hard(known) else _BITS
        return next(self._solutions(method.encoding().query(known, terms), method.share), None)

    def _solutions(self, query: Query, share: float) -> Iterator[list[int]]:
        self.asked, spent = self.asked + 1, units_spent()
        self._first_unit = self._first_unit or spent
        if spent - self._first_unit > self.effort.claim * self.budget:
            raise Undecided("the claim asks too much of the solver")
        yield from solutions(query.text, query.outputs, max(int(self.budget * share), 1), query.is_linear)
        if self.queries is not None and not query.outputs:
            self.queries.append(query.text)

    def take_queries(self) -> list[str]:
        """Those since the last call. The next claim starts with a whole allowance."""
        taken, self.queries = self.queries or [], None if self.queries is None else []
        self._first_unit = 0
        return taken

    def completed(self, conditions: Iterable[Term], terms: Sequence[Term] = ()) -> list[Term]:
        """With what is known of every launch, and of each loop whose turn they name."""
        found = in_order(conditions)
        return [*found, *self._of_turns([*found, *terms]), *self.group.launches.premises]

    def _of_turns(self, terms: Sequence[Term]) -> list[Term]:
        found, fresh, seen = list[Term](), terms, set[Term]()
        while turns := [s for s in symbols_in(fresh, 0) if s.value.name == "turn" and s not in seen]:
            seen.update(turns)
            fresh = [fact for turn in turns for fact in self._facts_of(turn)]
            found += fresh
        return found

    def _facts_of(self, turn: Term) -> list[Term]:
        """All earlier turns went on: the last two, the first, and those that might have been the last."""
        loop = next((t for t in self.continued if t.value == turn.value._replace(key=())), None)
        if loop is None or turn.value.key[:1] not in ((), (loop.value.serial,)) or len(turn.value.key) > 2:
            return []
        if (key := (turn, self.continued[loop])) not in self._reached:
            earlier = [turn - 1, turn - 2, const(0, 64), *crossings(loop, self.continued[loop])]
            self._reached[key] = [self.went_on(loop, turn, other) for other in dict.fromkeys(earlier)]
        return self._reached[key]

    def went_on(self, loop: Term, turn: Term, earlier: Term) -> Term:
        return ~ult(earlier, turn) | substituted(self.continued[loop], {loop: earlier})
