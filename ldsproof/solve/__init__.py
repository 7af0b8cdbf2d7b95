"""Finds the cheapest conflict-free swizzle, rotation or padding. The search is not trusted: its result is
written as an ordinary input, read back, and given to the ordinary prover."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ldsproof.inputs import Problem
from ldsproof.inputs.layout_file import LayoutFile
from ldsproof.solve.answer import Answer, survey, write_document
from ldsproof.solve.classic import solve_classic
from ldsproof.solve.layout_file import solve_layout_file
from ldsproof.solve.subtile import solve_subtile

__all__ = ["Answer", "solve_problem", "solve_problems", "write_document"]


def solve_problem(problem: Problem) -> Answer:
    """A problem outside the model gets an answer with that status, as it gets such a verdict."""
    before = survey(problem)
    if before.reason:
        return Answer(before, before)
    if isinstance(problem.spec, LayoutFile):
        return solve_layout_file(problem, problem.spec, before)
    return (solve_subtile if problem.solution.get("UseSubtileImpl") else solve_classic)(problem, before)


def solve_problems(problems: Iterable[Problem]) -> Iterator[Answer]:
    """Forks of a benchmark file that resolve alike are solved once."""
    known: dict[int, tuple[Problem, Answer]] = {}  # holding the problem keeps its solution's id its own
    for problem in problems:
        if id(problem.solution) not in known:
            known[id(problem.solution)] = problem, solve_problem(problem)
        answer = known[id(problem.solution)][1]
        before, after = (replace(verdict, id=problem.id) for verdict in (answer.before, answer.after))
        yield replace(answer, before=before, after=after)
