"""Counters that step evenly but for one jump, as a pointer does that starts in the middle of K and wraps.

    p += (n == 0 ? wrap : step);  p += (n == 1 ? wrap : step)

is `p += 2 * step + (n < 2 ? wrap - step : 0)`. So any number of steps leave one choice, and a loop
of them has a closed form.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from ldsproof.prove.lift.terms import Term, const, ite, linear, resize, ult


class _Jump(NamedTuple):
    """`base`, and `extra` more if `place` is below `length`."""

    place: Term
    length: Term
    base: Term
    extra: Term

    @property
    def term(self) -> Term:
        return self.base + ite(ult(self.place, self.length), self.extra, const(0, self.base.width))


def _readings(part: Term, weight: int) -> Iterator[_Jump]:
    """Each range also counts from its other end."""
    if part.op != "ite" or part.varies or part.args[0].op not in ("eq", "ult"):
        return
    test, then, otherwise = part.args[0], part.args[1] * weight, part.args[2] * weight
    a, b = test.args
    if test.op == "eq":
        jump = _Jump(a - b, const(1, a.width), otherwise, then - otherwise)
    elif b.lo and b.op == "const" and not then.hi:  # how terms spell a constant place
        jump = _Jump(b - 1, a, then, otherwise)
    else:
        jump = _Jump(a, b, otherwise, then - otherwise)
    yield from (jump, jump._replace(place=jump.length - 1 - jump.place))


def _joined(first: _Jump, second: _Jump) -> _Jump | None:
    """It counts in the direction of the first."""
    width = first.place.width
    if (
        first.extra is not second.extra
        or width != second.place.width
        or (first.length.hi + second.length.hi) >> width
    ):
        return None
    both = _Jump(first.place, first.length + second.length, first.base + second.base, first.extra)
    if second.place is first.place - first.length:
        return both
    return both._replace(place=second.place) if first.place is second.place - second.length else None


@lru_cache(maxsize=1 << 12)
def gathered(total: Term) -> Term:
    """The same sum, with neighbouring jumps made one."""
    found = [
        (part * weight, readings, part.args[0].rank)
        for part, weight in (linear(total)[0].items() if total.op == "sum" and not total.varies else ())
        if (readings := [*_readings(part, weight)])
    ]
    found.sort(key=lambda each: (-each[1][0].length.hi, each[2]))
    for (first, mine, _), (second, theirs, _) in permutations(found, 2):
        for other in theirs:
            if both := _joined(mine[0], other):
                return gathered(total - first - second + both.term)
    return total


def summed(step: Term, turn: Term) -> Term | None:
    """The sum of a step over the turns before this one, if it has one jump whose range moves on with them."""
    moving = [(part, weight) for part, weight in linear(step)[0].items() if part.newest >= turn.newest]
    for jump in _readings(*moving[0]) if len(moving) == 1 else ():
        even, counter = step - moving[0][0] * moving[0][1] + jump.base, resize(turn, jump.place.width)
        place, count = jump.place + counter * jump.length, jump.length.number
        is_steady = max(place.newest, even.newest, jump.extra.newest) < turn.newest
        if count and is_steady and not (turn.hi * count) >> place.width:
            return _Jump(place, counter * count, even * resize(turn, step.width), jump.extra).term
    return None
