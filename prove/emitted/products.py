"""The check of a matrix instruction: its opcode, formats and accumulator, and each byte of its operands."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ldsproof.asm.effects import Decoded
from ldsproof.model.gemm.annotations import Multiplies
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.model.routing import routes
from ldsproof.prove.emitted.checks import Checks
from ldsproof.prove.emitted.faults import require
from ldsproof.prove.emitted.origins import (
    Data,
    bytes_of,
    convert,
    loaded,
    masks_in,
    registers,
    subtract,
    term,
)
from ldsproof.prove.emitted.program import immediate

Tiles = tuple[int, int]
_BF16 = DTYPES["bf16"]


def _remainders(data: Data, held: DType) -> Data:
    """XF32 emulation: what is left of each f32 when its nearest bf16 is taken away."""
    kept = convert(convert(data, held, _BF16), _BF16, held)
    pairs = zip(registers(data), registers(kept), strict=True)
    return tuple(byte for whole, part in pairs for byte in subtract(whole, part))


class Products:
    """An accumulator's term lists the products of the current K tile that it has taken in."""

    def __init__(self, checks: Checks) -> None:
        self._checks, self._gemm, self._machine = checks, checks.gemm, checks.machine
        self._matrix = self._gemm.issued.instruction
        self._names = "BA" if self._gemm.issued.swapped else "AB"
        self._formats = self._matrix.formats
        self._bytes = 4 * self._matrix.result_registers
        self._seen: set[object] = set()
        self.all = frozenset(product(range(self._gemm.product.steps), range(len(self._gemm.terms))))
        self.in_tail = False

    def partial(self, tiles: Tiles, added: frozenset[tuple[int, int]] = frozenset()) -> Data:
        """The sum over all earlier K tiles, and some (step, term) of this one."""
        return bytes_of(term("partial sum", (tiles, added)), self._bytes)

    def total(self, tiles: Tiles) -> Data:
        """The sum over all of K."""
        return bytes_of(term("accumulator", tiles), self._bytes)

    def multiply(self, ins: Decoded, work: Multiplies) -> None:
        gemm, matrix = self._gemm, self._matrix
        self._checks.opcode(ins, matrix.issued_as)
        require(
            self._formats.items() <= ins.modifiers.items(), f"its formats must be {matrix.format_modifiers}"
        )
        self._accumulate(ins, work)
        for side, name in enumerate(self._names):
            source = ins.operands[1 + side]
            require(
                source.count == matrix.registers(side), f"{name} takes {matrix.registers(side)} registers"
            )
            data, low = self._machine.data(source.registers), gemm.terms[work.term][side] == 1
            self._operand(gemm.streams[name], work, data, matrix.types[side], low)
        for stream, data in self._side_operands(ins, work):
            self._operand(stream, work, data, stream.tensor.dtype)

    def _accumulate(self, ins: Decoded, work: Multiplies) -> None:
        result, this = ins.operands[0], (work.step, work.term)
        held = self._machine.data(result.registers)
        added = held[0][0].about[1] if held[0][0].op == "partial sum" else frozenset()
        in_place = self._matrix.sparse or ins.operands[3] == result
        require(
            in_place and held == self.partial(work.tiles, added),
            f"it does not add to the accumulator of tiles {work.tiles}",
        )
        require(this in self.all and this not in added, "this product is one too many")
        self._machine.set(result.registers, registers(self.partial(work.tiles, added | {this})))

    def _side_operands(self, ins: Decoded, work: Multiplies) -> Iterator[tuple[Stream, Data]]:
        """The scales or sparse indices, as the modifiers select them."""
        gemm, matrix = self._gemm, self._matrix
        if matrix.sparse:
            first = immediate(ins, "abid") * matrix.index_items
            yield gemm.streams["Metadata"], self._machine.data(ins.operands[3].registers)[first:]
        for side, (name, scale) in enumerate(zip(self._names, ins.operands[4:], strict=False)):
            upper_half = f"matrix_{'ab'[side]}_scale" in ins.modifiers
            if not matrix.scale_block:
                require(
                    scale.count == scale.value == 0 and not upper_half, "its scales must be the constant 0"
                )
                continue
            stream = gemm.streams[f"MXS{name}"]
            route = routes(stream.tensor, gemm.layout.threads)[work.tiles[stream.axis], work.step]
            require(
                upper_half == route.half, f"it takes {stream.tensor.name} from the wrong half of the wave"
            )
            low, high = (ins.modifiers.get(key, "[0,0,0]")[1 + 2 * side] for key in ("op_sel", "op_sel_hi"))
            yield stream, self._machine.data(scale.registers)[int(low) + 2 * int(high) :]

    def _operand(self, stream: Stream, work: Multiplies, data: Data, dtype: DType, low: bool = False) -> None:
        """`data` must begin with the operand's elements as `dtype`, or if `low` with their remainders."""
        name, tile, held = stream.tensor.name, work.tiles[stream.axis], stream.tensor.dtype
        if (key := (name, tile, work.step, self.in_tail, low, data)) in self._seen:
            return
        self._seen.add(key)
        sources = routes(stream.tensor, self._gemm.layout.threads)[tile, work.step].sources
        reads = {counters: loaded(name, counters, self._checks.iteration) for counters in dict(sources)}
        raw = tuple((reads[source.counters], source.byte) for source in sources)
        if self.in_tail and stream.needs_tail_mask:
            raw = self._masked(stream, tile, work.step, raw, data)
        wanted = convert(_remainders(raw, held) if low else raw, held, dtype)
        require(
            data[: len(wanted)] == wanted,
            f"its operand from {name} is not tile {tile}, step {work.step} of this K tile, as {dtype.name}",
        )

    def _masked(self, stream: Stream, tile: int, step: int, raw: Data, found: Data) -> Data:
        """The raw bytes under the masks that they have in `found`, which must be the right ones."""
        name, masks = stream.tensor.name, masks_in(found)
        require(masks.keys() >= set(raw), f"its operand from {name} is not tile {tile}, step {step}, masked")
        uses = enumerate(masks[byte].about for byte in raw)
        for mask, shift, word in dict.fromkeys((mask, n - at % 4, at // 4) for at, (mask, n) in uses):
            require(shift >= 0, f"{name} has the wrong byte of its mask")
            self._checks.masks.append((stream, tile, step, word))
            self._checks.demand(
                f"{name}'s tail mask", mask, stream.tail_mask(tile, step, 32 * word) << 8 * shift
            )
        return tuple((masks[byte], 0) for byte in raw)
