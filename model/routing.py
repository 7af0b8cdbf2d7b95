"""Which bytes of which reads make up an operand: a tensor's `Use`, worked out for every slot."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.model.expr.evaluate import Array, Grid
from ldsproof.model.layout import Tensor
from ldsproof.model.product import Threads
from ldsproof.model.rounding import ceil_div

_ABSENT = -1


class Source(NamedTuple):
    counters: tuple[int, ...]  # of the read; no two reads of a tensor have the same values
    byte: int  # of its destination registers


class Route(NamedTuple):
    sources: tuple[Source, ...]  # one for each byte of the operand, in the type that LDS holds
    half: int  # gfx1250 scales: the half-wave whose registers are used


def _suppliers(tensor: Tensor, grid: Grid) -> Array:
    """For each slot, the counters of its read and then the item. Unused counters are _ABSENT."""
    first = tensor.reads[0].use
    tables = np.full((max(len(read.counters) for read in tensor.reads) + 1, *grid.shape), _ABSENT)
    for use in (read.use for read in tensor.reads):
        same_slots = (use.slots, use.row, use.k, use.lane) == (first.slots, first.row, first.k, first.lane)
        formulas = (*use.picks, use.position, use.fills)
        if not same_slots or any(not formula.variables <= set(use.slots) for formula in formulas):
            raise Unsupported(
                f"{tensor.name}: the lanes of a wave would take their operands from different registers"
            )
        filled = (grid.table(use.fills) != 0) & (tables[-1] == _ABSENT)
        for row, formula in (*enumerate(use.picks), (-1, use.position)):
            tables[row][filled] = grid.table(formula)[filled]
    if (tables[-1] == _ABSENT).any():
        raise Unsupported(f"{tensor.name}: no read fills some slot of an operand")
    return tables


@lru_cache(maxsize=16)
def routes(tensor: Tensor, threads: Threads) -> dict[tuple[int, int], Route]:
    """By (tile, step)."""
    use, bits = tensor.reads[0].use, tensor.dtype.bits
    grid = Grid(use.slots)
    *picks, position = _suppliers(tensor, grid)
    half = grid.table(
        (threads.lane if use.lane is None else use.lane).subs({threads.lane: 0, threads.wave: 0}) // 16
    )

    # Each byte is found by the item that holds its first bit. The item with its last bit must agree.
    first_bits = 8 * np.arange(ceil_div(grid.shape[2] * bits, 8))
    ends = first_bits // bits, np.minimum((first_bits + 7) // bits, grid.shape[2] - 1)
    first, last = (
        np.stack(
            [*(pick[..., item] for pick in picks), (position[..., item] - item) * bits + first_bits], axis=-1
        )
        for item in ends
    )
    if (first != last).any() or (first[..., -1] % 8).any():
        raise Unsupported(f"{tensor.name}: packing {bits}-bit elements one by one is not implemented")
    return {
        (tile, step): Route(
            tuple(
                Source(tuple(n for n in counters if n != _ABSENT), bit // 8)
                for *counters, bit in first[tile, step].tolist()
            ),
            int(half[tile, step, 0]),
        )
        for tile, step in np.ndindex(*grid.shape[:2])
    }
