"""A shape's time from a few rates, without a kernel. It only decides which shapes are estimated."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from ldsproof.choice.space import ROWS, Shape, Task
from ldsproof.model.hardware.chips import room
from ldsproof.model.hardware.targets import SIMDS
from ldsproof.model.hardware.timing import TIMINGS, matrix_clocks
from ldsproof.model.rounding import ceil_div

_OTHER_REGISTERS = 32  # for addresses and the like


class Guess(NamedTuple):
    """In clocks, but for the `stores` of a lane through all rounds, whose price is learnt from estimates."""

    steps: float
    ends: float
    stores: float
    least: float  # the matrix pipes alone take so long

    def cycles(self, store_price: float) -> float:
        return self.steps + self.ends + store_price * self.stores


def rounds(task: Task, shape: Shape, most: int) -> dict[int, int]:
    """How often the busiest compute unit runs so many workgroups together. The last round may be smaller."""
    whole, rest = divmod(ceil_div(task.workgroups(shape), task.compute_units), most)
    return {resident: times for resident, times in ((most, whole), (rest, 1)) if resident and times}


def guess(task: Task, shape: Shape) -> Guess | None:
    """None if the shape cannot fit."""
    gpu, instruction, timing = task.target, task.instruction, TIMINGS[task.target.name]
    waves, tiles = prod(shape.waves), prod(shape.wave_tile)

    def operand_bytes(rows: tuple[int, ...], depth: int) -> int:
        return sum(kind.bytes_of(n * depth) for kind, n in zip(instruction.types, rows, strict=True))

    wave_rows = tuple(ROWS * count for count in shape.wave_tile)
    results = ROWS * ROWS // gpu.wave_size
    result_registers = results * instruction.accumulator.bits // 32
    operands = operand_bytes(wave_rows, instruction.k) // (4 * gpu.wave_size)
    buffer = operand_bytes(shape.tile, shape.depth)
    lds_bytes = buffer * (2 if 2 * buffer <= gpu.lds_bytes else 1)
    if not (most := room(gpu, waves, tiles * result_registers + operands + _OTHER_REGISTERS, lds_bytes)):
        return None
    clocks = matrix_clocks(gpu, instruction.issued_as, result_registers, instruction.formats)
    matrix = clocks * tiles * shape.depth // instruction.k
    rows = tuple(map(min, shape.tile, task.size))
    rate = min(timing.load_bytes, timing.in_flight_bytes / timing.load_latency)
    loads = operand_bytes(rows, min(shape.depth, task.size[2])) / rate
    reads = waves * operand_bytes(wave_rows, shape.depth) / (2 * timing.lds_bus_bytes)
    count, steps, ends, least = ceil_div(task.size[2], shape.depth), 0.0, 0.0, 0.0
    counted = rounds(task, shape, most)
    for resident, times in counted.items():
        pipe = matrix * ceil_div(resident * waves, SIMDS)
        refill = timing.load_latency + loads + (matrix if lds_bytes == buffer else 0)
        steps += times * count * max(pipe, resident * loads, resident * reads, refill)
        ends += times * (2 * timing.load_latency + resident * loads)
        least += times * (task.size[2] // shape.depth) * pipe
    return Guess(steps, ends, sum(counted.values()) * tiles * results, least)
