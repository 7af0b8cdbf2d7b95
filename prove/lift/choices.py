"""The cases into which the choices in a sum divide it."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.prove.lift.terms import Term, linear, weighted


def sides_of(term: Term) -> Iterator[Term]:
    """What it is on each side of its choices. Some may be impossible, or come twice."""
    for part, weight in linear(term)[0].items():
        if part.op == "ite":
            for side in part.args[1:]:
                yield from sides_of(weighted([(term, 1), (part, -weight), (side, weight)], term.width))
            return
    yield term
