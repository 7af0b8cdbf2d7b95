"""The kernel up to its last matrix instruction: prologue, main loop and K tail.

The matrix instructions of one K tile are cut into chunks, and each chunk's operands are read while the
chunk before it is multiplied. A buffer is free once all waves have read the last chunk, and the next one can
be read once all waves' loads have landed. One barrier, ahead of the last chunk, can tell both:

    chunk 0 | chunk 1 | ... | barrier, last chunk
    read 1    read 2          read chunk 0 of the next tile; refill this buffer with a later tile

Many loads in so short a time would wait for each other. Then there are two, as far apart as can be:

    ... | last chunk but one             | last chunk
          read last chunk, barrier, refill . . . . . . . . barrier, read chunk 0 of the next tile . . .

An unrolled loop has a copy of that for each buffer, and may end after any of them.

Tiles beyond K are prefetched like any other: their descriptors keep the loads inside the tensor.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ldsproof.emit.addresses import Issue
from ldsproof.emit.context import Context, Plan
from ldsproof.emit.isa import M0, Instruction, registers_in
from ldsproof.emit.multiply import multiply
from ldsproof.emit.operands import Fragment, Operands
from ldsproof.emit.passes.waits import AWAIT, NEXT_TURN
from ldsproof.emit.refill import refills
from ldsproof.emit.timeline import Timeline
from ldsproof.emit.value_check import ValueCheck
from ldsproof.model.expr import Index
from ldsproof.model.gemm.annotations import LOOP, LOOP_END, TAIL_END, Multiplies
from ldsproof.model.hardware.registers import Register
from ldsproof.model.product import Product
from ldsproof.model.rounding import ceil_div

CLEARING = "clear the accumulators"
_READ_CLOCKS = 24  # from one read to the next, so that four waves leave LDS some time for the loads
_LATENCY_CLOCKS = 128  # from a read to its use
_MANY_LOADS = 8
_TURN = 4  # matrix instructions that hide the step to the next iteration
_SIGNAL_AHEAD = 3  # matrix instructions between the halves of a gfx1250 barrier


@dataclass(frozen=True)
class _Chunk:
    products: list[Multiplies]
    fragments: list[tuple[Operands, int, int]]  # (tensor, tile, step) that are first used here
    reads: list[tuple[Operands, Issue]]  # likewise, or a little later


def streamed_axis(product: Product) -> int:
    """The smaller operand's tiles stay in registers for a whole K step, and the other's pass by."""
    a, b = (product.tiles[axis] * product.instruction.registers(axis ^ product.swapped) for axis in (0, 1))
    return int(b > a)


def _chunks(product: Product, operands: Sequence[Operands], plan: Plan) -> Iterator[_Chunk]:
    axis, size = streamed_axis(product), plan.chunk
    seen_fragments: set[tuple[Operands, int, int]] = set()
    seen_reads: set[tuple[Operands, Issue]] = set()
    for start in range(0, product.steps, plan.steps):
        for first in range(0, product.tiles[axis], size):
            products = [
                Multiplies((held, streamed) if axis else (streamed, held), step)
                for step in range(start, min(start + plan.steps, product.steps))
                for streamed in range(first, min(first + size, product.tiles[axis]))
                for held in range(product.tiles[1 - axis])
            ]
            used = dict.fromkeys(
                (o, p.tiles[product.axis(o.name)], p.step) for p in products for o in operands
            )
            fragments = [fragment for fragment in used if fragment not in seen_fragments]
            needed = dict.fromkeys(
                (o, read) for o, tile, step in fragments for read in o.reads_for(tile, step)
            )
            yield _Chunk(products, fragments, [read for read in needed if read not in seen_reads])
            seen_fragments.update(fragments)
            seen_reads.update(needed)


def _level(product: Product, chunks: Sequence[_Chunk]) -> None:
    """Spread the reads of the operand that a K step holds over all chunks of the step before."""
    each, streamed = len(chunks) // product.steps, streamed_axis(product)
    for first in range(each, len(chunks), each) if each > 1 else ():
        held = [read for read in chunks[first].reads if product.axis(read[0].name) != streamed]
        for number, read in enumerate(held):
            chunks[first].reads.remove(read)
            chunks[first + 1 - each + number * each // len(held)].reads.append(read)


class Loop:
    def __init__(
        self,
        context: Context,
        plan: Plan,
        accumulators: Mapping[tuple[int, int], Register],
        check: ValueCheck,
        is_banked: bool,
    ) -> None:
        """`is_banked` if the accumulators lie in other banks of registers than the rest."""
        self._context, self._plan, self._accumulators = context, plan, accumulators
        self._is_banked = is_banked
        self._gemm, self._builder = context.gemm, context.builder
        self._check = check
        streams = self._gemm.streams.values()
        self._operands = [Operands(context, stream) for stream in streams]
        self._refills = [refill for stream in streams for refill in refills(context, stream, plan.prefetch)]
        self._refills.sort(
            key=lambda refill: refill.instructions
        )  # so that the busiest gaps have no descriptor
        self._chunks = list(_chunks(self._gemm.product, self._operands, plan))
        if plan.lookahead:
            _level(self._gemm.product, self._chunks)
        # The first chunk's reads that cannot start until the last is done with their registers. Unless the
        # first matrix instruction needs them, each is waited for at its own use.
        first, last = self._chunks[0], self._chunks[-1]
        self._late = self._needed(last.products).intersection(first.reads) - self._needed(first.products[:1])
        if not plan.lookahead or first is last:
            self._late.clear()
        self._fragments: dict[tuple[Operands, int, int], Fragment] = {}
        self._read_addresses = [addresses for operands in self._operands for addresses in operands.addresses]
        self._counters = {self._gemm.iteration: self._builder.new("S")}
        buffers, is_unrolled = self._gemm.layout.buffers, len(self._gemm.copies) > 1
        if self._gemm.has_tail if is_unrolled else buffers.count > 1 and buffers.mask is None:
            self._counters[self._gemm.buffer] = self._builder.new("S")

    def _needed(self, products: Sequence[Multiplies]) -> set[tuple[Operands, Issue]]:
        axis = self._gemm.product.axis
        fragments = {(o, work.tiles[axis(o.name)], work.step) for work in products for o in self._operands}
        return {(o, read) for o, tile, step in fragments for read in o.reads_for(tile, step)}

    def invariants(self) -> dict[Register, Index]:
        addresses = [*self._read_addresses, *(refill.addresses for refill in self._refills)]
        changing = dict(pair for some in addresses for pair in some.invariants())
        return changing | {register: v for v, register in self._counters.items()}

    def write(self) -> list[Instruction]:
        """What is hoisted goes into the builder's current code; the rest is returned."""
        self._set_up()
        with self._builder.writing([]) as code:
            self._prologue()
            self._label(LOOP)
            for copy, buffer in enumerate(self._gemm.copies):
                self._context.copy = copy
                self._body(buffer)
            self._context.copy = 0
            self._label(LOOP_END)
            if self._gemm.has_tail:
                self._tail()
        return code

    def _set_up(self) -> None:
        addresses = [*self._read_addresses, *(refill.addresses for refill in self._refills)]
        with self._context.lowering.first_values() as initialise:
            for some in addresses:
                some.set_up(initialise)
            for some in addresses:
                some.prepare_masks()
        for v, register in self._counters.items():
            with self._builder.noting(v.name):
                self._builder.move(0, register)
        self._context.lowering.start_block(self._counters)

    def _label(self, name: str) -> None:
        self._builder.add(name)
        self._context.start_block()

    def _refill(self, tile: int, buffer: Index | int) -> None:
        for refill in self._refills:
            refill.fill(tile)
        for refill in self._refills:
            refill.addresses.swap(buffer)

    def _barrier(self, reads: bool, tile: int | None) -> None:
        if self._refills:
            self._context.barrier(reads, tile)

    def _aim(self, tile: Index) -> None:
        for operands in self._operands:
            operands.aim(tile)

    def _read(self, chunk: _Chunk, tile: int) -> None:
        for operands, issue in chunk.reads:
            operands.read(issue, tile)

    def _prologue(self) -> None:
        with self._builder.writing([]) as loads:
            for refill in self._refills:
                refill.stage(0)
            for buffer in range(self._gemm.layout.buffers.count):
                self._refill(buffer, buffer)
        with self._builder.writing([]) as clearing, self._builder.noting(CLEARING):
            for word in registers_in(tuple(self._accumulators.values())):
                self._builder.add("v_accvgpr_write_b32" if word.file == "a" else "v_mov_b32", word, 0)
        for step in loads:  # what follows a write of M0 would otherwise be a nop
            self._builder.code += [step, clearing.pop()] if clearing and step.result == M0 else [step]
        self._builder.code += clearing
        self._barrier(reads=False, tile=0)
        if self._plan.lookahead:
            self._aim(self._gemm.iteration)
            self._read(self._chunks[0], 0)
            if self._late and self._two_barriers(
                self._timeline()
            ):  # the loop's waits are counted for its own order of reads
                self._builder.add(AWAIT, *(o.results[issue] for o, issue in self._chunks[0].reads))
        self._context.branch(self._gemm.loops(0), False, LOOP_END, "is there nothing for the main loop?")

    def _await(self, chunk: _Chunk) -> None:
        early = (read for read in chunk.reads if read not in self._late)
        self._builder.add(AWAIT, *(operands.results[issue] for operands, issue in early))

    def _start(self, chunk: _Chunk, in_tail: bool) -> list[Instruction]:
        """Make the chunk's operands; returns its matrix instructions."""
        if not self._plan.lookahead:
            self._read(chunk, 0)
        self._await(chunk)
        for operands, tile, step in chunk.fragments:
            self._fragments[operands, tile, step] = operands.fragment(tile, step, in_tail)
            if not in_tail:
                self._check.compare(operands.name, self._fragments[operands, tile, step].registers[0])
        with self._builder.writing([]) as code:
            for work in chunk.products:
                axis = self._gemm.product.axis
                sources = {
                    o.name: self._fragments[o, work.tiles[axis(o.name)], work.step] for o in self._operands
                }
                multiply(self._builder, self._gemm, work, sources, self._accumulators[work.tiles])
        return code

    def _timeline(self) -> Timeline:
        return Timeline(self._builder.target, self._gemm.issued.instruction, self._is_banked)

    def _reading_time(self, timeline: Timeline, chunk: _Chunk) -> tuple[int, int]:
        """In matrix instructions: to issue a chunk's reads, and for the last of them to return."""
        return ceil_div(len(chunk.reads) * _READ_CLOCKS, timeline.clocks), ceil_div(
            _LATENCY_CLOCKS, timeline.clocks
        )

    def _two_barriers(self, timeline: Timeline) -> bool:
        loads = sum(refill.instructions for refill in self._refills)
        if not self._plan.lookahead or self._gemm.layout.buffers.count < 2 or len(self._chunks) < 2:
            return False
        time = len(self._chunks[-2].products) * len(self._gemm.terms)
        return loads >= _MANY_LOADS and sum(self._reading_time(timeline, self._chunks[-1])) < time

    def _lay_chunks(self, timeline: Timeline, in_tail: bool, hurry: bool = False) -> list[int]:
        """Returns where each chunk starts. In a `hurry`, the last one is read as soon as can be."""
        self._aim(self._gemm.iteration)
        starts = []
        for chunk, following in zip(self._chunks, [*self._chunks[1:], None], strict=True):
            starts.append(start := len(timeline.products))
            with self._builder.writing([]) as opening:
                timeline.products += (products := self._start(chunk, in_tail))
            timeline.put(start, opening, is_due=True)
            if following and self._plan.lookahead:
                with self._builder.writing([]) as reads:
                    self._read(following, 0)
                time = 3 * len(products) // 4
                if hurry and following is self._chunks[-1]:
                    time = self._reading_time(timeline, following)[0]
                timeline.spread(reads, start + (time > 1 and not self._is_banked), start + time)
        return starts

    def _lay_barrier(self, timeline: Timeline, gap: int, reads: bool, tile: int | None) -> int:
        """Returns the gap at which all waves have passed it."""
        with self._builder.writing([]) as code:
            self._barrier(reads, tile)
        if not code or code[-1].op != "s_barrier_wait":
            timeline.put(gap, code)
            return gap
        timeline.put(gap, code[:-1])
        gap += min(_SIGNAL_AHEAD, (len(timeline.products) - gap) // 8)
        timeline.put(gap, code[-1:])
        return gap

    def _body(self, buffer: Index) -> None:
        gemm, builder, count = self._gemm, self._builder, self._gemm.layout.buffers.count
        timeline = self._timeline()
        twice = self._two_barriers(timeline)
        starts, end = self._lay_chunks(timeline, in_tail=False, hurry=twice), len(timeline.products)
        last = starts[-1]
        if twice:
            issuing, latency = self._reading_time(timeline, self._chunks[-1])
            all_read, stop = starts[-2] + issuing, end - _TURN
            free = self._lay_barrier(timeline, all_read + latency, reads=True, tile=None)
        else:
            all_read = free = self._lay_barrier(timeline, last, reads=True, tile=1 if count > 1 else None)
            stop = free + 3 * (end - free) // 4
        self._context.lowering.start_block()  # the refill and the reads interleave, so they share no value
        with builder.writing([]) as swaps:
            for addresses in self._read_addresses:
                addresses.swap(buffer)
        timeline.put(all_read, swaps)
        with builder.writing([]) as refill:
            self._refill(count, buffer)
        timeline.spread(refill, free, stop)
        self._context.lowering.start_block()
        landed, (issuing, latency) = free, self._reading_time(timeline, self._chunks[0])
        if twice:
            landed = self._lay_barrier(timeline, max(end - issuing - latency, last), reads=False, tile=1)
        elif count == 1:  # the only buffer cannot be read until its refill has landed
            landed = self._lay_barrier(timeline, end, reads=False, tile=1)
        read_by = max(end - latency, landed + 3 * (end - landed) // 4)
        late = self._read_ahead(timeline, last, landed, read_by)
        with builder.writing([]) as turn:
            for v, register in self._counters.items():
                with builder.noting(v.name):
                    self._context.lowering.assign(
                        register, v + 1 if v is gemm.iteration else gemm.next_buffer(buffer)
                    )
            self._context.start_block()
            is_last = buffer is gemm.copies[-1]
            self._context.branch(
                gemm.loops(gemm.iteration), is_last, LOOP if is_last else LOOP_END, "another K tile?"
            )
        timeline.put(max(timeline.latest, end - _TURN), turn[:-1])
        for gap, read in late:
            timeline.put(gap, [read])
        if twice and self._late:  # the gap of the jump is full enough
            with builder.writing([]) as wait:
                self._await(self._chunks[0])
            timeline.put(end - 1, wait)
        builder.code += [*timeline.merged(), Instruction(NEXT_TURN), turn[-1]]
        self._context.start_block()

    def _read_ahead(
        self, timeline: Timeline, last: int, start: int, stop: int
    ) -> list[tuple[int, Instruction]]:
        """The first chunk of the next tile. Reads into registers that the last chunk uses are returned, each
        with the first gap that it can take."""
        if not self._plan.lookahead:
            return []
        free = {
            word: n + 1 for n, product in enumerate(timeline.products[last:], last) for word in product.reads
        }
        with self._builder.writing([]) as reads:
            self._aim(self._gemm.iteration + 1)
            self._read(self._chunks[0], 1)
        early, late = [], []
        for read in reads:
            if gaps := [free[word] for word in read.writes if word in free]:
                late.append((max(gaps), read))
            else:
                early.append(read)
        timeline.spread(early, start, stop)
        # One from global memory comes after all else, which forms its descriptor and its offset.
        return [(max(gap, start if read.kind == "lds" else timeline.latest), read) for gap, read in late]

    def _tail(self) -> None:
        self._context.branch(self._gemm.tail_runs(), False, TAIL_END, "is any of K left?")
        self._context.lowering.stop_hoisting()  # the masks would take up registers throughout the loop
        for addresses in self._read_addresses:
            addresses.catch_up()
        timeline = self._timeline()
        self._lay_chunks(timeline, in_tail=True)
        self._builder.code += timeline.merged()
        self._label(TAIL_END)
