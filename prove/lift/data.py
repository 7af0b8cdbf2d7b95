"""A machine that follows data too: from the inputs, through LDS and matrix instructions, to the stores.

input(address)            the dword there, in a tensor that nothing writes
product(wave, lane, c)    what that thread gets of a matrix instruction, whose operands are on record
stored(earlier)           the stores that a gang has made so far, the last one first
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from math import gcd

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.errors import InputError
from ldsproof.model.hardware.targets import target
from ldsproof.prove.lift.contents import FIRST_SLOT, Contents
from ldsproof.prove.lift.conversions import conversion
from ldsproof.prove.lift.footprints import spread, without_parked
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.multiply_adds import MultiplyAdds
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.plan import Plan, Step
from ldsproof.prove.lift.reach import is_global, reach, tile_of
from ldsproof.prove.lift.records import Ended, Product, Stored, Trace
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.sizes import payload_bytes
from ldsproof.prove.lift.state import Access, Gang, State
from ldsproof.prove.lift.tensor_data import dwords
from ldsproof.prove.lift.terms import TRUE, ZERO, Term, call
from ldsproof.prove.lift.transfers import extended, loaded_words
from ldsproof.prove.lift.values import ValueMachine

STORES = FIRST_SLOT - 1
INPUT = Symbol("input")


class DataMachine(ValueMachine):
    def __init__(self, plan: Plan, group: Workgroup, trace: Trace) -> None:
        super().__init__(plan, group, trace)
        plan.further[:] = [STORES]
        self._trace, self._contents = trace, Contents(self.footprints, plan.further)
        self._inputs = {
            s
            for r in group.launches.regions
            if r.dimensions and not r.is_writable
            for s in symbols_in([r.start])
        }
        self._multiply_adds = MultiplyAdds(group, trace)
        blocks, instructions = plan.flow.blocks, plan.code.instructions
        self._before_lds = plan.flow.leading_to(
            start for start, block in blocks.items() if any(instructions[n].unit == "lds" for n in block)
        )

    def advance(self, state: State, gang: Gang) -> list[State]:
        if gang.index not in self._before_lds:  # each branch would go through all that LDS holds
            gang.registers = {n: value for n, value in gang.registers.items() if n < FIRST_SLOT}
        return super().advance(state, gang)

    def registers_at_entry(self) -> dict[int, Term]:
        return super().registers_at_entry() | {STORES: ZERO}

    def _branch(self, state: State, gang: Gang, frame: Frame, step: Step) -> Iterator[State]:
        if step.role.ins.name.startswith(("s_endpgm", "s_trap")):
            self.records.append(Ended(state.guard, gang.waves, frame.get(STORES)))
        return super()._branch(state, gang, frame, step)

    def _evaluate(self, frame: Frame, step: Step) -> None:
        ins, place = step.role.ins, (self._guard, step.last)
        if ins.unit == "matrix":
            return self._multiply(frame, step)
        if results := conversion(frame, ins) or self._multiply_adds.before(frame, ins, *place):
            for register, value in results:
                frame.write(register, value)
        else:
            super()._evaluate(frame, step)
        for register, value in self._multiply_adds.after(frame, ins, *place):
            frame.write(register, value)
        return None

    def _multiply(self, frame: Frame, step: Step) -> None:
        ins = step.role.ins
        if len(ins.operands) < 4 or frame.active is not TRUE:
            return frame.forget(ins.writes)
        result, first, second, start, *scales = ins.operands
        if re.match("v_s(mfmac|wmmac)", ins.name):  # it adds in place, and has indices
            start, scales = result, [start]
        serial, sources = self.group.serial(), (first, second, *scales)
        operands = tuple(tuple(map(frame.get, source.registers)) for source in sources)
        self._trace.products[serial] = Product(self._guard, step.last, operands)
        starts = [*map(frame.get, start.registers)] or [frame.read(start)] * result.count
        for n, (register, value) in enumerate(zip(result.registers, starts, strict=False)):
            frame.write(
                register, call(Symbol("product", serial, (n,)), self.group.wave, self.group.lane, value)
            )
        return None

    def _issue(self, state: State, gang: Gang, frame: Frame, step: Step) -> None:
        ins, memory = step.role.ins, step.role.memory
        assert memory
        accesses = (
            [(waves, without_parked(a)) for waves, a in memory.accesses(frame, gang.waves)]
            if memory.accesses
            else []
        )
        if is_global(ins) and "load" not in ins.name:
            self._store(state, gang, frame, step)
        for n, (waves, access) in enumerate(accesses):
            if access.mode != "read":
                words = (
                    self._input_words(frame, ins, access.size // 4)
                    if is_global(ins)
                    else memory.data(frame, n, 0)
                )
                self._contents.write(state, access, waves, words if access.mode == "write" else None)
        if ins.name == "tensor_load_to_lds" and len({(a.interval, a.pad) for _, a in accesses}) == 1:
            is_input = self._is_input(tile_of(frame, ins).address)
            for access, word in dwords(frame, ins, accesses[0][1], partial(call, INPUT)) if is_input else ():
                self._contents.write(state, access, gang.waves, [word])
        if not step.evaluates:
            return
        if ins.unit == "lds" and accesses:
            words = self._lds_words(gang, frame, ins, [access for _, access in accesses])
        else:
            words = (
                self._input_words(frame, ins, ins.operands[0].count)
                if is_global(ins) and "load" in ins.name
                else None
            )
        if words is None or ("d16" in ins.name and frame.lanes == 32):  # CDNA's ECC clears the other half
            return self._load(state, frame, step)
        for register, word in zip(ins.operands[0].registers, words, strict=True):
            value = extended(ins, word)
            frame.write(
                register, (value & 0xFFFF) << 16 * ("_hi" in ins.name) if "d16" in ins.name else value
            )

    def _store(self, state: State, gang: Gang, frame: Frame, step: Step) -> None:
        ins, serial = step.role.ins, self.group.serial()
        is_plain = re.match(r"(buffer|global|flat)_store_(?!async)", ins.name)
        is_shared = frame.lanes == 64 or re.search("SCOPE_(DEV|SYS)", ins.rest)
        adds = ins.name.endswith("_atomic_add_f32") and not ins.writes and bool(is_shared)
        data = ins.operands[0 if ins.name.startswith("buffer") else 1]
        words = [
            frame.word(index) >> 16 * ("_hi" in ins.name or data.half == "h") for index in data.registers
        ]
        self._trace.stores[serial] = Stored(
            state.guard,
            step.last,
            gang.waves,
            reach(frame, ins),
            tuple(words) if is_plain or adds else (),
            adds,
        )
        gang.registers[STORES] = call(Symbol("stored", serial), frame.get(STORES))

    def _input_words(self, frame: Frame, ins: Decoded, count: int) -> list[Term] | None:
        """None unless they come from a tensor that is only read."""
        if ins.unit != "vmem" or "_tr" in ins.name or (not ins.results and payload_bytes(ins.name) < 4):
            return None
        source = reach(frame, ins)
        if not self._is_input(source.address):  # that its descriptor is a plain one is a claim of `bounds`
            return None
        return loaded_words(frame, source, count, partial(call, INPUT))

    def _is_input(self, address: Term) -> bool:
        pointers = {symbol for symbol in symbols_in([address]) if symbol.value.name == "pointer"}
        return bool(pointers) and pointers <= self._inputs

    def _lds_words(self, gang: Gang, frame: Frame, ins: Decoded, accesses: list[Access]) -> list[Term] | None:
        if any(a.mode != "read" or a.address.op != "const" for a in accesses):
            return None
        size, starts = accesses[0].size, [spread(self.group, access.address) for access in accesses]
        addresses = np.concatenate([start[..., None] + np.arange(size) for start in starts], axis=-1)
        bits = 8
        if "_tr" in ins.name:
            try:
                transpose = target(self.code.program.target).instruction(ins.name).transpose
            except InputError:
                return None
            if not transpose or frame.active is not TRUE:
                return None
            bits = gcd(transpose.bits, 8)
            step, lanes, piece = (
                transpose.bits // bits,
                np.arange(self.group.lanes)[:, None],
                np.arange(8 * size // bits),
            )
            addresses = (
                starts[0][:, transpose.source_lane(lanes, piece // step)] * (8 // bits)
                + lanes % (len(piece) // step) * step
                + piece % step
            )
        firsts = range(0, addresses.shape[-1], 32 // bits)
        if len(firsts) != ins.operands[0].count or accesses[0].active is not frame.active:
            return None
        return [self._contents.read(gang, addresses[..., n : n + firsts.step], bits) for n in firsts]
