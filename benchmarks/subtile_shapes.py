"""The TN configurations that TensileLite's own Subtile tests use (multi-DU MXFP8 and DepthU 1024 aside)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_BOTH_WAYS = "12x8 8x12 14x6 6x14 16x4 4x16 9x11 11x9 13x5 5x13 13x7 7x13 15x4 4x15"
_GFX1250 = {
    "1x1": "2x2 4x4",
    "4x1": "2x2",
    "1x4": "2x2",
    "2x2": "2x2 3x3 4x4 5x5 6x6 7x7 8x8 8x1 1x8 9x8 10x8",
}

# target, type, whether it has MX scales, depths, and the wave tiles of each wave group
_TABLE: tuple[tuple[str, str, bool, tuple[int, ...], dict[str, str]], ...] = (
    ("gfx950", "B", False, (64,), {"1x1": "2x2 4x2"}),
    (
        "gfx950",
        "B",
        False,
        (64,),
        {"2x2": "1x1 2x3 3x2 2x6 6x2 3x4 3x8 4x4 5x5 6x4 8x6 8x8 9x9 10x10 12x6 14x4"},
    ),
    ("gfx950", "B", False, (64,), {"2x2": _BOTH_WAYS}),
    (
        "gfx950",
        "B",
        False,
        (64,),
        {"4x1": "2x2 2x6 2x9 6x4 8x8 7x12 6x16 9x4 5x20 4x23 2x24 1x13 1x17 1x19 1x21"},
    ),
    (
        "gfx950",
        "B",
        False,
        (64,),
        {"1x4": "2x6 9x2 6x4 8x8 12x7 16x6 4x9 13x6 17x5 19x5 20x5 21x4 23x4 24x4"},
    ),
    ("gfx950", "B", False, (64,), {"4x1": "1x32 1x3 1x5 2x3 2x15 4x15", "1x4": "32x2 1x1 3x1 3x2 5x1 15x4"}),
    ("gfx950", "B", False, (128, 192), {"2x2": "4x4 6x4", "4x1": "2x6"}),
    ("gfx950", "B", False, (128,), {"2x2": "8x8"}),  # at depth 192, one buffer alone would take 192 KiB
    ("gfx950", "B", False, (256,), {"1x4": "2x2", "4x1": "2x2"}),
    ("gfx950", "F4", True, (256,), {"1x1": "2x2 4x2", "2x2": "2x2 4x4 8x8 6x8 8x6 6x2 2x6 6x4"}),
    ("gfx950", "F4", True, (256,), {"4x1": "2x2 2x6 6x4", "1x4": "2x6 6x4"}),
    ("gfx950", "F4", True, (512,), {"2x2": "4x4 6x4 8x8", "4x1": "2x6"}),
    ("gfx950", "F8", True, (256,), {"2x2": "4x4"}),
    ("gfx950", "F8", False, (128,), {"2x2": "8x8"}),
    ("gfx1250", "B", False, (64, 128), _GFX1250),
    ("gfx1250", "B", False, (64,), {"2x2": "11x8 12x8 10x10"}),
    ("gfx1250", "B", False, (256, 512), {"1x1": "2x2 4x4", "2x2": "2x2"}),
)


def configuration(
    target: str, letter: str, scaled: bool, depth: int, group: str, tile: str
) -> dict[str, Any]:
    shape = [int(size) for size in f"{tile}x{group}".split("x")]
    return {
        "ISA": target,
        "UseSubtileImpl": True,
        "DataType": letter,
        "TransposeA": True,
        "TransposeB": False,
        "MatrixInstruction": [16, 16, 32 if letter in ("B", "H") else 128, 1, 1, *shape],
        "DepthU": depth,
        **({"MXBlockA": 32, "MXBlockB": 32} if scaled else {}),
    }


def configurations() -> Iterator[tuple[str, dict[str, Any]]]:
    for target, letter, scaled, depths, groups in _TABLE:
        for depth in depths:
            for group, tiles in groups.items():
                for tile in tiles.split():
                    name = f"{target}-{'MX' * scaled}{letter}-tile{tile}-group{group}-depth{depth}"
                    yield name, configuration(target, letter, scaled, depth, group, tile)
