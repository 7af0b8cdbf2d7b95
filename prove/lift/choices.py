"""The cases into which the choices in a sum divide it."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.prove.lift.terms import Term, linear, weighted


def sides_of(term: Term, since: int = 0) -> Iterator[Term]:
    """What it is on each side of its choices. Some may be impossible, or come twice.
    A choice whose symbols are all older than `since` stays."""
    for part, weight in linear(term)[0].items():
        if part.op == "ite" and part.newest >= since:
            for side in part.args[1:]:
                yield from sides_of(weighted([(term, 1), (part, -weight), (side, weight)], term.width), since)
            return
    yield term
