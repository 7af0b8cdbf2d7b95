"""`lowering` and `swap` for a kernel: the instructions as printed do what the formulas say."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ldsproof.model.expr import ZERO, Index, all_of, by_name
from ldsproof.model.hardware.targets import WORD
from ldsproof.prove.emitted import edges
from ldsproof.prove.emitted.checks import Checks, Equality
from ldsproof.prove.emitted.execution import Execution
from ldsproof.prove.emitted.faults import Fault
from ldsproof.prove.emitted.program import Program
from ldsproof.prove.engine.claims import Always
from ldsproof.prove.engine.congruence import Congruence
from ldsproof.prove.engine.decide import Obligation, Part, Witness, decide
from ldsproof.prove.verdict import Counterexample, Options, Result
from ldsproof.status import Status

NAMES = {
    "lowering": "the printed instructions equal the formulas",
    "swap": "every address register is in the right buffer in every iteration",
}


def _failing(program: Program, congruence: Congruence, equality: Equality) -> Obligation:
    claim, trial = congruence.refutable(equality.actual, equality.expected, equality.modulus)
    gemm = program.kernel.gemm

    def explain(found: Witness) -> Counterexample:
        at = Witness({**found.point, **trial})
        actual, expected = (
            at(formula) % equality.modulus for formula in (equality.actual, equality.expected)
        )
        values = {v.name: at(v) for v in by_name(equality.actual.variables | equality.expected.variables)}
        where = ", ".join(f"{name} {value}" for name, value in values.items())
        message = f"{equality.what} is {actual}, but the formula gives {expected}"
        message += f" ({where})" if where else ""
        return program.failure(equality.position, message, expected=expected, found=actual, **values)

    # An address that is right but for a whole number of buffers has missed a swap.
    stride, distance = gemm.layout.buffers.stride, equality.actual - equality.expected
    misplaced = (
        gemm.layout.buffers.count > 1 and congruence.conditions(distance % stride, ZERO, WORD) is not None
    )
    kind = "swap" if misplaced else equality.kind
    return Obligation(kind, program.tensor(equality.position), NAMES[kind], (Part(claim, explain),))


def _obligations(program: Program, checks: Checks) -> Iterator[Obligation]:
    congruence = checks.congruence
    conditions: dict[str, dict[Index, None]] = {kind: {} for kind in NAMES}
    for equality in checks.equalities.values():
        found = checks.conditions(equality.actual, equality.expected, equality.modulus)
        if found is None:
            yield _failing(program, congruence, equality)
        conditions[equality.kind].update(dict.fromkeys(found or ()))
    conditions["lowering"] |= congruence.lemmas
    for kind, claims in conditions.items():
        listed = list(claims)
        batches = [all_of(*listed[first : first + 16]) for first in range(0, len(listed) or 1, 16)]
        parts = (
            Part(Always(batch), lambda _: Counterexample("two spellings of a formula differ"))
            for batch in batches
        )
        yield Obligation(kind, None, NAMES[kind], tuple(parts))


def results(program: Program, options: Options) -> list[Result]:
    execution, stopped = Execution(program), []
    checks = execution.checks
    try:
        execution.run()
    except Fault as fault:
        stopped = [
            program.stopped("lowering", NAMES["lowering"], "symbolic execution", checks.position, fault)
        ]
    found = []
    for obligation in _obligations(program, checks):
        result = decide(obligation, options)
        found.append(replace(result, decided_by=f"symbolic execution, {result.decided_by}"))
        if found[-1].counterexample:  # all that follows would only repeat it
            return [found[-1], *stopped]
    if stopped:
        return stopped
    # The lowering is proved only against formulas that are right.
    quick = replace(options, engine="enumerate")
    judged = (decide(obligation, quick) for obligation in edges.obligations(checks.gemm, checks.masks))
    return [*(edge for edge in judged if edge.status is not Status.PROVED), *found]
