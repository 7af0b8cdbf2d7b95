"""Checks that what gets multiplied belongs together: the same k, one row each, the right scale.

A product with a plain zero is exempt, which is how masked tails pass. Test data are never zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ldsproof.emulator.findings import Finding, Log, Term
from ldsproof.emulator.formats import Array
from ldsproof.emulator.gang import Gang
from ldsproof.emulator.tags import (
    FIRST_FAULT,
    FIRST_SUM,
    PLAIN,
    SCALES_AFTER,
    TENSOR_A,
    TENSOR_B,
    Origins,
    merge,
    split_place,
)


@dataclass(eq=False)
class Factor:
    """One operand of a matrix instruction. Its arrays are [wave, block, row, k]; `lanes` has no waves."""

    origins: Origins
    values: Array
    tags: Array
    lanes: Array
    has_nan: bool
    scales: Array | None = None
    scale_tags: Array | None = None

    @cached_property
    def scaled(self) -> Array:
        return self.values if self.scales is None else self.values * self.scales

    @cached_property
    def live(self) -> Array:
        live: Array = (self.values != 0) | (self.tags < PLAIN)
        return live

    @cached_property
    def places(self) -> Array:
        places: Array = self.origins.places(self.tags) * self.live
        return places

    @cached_property
    def misscaled(self) -> Array:
        if self.scale_tags is None:
            return np.zeros_like(self.live)
        tensor, row, k = split_place(self.places)
        of, for_row, block = split_place(self.origins.places(self.scale_tags))
        wrong = (of != tensor + SCALES_AFTER) | (for_row != row) | (block != k // self.origins.scale_block)
        stray_constant = (self.scale_tags == PLAIN) & (self.scales != 1)
        misscaled: Array = wrong & (tensor > 0) & ((of > 0) | stray_constant)
        return misscaled

    @cached_property
    def fatal(self) -> Array:
        """Poison that may be NaN, which a zero on the other side does not stop."""
        fatal: Array = (self.tags < PLAIN) & self.has_nan
        return fatal if self.scale_tags is None else fatal | (self.scale_tags < PLAIN)

    @cached_property
    def first_k(self) -> int:
        known = self.places[self.places > 0]
        return int(split_place(known[0])[2]) if known.size else 0

    @cached_property
    def signature(self) -> bytes:
        """All that a verdict depends on, with k counted from `first_k`: the same in each iteration."""
        places = np.where(self.places > 0, self.places - self.first_k, self.live + 2 * (self.tags < PLAIN))
        return bytes((places * 4 + (self.misscaled + 2 * self.fatal)).tobytes())

    def count(self, tensor: int) -> int:
        return int(np.count_nonzero(split_place(self.places)[0] == tensor))

    def features(self, tensor: int) -> tuple[Array, Array, Array, Array]:
        """Where it holds elements of `tensor`, their rows and k, and where it holds what it must not."""
        of, row, k = split_place(self.places)
        known = of == tensor
        stray = (of > 0) & ~known | (self.tags < PLAIN) | self.misscaled
        return (
            known.astype(np.float64),
            (row * known).astype(np.float64),
            (k * known).astype(np.float64),
            stray,
        )


def pair_matrices(gang: Gang, first: Factor, second: Factor) -> Array:
    """Tags [wave, block, i, j] of the sums. The same array comes back for the same pairing."""
    key = (first.signature, second.signature, first.first_k - second.first_k, first.values.shape)
    if key not in gang.memo:
        gang.memo[key] = _judge(gang, first, second)
    tags: Array = gang.memo[key]
    for row, block, i, j in np.argwhere(tags == gang.log.watched) if gang.log.watched else ():
        places, lanes = first.places[row, block, i], first.lanes[block, i]
        paired = (places > 0) & (second.places[row, block, j] > 0)
        for k, lane in zip(split_place(places[paired])[2].tolist(), lanes[paired].tolist(), strict=True):
            gang.log.terms.append(Term(k, gang.line, int(gang.waves[row]), lane))
    return tags


def _dot(first: Array, second: Array) -> Array:
    product: Array = first.astype(np.float64, copy=False) @ second.astype(np.float64, copy=False).swapaxes(
        -1, -2
    )
    return product


def _judge(gang: Gang, first: Factor, second: Factor) -> Array:
    """Sums of squares decide for all (i, j) at once that the k are equal and the rows constant."""
    swapped = first.count(TENSOR_B) + second.count(TENSOR_A) > first.count(TENSOR_A) + second.count(TENSOR_B)
    tensors = (TENSOR_B, TENSOR_A) if swapped else (TENSOR_A, TENSOR_B)
    known1, row1, k1, stray1 = first.features(tensors[0])
    known2, row2, k2, stray2 = second.features(tensors[1])
    terms, rows1, rows2 = _dot(known1, known2), _dot(row1, known2), _dot(known1, row2)
    bad = _dot(k1 * k1, known2) + _dot(known1, k2 * k2) != 2 * _dot(k1, k2)
    bad |= (terms * _dot(row1 * row1, known2) != rows1 * rows1) | (
        terms * _dot(known1, row2 * row2) != rows2 * rows2
    )
    if stray1.any() or stray2.any():
        bad |= _dot(stray1, second.live) + _dot(first.live, stray2) > 0
    fatal1, fatal2 = (np.asarray(factor.fatal.any(axis=-1)) for factor in (first, second))
    bad |= fatal1[..., :, None] | fatal2[..., None, :]
    rows = [(total / np.maximum(terms, 1)).astype(np.int64) for total in (rows1, rows2)]
    tags = np.where(terms > 0, first.origins.sum_tags(*(rows[::-1] if swapped else rows)), PLAIN)
    if not bad.any():
        return tags
    log, line, waves = gang.log, gang.line, gang.waves

    def explain(row: int, block: int, i: int, j: int) -> Finding:
        sides = (
            _Row(first, (row, block, i), "src0", tensors[0]),
            _Row(second, (row, block, j), "src1", tensors[1]),
        )
        return _explain(log, line, int(waves[row]), sides)

    return np.where(bad, log.defer(bad.shape, explain), tags)


@dataclass(frozen=True)
class _Row:
    """The row of one operand that went into a faulty sum."""

    factor: Factor
    index: tuple[int, int, int]
    name: str
    tensor: int

    def lane(self, slot: int) -> int:
        return int(self.factor.lanes[self.index[1:]][slot])

    def holds(self, slot: int) -> str:
        element = self.factor.origins.describe(int(self.factor.tags[self.index][slot]))
        return f"{element} ({self.name}, lane {self.lane(slot)})"


def _explain(log: Log, line: int, wave: int, sides: tuple[_Row, _Row]) -> Finding:
    def finding(side: _Row, slot: int, message: str) -> Finding:
        return Finding("agreement", line, wave, side.lane(slot), message)

    live = sides[0].factor.live[sides[0].index] & sides[1].factor.live[sides[1].index]
    features = [[array[side.index] for array in side.factor.features(side.tensor)] for side in sides]
    for side, other, (_, _, _, stray) in zip(sides, sides[::-1], features, strict=True):
        factor = side.factor
        for slot in np.flatnonzero(stray & live | factor.fatal[side.index])[:1]:
            tag = int(factor.tags[side.index][slot])
            scale = PLAIN if factor.scale_tags is None else int(factor.scale_tags[side.index][slot])
            if min(tag, scale) <= FIRST_FAULT:
                return log.explain(min(tag, scale))
            if scale < PLAIN or factor.misscaled[side.index][slot]:
                return finding(side, slot, f"scales {side.holds(slot)} by {factor.origins.describe(scale)}")
            return finding(side, slot, f"multiplies {side.holds(slot)} by {other.holds(slot)}")
    slots = np.flatnonzero(features[0][0] * features[1][0])
    for slot in slots[features[0][2][slots] != features[1][2][slots]][:1]:
        return finding(sides[0], slot, f"multiplies {sides[0].holds(slot)} by {sides[1].holds(slot)}")
    side, rows = next((s, f[1][slots]) for s, f in zip(sides, features, strict=True) if np.ptp(f[1][slots]))
    slot = slots[np.argmax(rows != rows[0])]
    return finding(side, slot, f"sums {side.holds(slots[0])} and {side.holds(slot)} as if they were one row")


def pair_lanes(gang: Gang, first: Array, second: Array) -> Array:
    """Tags [wave, lane] of the products of a vector instruction."""
    origins = gang.group.origins
    (tensor1, row1, k1), (tensor2, row2, k2) = (split_place(origins.places(tags)) for tags in (first, second))
    paired = tensor1 * tensor2 == TENSOR_A * TENSOR_B
    swapped = tensor1 == TENSOR_B
    sums = origins.sum_tags(np.where(swapped, row2, row1), np.where(swapped, row1, row2))
    tags = sums if paired.all() else np.where(paired, sums, merge(first, second))
    for row, lane in np.argwhere(tags == gang.log.watched).tolist() if gang.log.watched else ():
        if paired[row, lane]:
            k = int(np.broadcast_to(k1, tags.shape)[row, lane])
            gang.log.terms.append(Term(k, gang.line, int(gang.waves[row]), lane))
    return _refuse(gang, paired & (k1 != k2), tags, "multiplies {} by {}", first, second)


def accumulate(gang: Gang, total: Array, term: Array) -> Array:
    """Tags [..., wave, lane] after adding `term` to `total`: two sums must be of the same rows."""
    if total.shape == term.shape and (total == term).all():
        return total
    clash = (np.minimum(total, term) >= FIRST_SUM) & (total != term)
    tags = np.where(total < PLAIN, total, merge(total, term))
    return _refuse(gang, clash, tags, "adds to {} a part of {}", total, term)


def _refuse(gang: Gang, bad: Array, tags: Array, template: str, *culprits: Array) -> Array:
    if not bad.any():
        return tags
    line, waves, origins = gang.line, gang.waves, gang.group.origins

    def explain(*index: int) -> Finding:
        names = (origins.describe(int(np.broadcast_to(tags, bad.shape)[index])) for tags in culprits)
        return Finding("agreement", line, int(waves[index[-2]]), index[-1], template.format(*names))

    return np.where(bad, gang.log.defer(bad.shape, explain), tags)
