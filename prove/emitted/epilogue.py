"""The checks on the way from the accumulators to D: each element is the epilogue's formula, exactly once.

C is loaded only in stretches that a branch skips if beta is 0. Where there are wide stores, every element of
C and of D is moved once in a stretch that runs if that tensor allows them, and once in one that runs if not.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from typing import Literal

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.asm.operands import SCC
from ldsproof.model.epilogue import Vector
from ldsproof.model.expr import ZERO, Index, equal
from ldsproof.model.expr.evaluate import Array, Grid
from ldsproof.model.gemm.annotations import C_END, NARROW_END, WIDE_END, Exchanges, Output, Stores
from ldsproof.model.gemm.stores import Slot, Store, result_tables
from ldsproof.model.hardware.descriptors import Descriptor
from ldsproof.model.reals import Real
from ldsproof.prove.emitted.checks import Checks
from ldsproof.prove.emitted.data import of_formula
from ldsproof.prove.emitted.faults import Fault, require
from ldsproof.prove.emitted.machine import State, argument_words
from ldsproof.prove.emitted.origins import (
    Data,
    add,
    as_data,
    bytes_of,
    convert,
    either,
    multiply,
    registers,
    spell,
    term,
    traded,
)
from ldsproof.prove.emitted.products import Products
from ldsproof.prove.emitted.program import immediate

_BRANCHES = {C_END: "s_cbranch_scc1", WIDE_END: "s_cbranch_scc0", NARROW_END: "s_cbranch_scc1"}


@dataclass
class _Stretch:
    kind: str
    tensor: str
    end: str  # its label
    branch: int  # its position
    tested: Index
    skipping: State
    slots: list[Slot] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)


def _either(condition: Index, then: Data, otherwise: Data) -> Data:
    words = zip(registers(then), registers(otherwise), strict=True)
    return tuple(byte for pair in words for byte in either(condition, *pair))


class Epilogue:
    def __init__(self, checks: Checks, products: Products) -> None:
        self._checks, self._gemm, self._machine, self._products = (
            checks,
            checks.gemm,
            checks.machine,
            products,
        )
        gemm = self._gemm
        self._target, self._kind = gemm.layout.target, gemm.product.instruction.accumulator
        self._factors = {
            argument.variable.name: tuple(byte for word in argument_words(argument) for byte in as_data(word))
            for argument in gemm.arguments
            if argument.dtype == gemm.factor_type.name
        }
        self._vectors = {vector.role: vector for vector in gemm.epilogue.vectors}
        self._slots = gemm.product.result_slots
        # The kinds of the stretches, from the outermost in, in which each element has yet to have its turn.
        self._narrow = (NARROW_END,) if gemm.stores else ()
        ways = [self._narrow, *[(WIDE_END,)] * bool(gemm.stores)]
        nests = [*ways, *((C_END, *way) for way in ways)]
        self._left = set(product(nests, product(*(v.values for v in self._slots))))
        self._stretches: list[_Stretch] = []
        self._is_wide: dict[tuple[str, Slot], Index] = {}  # when each element of C and D is moved wide
        self._threads = Grid([self._gemm.layout.threads.wave, self._gemm.layout.threads.lane])
        self._new = cache(self._result)
        self._exchanged: dict[int, Slot] = {}

    def _sum(self, slot: Slot, part: int = 0) -> Data:
        """This thread's own sum, or that of its partner with another part of the K tile."""
        size = self._kind.bits // 8
        if part:
            return bytes_of(term("partner's accumulator", (slot, part)), size)
        return self._products.total(slot[:2])[slot[2] * size :][:size]

    def _old(self, slot: Slot) -> Data:
        return bytes_of(term("C", slot), self._gemm.output.bits // 8)

    def _vector_element(self, vector: Vector, slot: Slot) -> Data:
        return bytes_of(term(vector.role, self._gemm.vector_offset(vector, slot)), vector.dtype.bits // 8)

    def _result(self, slot: Slot) -> Data:
        gemm, kind, parts = self._gemm, self._gemm.factor_type, self._gemm.product.parts
        named = {**self._factors, "C": convert(self._old(slot), gemm.output, kind)}
        for role, vector in self._vectors.items():
            named[role] = convert(self._vector_element(vector, slot), vector.dtype, kind)

        def after(step: Real, value: Data) -> Data:
            return of_formula(step, named | {"sum": value}, kind.name)

        def with_c(value: Data, unless: Index) -> Data:
            return _either(unless, value, after(steps.add_c, value))

        sums, steps = [self._sum(slot, n) for n in range(parts)], gemm.epilogue.steps
        total = convert(add(self._kind.name, *sums) if parts > 1 else sums[0], self._kind, kind)
        value = after(steps.scale, multiply(kind.name, named["alpha"], total))
        if gemm.stores:  # just one of the two adds it
            require(("C", slot) in self._is_wide, "it stands ahead of the load of its C")
            is_wide = self._is_wide["C", slot]
            value = _either(gemm.ignores_c, value, with_c(with_c(value, 1 - is_wide), is_wide))
        else:
            value = with_c(value, gemm.ignores_c)
        return convert(after(steps.finish, value), kind, gemm.output)

    def control(self, found: str) -> bool:
        """Whether a branch or a label is the start or the end of a stretch."""
        if self._stretches and found == self._stretches[-1].end:
            self._leave(self._stretches.pop())
            return True
        op, _, label = found.partition(" ")
        kind, nest, machine = label.rstrip("0123456789"), self._nest, self._machine
        if op != _BRANCHES.get(kind) or (nest and (nest != (C_END,) or kind == C_END)):
            if nest:
                raise Fault(f"the control flow is not that of an epilogue: {self._stretches[-1].end} is next")
            return False
        tensor = "C" if nest else "D"
        self._stretches.append(
            _Stretch(kind, tensor, label, self._checks.position, machine.number(SCC), dict(machine.state))
        )
        return True

    @property
    def _nest(self) -> tuple[str, ...]:
        return tuple(stretch.kind for stretch in self._stretches)

    def _leave(self, stretch: _Stretch) -> None:
        """What the branch had to test follows from what the stretch has done."""
        gemm, checks = self._gemm, self._checks
        conditions, elements = {gemm.ignores_c}, [(stretch.tensor, slot) for slot in stretch.slots]
        if stretch.kind == WIDE_END:
            require(stretch.stores, "the branch skips no wide access")
            reach = gemm.reach(stretch.stores)
            last = np.max([self._results[slot][gemm.store_axis] for slot in stretch.slots], axis=0)
            require((last <= self._threads.table(reach).ravel()).all(), "the accesses go beyond their reach")
            conditions = {is_wide := reach < gemm.wide_rows(stretch.tensor)}
            self._is_wide.update(dict.fromkeys(elements, is_wide))
        elif stretch.kind == NARROW_END:
            require(elements and self._is_wide.keys() >= set(elements), "no wide access went ahead")
            conditions = {self._is_wide[element] for element in elements}
        here, checks.position = checks.position, stretch.branch
        for condition in conditions:
            checks.demand("the branch condition", stretch.tested, condition)
        checks.position = here
        self._machine.join(stretch.skipping, 1 - condition if stretch.kind == WIDE_END else condition)

    def _take_turn(self, tensor: str, way: tuple[str, ...], slot: Slot) -> None:
        nest = (C_END, *way) if tensor == "C" else way
        require(self._nest == nest, "it stands under the wrong condition")
        require((nest, slot) in self._left, f"element {slot} has had its turn")
        self._left.remove((nest, slot))
        if nest:
            self._stretches[-1].slots.append(slot)

    def _move(self, ins: Decoded, tensor: str, data: Data, descriptor: Descriptor, *offsets: Index) -> None:
        verb: Literal["load", "store"] = "store" if tensor == "D" else "load"
        self._checks.opcode(ins, self._gemm.output_access(verb, len(data))[0])
        self._checks.buffer_access(ins, descriptor, *offsets)
        if verb == "load":
            self._machine.set(ins.writes, registers(data))
        elif (stored := self._machine.data(ins.operands[0].registers)[: len(data)]) != data:
            name = self._gemm.output.name
            raise Fault(
                f"it stores {spell(stored)}, not the epilogue's formula of its own sum and C as {name}"
            )

    def output(self, ins: Decoded, output: Output) -> None:
        gemm, name, slot = self._gemm, output.tensor, output.slot
        if vector := self._vectors.get(name):
            place = gemm.vector_descriptor(vector), gemm.vector_offset(vector, slot)
            return self._move(ins, name, self._vector_element(vector, slot), *place)
        self._take_turn(name, self._narrow, slot)
        data = self._old(slot) if name == "C" else self._new(slot)
        return self._move(ins, name, data, gemm.output_descriptor(name), *gemm.output_offsets(name, slot))

    def store(self, ins: Decoded, stores: Stores) -> None:
        gemm, store, name = self._gemm, self._gemm.stores[stores.number], stores.tensor
        for slot in store.slots:
            self._take_turn(name, (WIDE_END,), slot)
        self._stretches[-1].stores.append(store)
        data = tuple(byte for slot in store.slots for byte in (self._old if name == "C" else self._new)(slot))
        if store.distance:
            require(len(data) % 8 == 0, "lanes can trade only whole registers")
            halves = registers(data[: len(data) // 2]), registers(data[len(data) // 2 :])
            pairs = [traded(store.distance, *pair) for pair in zip(*halves, strict=True)]
            data = tuple(byte for half in (0, 1) for pair in pairs for byte in pair[half])
        self._move(ins, name, data, gemm.output_descriptor(name), *gemm.store_offsets(name, store))
        if name == "D":  # which has every store that C has
            self._hold_neighbours(store)

    @cached_property
    def _results(self) -> dict[Slot, Array]:
        slots, tables = result_tables(self._gemm.issued)
        return dict(zip(slots, np.moveaxis(tables, 1, 0), strict=True))

    def _hold_neighbours(self, store: Store) -> None:
        """In every thread, what it stores must follow on from the corner."""
        gemm, width, half = self._gemm, len(store.slots), len(store.slots) // 2
        held = np.stack([self._results[slot] for slot in store.slots])  # by element, coordinate and thread
        if store.distance:
            thread = np.arange(held.shape[-1])
            upper, across = thread & store.distance != 0, held[..., thread ^ store.distance]
            held = np.concatenate(
                [np.where(upper, across[half:], held[:half]), np.where(upper, held[half:], across[:half])]
            )
        corner = np.stack([self._threads.table(formula).ravel() for formula in gemm.store_corner(store)])
        held[:, gemm.store_axis] -= np.arange(width)[:, None]
        require((held == corner).all(), "its elements are not neighbours in D")
        require(not (corner[gemm.store_axis] * gemm.output.bits % 32).any(), "it starts within a dword")

    def exchange(self, ins: Decoded, exchange: Exchanges) -> None:
        gemm, checks, width = self._gemm, self._checks, self._kind.bits // 8
        require(not self._stretches, "a branch may skip it")
        place = gemm.exchange_address(exchange.place, exchange.part or 0)
        require(place.hi + width <= gemm.lds_bytes, "the partial sums do not fit in LDS")
        instruction = self._target.lds_read(width) if exchange.part else self._target.lds_store(width)
        checks.opcode(ins, instruction.name)
        checks.lds_address(ins.sources[0].index, immediate(ins), place)
        if exchange.part is None:
            stored = self._machine.data(ins.operands[1].registers)
            require(stored == self._sum(exchange.slot), "it does not store its own partial sum")
            self._exchanged[exchange.place] = exchange.slot
            return
        require(self._exchanged.get(exchange.place) == exchange.slot, "another sum was stored there")
        threads, partner = gemm.layout.threads, gemm.partner(exchange.part)
        there = {threads.wave: partner // threads.wave_size, threads.lane: partner % threads.wave_size}
        m, n, part = (
            formula.subs(dict(zip(self._slots, exchange.slot, strict=True))) for formula in gemm.result
        )
        for what, own, wanted in (("row", m, m), ("column", n, n), ("part", part, exchange.part + ZERO)):
            checks.demand(f"the partner's {what}", equal(part, 0) * (own.subs(there) - wanted), ZERO)
        self._machine.set(ins.writes, registers(self._sum(exchange.slot, exchange.part)))

    def finish(self) -> None:
        if self._left:
            nest, slot = min(self._left)
            name = ("C" if C_END in nest else "D") + "'s wide accesses" * (WIDE_END in nest)
            raise Fault(f"the epilogue leaves out element {slot} of {name}")
