"""The checks on instructions that move inputs: from global memory to LDS, and from there to registers."""

from __future__ import annotations

from collections.abc import Sequence

from ldsproof.asm.effects import Decoded
from ldsproof.asm.operands import M0
from ldsproof.model.expr import ONE, ZERO, Index, minimum
from ldsproof.model.gemm.annotations import Fills, Loads, Reads, Transfer
from ldsproof.model.layout import Access, Write
from ldsproof.model.placement import address
from ldsproof.prove.emitted.checks import Checks
from ldsproof.prove.emitted.faults import require
from ldsproof.prove.emitted.origins import bytes_of, convert, loaded, registers
from ldsproof.prove.emitted.program import LOAD_BYTES, immediate


class Transfers:
    def __init__(self, checks: Checks) -> None:
        self._checks, self._gemm, self._machine = checks, checks.gemm, checks.machine

    def _bound(
        self, transfer: Transfer, access: Access, formula: Index, counters: Sequence[int] = ()
    ) -> Index:
        point = access.at(counters or transfer.counters)
        return self._gemm.streams[transfer.tensor].bound(formula, point)

    def _source(self, transfer: Transfer, write: Write, counters: Sequence[int] = ()) -> Index:
        assert write.source is not None
        return self._bound(transfer, write, write.source, counters)

    def _place(self, transfer: Transfer, access: Access, counters: Sequence[int] = ()) -> Index:
        buffers = self._gemm.layout.buffers
        first = self._bound(transfer, access, address(access, self._gemm.layout.threads), counters)
        return first + (self._checks.buffer + transfer.tile) % buffers.count * buffers.stride

    def _ds_access(self, ins: Decoded, transfer: Transfer, access: Access) -> None:
        """Opcode, EXEC and addresses, for one instance or two."""
        instruction, paired = access.instruction, transfer.second is not None
        require(instruction.is_paired or not paired, f"{instruction.name} has only one address")
        offsets = [immediate(ins)]
        if paired:
            offsets = [immediate(ins, name) * instruction.offsets.step for name in ("offset0", "offset1")]
        for counters, offset in zip(transfer.instances, offsets, strict=True):
            active = (
                self._bound(transfer, access, access.active, counters) if isinstance(access, Write) else ONE
            )
            self._checks.opcode(ins, instruction.name if paired else instruction.unpaired_name, active)
            self._checks.lds_address(ins.sources[0].index, offset, self._place(transfer, access, counters))

    def read(self, ins: Decoded, reads: Reads) -> None:
        stream, tile = self._gemm.streams[reads.tensor], self._checks.iteration + reads.tile
        read = stream.tensor.reads[reads.access]
        if read.instruction.path == "global":
            self._checks.opcode(ins, read.instruction.name)
            offset = self._bound(reads, read, read.base + read.offset)
            self._checks.buffer_access(ins, stream.descriptor(tile), offset)
        else:
            self._ds_access(ins, reads, read)
        data = (bytes_of(loaded(reads.tensor, at, tile), read.instruction.width) for at in reads.instances)
        self._machine.set(ins.writes, [word for part in data for word in registers(part)])

    def load(self, ins: Decoded, loads: Loads) -> None:
        stream, tile = self._gemm.streams[loads.tensor], self._checks.iteration + loads.tile
        write = stream.tensor.writes[loads.access]
        source, width = self._source(loads, write), min(write.fetch_bytes - loads.start, LOAD_BYTES)
        self._checks.opcode(ins, self._gemm.layout.target.buffer_access("load", width))
        self._checks.buffer_access(ins, stream.descriptor(tile), source + loads.start)
        data = bytes_of(loaded(loads.tensor, source, tile), width, loads.start)
        self._machine.set(ins.writes, registers(data))

    def fill(self, ins: Decoded, fills: Fills) -> None:
        write = self._gemm.streams[fills.tensor].tensor.writes[fills.access]
        path = write.instruction.path
        require(fills.second is None or path == "store", f"{write.instruction.name} has only one address")
        ways = {"tensor": self._copy, "direct": self._direct, "async": self._async, "store": self._store}
        ways[path](ins, fills, write, self._checks.iteration + fills.tile)

    def _copy(self, ins: Decoded, fills: Fills, write: Write, tile: Index) -> None:
        self._checks.opcode(ins, write.instruction.name)
        point = write.at(fills.counters)
        wanted = self._gemm.streams[fills.tensor].copy(write, point, tile, self._place(fills, write))
        self._checks.descriptor([*ins.operands[0].registers, *ins.operands[1].registers], wanted)

    def _direct(self, ins: Decoded, fills: Fills, write: Write, tile: Index) -> None:
        checks, offset = self._checks, immediate(ins)
        checks.opcode(ins, write.instruction.name, self._bound(fills, write, write.active))
        require("lds" in ins.modifiers, "the layout loads to LDS here")
        checks.buffer_access(
            ins, self._gemm.streams[fills.tensor].descriptor(tile), self._source(fills, write)
        )
        first = self._place(fills, write) - self._gemm.layout.threads.lane * write.instruction.lane_bytes
        checks.lds_address(M0, offset, first)
        if offset:  # only the low bits of M0 count
            checks.demand("what M0 lacks to be an address", minimum(first - offset, 0), ZERO)

    def _async(self, ins: Decoded, fills: Fills, write: Write, tile: Index) -> None:
        checks, stream = self._checks, self._gemm.streams[fills.tensor]
        point = write.at(fills.counters)
        checks.opcode(ins, write.instruction.name, stream.loading_lanes(write, point, tile))
        place, offset, base = ins.operands
        checks.lds_address(place.index, 0, self._place(fills, write))
        checks.demand("the global offset", self._machine.number(offset.index), self._source(fills, write))
        checks.descriptor(base.registers, stream.base(tile))

    def _store(self, ins: Decoded, fills: Fills, write: Write, tile: Index) -> None:
        stream = self._gemm.streams[fills.tensor]
        self._ds_access(ins, fills, write)
        for counters, operand in zip(fills.instances, ins.operands[1:], strict=True):
            load = loaded(fills.tensor, self._source(fills, write, counters), tile)
            raw = tuple((load, byte) for byte in stream.stored_bytes(write, counters))
            wanted = convert(raw, stream.memory.dtype, stream.tensor.dtype)
            require(
                self._machine.data(operand.registers)[: len(wanted)] == wanted,
                f"it does not store the elements that were loaded for it, as {stream.tensor.dtype.name}",
            )
