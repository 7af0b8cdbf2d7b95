"""Which lane and item of a matrix instruction's registers holds which matrix element.

A lane's registers are one little-endian string of items. With G lane groups and runs of R
consecutive k, item e of group g is k = (e // R) * R * G + g * R + e % R. For 16x16x32 bf16 on
gfx950 (G = 4, R = 8), lane 37 holds row 5, and as group 2 it has k = 16 to 23.

Each function gives a table from matrix position to place, lane * items per lane + item.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from ldsproof.emulator.formats import Array

# The dense shapes by input width in bits; 0 stands for the formats that a modifier chooses.
_BOTH = {
    64: "16x16x4 4x4x4_4b",
    32: "16x16x4 32x32x2 32x32x1_2b 16x16x1_4b 4x4x1_16b",
    16: "16x16x16 32x32x8 32x32x4_2b 16x16x4_4b 4x4x4_16b",
    8: "16x16x32 32x32x16 32x32x4_2b 16x16x4_4b 4x4x4_16b",
}
DENSE = {
    "gfx942": _BOTH | {19: "16x16x8 32x32x4"},
    "gfx950": _BOTH
    | {16: f"{_BOTH[16]} 16x16x32 32x32x16", 8: f"{_BOTH[8]} 16x16x64 32x32x32", 0: "16x16x128 32x32x64"},
    "gfx1250": {32: "16x16x4", 16: "16x16x32", 8: "16x16x64 16x16x128", 4: "32x16x128", 0: "16x16x128"},
}
SPARSE = {
    "gfx942": {16: "16x16x32 32x32x16", 8: "16x16x64 32x32x32"},
    "gfx950": {16: "16x16x32 32x32x16 16x16x64 32x32x32", 8: "16x16x64 32x32x32 16x16x128 32x32x64"},
    "gfx1250": {16: "16x16x64", 8: "16x16x128"},
}


def usual_run(bits: int) -> int:
    """A run is at most one 128-bit read, except that 6-bit data has runs of 32."""
    return 32 if bits == 6 else 128 // bits


@cache
def operand_places(lanes: int, blocks: int, rows: int, depth: int, run: int) -> Array:
    """[block, row, k] of an A or B operand. On gfx1250, rows 16 to 31 follow in further registers."""
    across = 16 if lanes == 32 else rows
    groups = lanes // (across * blocks)
    items = depth // groups
    run = min(run, items)
    block, row, k = np.indices((blocks, rows, depth))
    lane = row % across + across * (block + blocks * (k // run % groups))
    item = row // across * items + k // (run * groups) * run + k % run
    return np.asarray(lane * (items * rows // across) + item)


@cache
def result_positions(lanes: int, blocks: int, rows: int, columns: int, bits: int) -> Array:
    """[item, lane] of C and D, the other way round: the position (block * rows + i) * columns + j."""
    item, lane = np.indices((blocks * rows * columns // lanes, lanes))
    if lanes == 32:
        block, i = 0 * item, 16 * (item // 8) + 8 * (lane // 16) + item % 8
    elif rows == 4:
        block, i = (lane // 4 % 4, lane // 16) if bits == 64 else (lane // 4, item)
    elif rows == 16:
        block, i = item // 4, 4 * item + lane // 16 if bits == 64 else 4 * (lane // 16) + item % 4
    else:
        block, i = item // 16, 8 * (item // 4 % 4) + 4 * (lane // 32) + item % 4
    return np.asarray((block * rows + i) * columns + lane % columns)
