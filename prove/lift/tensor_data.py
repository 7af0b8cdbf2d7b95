"""What a TDM load brings, as if the lanes of its wave took the tile's dwords in turn, down the rows first."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.reach import tile_of
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.state import Access
from ldsproof.prove.lift.terms import FALSE, ZERO, Term, const, eq, ite, ult


def dwords(
    frame: Frame, ins: Decoded, whole: Access, load: Callable[[Term], Term]
) -> Iterator[tuple[Access, Term]]:
    """Nothing, unless the tile's shape is known. `whole` is one wave's access, and has the padding.
    That the descriptor has the type of a tensor is a claim of `bounds`."""
    tile, first = tile_of(frame, ins), ins.operands[0].index
    rows, row_bytes, is_on = tile.rows.number, tile.row_bytes.number, ~eq(frame.word(first) & 3, 0)
    if not rows or not row_bytes or row_bytes % 4 or tile.is_other is not FALSE:
        return
    words = [frame.word(index) for group in ins.operands for index in group.registers if group.count > 1]
    if any(symbol.value.name == "unknown" for symbol in symbols_in(words)):  # even in a field without effect
        return
    count = rows * row_bytes // 4
    for start in range(0, count, frame.lanes):
        numbers = np.arange(start, start + frame.lanes)
        row, byte = numbers % rows, numbers % count // rows * 4
        position = row * row_bytes + byte
        position += position // (whole.interval or 1) * whole.pad
        keep = const(-1)
        for n in (3, 2, 1, 0):
            keep = ite(ult(const(byte + n, 64), tile.width), keep, const((1 << 8 * n) - 1))
        word = load(tile.address + tile.stride * const(row, 64) + const(byte, 64)) & keep
        yield (
            Access("write", frame.word(first + 1) + const(position), is_on & const(numbers < count, 1), 4),
            ite(ult(const(row, 64), tile.height), word, ZERO),
        )
