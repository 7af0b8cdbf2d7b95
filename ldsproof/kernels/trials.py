"""Where a claim on a GEMM's data stays undecided, launches are audited that reach each branch and edge."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from ldsproof.kernels.contract import Contract
from ldsproof.kernels.family import Document
from ldsproof.kernels.solving import smallest_solution
from ldsproof.prove.kernel.encoding import is_hard
from ldsproof.prove.kernel.oracle import Conditions
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.records import Turned
from ldsproof.prove.lift.terms import ult

_MOST_PATHS = 8
_SIZES = (17, 70, 135, 200, 333)  # ragged against any tile
_LONG_TAIL = 95
_MOST_WORKGROUPS = 64


def launches_to_try(contract: Contract, study: Study) -> Iterator[Document]:
    """The least one, some with ragged sizes, and one for each way out of the kernel's branches."""
    for conditions in (frozenset(), *_ragged(contract), *islice(_paths(study), _MOST_PATHS)):
        values = smallest_solution(study.oracle, contract, conditions, roughly=is_hard(conditions))
        if values is not None:
            launch, _ = contract.document(values, 0)
            yield from [launch] if prod(launch["grid"]) <= _MOST_WORKGROUPS else ()


def _ragged(contract: Contract) -> Iterator[Conditions]:
    random, formulas = np.random.default_rng(0), contract.parameter_terms
    if formulas:
        yield frozenset(~ult(term, min(_LONG_TAIL, term.hi)) for term in formulas)
    for _ in range(len(_SIZES) if formulas else 0):
        yield frozenset(~ult(term, min(int(random.choice(_SIZES)), term.hi)) for term in formulas)


def _paths(study: Study) -> Iterator[Conditions]:
    """The last branches first: the way there takes the others in passing."""
    code, guards = study.plan.code, dict[tuple[int, int], Conditions]()
    for guard, (source, target) in study.evidence.all(Turned):
        if len(code.successors.get(source, ())) > 1 and not any(c.op == "ballot" for c in postorder(guard)):
            guards.setdefault((source, target), guard)
    return reversed(dict.fromkeys(guards.values()))
