"""From a kernel and its launches to the claims on it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ldsproof.prove.kernel import addresses, banks, hazards, memory, ordering
from ldsproof.prove.kernel.doubts import Claim, Evidence
from ldsproof.prove.kernel.oracle import FOR_A_CONTRACT, TURN_LIMITS, Oracle
from ldsproof.prove.lift.explore import Explorer, OutOfBudget
from ldsproof.prove.lift.launches import MOST_TURNS, Launches, Workgroup
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.lift.records import Race, Stuck
from ldsproof.prove.verdict import Options
from ldsproof.status import Status

_CUT_OFF_SHARE = 10
_UNITS_PER_STEP = 125  # of the solver's budget


class Study:
    """One exploration. With `unroll` it follows a few turns of each loop, and serves only to find faults."""

    def __init__(self, plan: Plan, launches: Launches, options: Options, unroll: int | None = None) -> None:
        self.plan, self.options = plan, options
        if plan.follows != "order":  # a limit that is assumed must be shown afterwards
            self._explore(launches, unroll, TURN_LIMITS[-1] + 1)
        if plan.follows == "order" or not self.oracle.limits_all_turns:
            self._explore(launches, unroll, MOST_TURNS)

    def _explore(self, launches: Launches, unroll: int | None, most_turns: int) -> None:
        plan, options, self.group = self.plan, self.options, Workgroup(self.plan.code.program, launches)
        self.group.most_turns = most_turns
        explorer = Explorer(
            plan, self.group, options.budget // _UNITS_PER_STEP // (4 if unroll else 1), unroll
        )
        if plan.follows != "order":
            self.group.rules_out = Oracle(self.group, explorer.trace.continued, options.budget).rules_out
        self._cut_off = f"loops were followed for {unroll} turns only" if unroll else ""
        try:
            explorer.run()
        except OutOfBudget as reason:
            self._cut_off = str(reason)
        self.trace = explorer.trace
        # What is cut off proves nothing, so the solver only helps to find witnesses.
        budget = options.budget // (_CUT_OFF_SHARE if self._cut_off else 1)
        self.oracle = Oracle(self.group, self.trace.continued, budget, [] if options.keep_queries else None)
        if plan.follows != "order":
            self.oracle.effort = FOR_A_CONTRACT
            self.oracle.narrow(self.trace.entered)
        self.evidence = Evidence(plan.code, self.trace.records, explorer.machine.footprints, self.oracle)

    @cached_property
    def gap(self) -> tuple[Status, str] | None:
        """Why a claim without doubts is still not proved."""
        for guard, at, cause in self.evidence.all(Stuck):
            if not self.oracle.excludes(guard):
                return Status.UNSUPPORTED, f"{self.evidence.at(at)}: {cause}"
        return (Status.UNKNOWN, self._cut_off) if self._cut_off else None

    def claims(self) -> Iterator[Claim]:
        if self.plan.follows == "memory":
            yield from memory.claims(self.evidence, self.group.launches.regions)
            return
        yield from ordering.claims(self.evidence)
        yield from hazards.claims(self.evidence)
        yield from addresses.claims(self.evidence)
        yield from banks.claims(self.evidence, self.options.max_ways or 1)

    def again(self, claim: Claim) -> Claim | None:
        """This study's version of another's claim."""
        return next(
            (own for own in self.claims() if (own.kind, own.topic) == (claim.kind, claim.topic)), None
        )

    def with_data(self) -> Study:
        """Follows what is written, too, where two writes may meet: equal bytes do no harm."""
        races = filter(ordering.is_between_writes, self.evidence.all(Race))
        stored = frozenset(transfer.statement for race in races for transfer in (race.earlier, race.later))
        return Study(Plan(self.plan.code, stored), self.group.launches, self.options)
