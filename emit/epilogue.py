"""From the accumulators to D, a batch of elements at a time:

    alpha * sum, and scales | + beta * C, unless beta is 0 | bias, activation and saturation | the stores

C and D each move in wide accesses if they allow that, and else one element at a time. Then each element has
an offset along M and one along N, either of which may put it out of range, so any strides and edges will do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count

from ldsproof.emit import packing
from ldsproof.emit.context import Context
from ldsproof.emit.formulas import Formulas
from ldsproof.emit.isa import TRADE, words
from ldsproof.emit.passes.waits import AWAIT, EVERY_TILE
from ldsproof.emit.vectors import Vectors
from ldsproof.model.expr import Index
from ldsproof.model.expr.evaluate import points
from ldsproof.model.gemm.annotations import C_END, NARROW_END, WIDE_END, Exchanges, Output, Settles, Stores
from ldsproof.model.gemm.arguments import factor
from ldsproof.model.gemm.stores import Slot, Store
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import OUT_OF_RANGE
from ldsproof.model.reals import Real

_LEAST_OLDS = 8  # registers for C


class Epilogue:
    def __init__(
        self, context: Context, accumulators: Mapping[tuple[int, int], Register], batch: int
    ) -> None:
        """A batch takes `batch` registers, or else those of one store."""
        self._context, self._accumulators = context, accumulators
        self._gemm, self._builder = context.gemm, context.builder
        self._summed, self._kind = self._gemm.product.instruction.accumulator, self._gemm.factor_type
        self._size = self._kind.bits // 32
        self._batch = batch // self._size // (2 if self._gemm.epilogue.vectors else 1)
        self._alphas: Register | None = None  # twice, for packed arithmetic
        slots = (point.values() for point in points(self._gemm.product.result_slots))
        self._stores = self._gemm.stores or [Store(((a, b, item),)) for a, b, item in slots]
        self._offsets = [
            self._gemm.store_offsets("D", store)
            if self._gemm.stores
            else self._gemm.output_offsets("D", *store.slots)
            for store in self._stores
        ]
        # Each batch reuses these, so that its text is much the same as the last one's, and quick to prove.
        self._address = self._builder.new("V")
        self._olds = [self._builder.new("V", 4) for _ in range(max(batch // 2, _LEAST_OLDS) // 4)]
        self._in_pairs = self._kind.name == "f32" and bool(self._gemm.stores)
        self._places: dict[tuple[Index, Index], Register] = {}  # the vector offsets of the wide stores
        self._labels = count()
        if self._gemm.stores:
            with self._builder.noting("does D allow wide accesses?"):
                context.lowering.value(self._gemm.wide_rows("D"))
        self._c, self._d = map(self._descriptor, "CD")
        self._vectors, self._steps = Vectors(context), self._gemm.epilogue.steps
        self._formulas = Formulas(self._builder, self._kind, self._steps)

    def write(self) -> None:
        gemm, context = self._gemm, self._context
        with self._builder.noting("D.offset"):
            context.lowering.keep(OUT_OF_RANGE)
            context.lowering.hoist(map(gemm.rows_left, (0, 1)))
        for number, batch in enumerate(self._batches()):
            stores = [self._stores[n] for n in batch]
            with self._vectors.loading([slot for store in stores for slot in store.slots]):
                sums, elements = self._scaled(stores)
            if number == 0:  # no load may still be on its way to LDS when the workgroup gives that LDS up
                self._builder.add(AWAIT, annotation=Settles(reads=False, tile=EVERY_TILE))
            self._apply(self._steps.scale, elements)
            with context.skipped(gemm.ignores_c, True, f"{C_END}{number}", "is beta 0?"):
                wide, narrow = partial(self._add_wide, batch, elements), partial(self._add_narrow, elements)
                self._wide_or_narrow("C", stores, wide, narrow)
            self._apply(self._steps.finish, elements)
            places = [self._place("D", n, self._places) for n in batch if gemm.stores]
            wide, narrow = (
                partial(self._store_wide, batch, sums, places),
                partial(self._store_narrow, elements),
            )
            self._wide_or_narrow("D", stores, wide, narrow)

    def _wide_or_narrow(
        self, name: str, stores: Sequence[Store], wide: Callable[[], None], narrow: Callable[[], None]
    ) -> None:
        if not self._gemm.stores:
            return narrow()
        is_wide, number = self._gemm.reach(stores) < self._gemm.wide_rows(name), next(self._labels)
        for when, label, write in ((False, WIDE_END, wide), (True, NARROW_END, narrow)):
            with self._context.skipped(
                is_wide, when, f"{label}{number}", f"does {name} allow wide accesses?"
            ):
                write()
        return None

    def _apply(self, formula: Real, elements: Mapping[Slot, Register], olds: Sequence[Register] = ()) -> None:
        names = formula.names & {"beta", *self._gemm.epilogue.parameters}
        shared = {name: self._context.inputs.argument(factor(name, self._kind)) for name in sorted(names)}
        named = [{"sum": held, **shared, **self._vectors.of(slot)} for slot, held in elements.items()]
        for element, old in zip(named, olds, strict=False):
            element["C"] = old
        self._formulas.apply(formula, named)

    def _descriptor(self, name: str) -> Register:
        with self._builder.noting(f"{name}.descriptor"):
            descriptor = self._gemm.output_descriptor(name)
            return self._context.descriptor_registers([descriptor]).load(descriptor)

    def _batches(self) -> Iterator[list[int]]:
        """The offsets along one axis stay in registers throughout: across the wide stores, or else along
        the axis that has fewer."""
        ranks = [
            {term: rank for rank, term in enumerate(dict.fromkeys(pair[axis] for pair in self._offsets))}
            for axis in (0, 1)
        ]
        outer = int(bool(self._gemm.stores) or len(ranks[1]) > len(ranks[0]))
        order = sorted(range(len(self._stores)), key=lambda n: ranks[outer][self._offsets[n][outer]])
        size = max(self._batch // len(self._stores[0].slots), 1)
        for first in range(0, len(order), size):
            with self._builder.noting("D.offset"):
                self._context.lowering.hoist(self._offsets[n][1 - outer] for n in order[first : first + size])
            yield order[first : first + size]

    def _offset(self, name: str, terms: tuple[Index, Index], into: Register | None = None) -> Register:
        with self._builder.noting(f"{name}.offset"):
            return self._builder.valu("v_add_u32", *map(self._context.lowering.value, terms), into=into)

    def _place(
        self, name: str, number: int, known: dict[tuple[Index, Index], Register]
    ) -> tuple[Register, int]:
        """Of a wide access: its vector offset, which those in line with it share, and its immediate."""
        across, along = self._gemm.store_offsets(name, self._stores[number])
        along, immediate = self._context.split_immediate(along)
        if (across, along) not in known:
            known[across, along] = self._offset(name, (across, along))
        return known[across, along], immediate

    def _move_element(self, name: str, slot: Slot, data: Register, descriptor: Register) -> None:
        op, scope = self._gemm.output_access("load" if name == "C" else "store", self._gemm.output.bits // 8)
        offset = self._offset(name, self._gemm.output_offsets(name, slot), self._address)
        with self._builder.noting(f"{name}.offset"):
            self._context.buffer_access(op, data, offset, descriptor, 0, Output(name, slot), scope)

    def _room_for_c(self, size: int) -> list[Register]:
        return [four.part(first, size) for four in self._olds for first in range(0, 4, size)]

    def _add_c(self, elements: Mapping[Slot, Register], loaded: Register) -> None:
        olds = packing.unpack(self._builder, loaded, len(elements), self._gemm.output, self._kind)
        self._apply(self._steps.add_c, elements, olds)

    def _add_narrow(self, elements: Mapping[Slot, Register]) -> None:
        slots, room = list(elements), self._room_for_c(self._size)
        for first in range(0, len(slots), len(room)):
            olds = dict(zip(slots[first:], room, strict=False))
            for slot, old in olds.items():
                self._move_element("C", slot, old, self._c)
            self._builder.add(AWAIT, *olds.values())
            for slot, old in olds.items():
                self._add_c({slot: elements[slot]}, old)

    def _add_wide(self, batch: Sequence[int], elements: Mapping[Slot, Register]) -> None:
        width = self._gemm.output.bytes_of(len(self._stores[0].slots))
        room, op = self._room_for_c(width // 4), self._builder.target.buffer_access("load", width)
        known: dict[tuple[Index, Index], Register] = {}
        for first in range(0, len(batch), len(room)):
            olds = dict(zip(batch[first:], room, strict=False))
            places = [self._place("C", number, known) for number in olds]
            with self._builder.noting("C.offset"):
                for (number, old), (offset, immediate) in zip(olds.items(), places, strict=True):
                    self._context.buffer_access(op, old, offset, self._c, immediate, Stores(number, "C"))
            # No load may take an offset's register: after a page fault, they are all replayed.
            self._builder.add(AWAIT, *olds.values(), *(offset for offset, _ in places))
            for number, old in olds.items():
                self._trade(old)
                self._add_c({slot: elements[slot] for slot in self._stores[number].slots}, old)

    def _trade(self, data: Register) -> None:
        """Between what a lane has of a wide access, and what it moves. Done twice, it changes nothing."""
        distance, half = self._stores[0].distance, data.size // 2
        for n in range(half if distance else 0):
            self._builder.add(f"{TRADE}{distance}_swap_b32", data.part(n), data.part(half + n))

    def _store_narrow(self, elements: Mapping[Slot, Register]) -> None:
        for slot, held in elements.items():
            data = packing.convert(self._builder, held, 1, self._kind, self._gemm.output)
            self._move_element("D", slot, data, self._d)

    def _store_wide(
        self, batch: Sequence[int], sums: Sequence[Register], places: Sequence[tuple[Register, int]]
    ) -> None:
        builder, output, first = self._builder, self._gemm.output, self._stores[batch[0]]
        packed = [packing.convert(builder, held, len(first.slots), self._kind, output) for held in sums]
        if first.distance:
            # The narrow stores that follow must find the sums as they were, whether or not they run.
            packed = [self._copy(data) if data in sums else data for data in packed]
            for data in packed:
                self._trade(data)
        op = builder.target.buffer_access("store", output.bytes_of(len(first.slots)))
        with builder.noting("D.offset"):
            for number, data, (offset, immediate) in zip(batch, packed, places, strict=True):
                self._context.buffer_access(op, data, offset, self._d, immediate, Stores(number))

    def _copy(self, held: Register, into: Register | None = None) -> Register:
        into = into or self._builder.new("V", held.size)
        for source, word in zip(words(held), words(into), strict=True):
            self._builder.add("v_accvgpr_read_b32" if source.file == "a" else "v_mov_b32", word, source)
        return into

    def _accumulator(self, slot: Slot, spare: Register) -> Register:
        held = self._accumulators[slot[:2]].part(slot[2] * self._size, self._size)
        return self._copy(held, spare) if held.file == "a" else held

    def _scaled(self, stores: Sequence[Store]) -> tuple[list[Register], dict[Slot, Register]]:
        """alpha * sum, in new registers: those of each store, and those of each element."""
        builder, kind, size = self._builder, self._kind, self._size
        alpha = self._context.inputs.argument(factor("alpha", kind))
        results = [builder.new("V", size * len(store.slots)) for store in stores]
        places = {
            slot: held.part(size * n, size)
            for store, held in zip(stores, results, strict=True)
            for n, slot in enumerate(store.slots)
        }
        slots, totals = list(places), list[Register]()
        step = self._gemm.exchange_places if self._gemm.product.parts > 1 else len(slots)
        for some in (slots[first : first + step] for first in range(0, len(slots), step)):
            totals += self._totals(some, [self._accumulator(slot, places[slot]) for slot in some])
        if self._summed != kind:
            pairs = zip(totals, places.values(), strict=True)
            totals = [builder.valu("v_cvt_f32_i32", total, into=into) for total, into in pairs]
        self._multiply(alpha, list(zip(totals, places.values(), strict=True)))
        return results, places

    def _multiply(self, alpha: Register, work: list[tuple[Register, Register]]) -> None:
        """From each register into its partner, in the order of the sources: that saves changes of bank."""
        builder, kind = self._builder, self._kind.name
        step = 1 + self._in_pairs
        for some in sorted(work[first : first + step] for first in range(0, len(work), step)):
            total, into = some[0]
            is_next = step == 2 and some[1][0] == total.part(1)
            if is_next and (
                builder.is_operand(total.part(0, 2)) if total.file == "V" else total.start % 2 == 0
            ):
                self._alphas = self._alphas or self._twice(alpha)
                builder.valu("v_pk_mul_f32", self._alphas, total.part(0, 2), into=into.part(0, 2))
                continue
            for total, into in some:
                builder.valu("v_mul_lo_u32" if kind == "i32" else f"v_mul_{kind}", alpha, total, into=into)

    def _twice(self, value: Register) -> Register:
        pair = self._builder.new("V", 2)
        for word in words(pair):
            self._builder.move(value, word)
        return pair

    def _totals(self, batch: Sequence[Slot], totals: list[Register]) -> list[Register]:
        """Where several threads share the K tile, their accumulators are added through LDS."""
        parts = self._gemm.product.parts
        if parts == 1:
            return totals
        self._context.barrier(reads=True, tile=EVERY_TILE)
        for place, (slot, own) in enumerate(zip(batch, totals, strict=True)):
            self._exchange(Exchanges(slot, place), own)
        self._context.barrier(reads=False, tile=EVERY_TILE)
        op = "v_add_u32" if self._summed.name == "i32" else f"v_add_{self._summed.name}"
        for part in range(1, parts):
            others = [self._exchange(Exchanges(slot, place, part), None) for place, slot in enumerate(batch)]
            self._builder.add(AWAIT, *others)
            totals = [
                self._builder.valu(op, *pair, size=self._size) for pair in zip(totals, others, strict=True)
            ]
        return totals

    def _exchange(self, annotation: Exchanges, data: Register | None) -> Register:
        builder, part, width = self._builder, annotation.part or 0, 4 * self._size
        first = self._gemm.exchange_address(0, part)
        offset = (self._gemm.exchange_address(annotation.place, part) - first).lo
        with builder.noting("accumulators.exchange_address"):
            address, modifiers = self._context.lowering.vector(first), f"offset:{offset}"
            held = data or builder.new("V", self._size)
            op = (builder.target.lds_store if data else builder.target.lds_read)(width).name
            operands = (address, held) if data else (held, address)
            builder.add(op, *operands, modifiers=modifiers, annotation=annotation)
            return held
