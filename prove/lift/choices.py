"""The cases into which its choices divide a term."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from ldsproof.prove.lift.guards import Guard, assuming
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.rewrite import rewritten
from ldsproof.prove.lift.terms import Term, linear, weighted

_MOST_TESTS = 6


def sides_of(term: Term, since: int = 0) -> Iterator[Term]:
    """What it is on each side of its choices. Some may be impossible, or come twice.
    A choice whose symbols are all older than `since` stays."""
    for part, weight in linear(term)[0].items():
        if part.op == "ite" and part.newest >= since:
            for side in part.args[1:]:
                yield from sides_of(weighted([(term, 1), (part, -weight), (side, weight)], term.width), since)
            return
    yield term


@lru_cache(maxsize=1 << 12)
def path_test(value: Term) -> Term | None:
    """The outermost test that all threads share, and that chooses among values which differ among them."""
    choices = [n for n in postorder([value], lambda n: n.varies and n.width > 1) if n.op == "ite"]
    return next((node.args[0] for node in reversed(choices) if not node.args[0].varies), None)


def chosen(value: Term, test: Term, side: int) -> Term:
    """With one side of each choice by this test."""
    return rewritten(
        value,
        lambda n: n.varies or not test.varies,
        lambda n, args: args[side] if n.op == "ite" and n.args[0] is test else None,
    )


def each_path(
    guard: Guard, terms: tuple[Term, ...], test_of: Callable[[Term], Term | None], depth: int = _MOST_TESTS
) -> Iterator[tuple[Guard, tuple[Term, ...]]]:
    """The guard and the terms on each side of the tests that are found in the first of them. An address that
    a loop has moved is one of several, and the solver finds each by itself easy."""
    if not depth or not (test := test_of(terms[0])):
        yield guard, terms
        return
    for side, holds in ((1, test), (2, ~test)):
        if (known := assuming(guard, holds)) is not None:
            yield from each_path(known, tuple(chosen(t, test, side) for t in terms), test_of, depth - 1)
