"""Runs a small loop to its end, where counters with known values bound it.

Such loops search for a power of two, or load again what a descriptor has cut off. Paths are merged only where
their counters agree, so the counters stay numbers. A path's conditions may be forgotten at a merge; a flag of
which nothing is known then chooses between the values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import combinations

from ldsproof.prove.lift.frame import is_vector
from ldsproof.prove.lift.guards import simplified
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.lift.state import State, members, merged
from ldsproof.prove.lift.terms import ZERO, Term, ite

_MOST_LAPS = 80
_Key = tuple[int, tuple[int | None, ...]]  # a block, and the counters there


def is_small(plan: Plan, header: int) -> bool:
    """Whether a loop only computes and loads from global memory."""
    roles = (plan.roles[index] for start in plan.flow.loops[header] for index in plan.flow.blocks[start])
    return all(
        role.kind in ("alu", "wait", "branch", "memory")
        and role.ins.unit not in ("matrix", "lds")
        and (not role.memory or ("load" in role.ins.name and not role.memory.accesses))
        for role in roles
    )


class Unfolding:
    def __init__(self, plan: Plan, group: Workgroup, advance: Callable[[State], list[State]]) -> None:
        self._plan, self._group, self._advance = plan, group, advance

    def run(self, entry: State) -> State | None:
        """The state after the loop. None if it may go on for long, or ends at several places."""
        plan, rank = self._plan, self._plan.flow.rank
        body = plan.flow.loops[entry.gangs[0].index]
        written = reduce(int.__or__, (plan.roles[n].writes for s in body for n in plan.flow.blocks[s]))
        counters = {register for register in members(written) if not is_vector(register)}
        waiting: dict[_Key, tuple[int, list[State]]] = {(entry.gangs[0].index, ()): (0, [entry.copy()])}
        exits, after_one_lap = list[State](), dict[int, Term]()
        while waiting:
            key = min(waiting, key=lambda key: (waiting[key][0], rank[key[0]]))
            laps, states = waiting.pop(key)
            state = self._merged(states)
            if laps and not after_one_lap:
                after_one_lap = dict(state.gangs[0].registers)
            self._settle_sources(state)
            for following in self._advance(state):
                [gang, *others] = following.gangs
                if others or laps > _MOST_LAPS:
                    return None
                if gang.index not in body:
                    exits.append(following)
                    continue
                held = (gang.registers.get(n) for n in plan.live(gang.index)[0] if n in counters)
                place = gang.index, tuple(value.number if value else None for value in held)
                most, alike = waiting.get(place, (0, []))
                waiting[place] = max(most, laps + (rank[gang.index] <= rank[key[0]])), [*alike, following]
        if len({state.place for state in exits}) != 1:
            return None
        state = replace(self._merged(exits), guard=entry.guard)
        held_at_end = state.gangs[0].registers
        for register in filter(is_vector, held_at_end.keys() & after_one_lap.keys()):
            held_at_end[register] = self._briefly(held_at_end[register], after_one_lap[register])
        return state

    def _merged(self, states: list[State]) -> State:
        """Those that parted last go first, so that their conditions cancel."""
        for state in states:
            self._plan.prune(state.gangs[0])
        while states[1:]:
            first, second = min(combinations(states, 2), key=_distance)
            both = merged(self._group, first, second, are_exclusive=False)
            states = [*(state for state in states if state is not first and state is not second), both]
        return states[0]

    def _settle_sources(self, state: State) -> None:
        """What one branch has loaded, a later branch on the same condition may use."""
        gang = state.gangs[0]
        for step in self._plan.steps(gang.index):
            for register in members(step.role.reads & ~step.role.writes) if step.evaluates else ():
                if is_vector(register) and (value := gang.registers.get(register)):
                    gang.registers[register] = simplified(value, state.guard)

    def _briefly(self, value: Term, base: Term) -> Term:
        """If later laps only OR more into a register, it does not matter when they do."""
        added: dict[Term, frozenset[Term]] = {base: frozenset()}
        for node in postorder([value], lambda node: node is not base and node.op in ("ite", "or")):
            if node.op == "or":
                old, new = node.args if node.args[0] in added else node.args[::-1]
                if old in added:
                    added[node] = added[old] | {new}
            elif not (test := node.args[0]).varies:  # a choice drops the same choice below it
                kept = base.args[1:] if base.op == "ite" and base.args[0] is test else (base, base)
                sides = [base if side is own else side for side, own in zip(node.args[1:], kept, strict=True)]
                if added.keys() >= {*sides}:
                    added[node] = added[sides[0]] | added[sides[1]]
        if (more := added.get(value)) is None:
            return value
        for part in sorted(more, key=lambda part: part.rank):
            base |= ite(self._group.unknown("path", width=1), part, ZERO)
        return base


def _distance(pair: tuple[State, State]) -> tuple[int, int]:
    first, second = (state.guard for state in pair)
    return -len(first & second), len(first ^ second)
