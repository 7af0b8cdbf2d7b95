"""A machine that follows the addresses in global memory. It leaves order and waits to the plain one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ldsproof.prove.lift.footprints import without_parked
from ldsproof.prove.lift.frame import Frame, is_vector
from ldsproof.prove.lift.guards import Guard, simplified
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.machine import Machine
from ldsproof.prove.lift.plan import Plan, Step
from ldsproof.prove.lift.reach import is_global, reach
from ldsproof.prove.lift.records import Touch, Trace
from ldsproof.prove.lift.state import Gang, State
from ldsproof.prove.lift.terms import Term, join
from ldsproof.prove.lift.tidy import tidied

_ADDS_CARRY = re.compile(r"s_(addc|subb|(add|sub)_co_ci)_u32")


class ValueMachine(Machine):
    def __init__(self, plan: Plan, group: Workgroup, trace: Trace) -> None:
        super().__init__(plan, group, trace)
        self._guard: Guard = frozenset()
        self._repeated = {n for body in plan.flow.loops.values() for b in body for n in plan.flow.blocks[b]}

    def advance(self, state: State, gang: Gang) -> list[State]:
        self._guard = state.guard
        return super().advance(state, gang)

    def _evaluate(self, frame: Frame, step: Step) -> None:
        super()._evaluate(frame, step)
        if _ADDS_CARRY.fullmatch(step.role.ins.name) and step.last not in self._repeated:
            low = step.role.ins.operands[0].index - 1
            words = frame.registers.get(low), frame.registers.get(low + 1)
            if words[0] and words[1] and (pair := join(words[0], words[1])).op != "join" and not pair.varies:
                frame.write(low, tidied(self.group, pair, self._guard, step.last))

    def _issue(self, state: State, gang: Gang, frame: Frame, step: Step) -> None:
        if is_global(step.role.ins):
            touched, memory = reach(frame, step.role.ins), step.role.memory
            if memory and memory.accesses and step.role.ins.unit == "vmem":  # a parked lane copies nothing
                [(_, access)] = memory.accesses(frame, gang.waves)
                touched = touched._replace(active=without_parked(access).active)
            self.records.append(Touch(state.guard, step.last, gang.waves, touched))
        self._load(state, frame, step)

    def _conditional(self, state: State, gang: Gang, condition: Term, index: int) -> Iterator[State]:
        if condition.number is None and (way := self.plan.only_way(index)) is not None:
            yield self._go(state, gang, index, way)
            return
        for branch in super()._conditional(state, gang, condition, index):
            for held in (other.registers for other in branch.gangs if branch.guard != state.guard):
                held |= {
                    register: simplified(value, branch.guard)
                    for register, value in held.items()
                    if value.op == "ite" and not (is_vector(register) and index in self._repeated)
                }
            yield branch
