"""The read side of one tensor: its reads, and the matrix operands that are made of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ldsproof.emit import packing
from ldsproof.emit.addresses import Issue, LdsAddresses
from ldsproof.emit.context import Context
from ldsproof.emit.isa import words
from ldsproof.model.expr import Formula
from ldsproof.model.gemm.annotations import Reads
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.hardware.registers import Register
from ldsproof.model.layout import Read
from ldsproof.model.rounding import ceil_div
from ldsproof.model.routing import Source, routes


@dataclass(frozen=True)
class Fragment:
    """An operand, ready for a matrix instruction."""

    registers: tuple[Register, ...]  # for XF32 emulation: the high and the low part
    selector: int = 0  # which scale byte, half-wave or set of sparse indices


class Operands:
    def __init__(self, context: Context, stream: Stream) -> None:
        self._context, self._stream, self.name = context, stream, stream.tensor.name
        self._reads, self._routes = stream.tensor.reads, routes(stream.tensor, context.tables.threads)
        self._numbers = {
            tuple(point.values()): number
            for number, read in enumerate(self._reads)
            for point in read.instances()
        }
        self.addresses: list[LdsAddresses] = []  # of each read
        if self._reads[0].instruction.path != "global":
            self.addresses = [LdsAddresses(context, stream, read, "read_address") for read in self._reads]
        else:
            with context.builder.noting(f"{self.name}.descriptor"):
                self._descriptor = context.descriptor_registers([stream.descriptor(context.gemm.iteration)])
        self._issues = {counters: issue for issue in self._all_issues() for counters in issue}
        self.results: dict[Issue, Register] = {}
        for tile, step in self._routes:
            self._place(tile, step)

    def _all_issues(self) -> Iterator[Issue]:
        used = dict.fromkeys(source.counters for route in self._routes.values() for source in route.sources)
        if not self.addresses:
            yield from ((counters,) for counters in used)
        for number, addresses in enumerate(self.addresses):
            yield from addresses.grouped(counters for counters in used if self._numbers[counters] == number)

    def _access(self, issue: Issue) -> Read:
        return self._reads[self._numbers[issue[0]]]

    def _place(self, tile: int, step: int) -> None:
        """Reads that simply follow each other in an operand are aimed straight at its registers."""
        builder, issues = self._context.builder, self.reads_for(tile, step)
        instruction = self._access(issues[0]).instruction
        width, sizes = (
            instruction.width,
            [len(i) * ceil_div(self._access(i).instruction.width, 4) for i in issues],
        )
        in_turn = [(counters, byte) for issue in issues for counters in issue for byte in range(width)]
        whole = list(self._routes[tile, step].sources) == in_turn and len(set(sizes)) == 1 and width % 4 == 0
        any_start = sizes[0] == 1 or sizes[0] % 2 == 0 or instruction.transpose
        if whole and any_start and not any(issue in self.results for issue in issues):
            together = builder.new("V", sum(sizes))
            self.results.update(
                (issue, together.part(sizes[0] * n, sizes[0])) for n, issue in enumerate(issues)
            )
        for issue, size in zip(issues, sizes, strict=True):
            if issue not in self.results:
                self.results[issue] = builder.new("V", size)

    def _byte(self, source: Source) -> packing.Byte:
        issue = self._issues[source.counters]
        ahead = issue.index(source.counters) * self._access(issue).instruction.width
        return packing.bytes_of(self.results[issue], ahead + source.byte, 1)[0]

    def reads_for(self, tile: int, step: int) -> list[Issue]:
        return list(
            dict.fromkeys(self._issues[source.counters] for source in self._routes[tile, step].sources)
        )

    def aim(self, tile: Formula) -> None:
        """DirectToVgpr: take the reads that follow from this K tile of the tensor."""
        if not self.addresses:
            with self._context.builder.noting(f"{self.name}.descriptor"):
                self._descriptor.load(self._stream.descriptor(tile))

    def read(self, issue: Issue, tile: int) -> None:
        context, read, into, number = (
            self._context,
            self._access(issue),
            self.results[issue],
            self._numbers[issue[0]],
        )
        annotation = Reads(self.name, number, issue[0], tile, second=issue[1] if len(issue) > 1 else None)
        with context.builder.noting(f"{self.name}.read_address"):
            if self.addresses:
                op, register, modifiers = self.addresses[number].ds_form(issue, tile)
                context.builder.add(op, into, register, modifiers=modifiers, annotation=annotation)
                return
            formula = self._stream.bound(read.base + read.offset, read.at(issue[0]))
            offset, immediate = context.split_immediate(formula)
            context.buffer_access(
                read.instruction.name,
                into,
                context.global_offset(offset),
                self._descriptor.register,
                immediate,
                annotation,
            )

    def fragment(self, tile: int, step: int, in_tail: bool) -> Fragment:
        builder, route, product = self._context.builder, self._routes[tile, step], self._context.gemm.product
        wanted = [self._byte(source) for source in route.sources]
        is_data, first_byte = self.name in ("A", "B"), wanted[0][1]
        # On gfx9 a modifier can pick a scale, or a set of indices, from anywhere in a register.
        selects = not is_data and builder.dialect.gfx9 and first_byte % len(wanted) == 0
        selects &= wanted == packing.bytes_of(wanted[0][0], first_byte, len(wanted))
        with builder.noting(f"{self.name}.pack"):
            register = wanted[0][0] if selects else packing.gather(builder, wanted)
        if in_tail and self._stream.needs_tail_mask:
            shared = not is_data or len(wanted) % 4 != 0
            register = self._masked(register, tile, step, 8 * first_byte if selects else 0, shared)
        if not is_data:
            builder.keep_low(register)
            return Fragment((register,), first_byte // len(wanted) if selects else route.half)
        held, side = self._stream.tensor.dtype, product.side(self.name)
        with builder.noting(f"{self.name}.convert"):
            if self._context.gemm.emulates_xf32:
                return Fragment(packing.split_floats(builder, register))
            items, kind = product.instruction.items(side), product.instruction.types[side]
            return Fragment((packing.convert(builder, register, items, held, kind),))

    def _masked(self, register: Register, tile: int, step: int, shift: int, shared: bool) -> Register:
        """`shared` registers serve other operands too, so they are copied."""
        builder, lowering = self._context.builder, self._context.lowering
        result = builder.new("V", register.size) if shared else register
        with builder.noting(f"{self.name}.tail_mask"):
            for n, (word, into) in enumerate(zip(words(register), words(result), strict=True)):
                mask = lowering.value(self._stream.tail_mask(tile, step, 32 * n) << shift)
                builder.valu("v_and_b32", mask, word, into=into)
        return result
