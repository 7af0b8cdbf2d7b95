"""Finds the cheapest conflict-free swizzle, rotation or padding. The search is not trusted: its result is
written as an ordinary input, read back, and given to the ordinary prover."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ldsproof.errors import Unsupported
from ldsproof.inputs import Problem
from ldsproof.inputs.layout_file import LayoutFile
from ldsproof.prove import Status
from ldsproof.solve.answer import Answer, survey
from ldsproof.solve.classic import solve_classic
from ldsproof.solve.layout_file import solve_layout_file
from ldsproof.solve.subtile import solve_subtile

__all__ = ["Answer", "solve_problem", "solve_problems"]


def solve_problem(problem: Problem) -> Answer:
    """A problem outside the model gets an answer with that status, as it gets such a verdict."""
    before = survey(problem)
    if before.reason:
        return Answer(before, before)
    if isinstance(problem.spec, LayoutFile):
        return solve_layout_file(problem, problem.spec, before)
    try:
        return (solve_subtile if problem.solution.get("UseSubtileImpl") else solve_classic)(problem, before)
    except Unsupported as reason:
        return Answer(before, replace(before, status=Status.UNSUPPORTED, reason=str(reason)))


def solve_problems(problems: Iterable[Problem]) -> Iterator[Answer]:
    """Forks of a benchmark file that have the same layout are solved once."""
    known: dict[object, Answer] = {}
    for problem in problems:
        if problem.origin != "benchmark":
            yield solve_problem(problem)
            continue
        if problem.spec not in known:
            known[problem.spec] = solve_problem(problem)
        answer = known[problem.spec]
        before, after = (replace(verdict, id=problem.id) for verdict in (answer.before, answer.after))
        yield replace(answer, before=before, after=after)
