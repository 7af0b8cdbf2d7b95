"""Tries the arrangements of one tensor in order of cost: LDS bytes first, then address instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from ldsproof.model.hardware.banks import BANK_BYTES, BANK_PERIOD
from ldsproof.solve import xor
from ldsproof.solve.arrangements import Arrangement, Padding, Rotation, Xor, arranged_bytes
from ldsproof.solve.traffic import Sample, Traffic
from ldsproof.solve.xor import XorSpace

SHORTEST_PERIOD = 128
_ROTATED_TOGETHER = (1, 2, 4, 8, 16)  # lines

# Proposes arrangements that suit the phases which it is shown.
_Proposer = Callable[[Sequence[Sample]], Iterator[Arrangement]]


@dataclass(frozen=True, kw_only=True)
class Space:
    """The arrangements that a tensor's write path can produce."""

    plain_bytes: int
    max_bytes: int
    xors: tuple[XorSpace, ...] = ()
    rotated_lines: tuple[int, ...] = ()  # their lengths in bytes
    pad_intervals: tuple[int, ...] = ()
    limitation: str = ""  # of the write path

    def describe(self, traffic: Traffic) -> str:
        unit, kinds = traffic.alignment, []
        if self.xors and traffic.is_aligned(Xor()):
            kinds.append(f"XOR swizzles of {unit}-byte pieces with one or two shift-and-mask terms")
        if self.rotated_lines and traffic.is_aligned(Xor()):
            kinds.append(f"rotations of lines of {_listed(self.rotated_lines)} bytes")
        if self.pad_intervals:
            pads = f"pads of up to {BANK_PERIOD} bytes after every {_listed(self.pad_intervals)} bytes"
            kinds.append(f"{pads}, within {self.max_bytes} bytes of LDS")
        searched = "; ".join(["the plain tile", *kinds])
        return f"{searched} ({self.limitation})" if self.limitation else searched


def _listed(values: Sequence[int]) -> str:
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last


def cheapest(traffic: Traffic, space: Space) -> Arrangement | None:
    """The first arrangement under which every access is aligned and free of conflicts."""
    is_aligned = traffic.is_aligned(Xor())
    if is_aligned:
        samples, hard = traffic.samples(), list[Sample]()
        for propose in _proposers(space, traffic.alignment):
            if found := _refined(propose, samples, hard):
                return found
    return _padding(traffic, space, traffic.alignment if is_aligned else BANK_BYTES)


def _proposers(space: Space, unit: int) -> Iterator[_Proposer]:
    """A term costs three instructions, and a rotation about five."""
    yield partial(_suitable, [Xor()])
    yield from (partial(xor.one_term, space=each) for each in space.xors)
    yield partial(_suitable, _rotations(space, unit))
    yield from (partial(find, space=each) for find in (xor.two_terms, xor.many_terms) for each in space.xors)


def _rotations(space: Space, unit: int) -> list[Arrangement]:
    return [
        Rotation(line, step, together * line)
        for line in space.rotated_lines
        for together in _ROTATED_TOGETHER
        for step in range(unit, min(line, BANK_PERIOD), unit)
        if line % unit == 0
    ]


def _suitable(candidates: Sequence[Arrangement], phases: Sequence[Sample]) -> Iterator[Arrangement]:
    for phase in phases:
        if candidates:
            ways = phase.ways(np.array([candidate(phase.offsets) for candidate in candidates]))
            candidates = list(compress(candidates, ways == 1))
    return iter(candidates)


def _refined(propose: _Proposer, samples: Sequence[Sample], hard: list[Sample]) -> Arrangement | None:
    """Few phases decide nearly everything, so a phase joins `hard` only when a proposal fails on it."""
    while candidate := next(propose(hard), None):
        judged = ((sample, sample.ways(candidate(sample.offsets))) for sample in samples)
        failing = [sample.phase(int(ways.argmax())) for sample, ways in judged if ways.max() > 1]
        if not failing:
            return candidate
        hard += failing
    return None


def _padding(traffic: Traffic, space: Space, step: int) -> Padding | None:
    pads, working = np.arange(step, BANK_PERIOD + 1, step), []
    for interval in space.pad_intervals:
        if interval % step == 0:
            working += [Padding(interval, int(pad)) for pad in pads[traffic.padded(interval, pads)[1] == 0]]

    def cost(padding: Padding) -> tuple[int, int]:
        return arranged_bytes(padding, space.plain_bytes), padding.interval_bytes.bit_count()

    fitting = (padding for padding in sorted(working, key=cost) if cost(padding)[0] <= space.max_bytes)
    return next(filter(traffic.is_aligned, fitting), None)


def bits_between(low_bytes: int, high_bytes: int) -> int:
    """The address bits that are worth at least `low_bytes`, a power of two, and less than `high_bytes`."""
    return (1 << (high_bytes - 1).bit_length()) - 1 & -low_bytes
