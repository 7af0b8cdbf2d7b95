"""Ways to fit a kernel into its registers, from the most generous down."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.emit.context import Plan
from ldsproof.emit.loop import streamed_axis
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.registers import BANK, Register
from ldsproof.model.rounding import ceil_div, round_up

_FEW_ACCUMULATORS = 128  # registers: up to this many may leave room enough in the first 256 for all the rest
_ACCUMULATOR_ALIGNMENT = 8
_LARGEST_BATCH = 64


class Budget:
    """Where the accumulators go, and what they leave for everything else."""

    def __init__(self, gemm: Gemm, apart: bool) -> None:
        """`apart` puts them in AGPRs, or on gfx1250 in the upper banks, as far as those reach."""
        product, target, axis = gemm.product, gemm.layout.target, streamed_axis(gemm.product)
        size = product.instruction.result_registers
        tiles = [(a, b) for a in range(product.tiles[0]) for b in range(product.tiles[1])]
        tiles.sort(key=lambda pair: pair[axis])
        self.limit = target.registers_per_wave(gemm.layout.threads.waves)
        self.accumulator_registers = size * len(tiles)
        gfx9 = target.family == "gfx9"
        self.agprs = (
            min(self.accumulator_registers, BANK) if gfx9 and apart and not product.instruction.is_valu else 0
        )
        self.accumulators = {
            pair: Register("a", start, size)
            if start < self.agprs
            else Register("C", start - self.agprs, size)
            for pair, start in zip(tiles, range(0, self.accumulator_registers, size), strict=True)
        }
        self._operand_registers = sum(
            product.tiles[a] * product.instruction.registers(a ^ product.swapped) for a in (0, 1)
        )
        self.in_vgprs = self.accumulator_registers - self.agprs
        self.banked = not gfx9 and apart and self.limit > BANK
        room = self.limit if self.banked else min(self.limit - self.agprs, BANK)
        self.rest = (room - self.in_vgprs) // 4 * 4

    def batch(self, plan: Plan) -> int:
        """Elements that the epilogue takes together: as many as the registers of the loop's operands hold."""
        return (
            min(_LARGEST_BATCH, self._operand_registers, self.rest // 4)
            if plan.lookahead or plan.keep_offsets
            else 2
        )

    def first_accumulator(self, others: int) -> int:
        """Whole banks of accumulators need the fewest changes of bank."""
        if self.banked and others <= BANK <= self.rest:
            return BANK
        return min(round_up(others, _ACCUMULATOR_ALIGNMENT), self.rest)


def _plans(gemm: Gemm, room: int) -> Iterator[Plan]:
    """Those whose operands alone would not fit are passed over."""
    product, axis, schedule = gemm.product, streamed_axis(gemm.product), gemm.layout.schedule
    tiles = product.tiles[axis]
    streamed, held = (product.instruction.registers(a ^ product.swapped) for a in (axis, 1 - axis))
    held *= product.tiles[1 - axis]
    least = max(schedule.sub_iterations, 1 + (product.steps == 1))
    deepest = min(schedule.reads_ahead, product.steps // 2) if least == 1 else 1
    chunks = [(tiles, steps) for steps in range(deepest, 1, -1)]
    chunks += dict.fromkeys((ceil_div(tiles, max(parts, least)), 1) for parts in (1, 2, 3, 4, 8, tiles))
    fitting = [
        (size, steps)
        for size, steps in chunks
        if steps * (held * min(product.steps, 2) + 2 * size * streamed) < room - 4
    ]
    for keep_offsets in (True, False):
        yield from (Plan(*c, schedule.reads_ahead > 0, keep_offsets, schedule.loads_ahead) for c in fitting)
    yield from (Plan(size, 1, False, False, False) for size in (min(2, tiles), 1))


def attempts(gemm: Gemm) -> Iterator[tuple[Budget, int, Plan]]:
    """A budget, the registers that all but the accumulators may take, and a plan."""
    together, apart = Budget(gemm, apart=False), Budget(gemm, apart=True)
    if together.accumulator_registers <= _FEW_ACCUMULATORS and (apart.agprs or apart.banked):
        best = next(_plans(gemm, apart.rest))
        if together.rest > 0 and best == next(_plans(gemm, together.rest)):
            yield together, together.rest, best
    # On gfx1250, what is not an accumulator stays in the first bank if it can.
    for room in dict.fromkeys((min(apart.rest, BANK), apart.rest)):
        yield from ((apart, room, plan) for plan in _plans(gemm, room) if room > 0)
