"""Cuts an operand's registers into the longest runs of bits that seem to lie side by side in memory too.

One demand then stands for all the items of a span. An item of 6 or 64 bits may lie in several.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.rounding import ceil_div
from ldsproof.prove.kernel.converted import Way, unconverted
from ldsproof.prove.kernel.origins import by_tensor, is_call, item
from ldsproof.prove.lift.terms import ZERO, Term


class Span(NamedTuple):
    value: Term
    items: range
    skipped: int  # bits of the first item, that come before the span
    ways: frozenset[Way]


@lru_cache(maxsize=1 << 14)
def is_whole(value: Term, if_unmasked: bool = False) -> bool:
    """Whether the bits come from one place, or are 0. With `if_unmasked`, a mask may cut them."""
    if is_call(value, "moved"):
        return is_whole(value.args[2], if_unmasked)
    if value.op != "ite":
        return value is ZERO or is_call(value, "element")
    sides = (is_whole(side, if_unmasked) for side in value.args[1:])
    return any(sides) if if_unmasked and value.args[0].op != "const" else all(sides)


def spans(words: Sequence[Term], kind: DType, count: int, is_run: Callable[[Span], bool]) -> Iterator[Span]:
    """Of `count` items. `is_run` tells whether several may stay together."""
    size, least = kind.bits, gcd(kind.bits, 32)

    def cut(first: int, end: int) -> Iterator[Span]:
        value, items = (
            item(words[first // 32], first % 32, end - first),
            range(first // size, ceil_div(end, size)),
        )
        ways = frozenset[Way]([(kind.name,)])
        if end - first == size and len(items) == 1:
            value, ways = unconverted(value, kind.name)
        is_whole_enough = is_whole(value, True)
        span = Span(
            by_tensor(value) if is_whole_enough or not items[1:] else value, items, first % size, ways
        )
        if items[1:] and not (is_whole_enough and is_run(span)):
            middle = items[len(items) // 2] * size
        elif end - first > least and not is_whole_enough:
            middle = first + least
        else:
            yield span
            return
        yield from cut(first, middle)
        yield from cut(middle, end)

    for first in range(0, count * size, 32):
        yield from cut(first, min(first + 32, count * size))
