"""A load of several rows side by side may be moved back at the edge, so that it ends with the last row.

    M = 13, in loads of 8:    place  0 .. 7   8  9 10 11 12 13 14 15
                              row    0 .. 7   5  6  7  8  9 10 11 12

The argument goes on with places, and the epilogue must fetch each row from a place that has it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from ldsproof.prove.lift.arithmetic import smaller
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.ranges import alignment
from ldsproof.prove.lift.terms import Term, ite, resize


def clamped_width(address: Term, rows: Term) -> int:
    """The rows in each load, if they seem to be moved back; or else 1."""
    for node in postorder([address], lambda node: node.varies):
        if node.op == "ite" and node.width == 32 and node.args[0].op == "ult":
            limit, start = sorted(node.args[1:], key=lambda side: side.varies)
            if start.op == "const" and limit.op != "const" and start.varies and not limit.varies:
                width = alignment(int(np.gcd.reduce(start.data, axis=None)))
                return width if alignment(rows.ones) < width else 1
    return 1


def row_at(place: Term, rows: Term, width: int) -> Term:
    if width == 1:
        return place
    within = place & width - 1
    return smaller(False, place - within, resize(rows, 32) - width) + within


@lru_cache(maxsize=1 << 12)
def _is_fetched(value: Term) -> bool:
    """Whether the launch decides which threads take another accumulator."""
    if value.op != "ite":
        return False
    return (value.args[0].op != "const" and bool(value.args[0].varies)) or any(
        map(_is_fetched, value.args[1:])
    )


def of_each_source(value: Term, condition: Callable[[Term], Term]) -> Term:
    """A condition on whichever accumulator is taken."""

    @cache
    def of(node: Term) -> Term:
        return ite(node.args[0], *map(of, node.args[1:])) if _is_fetched(node) else condition(node)

    return of(value)
