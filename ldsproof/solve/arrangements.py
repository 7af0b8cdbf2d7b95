"""The ways to arrange a tile in LDS. Each maps a byte's offset in the plain tile to its new offset, and
runs on arrays (for the search) and on formulas (for the answer) alike.

    Xor(((3, 96),))          offset ^ (offset >> 3 & 96): in 128-byte rows, chunk ^ (row & 6)
    Rotation(128, 16, 128)   each 128-byte row is turned by one chunk more than the last
    Padding(128, 32)         32 bytes after every 128
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

Term: TypeAlias = tuple[int, int]  # a shift to the right, or to the left if negative, and then a mask


def term_value(key: Any, shift: int, mask: Any) -> Any:
    return (key >> shift if shift >= 0 else key << -shift) & mask


@dataclass(frozen=True)
class Xor:
    """With no terms, this is the plain tile."""

    terms: tuple[Term, ...] = ()
    key_bytes: int = 1  # the terms are of the offset divided by this

    def mix(self, key: Any) -> Any:
        return reduce(operator.xor, (term_value(key, *term) for term in self.terms), 0)

    def __call__(self, offset: Any) -> Any:
        return offset ^ self.mix(offset // self.key_bytes)

    # Where the inverse is needed, the search takes no bit as both a source and a target.
    inverse = __call__

    def __str__(self) -> str:
        if not self.terms:
            return "no swizzle and no padding"
        key = "offset" if self.key_bytes == 1 else f"offset // {self.key_bytes}"
        terms = (
            f"({key} {'>>' if shift >= 0 else '<<'} {abs(shift)} & {mask:#x})" for shift, mask in self.terms
        )
        return f"XOR swizzle: offset ^ {' ^ '.join(terms)}"


@dataclass(frozen=True)
class Rotation:
    line_bytes: int
    step_bytes: int
    interval_bytes: int  # after which the lines are turned one step further

    def _turned(self, offset: Any, step: int) -> Any:
        within = (offset + offset // self.interval_bytes * step) % self.line_bytes
        return offset // self.line_bytes * self.line_bytes + within

    def __call__(self, offset: Any) -> Any:
        return self._turned(offset, self.step_bytes)

    def inverse(self, offset: Any) -> Any:
        return self._turned(offset, self.line_bytes - self.step_bytes)

    def __str__(self) -> str:
        return (
            f"rotation: lines of {self.line_bytes} bytes, "
            f"turned {self.step_bytes} bytes further after every {self.interval_bytes}"
        )


@dataclass(frozen=True)
class Padding:
    interval_bytes: int
    pad_bytes: int

    def __call__(self, offset: Any) -> Any:
        return offset + offset // self.interval_bytes * self.pad_bytes

    def __str__(self) -> str:
        return f"padding: {self.pad_bytes} bytes after every {self.interval_bytes}"


Arrangement: TypeAlias = Xor | Rotation | Padding


def arranged_bytes(arrangement: Arrangement, plain_bytes: int) -> int:
    return int(arrangement(plain_bytes - 1)) + 1 if isinstance(arrangement, Padding) else plain_bytes
