"""Runs a whole kernel once, on formulas and terms.

The main loop is covered by induction: its registers are assumed to hold their stated values for any
iteration, which is checked on entry and again after one turn. In an unrolled loop, each copy of the body
is such a turn, in a buffer of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product

from ldsproof.asm.operands import EXEC, FIRST_AGPR, FIRST_SGPR, SCC, VCC, register_name
from ldsproof.model.expr import ONE, ZERO, Index
from ldsproof.model.gemm.annotations import (
    CHECKED,
    LOOP,
    LOOP_END,
    TAIL_END,
    Exchanges,
    Fills,
    Loads,
    Multiplies,
    Output,
    Reads,
    Stores,
    Transfer,
)
from ldsproof.model.gemm.arguments import CHECK_MASK
from ldsproof.model.hardware.registers import Register
from ldsproof.prove.emitted.checks import Checks
from ldsproof.prove.emitted.epilogue import Epilogue
from ldsproof.prove.emitted.faults import Fault, Unmodelled, require
from ldsproof.prove.emitted.machine import Machine, State
from ldsproof.prove.emitted.origins import UNKNOWN, Data, as_data, later, registers
from ldsproof.prove.emitted.products import Products, Tiles
from ldsproof.prove.emitted.program import Program, Step
from ldsproof.prove.emitted.transfers import Transfers

_FILES = {"v": range(FIRST_AGPR), "a": range(FIRST_AGPR, FIRST_SGPR), "s": range(FIRST_SGPR, VCC)}


def _place(register: Register, size: int) -> range:
    place = _FILES.get(register.file, range(0))[max(register.start, 0) :][: register.size]
    require(len(place) == size, f"the loop cannot keep what it is said to in {register}")
    return place


class Execution:
    def __init__(self, program: Program) -> None:
        self._steps, self._kernel, self._gemm = program.steps, program.kernel, program.kernel.gemm
        self._machine = Machine(self._gemm, program.code.program.setting("kernarg_size"))
        self.checks = Checks(self._gemm, self._machine)
        self._transfers, self._products = Transfers(self.checks), Products(self.checks)
        self._epilogue, self._in_epilogue = Epilogue(self.checks, self._products), False
        self._accumulators: dict[Tiles, range] = {}
        self._after_a_turn: list[tuple[int, State]] = []  # where each ends, and its registers
        self._skipping: State = {}  # the registers if the loop, or the tail, does not run
        # Each branch and label in order: what it is, whether it follows the last one at once, and its check.
        self._skeleton: list[tuple[str, bool, Callable[[], None]]] = [
            (f"s_cbranch_scc0 {LOOP_END}", False, lambda: self._branch(self._gemm.loops(0))),
            (LOOP, True, self._enter_loop),
            *(
                (f"s_cbranch_scc0 {LOOP_END}", False, partial(self._next_copy, b))
                for b in self._gemm.copies[1:]
            ),
            (f"s_cbranch_scc1 {LOOP}", False, self._end_turn),
            (LOOP_END, True, self._leave_loop),
        ]
        if self._gemm.has_tail:
            self._skeleton += [(f"s_cbranch_scc0 {TAIL_END}", False, self._enter_tail)]
            self._skeleton += [(TAIL_END, False, self._leave_tail)]
        if self._gemm.layout.schedule.checked:
            self._skeleton += [(f"s_cbranch_vccz {CHECKED}", False, self._guard_trap)]
            self._skeleton += [("s_trap 2", True, lambda: None), (CHECKED, True, lambda: None)]
        self._skeleton.append(("s_endpgm", False, self._finish))

    def run(self) -> None:
        adjacent = False
        for position, step in enumerate(self._steps):
            self.checks.position = position
            for label in step.labels:
                self._control(label, adjacent)
                adjacent = True
            if step.ins.unit == "branch":
                self._control(" ".join([step.ins.name, *step.ins.rest.split()]), adjacent)
            else:
                self._execute(step)
            adjacent = step.ins.unit == "branch"
        require(not self._skeleton, "the kernel does not end with s_endpgm")

    def _control(self, found: str, adjacent: bool) -> None:
        require(self._skeleton, "the kernel goes on after its end")
        require(self._machine.active is ONE, "some lanes are still switched off")
        if self._in_epilogue and not self._skeleton[0][1] and self._epilogue.control(found):
            return
        wanted, at_once, check = self._skeleton.pop(0)
        if found != wanted:
            is_other_schedule = not self._in_epilogue and found.split()[-1] != wanted.split()[-1]
            kind = Unmodelled if is_other_schedule else Fault
            raise kind(f"the control flow is not prologue, loop, tail and epilogue: {wanted} is next")
        require(adjacent or not at_once, f"instructions stand between {found} and the branch before it")
        check()

    def _execute(self, step: Step) -> None:
        ins, annotation = step.ins, step.annotation
        if ins.unit == "control":  # waits, barriers, nops and banks are for `ordering` and `hazard`
            return
        if isinstance(annotation, Transfer | Multiplies | Output | Stores | Exchanges):
            belongs_in_epilogue = isinstance(annotation, Output | Stores | Exchanges)
            require(
                belongs_in_epilogue == self._in_epilogue, "it is on the wrong side of the epilogue's start"
            )
        match annotation:
            case Multiplies():
                self._products.multiply(ins, annotation)
            case Output():
                self._epilogue.output(ins, annotation)
            case Stores():
                self._epilogue.store(ins, annotation)
            case Reads():
                self._transfers.read(ins, annotation)
            case Loads():
                self._transfers.load(ins, annotation)
            case Fills():
                self._transfers.fill(ins, annotation)
            case Exchanges():
                self._epilogue.exchange(ins, annotation)
            case _ if ins.unit == "smem":
                self._machine.load_arguments(ins)
            case _:
                if ins.unit not in ("salu", "valu"):
                    raise Unmodelled("no formula stands behind this instruction")
                self._machine.execute(ins)

    def _branch(self, condition: Index) -> None:
        self.checks.demand("the branch condition", self._machine.number(SCC), condition)

    def _hold_invariants(self, iteration: Index, buffer: Index) -> None:
        values = {self._gemm.iteration: iteration, self._gemm.buffer: buffer}
        for register, formula in self._kernel.invariants.items():
            (index,) = _place(register, 1)
            held = self._machine.number(index)
            self.checks.demand(f"here {register_name(index)}", held, formula.subs(values), kind="swap")

    def _hold_accumulators(self, wanted: Callable[[Tiles], Data], otherwise: str) -> None:
        for tiles, place in self._accumulators.items():
            require(
                self._machine.data(place) == wanted(tiles), f"the accumulator of tiles {tiles} {otherwise}"
            )

    def _hold_products(self, section: str) -> None:
        products = self._products
        self._hold_accumulators(
            lambda tiles: products.partial(tiles, products.all), f"does not have each product of {section}"
        )

    def _enter_loop(self) -> None:
        machine, gemm, start = self._machine, self._gemm, self.checks.position
        self._hold_invariants(ZERO, ZERO)
        for tiles in product(range(gemm.product.tiles[0]), range(gemm.product.tiles[1])):
            require(tiles in self._kernel.accumulators, f"tiles {tiles} have no accumulator")
            words = registers(self._products.partial(tiles))
            place = self._accumulators[tiles] = _place(self._kernel.accumulators[tiles], len(words))
            require(
                all(machine.value(n) is ZERO for n in place), f"{register_name(place[0])} does not start at 0"
            )
            machine.set(place, words)
        end = next((n for n, step in enumerate(self._steps) if LOOP_END in step.labels), start)
        changed = set[int]().union(*(step.ins.writes for step in self._steps[start:end]))
        for register in changed.difference(*self._accumulators.values(), [EXEC]) & machine.state.keys():
            if register != SCC and isinstance(value := machine.value(register), tuple):
                machine.state[register] = machine.assumed[register] = later(value, gemm.iteration)
            else:
                machine.state[register] = UNKNOWN
        machine.state.update(self._invariants(gemm.buffer))
        self._skipping = dict(machine.state)
        self._start_turn(gemm.copies[0])

    def _invariants(self, buffer: Index) -> State:
        held = self._kernel.invariants.items()
        return {_place(r, 1)[0]: formula.subs({self._gemm.buffer: buffer}) for r, formula in held}

    def _start_turn(self, buffer: Index) -> None:
        self._machine.state = self._skipping | self._invariants(buffer)
        self.checks.iteration, self.checks.buffer = self._gemm.iteration, buffer

    def _end_turn(self) -> None:
        gemm = self._gemm
        self._branch(gemm.loops(gemm.iteration + 1))
        self._hold_invariants(gemm.iteration + 1, (self.checks.buffer + 1) % gemm.layout.buffers.count)
        self._hold_products("the main loop")
        self._after_a_turn.append((self.checks.position, self._machine.state))

    def _next_copy(self, buffer: Index) -> None:
        self._end_turn()
        self._start_turn(buffer)

    def _leave_loop(self) -> None:
        """What follows the loop starts from what holds at the head of a turn, in any buffer."""
        gemm = self._gemm
        self._start_turn(gemm.buffer)
        self._products.in_tail = True
        if not gemm.has_tail:
            self._enter_epilogue()

    def _enter_tail(self) -> None:
        self._branch(self._gemm.tail_runs())
        self._hold_accumulators(self._products.partial, "has changed since the main loop")
        self._skipping = dict(self._machine.state)

    def _leave_tail(self) -> None:
        self._hold_products("the tail")
        state = self._machine.state
        self._machine.state = {
            n: value if state[n] is value else UNKNOWN for n, value in self._skipping.items()
        }
        self._enter_epilogue()

    def _enter_epilogue(self) -> None:
        for tiles, place in self._accumulators.items():
            self._machine.set(place, registers(self._products.total(tiles)))
        self._in_epilogue = True

    def _guard_trap(self) -> None:
        """The debug value check may trap only on `0 != checkMask & something`, so never with a mask of 0."""
        test = as_data(self._machine.value(VCC))[0][0]
        guarded = test.op == "v_cmp_ne_u32" and test.inputs[0] == as_data(ZERO)
        guarded = guarded and all(t.op == "mask" and t.about[0] is CHECK_MASK for t, _ in test.inputs[1])
        require(guarded, "the kernel may trap although checkMask is 0")

    def _finish(self) -> None:
        self._epilogue.finish()
        for register, (end, state) in product(sorted(self._machine.relied_on), self._after_a_turn):
            if state[register] != later(self._machine.assumed[register], 1):
                self.checks.position = end
                name = register_name(register)
                raise Fault(f"{name} does not hold the next tile's data after a turn of the loop", "swap")
