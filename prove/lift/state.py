"""The state of a workgroup on some paths: where its waves are, what they hold, and what is still open."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Literal, NamedTuple

from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.guards import Guard, either
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, ite

ENDED = -1


class Access(NamedTuple):
    """Each active lane touches `size` bytes from its address, but `pad` bytes after each `interval`."""

    mode: Literal["read", "write", "atomic"]
    address: Term
    active: Term
    size: int
    interval: int = 0
    pad: int = 0
    data: tuple[Term, ...] = ()  # what decides the bytes that a lane writes, if that was followed


class Transfer(NamedTuple):
    """A memory instruction that some waves have issued, on the paths where `when` holds."""

    statement: int
    waves: int  # a bit for each
    registers: int  # a bit for each that it has yet to fill
    access: Access | None
    when: Term = TRUE
    stamp: int = 0  # its queue's clock when it was issued


Done = dict[Transfer, Term]  # transfers, and the condition under which each was made


def members(mask: int) -> list[int]:
    """The positions of its bits."""
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


@dataclass(eq=False)
class Gang:
    """Waves that have gone the same way. A queue holds the operations that matter; its clock counts all."""

    waves: int
    index: int  # of the next statement
    registers: dict[int, Term]
    calls: tuple[int, ...] = ()  # where to return
    queues: dict[str, tuple[Transfer, ...]] = field(default_factory=dict)
    clocks: dict[str, int] = field(default_factory=dict)
    signalled: bool = False
    waiting: bool = False
    meets: int | None = None  # where it lets the waves catch up from which it has parted

    def copy(self) -> Gang:
        return replace(
            self, registers=dict(self.registers), queues=dict(self.queues), clocks=dict(self.clocks)
        )

    def part(self, waves: int) -> Gang:
        gang = self.copy()
        gang.waves = waves
        for name, queue in self.queues.items():
            gang.queues[name] = tuple(t._replace(waves=t.waves & waves) for t in queue if t.waves & waves)
        return gang

    @property
    def place(self) -> tuple[object, ...]:
        return self.waves, self.index, self.calls, self.signalled, self.waiting, self.meets

    @property
    def busy(self) -> int:
        return reduce(or_, (transfer.registers for queue in self.queues.values() for transfer in queue), 0)

    def aged(self, name: str) -> list[Transfer]:
        """A queue as if its clock stood at 0."""
        clock = self.clocks.get(name, 0)
        return [transfer._replace(stamp=transfer.stamp - clock) for transfer in self.queues.get(name, ())]


@dataclass
class State:
    """`done` has what finished before its wave signalled the coming barrier, and what finished after."""

    gangs: list[Gang]
    guard: Guard
    epoch: int  # loads by one instruction from one address in one epoch give one value
    done: tuple[Done, Done] = field(default_factory=lambda: ({}, {}))

    def copy(self) -> State:
        return replace(self, gangs=[gang.copy() for gang in self.gangs])

    @property
    def place(self) -> tuple[object, ...]:
        return tuple(gang.place for gang in self.gangs)

    @property
    def running(self) -> Gang | None:
        """Waves run one gang after another. Any order would do, as races are judged by happens-before."""
        return next(
            (gang for gang in self.gangs if gang.index not in (ENDED, gang.meets) and not gang.waiting), None
        )

    def finish(self, gang: Gang, transfers: Iterable[Transfer]) -> None:
        done = dict(self.done[gang.signalled])
        for transfer in transfers:
            if transfer.access:
                plain = Transfer(transfer.statement, transfer.waves, 0, transfer.access)
                done[plain] = done[plain] | transfer.when if plain in done else transfer.when
        self.done = (self.done[0], done) if gang.signalled else (done, self.done[1])


def _chosen(selector: Term, first: Done, second: Done) -> Done:
    if first is second:
        return first
    both = {item: ite(selector, first.get(item, FALSE), second.get(item, FALSE)) for item in first | second}
    return {item: when for item, when in both.items() if when is not FALSE}


def conditions(transfers: Iterable[Transfer]) -> Done:
    found: Done = {}
    for transfer in transfers:
        plain = transfer._replace(when=TRUE)
        found[plain] = found[plain] | transfer.when if plain in found else transfer.when
    return found


def queue_of(found: Done) -> tuple[Transfer, ...]:
    transfers = [item._replace(when=when) for item, when in found.items()]
    return tuple(sorted(transfers, key=lambda transfer: (transfer.stamp, transfer.statement, transfer.waves)))


def _chosen_registers(group: Workgroup, selector: Term, first: Gang, second: Gang) -> dict[int, Term]:
    mine, theirs = Frame(group, first.registers), Frame(group, second.registers)
    differing = {index for index, _ in first.registers.items() ^ second.registers.items()}
    return first.registers | {
        index: ite(selector, mine.get(index), theirs.get(index)) for index in sorted(differing)
    }


def merged(group: Workgroup, first: State, second: State, are_exclusive: bool = True) -> State:
    """One state for two at the same place. Each value becomes a choice."""
    flag = None if are_exclusive else group.unknown("path", width=1)
    guard, selector = either(first.guard, second.guard, flag)
    gangs = []
    for mine, theirs in zip(first.gangs, second.gangs, strict=True):
        gang = mine.copy()
        if mine.registers != theirs.registers:
            gang.registers = _chosen_registers(group, selector, mine, theirs)
        for name in mine.queues | theirs.queues:
            queues = mine.queues.get(name, ()), theirs.queues.get(name, ())
            if any(queues) and (queues[0] != queues[1] or mine.clocks.get(name) != theirs.clocks.get(name)):
                both = _chosen(selector, conditions(mine.aged(name)), conditions(theirs.aged(name)))
                gang.queues[name], gang.clocks[name] = queue_of(both), 0
        gangs.append(gang)
    before, after = (_chosen(selector, first.done[n], second.done[n]) for n in (0, 1))
    return State(
        gangs, guard, first.epoch if first.epoch == second.epoch else group.serial(), (before, after)
    )


def rejoined(group: Workgroup, first: Gang, second: Gang) -> Gang:
    """One gang for two that stand at the same statement."""
    gang = replace(first, waves=first.waves | second.waves, queues={}, clocks={})
    gang.registers = _chosen_registers(group, group.among(first.waves), first, second)
    for name in first.queues | second.queues:
        waves: dict[Transfer, int] = {}
        for transfer in (*first.aged(name), *second.aged(name)):
            shared = transfer._replace(waves=0)
            waves[shared] = waves.get(shared, 0) | transfer.waves
        gang.queues[name] = queue_of(conditions(t._replace(waves=bits) for t, bits in waves.items()))
        gang.clocks[name] = 0
    return gang
