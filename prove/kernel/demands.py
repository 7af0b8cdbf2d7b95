"""What an argument about a GEMM's data needs of the solver, gathered so that each thing is asked once."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ldsproof.prove.kernel.doubts import Doubt, Evidence
from ldsproof.prove.kernel.origins import Axis
from ldsproof.prove.kernel.threads import Thread
from ldsproof.prove.lift.choices import sides_of
from ldsproof.prove.lift.guards import Guard, in_order
from ldsproof.prove.lift.ranges import centred
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, eq

_MOST_CASES = 256


class Demands:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.group = evidence, evidence.group
        self._thread = Thread.any(self.group, 0)
        self._faults: dict[tuple[Guard, Term, tuple[Term, ...]], tuple[int, str, Term]] = {}

    def never(
        self,
        guard: Guard,
        fault: Term,
        at: int,
        text: str,
        threads: Term = TRUE,
        hints: tuple[Term, ...] = (),
    ) -> None:
        """`hints` always hold."""
        if fault is not FALSE:
            at, text, earlier = self._faults.get((guard, fault, hints), (at, text, FALSE))
            self._faults[guard, fault, hints] = at, text, earlier | threads

    def from_origin(self, axis: Axis, origin: Term, guard: Guard, at: int) -> Axis:
        """The same indices counted from another origin, which must be the same but for a constant."""
        if (shift := (axis.origin - origin).number) is None:
            gaps = (a - b for a in general_cases(axis.origin) for b in general_cases(origin))
            shift = next((gap.lo for gap in gaps if gap.op == "const"), 0)
            self.never(guard, ~eq(axis.origin, origin + shift), at, "may mix different tiles")
        return Axis(origin, axis.table + centred(shift, 32))

    def equate(self, first: Axis, second: Axis, guard: Guard, at: int) -> bool:
        """Demands that they are the same indices, unless they plainly are not."""
        shift = first.table - second.table
        fault = ~eq(first.origin + int(shift.flat[0]), second.origin)
        if fault is TRUE or (shift != shift.flat[0]).any():
            return False
        self.never(guard, fault, at, "may mix different tiles")
        return True

    def doubts(self) -> Iterator[Doubt]:
        """Many are excluded whatever the path, and without their guards more of them are alike."""
        oracle, faults = self.evidence.oracle, list(self._faults.items())
        bare = [(fault, *hints, threads) for (_, fault, hints), (*_, threads) in faults]
        left = oracle.algebra.roughly_staying(bare)
        faults, questions = [faults[n] for n in left], [(*in_order(faults[n][0][0]), *bare[n]) for n in left]
        for number in oracle.staying(questions):
            (guard, fault, _), (at, text, threads) = faults[number]
            conditions = frozenset(map(self._thread.sees, (*guard, fault, threads)))
            yield Doubt(conditions, (at,), f"{self.evidence.at(at)} {text}")


def general_cases(term: Term, since: int = 0) -> list[Term]:
    """What it is on each side of its choices, with those that have the newest symbols first."""
    return sorted(dict.fromkeys(islice(sides_of(term, since), _MOST_CASES)), key=lambda case: -case.newest)
