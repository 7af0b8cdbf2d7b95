"""Threads that never store, because a test for the edge fails in them whatever the sizes."""

from __future__ import annotations

from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.algebra.polynomials import NO, YES
from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.lift.footprints import may_be_active, spread
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.records import Stored
from ldsproof.prove.lift.terms import Term, const, ult


def storing_threads(demands: Demands, store: Stored) -> NDArray[np.bool_]:
    """By [wave, lane]. Which are left out is a guess, so it is demanded that they store nothing."""
    group, stores = demands.group, store.reach.has(store.reach.unit)
    threads = may_be_active(group, store.reach.active, store.waves)
    idle = np.zeros_like(threads)
    for node in postorder([stores], lambda node: node.varies):
        if node.op == "ult" and not node.args[0].varies and node.args[1].op == "const":
            idle |= threads & _above_all(demands, *node.args)
    if idle.any():
        demands.never(store.guard, stores, store.at, "may store beyond its tile", const(idle, 1))
    return threads & ~idle


def _above_all(demands: Demands, limit: Term, table: Term) -> NDArray[np.bool_]:
    values, exact = spread(demands.group, table), demands.evidence.oracle.algebra.exact
    falling = np.unique(values)[::-1].tolist()
    above = [*takewhile(lambda value: exact.test(ult(limit, value)) is YES, falling)]
    is_edge = len(above) < len(falling) and exact.test(ult(limit, falling[len(above)])) is not NO
    return np.isin(values, above if is_edge else [])
