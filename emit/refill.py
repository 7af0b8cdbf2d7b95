"""The write side of one tensor: from global memory into the LDS buffer that has just become free."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.emit import packing
from ldsproof.emit.addresses import Address, Counters, Issue, LdsAddresses
from ldsproof.emit.context import Context
from ldsproof.emit.isa import M0
from ldsproof.emit.lower.wide import DescriptorRegisters
from ldsproof.model.expr import ZERO, Index
from ldsproof.model.expr.evaluate import Point
from ldsproof.model.gemm.annotations import Fills, Loads
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.hardware.descriptors import Descriptor
from ldsproof.model.hardware.registers import Register
from ldsproof.model.layout import Write
from ldsproof.model.rounding import ceil_div

MAX_LOAD_BYTES = 16
_FEW_LOADS = 4
_LDS_WORD = 1  # of a TDM descriptor


def refills(context: Context, stream: Stream, prefetch: bool) -> Iterator[Refill]:
    """One for each write of a tensor. Those that need the same kind of descriptor share its registers."""
    writes = stream.tensor.writes
    uses: dict[int, list[Descriptor]] = {}  # by their number of words
    sizes = []
    for write in writes:
        own = [_descriptor(stream, write, point, 0) for point in write.instances()]
        sizes.append(len(own[0].words))
        uses.setdefault(sizes[-1], []).extend(own)
    shared: dict[int, DescriptorRegisters] = {}
    for number, (write, size) in enumerate(zip(writes, sizes, strict=True)):
        if size not in shared:
            with context.builder.noting(f"{stream.tensor.name}.descriptor"):
                shared[size] = context.descriptor_registers(uses[size], _LDS_WORD if write.box else None)
        is_lone = len(uses[size]) == len(context.gemm.copies) == 1
        home = shared[size].register.part(_LDS_WORD) if write.box and is_lone else None
        yield Refill(context, stream, number, prefetch, shared[size], home)


def _descriptor(stream: Stream, write: Write, counters: Point, tile: int) -> Descriptor:
    if write.box:
        return stream.copy(write, counters, stream.gemm.iteration + tile, ZERO)
    describe = stream.base if write.instruction.path == "async" else stream.descriptor
    return describe(stream.gemm.iteration + tile)


class Refill:
    """Tiles are counted from the current iteration, which is 0 ahead of the loop."""

    def __init__(
        self,
        context: Context,
        stream: Stream,
        number: int,
        prefetch: bool,
        descriptor: DescriptorRegisters,
        home: Register | None,
    ) -> None:
        """Without `prefetch`, a store waits for its own load, and few registers are held at a time."""
        self._prefetch, self._descriptor = prefetch, descriptor
        self._context, self._stream, self._number = context, stream, number
        self._write, self._name = stream.tensor.writes[number], stream.tensor.name
        assert self._write.source is not None
        self._source = self._write.source
        self._instances = [tuple(point.values()) for point in self._write.instances()]
        self.addresses = LdsAddresses(context, stream, self._write, "write_address", home)
        # The stores that each load feeds, and the registers that it goes through.
        self._fed: dict[Index, list[Counters]] = {}
        for counters in self._instances if self._write.instruction.path == "store" else ():
            self._fed.setdefault(self._bound(self._source, counters), []).append(counters)
        self._staged = {
            source: context.builder.new("V", ceil_div(self._write.fetch_bytes, 4)) for source in self._fed
        }

    @property
    def instructions(self) -> int:
        """Its loads from global memory, for one tile."""
        return len(self._staged or self._instances)

    def _bound(self, formula: Index, counters: Counters) -> Index:
        return self._stream.bound(formula, self._write.at(counters))

    def _load(self, counters: Counters, tile: int) -> Register:
        descriptor = _descriptor(self._stream, self._write, self._write.at(counters), tile)
        with self._context.builder.noting(f"{self._name}.descriptor"):
            return self._descriptor.load(descriptor)

    def stage(self, tile: int) -> None:
        """Through registers: start the loads that the next `fill` will store."""
        for source in self._staged if self._prefetch else ():
            self._fetch(source, tile)

    def _fetch(self, source: Index, tile: int) -> None:
        context, descriptor = self._context, self._load(self._fed[source][0], tile)
        with context.builder.noting(f"{self._name}.global_offset"):
            for start in range(0, self._write.fetch_bytes, MAX_LOAD_BYTES):
                width = min(self._write.fetch_bytes - start, MAX_LOAD_BYTES)
                op = context.builder.target.buffer_access("load", width)
                into = self._staged[source].part(start // 4, ceil_div(width, 4))
                offset, immediate = context.split_immediate(source + start)
                annotation = Loads(self._name, self._number, self._fed[source][0], tile, start)
                context.buffer_access(
                    op, into, context.global_offset(offset), descriptor, immediate, annotation
                )

    def fill(self, tile: int) -> None:
        if self._prefetch or not self._staged:
            self._issue(self._instances, tile)
            self.stage(tile + 1)
            return
        sources = list(self._staged)
        for first in range(0, len(sources), _FEW_LOADS):
            for source in sources[first : first + _FEW_LOADS]:
                self._fetch(source, tile)
            fed = (self._fed[source] for source in sources[first : first + _FEW_LOADS])
            self._issue([counters for stores in fed for counters in stores], tile)

    def _issue(self, instances: list[Counters], tile: int) -> None:
        loads = {"direct": self._direct, "tensor": self._tensor, "async": self._asynchronous}
        if self._write.instruction.path == "store":
            for issue in self.addresses.grouped(instances):
                self._store(issue, tile)
            return
        for counters in instances:
            annotation = Fills(self._name, self._number, counters, tile)
            loads[self._write.instruction.path](self.addresses.at(counters, tile), annotation)

    def _active(self, counters: Counters) -> Index:
        return self._bound(self._write.active, counters)

    def _point(self, register: Register, address: Address, less: int = 0) -> None:
        builder = self._context.builder
        with builder.noting(f"{self._name}.write_address"):
            if address.offset == less:
                builder.move(address.register, register)
            else:
                builder.salu("s_add_u32", address.register, address.offset - less, into=register)

    def _direct(self, address: Address, annotation: Fills) -> None:
        context, descriptor = self._context, self._load(annotation.counters, annotation.tile)
        source = self._bound(self._source, annotation.counters)
        offset, immediate = context.split_immediate(source, at_most=address.first.lo + address.offset)
        self._point(M0, address, less=immediate)  # the immediate moves the LDS address too
        with context.builder.noting(f"{self._name}.global_offset"):
            vaddr = context.global_offset(offset)
            with context.only_where(self._active(annotation.counters)):
                context.buffer_access(
                    self._write.instruction.name, None, vaddr, descriptor, immediate, annotation
                )

    def _tensor(self, address: Address, annotation: Fills) -> None:
        descriptor = self._load(annotation.counters, annotation.tile)
        self._point(descriptor.part(_LDS_WORD), address)
        with self._context.builder.noting(f"{self._name}.descriptor"):
            groups = descriptor.part(0, 4), descriptor.part(4, 8)
            self._context.builder.add(self._write.instruction.name, *groups, annotation=annotation)

    def _asynchronous(self, address: Address, annotation: Fills) -> None:
        """It takes no immediate, since that would move the global address too."""
        context, base, place = (
            self._context,
            self._load(annotation.counters, annotation.tile),
            address.register,
        )
        with context.builder.noting(f"{self._name}.write_address"):
            if address.offset:
                place = context.lowering.binary("add", address.register, address.offset)
        counters, tile = (
            self._write.at(annotation.counters),
            context.gemm.iteration + annotation.tile,
        )
        with context.builder.noting(f"{self._name}.global_offset"):
            offset = context.global_offset(self._bound(self._source, annotation.counters))
            with context.only_where(self._stream.loading_lanes(self._write, counters, tile)):
                context.builder.add(self._write.instruction.name, place, offset, base, annotation=annotation)

    def _stored(self, counters: Counters) -> Register:
        builder, loaded, kept = self._context.builder, self._stream.memory.dtype, self._stream.tensor.dtype
        staged = self._staged[self._bound(self._source, counters)]
        wanted = [
            packing.bytes_of(staged, byte, 1)[0] for byte in self._stream.stored_bytes(self._write, counters)
        ]
        with builder.noting(f"{self._name}.pack"):
            return packing.convert(
                builder, packing.gather(builder, wanted), len(self._write.item.values), loaded, kept
            )

    def _store(self, issue: Issue, tile: int) -> None:
        builder, data = self._context.builder, [self._stored(counters) for counters in issue]
        op, register, modifiers = self.addresses.ds_form(issue, tile)
        annotation = Fills(
            self._name, self._number, issue[0], tile, second=issue[1] if len(issue) > 1 else None
        )
        with builder.noting(f"{self._name}.write_address"), self._context.only_where(self._active(issue[0])):
            builder.add(op, register, *data, modifiers=modifiers, annotation=annotation)
