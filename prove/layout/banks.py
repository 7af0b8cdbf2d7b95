"""`banks` and `alignment`: what each LDS instruction costs, and what the hardware demands of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from ldsproof.model.expr import Index, all_of, by_name, equal, variable
from ldsproof.model.expr.evaluate import Array, Grid, Point, domain_size
from ldsproof.model.hardware.banks import BANK_PERIOD, Conflicts, count_conflicts
from ldsproof.model.hardware.facts import SOURCES
from ldsproof.model.hardware.lds import Banking, Instruction
from ldsproof.model.layout import Access
from ldsproof.model.placement import address
from ldsproof.model.product import Threads
from ldsproof.prove.engine.claims import MAX_POINTS, Always, Search, other
from ldsproof.prove.engine.decide import Obligation, Part, Witness, decide
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.layout.subject import Subject
from ldsproof.prove.verdict import BankCount, Counterexample, Options, Result
from ldsproof.status import Status


@dataclass(frozen=True)
class _Pattern:
    """The addresses of one instruction, over all its instances, waves and family members."""

    instruction: Instruction
    threads: Threads
    counters: tuple[Index, ...]
    address: Index
    active: Index

    def at(self, point: Point) -> _Pattern:
        counters = tuple(v for v in self.counters if v not in point)
        return replace(
            self, counters=counters, address=self.address.subs(point), active=self.active.subs(point)
        )

    @property
    def parameters(self) -> tuple[Index, ...]:
        own = {*self.counters, self.threads.wave, self.threads.lane}
        return by_name((self.address.variables | self.active.variables) - own)

    def tables(self) -> tuple[Grid, Array, Array]:
        """The grid, then addresses and activity with one access a row."""
        variables = (*self.parameters, *self.counters, self.threads.wave, self.threads.lane)
        if domain_size(variables) > MAX_POINTS // 8:
            raise Undecided("there are too many accesses to count them all")
        grid, lanes = Grid(variables), self.threads.wave_size
        return (
            grid,
            grid.table(self.address).reshape(-1, lanes),
            grid.table(self.active).reshape(-1, lanes) != 0,
        )


@lru_cache(maxsize=1 << 12)
def _count(pattern: _Pattern) -> Conflicts:
    return count_conflicts(pattern.instruction, *pattern.tables()[1:])


@dataclass(frozen=True)
class _WaysAtMost:
    """No `limit` + 1 lanes of one phase ask one bank for as many different dwords."""

    pattern: _Pattern
    banking: Banking
    limit: int

    def _contenders(self) -> list[tuple[Index, Index]]:
        """A lane, and a byte of its payload, for each of them."""
        lane, byte = self.pattern.threads.lane, variable("byte", self.pattern.instruction.width)
        return [(other(lane, copy), other(byte, copy)) for copy in range(1, self.limit + 2)]

    def formula(self) -> tuple[Index, Index]:
        pattern, lane = self.pattern, self.pattern.threads.lane
        lanes = [copy for copy, _ in self._contenders()]
        dwords = [(pattern.address.subs({lane: copy}) + byte) // 4 for copy, byte in self._contenders()]
        together = all_of(
            *(pattern.active.subs({lane: copy}) for copy in lanes),
            *(equal(self.banking.phase(copy), self.banking.phase(lanes[0])) for copy in lanes[1:]),
        )
        one_bank = all_of(
            *(equal(d % self.banking.banks, dwords[0] % self.banking.banks) for d in dwords[1:])
        )
        distinct = all_of(*(1 - equal(a, b) for a, b in combinations(dwords, 2)))
        return together, 1 - (one_bank & distinct)

    def search(self) -> Search:
        only = replace(self.pattern.instruction, bankings=(self.banking,), transpose=None)
        worst = _count(replace(self.pattern, instruction=only))
        grid, addresses, active = self.pattern.tables()
        if worst.ways <= self.limit:
            return Search(None, bool(active.any()))
        askers = {
            (start + byte) // 4: (lane, byte)
            for lane, start in zip(worst.lanes, addresses[worst.access, worst.lanes].tolist(), strict=True)
            for byte in range(only.width)
            if (start + byte) // 4 % self.banking.banks == worst.bank
        }
        witness = grid.point(worst.access * self.pattern.threads.wave_size)
        for variables, values in zip(self._contenders(), askers.values(), strict=False):
            witness.update(zip(variables, values, strict=True))
        return Search(witness)


def _pattern(subject: Subject, access: Access) -> _Pattern:
    start = address(access, subject.threads)
    start -= start.linear()[1] // BANK_PERIOD * BANK_PERIOD  # so that a moved region shares its verdict
    return _Pattern(
        access.instruction, subject.threads, access.counters, start, access.active & subject.given
    )


def _banks(subject: Subject, access: Access, options: Options) -> Result:
    pattern, instruction = _pattern(subject, access), access.instruction
    failing_member: dict[Index, int] = {}

    def explain(at: Witness) -> Counterexample:
        failing_member.update((v, at(v)) for v in pattern.parameters)
        instance = {v: at(v) for v in (*pattern.parameters, *pattern.counters, subject.threads.wave)}
        worst, site = _count(pattern.at(instance)), replace(subject.site(access, at), lane=None)
        lanes = Grid([subject.threads.lane])
        on, starts = (
            lanes.table(f.subs(instance)).tolist() for f in (pattern.active, address(access, subject.threads))
        )
        return subject.failure(
            f"{site} has {worst.describe()}",
            at,
            site,
            **{key: getattr(worst, key) for key in ("ways", "phase", "bank")},
            lanes=list(worst.lanes),
            **worst.geometry(instruction, subject.threads.wave_size),
            addresses=[start if active else None for start, active in zip(starts, on, strict=True)],
        )

    ways = "1 way" if options.max_ways == 1 else f"{options.max_ways or 'any number of'} ways"
    name = f"{instruction.name} has at most {ways}"

    def at_most(limit: int) -> Result:
        parts = (Part(_WaysAtMost(pattern, banking, limit), explain) for banking in instruction.bankings)
        return decide(Obligation("banks", subject.tensor.name, name, tuple(parts), slow=True), options)

    if options.max_ways is None or options.max_ways >= subject.threads.wave_size:
        result = Result("banks", subject.tensor.name, name, Status.PROVED, decided_by="no limit", slow=True)
    else:
        result = at_most(options.max_ways)
    result = _with_count(result, pattern, access, failing_member, options)
    count = result.banks
    if options.engine != "z3" or result.status is not Status.PROVED or not count or count.lower_bound:
        return result
    return result if count.ways == options.max_ways else _confirmed(result, at_most(count.ways))


def _confirmed(result: Result, bound: Result) -> Result:
    """The lanes that were counted show that there are so many ways. `bound` is whether there are no more."""
    if bound.status is Status.REFUTED:
        note = "Z3 finds more ways than were counted, which is a bug in ldsproof"
        return replace(result, status=Status.UNKNOWN, decided_by="none", note=note)
    if bound.status is Status.PROVED:
        return replace(result, decided_by=bound.decided_by, queries=(*result.queries, *bound.queries))
    return replace(result, note="; ".join(filter(None, (result.note, "Z3 did not confirm this count"))))


def _with_count(result: Result, pattern: _Pattern, access: Access, member: Point, options: Options) -> Result:
    try:
        counted, partial = _count(pattern), False
    except Undecided:  # a large family: count the member that failed, or else the first
        counted = _count(pattern.at({v: member.get(v, v.lo) for v in pattern.parameters}))
        partial = result.status is not Status.PROVED or options.max_ways != 1
    evidence = access.instruction.evidence
    count = BankCount(
        access.instruction.name,
        access.role,
        counted.ways,
        counted.cycles,
        counted.misaligned or partial,
        str(evidence.grade),
        SOURCES[evidence.source],
    )
    allowed = result.status is Status.PROVED and counted.ways > 1
    return replace(result, banks=count, note=f"allowed: {counted.describe()}" if allowed else result.note)


def _aligned(subject: Subject, access: Access, alignment: int, slow: bool) -> Obligation:
    start = address(access, subject.threads)

    def explain(at: Witness) -> Counterexample:
        site, harm = subject.site(access, at), "slow" if slow else "not allowed"
        message = f"{site} uses LDS byte {at(start)}, which is not a multiple of {alignment} ({harm})"
        return subject.failure(message, at, site, address=at(start), alignment=alignment)

    claim = Always(equal(start % alignment, 0), access.active & subject.given)
    name = f"{access.instruction.name} is aligned to {alignment} bytes"
    return Obligation("alignment", subject.tensor.name, name, (Part(claim, explain),), slow)


def _alignment(subject: Subject, access: Access, options: Options) -> Iterator[Result]:
    required, fast = access.instruction.required_alignment, access.instruction.fast_alignment
    if required > 1:
        yield decide(_aligned(subject, access, required, slow=False), options)
    if fast > required:
        result = decide(_aligned(subject, access, fast, slow=True), options)
        if options.max_ways is None and result.counterexample:
            note = f"allowed: {result.counterexample.message}"
            result = replace(
                result, status=Status.PROVED, counterexample=None, note=note, name="any alignment"
            )
        yield result


def results(subject: Subject, options: Options) -> Iterator[Result]:
    for access in subject.tensor.lds_accesses:
        if access.instruction.bankings:
            try:
                yield _banks(subject, access, options)
            except Undecided as reason:
                name = f"the ways of {access.instruction.name} are counted"
                yield Result(
                    "banks",
                    subject.tensor.name,
                    name,
                    Status.UNKNOWN,
                    decided_by="none",
                    note=str(reason),
                    slow=True,
                )
        yield from _alignment(subject, access, options)


def segment_conflicts(subject: Subject, segment_bytes: int) -> int:
    """Reads for which an even and an odd wave use one LDS segment, and so may wait for each other."""
    count = 0
    for read in subject.tensor.reads:
        if read.instruction.bankings and subject.threads.waves > 1:
            segment = address(read, subject.threads) // segment_bytes
            pattern = _Pattern(read.instruction, subject.threads, read.counters, segment, read.active)
            _, segments, active = pattern.at({v: v.lo for v in pattern.parameters}).tables()
            used = np.bitwise_or.reduce(active << np.clip(segments, 0, 62), axis=1).reshape(
                -1, subject.threads.waves
            )
            even, odd = (np.bitwise_or.reduce(used[:, first::2], axis=1) for first in (0, 1))
            count += int(np.count_nonzero(even & odd))
    return count
