"""Follows every path of a workgroup through a kernel, for all launches at once (docs/kernel-proofs.md).

States that reach one place are merged without loss. A loop is run turn by turn until the registers that
feed LDS addresses come round again; from there on, an inductive invariant stands for all further turns.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from heapq import heappop, heappush
from itertools import count

from ldsproof.prove.lift.data import DataMachine
from ldsproof.prove.lift.flow import BARRIER_WAITS
from ldsproof.prove.lift.footprints import cases
from ldsproof.prove.lift.guards import assuming
from ldsproof.prove.lift.invariants import Invariant, Slot, value_at
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.machine import Machine, waves_text
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.lift.records import Trace, Turned, Unmet
from ldsproof.prove.lift.rewrite import all_of
from ldsproof.prove.lift.state import ENDED, Gang, State, merged, rejoined
from ldsproof.prove.lift.terms import FALSE, Term, eq, linear
from ldsproof.prove.lift.unfold import Unfolding, is_small
from ldsproof.prove.lift.values import ValueMachine

_MACHINES = {"order": Machine, "memory": ValueMachine, "data": DataMachine}
_LONGEST_ROTATION = 12  # turns after which the addresses must repeat, or else are generalised
_MOST_VARIANTS = 8  # states at one place that are kept apart for their addresses
_MOST_ROUNDS = 40
_DEEPEST_NEST = 120


class OutOfBudget(Exception):
    """The exploration gave up. What it recorded is real as far as it goes, but not complete."""


@dataclass(eq=False)
class _Loop:
    """One entry into a loop. A state comes back to it with the same place and the same `fixed` values."""

    place: tuple[object, ...]
    header: int
    wave: int  # as a bit
    depth: int  # of calls
    serial: int
    fixed: dict[Slot, Term]

    def __post_init__(self) -> None:
        self.start = self.serial


class _Restart(Exception):
    """The values in these slots have not come round since a loop was entered."""

    def __init__(self, loop: _Loop, slots: list[Slot]) -> None:
        self.loop, self.slots = loop, slots


class Explorer:
    """With `unroll`, loops are cut off after so many turns. That proves nothing, but every path is exact."""

    def __init__(self, plan: Plan, group: Workgroup, budget: int, unroll: int | None = None) -> None:
        self.plan, self.flow, self.group, self.trace = plan, plan.flow, group, Trace()
        self.machine, self._budget, self._unroll = (
            _MACHINES[plan.follows](plan, group, self.trace),
            budget,
            unroll,
        )
        self._open: list[_Loop] = []
        self._endless = {header for header in self.flow.loops if not is_small(plan, header)}  # not unfolded
        self._drifting = defaultdict[int, set[int]](
            set
        )  # by header: address registers that do not come round

    def run(self) -> Trace:
        group, entry = self.group, self.plan.code.entry
        gang = Gang((1 << group.waves) - 1, entry, self.machine.registers_at_entry())
        self.trace.records.append(Turned(frozenset(), (-1, entry)))
        self._region([State([gang], frozenset(), group.serial())])
        return self.trace

    def _advance(self, state: State) -> list[State]:
        gang = state.running
        assert gang
        self._budget -= 10 + len(self.plan.steps(gang.index))
        if self._budget < 0:
            raise OutOfBudget("the kernel has too many paths for the budget")
        recorded, states = len(self.trace.records), self.machine.advance(state, gang)
        self._budget -= len(self.trace.records) - recorded
        return states

    def _region(self, states: list[State]) -> list[State]:
        """Runs them until they leave the innermost open loop, or come back to any open loop."""
        waiting: dict[tuple[object, ...], list[State]] = {}
        order: list[tuple[object, int, tuple[object, ...]]] = []
        left, ticket = [], count()
        while True:
            for state in filter(self._resume, states):
                if self._open and (self._has_left(state, self._open[-1]) or self._returns_to(state)):
                    left.append(state)
                elif alike := waiting.get(place := state.place):
                    self._add(alike, state)
                else:
                    waiting[place] = [state]
                    heappush(order, (self._progress(state), next(ticket), place))
            if not order:
                return left
            states = []
            for state in waiting.pop(heappop(order)[2]):
                gang = state.running
                states += (
                    self._loop(state) if gang and gang.index in self.flow.loops else self._advance(state)
                )

    def _progress(self, state: State) -> list[tuple[int, ...]]:
        rank, beyond = self.flow.rank, 3 * len(self.flow.rank)
        by_gang = {
            gang.waves: (
                *(3 * rank.get(n, 0) - 1 for n in gang.calls),
                3 * rank[gang.index] + (not gang.waiting),
            )
            if gang.index != ENDED
            else (beyond,)
            for gang in state.gangs
        }
        return [at for wave in range(self.group.waves) for waves, at in by_gang.items() if waves >> wave & 1]

    def _add(self, alike: list[State], state: State) -> None:
        for position, other in enumerate(alike):
            if not any(map(self._differ_in_addresses, state.gangs, other.gangs)):
                alike[position] = self._merged(other, state)
                return
        alike.append(state)
        if len(alike) > _MOST_VARIANTS:
            alike[:] = [reduce(self._merged, alike)]

    def _differ_in_addresses(self, first: Gang, second: Gang) -> bool:
        pairs = ((first.registers.get(n), second.registers.get(n)) for n in self.plan.live(first.index)[1])
        return any(a is not b and a and b and a.op == b.op == "const" for a, b in pairs)

    def _slots(self, state: State, which: int) -> list[Slot]:
        return [
            (n, register)
            for n, gang in enumerate(state.gangs)
            for register in self.plan.live(gang.index)[which]
        ]

    def _merged(self, first: State, second: State) -> State:
        for gang in (*first.gangs, *second.gangs):
            self.plan.prune(gang)
            self._budget -= sum(map(len, gang.queues.values())) // 8
        return merged(self.group, first, second)

    def _resume(self, state: State) -> bool:
        """Once no gang can run, lets those go on that wait for each other. False if all have ended."""
        if state.running:
            return True
        alive = [gang for gang in state.gangs if gang.index != ENDED]
        paused = [gang for gang in alive if not gang.waiting]
        for gang in paused:
            gang.meets = None
        if alive and not paused:
            self._release(state, alive)
        together: dict[tuple[object, ...], list[Gang]] = {}
        for gang in state.gangs if alive else ():
            together.setdefault((gang.index, gang.calls, gang.signalled, gang.waiting), []).append(gang)
        state.gangs = [
            reduce(partial(rejoined, self.group), map(self.plan.prune, gangs)) if gangs[1:] else gangs[0]
            for gangs in together.values()
        ]
        if len(state.gangs) == 1:
            state.gangs[0].meets = None
        return bool(alive) and self._resume(state)

    def _release(self, state: State, alive: list[Gang]) -> None:
        if ended := sum(gang.waves for gang in state.gangs if gang.index == ENDED and not gang.signalled):
            problem = f"{waves_text(ended)} end without reaching the barrier at which the others wait"
            self.trace.records.append(Unmet(state.guard, alive[0].index - 1, problem))
        for gang in state.gangs:
            gang.signalled = gang.waiting = False
        state.done, state.epoch = (state.done[1], {}), self.group.serial()

    def _has_left(self, state: State, loop: _Loop) -> bool:
        gang = next(gang for gang in state.gangs if gang.waves & loop.wave)
        places = (*gang.calls, gang.index)
        return len(places) <= loop.depth or places[loop.depth] not in self.flow.loops[loop.header]

    def _returns_to(self, state: State) -> _Loop | None:
        gang = state.running
        if self._unroll or not gang or gang.index not in self.flow.loops:
            return None
        place = state.place
        for loop in reversed(self._open):
            values = ((value_at(self.group, state, slot), old) for slot, old in loop.fixed.items())
            if loop.place == place and all(new is old or new.newest > loop.serial for new, old in values):
                return loop
        return None

    def _loop(self, state: State) -> list[State]:
        """The states that leave a loop, for one that stands at its header."""
        mark, depth = len(self.trace.records), len(self._open)
        for slot in self._slots(state, 0):
            value_at(self.group, state, slot)
        if unfolded := self._unfolded(state):
            return [unfolded]
        del self.trace.records[mark:]
        while loop := self._entered(state):
            self._open.append(loop)
            try:
                return self._all_turns(loop, state)
            except _Restart as restart:
                if restart.loop is not loop:
                    raise
                del self.trace.records[mark:], self._open[depth:]
                self.trace.forget_loops(loop.start)
                if starts := list(self._each_start(state, restart.slots)):
                    return [left for start in starts for left in self._loop(start)]
                self._drifting[loop.header].update(register for _, register in restart.slots)
            finally:
                del self._open[depth:]
        return []

    def _unfolded(self, state: State) -> State | None:
        [gang, *others] = state.gangs
        if self.plan.follows == "order" or others or gang.index in self._endless:
            return None
        after = Unfolding(self.plan, self.group, self._advance).run(state)
        if not after:
            self._endless.add(gang.index)
        return after

    def _entered(self, state: State) -> _Loop | None:
        """None if this turn is past those that are unrolled."""
        gang = state.running
        assert gang
        if len(self._open) > _DEEPEST_NEST:
            raise OutOfBudget("the waves' loops interleave in too many ways")
        slots = [slot for slot in self._slots(state, 1) if slot[1] not in self._drifting[gang.index]]
        fixed, wave = {slot: value_at(self.group, state, slot) for slot in slots}, gang.waves & -gang.waves
        loop = _Loop(state.place, gang.index, wave, len(gang.calls), self.group.serial(), fixed)
        if self._unroll:
            turns = sum((other.header, other.wave) == (loop.header, wave) for other in self._open)
            return loop if turns < self._unroll else None
        if len(earlier := [other for other in self._open if other.place == loop.place]) >= _LONGEST_ROTATION:
            raise _Restart(earlier[0], _least_repeating([*earlier, loop]))
        return loop

    def _each_start(self, state: State, slots: list[Slot]) -> Iterator[State]:
        """A ring that starts at one of a few places comes round once each is taken by itself."""
        parts = {
            slot: value - linear(value)[1]
            for slot in slots
            if (value := value_at(self.group, state, slot)).width > 1
        }
        shared = next(
            (part for part in parts.values() if part.op != "const" and not part.varies and cases(part)), None
        )
        for number in (cases(shared) or ()) if shared else ():
            if shared and (guard := assuming(state.guard, eq(shared, number))) is not None:
                start = replace(state.copy(), guard=guard)
                for n, register in (slot for slot, part in parts.items() if part is shared):
                    start.gangs[n].registers[register] += number - shared
                yield start

    def _turn(self, loop: _Loop, state: State) -> tuple[State | None, list[State]]:
        """One turn: the state that comes back, and those that do not."""
        state.epoch, backs, exits = self.group.serial(), list[State](), list[State]()
        for result in self._region(self._advance(state)):
            (backs if self._returns_to(result) is loop else exits).append(result)
        return reduce(self._merged, backs) if backs else None, exits

    def _all_turns(self, loop: _Loop, state: State) -> list[State]:
        second, first_exits = self._turn(loop, state.copy())
        if second is None:
            return first_exits
        slots = self._slots(state, 0)
        invariant = Invariant(self.group, state, second, slots, loop.serial, self._has_barrier(loop.header))
        mark, turn, self.trace.is_exact = len(self.trace.records), invariant.turn, False
        for _ in range(_MOST_ROUNDS):
            del self.trace.records[mark:]
            self.group.rewind(turn.serial)
            self.trace.forget_loops(turn.serial)
            loop.fixed = {
                slot: value_at(self.group, second, slot) for slot in loop.fixed if invariant.is_fixed(slot)
            }
            loop.serial = turn.serial - 1
            back, exits = self._turn(loop, invariant.state())
            if back is None or not invariant.weaken(back):
                conditions = map(turn.implied, back.guard - second.guard) if back else [FALSE]
                self.trace.continued[turn.number] = all_of(conditions)
                self.trace.entered[turn.number] = second.guard
                self.trace.recurrences |= invariant.recurrences(back) if back else ()
                return first_exits + exits
        raise OutOfBudget(f"no invariant was found for the loop at {self.plan.code.where(loop.header)}")

    def _has_barrier(self, header: int) -> bool:
        blocks, instructions = self.flow.blocks, self.plan.code.instructions
        return any(instructions[blocks[start][-1]].name in BARRIER_WAITS for start in self.flow.loops[header])


def _least_repeating(turns: list[_Loop]) -> list[Slot]:
    distinct = {slot: len({turn.fixed.get(slot) for turn in turns}) for slot in turns[0].fixed}
    most = max(distinct.values(), default=0)
    return [slot for slot, number in distinct.items() if number >= min(most, len(turns) - 2)]
