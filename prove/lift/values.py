"""A machine that follows the addresses in global memory. It leaves order and waits to the plain one."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.prove.lift.footprints import without_parked
from ldsproof.prove.lift.frame import Frame, is_vector
from ldsproof.prove.lift.guards import simplified
from ldsproof.prove.lift.machine import Machine
from ldsproof.prove.lift.plan import Step
from ldsproof.prove.lift.reach import is_global, reach
from ldsproof.prove.lift.records import Touch
from ldsproof.prove.lift.state import Gang, State
from ldsproof.prove.lift.terms import Term


class ValueMachine(Machine):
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
                    if value.op == "ite" and not is_vector(register)
                }
            yield branch
