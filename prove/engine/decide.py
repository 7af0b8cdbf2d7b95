"""Decides obligations. Only an unsatisfiable query, or a search of every point, proves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ldsproof.model.expr import ONE, Index
from ldsproof.model.expr.evaluate import Point, value_at
from ldsproof.prove.engine import solver
from ldsproof.prove.engine.claims import Claim, Covered, Search
from ldsproof.prove.engine.smt import Query
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.verdict import Counterexample, Options, Result
from ldsproof.status import Status


class Witness:
    """A point at which a claim fails. A variable that the claim ignores has its lowest value."""

    def __init__(self, point: Point) -> None:
        self.point = point

    def __call__(self, formula: Index) -> int:
        return value_at(formula, {v: self.point.get(v, v.lo) for v in formula.variables})


class Part(NamedTuple):
    """A claim, and how to tell its failure in the user's words."""

    claim: Claim
    explain: Callable[[Witness], Counterexample]


class Obligation(NamedTuple):
    kind: str
    tensor: str | None
    name: str
    parts: tuple[Part, ...]
    slow: bool = False
    may_be_empty: bool = False  # premises that hold nowhere are what it sets out to show


class _Decision(NamedTuple):
    status: Status
    witness: Point | None = None
    by: tuple[str, ...] = ()
    note: str = ""
    query: str = ""


def _counterexample(claim: Claim, budget: int, alone: bool) -> tuple[Point | None, Query]:
    if alone and isinstance(claim, Covered):
        from ldsproof.prove.engine.writers import uncovered

        return uncovered(claim, budget)
    query = Query(*claim.formula())
    return solver.counterexample(query, budget), query


def _ask_z3(claim: Claim, options: Options, searched: Search | None) -> tuple[Search, Query]:
    witness, query = _counterexample(claim, options.budget, alone=searched is None)
    if searched is not None:
        return Search(witness, searched.premises_hold), query
    is_plain = witness is not None or query.given is ONE
    return Search(witness, is_plain or solver.premises_hold_somewhere(query, options.budget)), query


@lru_cache(maxsize=1 << 12)
def _decide(claim: Claim, options: Options) -> _Decision:
    answers: dict[str, Search] = {}
    note = text = ""
    query = None
    if options.engine != "z3":
        try:
            answers["enumeration"] = claim.search()
        except Undecided as reason:
            note = str(reason)
    if options.engine != "enumerate" or not answers:
        try:
            answers["z3"], query = _ask_z3(claim, options, answers.get("enumeration"))
            note, text = "", query.text if options.keep_queries else ""
        except Undecided as reason:
            note = str(reason)
    if not answers:
        return _Decision(Status.UNKNOWN, note=note)
    if len({answer.witness is None for answer in answers.values()}) > 1:
        return _Decision(Status.UNKNOWN, note="Z3 and enumeration disagree, which is a bug in ldsproof")
    answer = next(iter(answers.values()))
    if answer.witness is None:
        return _Decision(
            Status.PROVED if answer.premises_hold else Status.VACUOUS, None, (*answers,), note, text
        )
    given, holds = map(Witness(answer.witness), (query.given, query.claim) if query else claim.formula())
    if holds or not given:
        return _Decision(Status.UNKNOWN, note="a counterexample did not replay, which is a bug in ldsproof")
    return _Decision(Status.REFUTED, answer.witness, (*answers,), note, text)


def decide(obligation: Obligation, options: Options) -> Result:
    """An obligation is vacuous only if all of its parts are: a write need not meet every read."""
    by_status: dict[Status, list[_Decision]] = defaultdict(list)
    counterexample = None
    for part in obligation.parts:
        decision = _decide(part.claim, options)
        by_status[decision.status].append(decision)
        if decision.witness is not None:
            counterexample = part.explain(Witness(decision.witness))
            break
    fallback = Status.PROVED if obligation.may_be_empty else Status.VACUOUS
    status = next((s for s in (Status.REFUTED, Status.UNKNOWN, Status.PROVED) if s in by_status), fallback)
    decisions = [decision for group in by_status.values() for decision in group]
    deciders = () if status is Status.UNKNOWN else {by for decision in decisions for by in decision.by}
    note = "nothing satisfies its premises" if status is Status.VACUOUS else ""
    return Result(
        obligation.kind,
        obligation.tensor,
        obligation.name,
        status,
        counterexample,
        decided_by=" and ".join(sorted(deciders, reverse=True)) or "none",
        note=next((decision.note for decision in decisions if decision.note), note),
        slow=obligation.slow,
        queries=tuple(dict.fromkeys(decision.query for decision in decisions if decision.query)),
    )
