"""Puts five layouts of 128-byte rows to `ldsproof banks` and to tensor-layouts: verdicts and times.

    pip install tensor-layouts
    python -m benchmarks.banks_comparison

The access is gfx950's ds_read_b128, in which lane l reads 16-byte chunk l // 16 of row l % 16.
tensor-layouts takes a group of consecutive lanes for a phase, so it is asked for both 16 and 64 of them.
"""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

from ldsproof.access import judge_access
from ldsproof.cli.output import print_lines, table

_CALLS = 200


class Rows(NamedTuple):
    name: str
    formula: str
    pitch: int = 128
    swizzle: tuple[int, int, int] | None = None  # bits, base and shift, on offsets in dwords


LAYOUTS = (
    Rows("plain", "128 * (lane % 16) + 16 * (lane // 16)"),
    Rows("chunk ^ row % 8", "128 * (lane % 16) + 16 * (lane // 16 ^ lane % 8)", swizzle=(3, 2, 3)),
    Rows("chunk ^ row // 2 % 8", "128 * (lane % 16) + 16 * (lane // 16 ^ lane // 2 % 8)", swizzle=(3, 2, 4)),
    Rows("padded to 144", "144 * (lane % 16) + 16 * (lane // 16)", 144),
    Rows("padded to 160", "160 * (lane % 16) + 16 * (lane // 16)", 160),
)


def ours(rows: Rows) -> int:
    return int(judge_access("gfx950", "ds_read_b128", rows.formula)["ways"])


def theirs(rows: Rows, group: int) -> int:
    library, analysis = import_module("tensor_layouts"), import_module("tensor_layouts.analysis")
    layout = library.Layout(((16, 4), 4), ((rows.pitch // 4, 4), 1))
    if rows.swizzle:
        layout = library.compose(library.Swizzle(*rows.swizzle), layout)
    found = analysis.per_group_bank_conflicts(layout, element_bytes=4, num_banks=64, group_size=group)
    return int(found["worst_max_ways"])


def timed(judge: Callable[[], int]) -> str:
    ways, seconds = judge(), min(timeit.repeat(judge, number=_CALLS, repeat=3)) / _CALLS
    return f"{ways}-way, {1e3 * seconds:.2f} ms"


def main() -> None:
    judges = (ours, partial(theirs, group=16), partial(theirs, group=64))
    head = ("128-byte rows", "ldsproof", "tensor-layouts, 16 lanes", "tensor-layouts, 64 lanes")
    rows = [(layout.name, *(timed(partial(judge, layout)) for judge in judges)) for layout in LAYOUTS]
    print_lines(table([head, *rows]))


if __name__ == "__main__":
    main()
