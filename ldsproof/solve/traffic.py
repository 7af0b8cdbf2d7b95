"""What a tensor's instructions ask of the banks, condensed so that many arrangements can be tried quickly.

Nothing here is trusted: it only picks the candidate that the prover is then given.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ldsproof.model.expr.evaluate import Array
from ldsproof.model.hardware.banks import BANK_BYTES, phase_lanes
from ldsproof.model.hardware.lds import Banking, Instruction

_IDLE = -1
_FINGERPRINT = np.array([pow(3, 41 * lane + 41, 1 << 61) for lane in range(64)])


@dataclass(frozen=True)
class Requests:
    """The offsets of an instruction in the plain tile: one issue by one wave a row, one lane a column."""

    instruction: Instruction
    offsets: Array
    active: Array


@dataclass(frozen=True)
class Sample:
    """Some phases, one a row: the offsets of the distinct dwords in each, and how often it occurs."""

    banks: int
    offsets: Array
    used: Array
    weights: Array

    def ways(self, moved: Array) -> Array:
        """Of each phase, with `moved` in place of the offsets. Further axes in front are kept."""
        phases = moved.size // moved.shape[-1]
        bank = np.where(self.used, moved // BANK_BYTES % self.banks, self.banks).reshape(phases, -1)
        cells = bank + (self.banks + 1) * np.arange(phases)[:, None]
        load = np.bincount(cells.ravel(), minlength=phases * (self.banks + 1)).reshape(phases, -1)
        return np.asarray(load[:, :-1].max(axis=1).reshape(moved.shape[:-1]))

    def phase(self, number: int) -> Sample:
        one = slice(number, number + 1)
        return Sample(self.banks, self.offsets[one], self.used[one], self.weights[one])


class Phases:
    """Every phase of some requests, as a start and one of a few shapes."""

    def __init__(self, requests: Requests, banking: Banking) -> None:
        lanes = phase_lanes(banking, requests.offsets.shape[1])
        offsets, active = (
            t[:, lanes].reshape(-1, lanes.shape[1]) for t in (requests.offsets, requests.active)
        )
        offsets, active = offsets[active.any(axis=1)], active[active.any(axis=1)]
        self._banks = banking.banks
        self._starts = np.where(active, offsets, offsets.max()).min(axis=1) // BANK_BYTES * BANK_BYTES
        relative = np.where(active, offsets - self._starts[:, None], _IDLE)
        fingerprints = relative @ _FINGERPRINT[: lanes.shape[1]]
        _, examples, self._shape_of = np.unique(fingerprints, return_index=True, return_inverse=True)
        self._shapes = _dwords(relative[examples], requests.instruction.width)

    def sample(self, period_bytes: int | None = None) -> Sample:
        """One phase for all that are equal, or that differ only by multiples of `period_bytes`."""
        starts = self._starts if period_bytes is None else self._starts % period_bytes
        distinct, weights = np.unique(starts * len(self._shapes) + self._shape_of, return_counts=True)
        shapes = self._shapes[distinct % len(self._shapes)]
        offsets = distinct[:, None] // len(self._shapes) + BANK_BYTES * shapes
        return Sample(self._banks, offsets, shapes != _IDLE, weights)


def _dwords(offsets: Array, width: int) -> Array:
    """The dwords that each row of lanes touches, each of them once."""
    first, last = offsets[..., None] // BANK_BYTES, (offsets[..., None] + width - 1) // BANK_BYTES
    dwords = np.minimum(first + np.arange((last - first).max() + 1), last)
    dwords = np.sort(np.where(offsets[..., None] == _IDLE, _IDLE, dwords).reshape(len(offsets), -1))
    dwords[:, 1:][dwords[:, 1:] == dwords[:, :-1]] = _IDLE
    return dwords


class Traffic:
    """All the reads and writes of one tensor."""

    def __init__(self, requests: Iterable[Requests]) -> None:
        self._requests = [each for each in requests if each.active.any()]
        # Where the hardware's banking is unknown, an instruction has several, and the worst counts.
        self._phases = [
            [Phases(each, banking) for banking in each.instruction.bankings]
            for each in self._requests
            if each.instruction.bankings
        ]
        self.alignment = max([BANK_BYTES, *(each.instruction.fast_alignment for each in self._requests)])

    def samples(self) -> list[Sample]:
        return [phases.sample() for bankings in self._phases for phases in bankings]

    def is_aligned(self, arrangement: Callable[[Array], Array]) -> bool:
        return not any(
            (arrangement(each.offsets[each.active]) % each.instruction.fast_alignment).any()
            for each in self._requests
        )

    def padded(self, interval_bytes: int, pads: Array) -> tuple[Array, Array]:
        """The ways and the conflict cycles with each of the pads."""
        worst, cycles = np.ones_like(pads), np.zeros_like(pads)
        for bankings in self._phases:
            costs = []
            for sample in (phases.sample(interval_bytes) for phases in bankings):
                ways = sample.ways(sample.offsets + sample.offsets // interval_bytes * pads[:, None, None])
                worst = np.maximum(worst, ways.max(axis=1))
                costs.append((ways - 1) @ sample.weights)
            cycles += np.max(costs, axis=0)
        return worst, cycles
