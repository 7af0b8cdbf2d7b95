"""Finds XOR swizzles. These are linear over GF(2), so whether two dwords meet in a bank depends only on
the bits in which they differ: each such difference rules out one value of the swizzle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ldsproof.model.expr.evaluate import Array
from ldsproof.model.hardware.banks import BANK_BYTES
from ldsproof.solve.arrangements import Term, Xor, term_value
from ldsproof.solve.traffic import Sample

_BANK_BITS = 8
_MAX_STEPS = 2000  # of the search beyond two terms, which is the only one that may give up


@dataclass(frozen=True)
class XorSpace:
    """Bits `sources` of the key, which is the offset // `key_bytes`, may be XORed into bits `targets`."""

    key_bytes: int
    sources: int
    targets: int
    self_inverse: bool

    def targets_of(self, source: int) -> int:
        """A bit of the offset itself may change only lower bits, or no two offsets would stay apart."""
        if not self.sources >> source & 1:
            return 0
        return self.targets & (1 << source) - 1 if self.key_bytes == 1 else self.targets

    def terms(self) -> list[Term]:
        """Those that move the fewest bits come first."""
        terms = []
        for shift in range(1 - _BANK_BITS, self.sources.bit_length()):
            bits = range(max(0, -shift), _BANK_BITS)
            reachable = sum(self.targets_of(bit + shift) & 1 << bit for bit in bits)
            terms += [(shift, mask) for mask in _submasks(reachable) if mask]
        return sorted(terms, key=lambda term: (term[1].bit_count(), abs(term[0])))

    def allows(self, terms: Sequence[Term]) -> bool:
        if not self.self_inverse or self.key_bytes > 1:
            return True
        return not any(mask << shift & other for shift, mask in terms for _, other in terms)


def _submasks(bits: int) -> list[int]:
    return sorted((mask for mask in range(bits + 1) if not mask & ~bits), key=int.bit_count)


@dataclass(frozen=True)
class _Rules:
    """For each rule: under `bank_bits`, the swizzle of `key` must not be `forbidden`."""

    key: Array
    forbidden: Array
    bank_bits: Array

    @classmethod
    def of(cls, phases: Sequence[Sample], space: XorSpace) -> _Rules:
        packed = [np.zeros(0, dtype=np.int64)]
        for phase in phases:
            offsets, bank_bits = phase.offsets[phase.used], (phase.banks - 1) * BANK_BYTES
            a, b = (offsets[side] for side in np.triu_indices(len(offsets), 1))
            key, forbidden = (
                (a // space.key_bytes ^ b // space.key_bytes) & space.sources,
                (a ^ b) & bank_bits,
            )
            # Dwords that differ in a bank bit which no swizzle touches can never meet.
            packed.append((key << 16 | forbidden << 8 | bank_bits)[forbidden & ~space.targets == 0])
        rules = np.unique(np.concatenate(packed))
        return cls(rules >> 16, rules >> 8 & 255, rules & 255)

    def values(self, terms: Sequence[Term]) -> Array:
        """One row for each term."""
        rows = [term_value(self.key, shift, mask & self.bank_bits) for shift, mask in terms]
        return np.array(rows, dtype=np.uint8).reshape(len(terms), len(self.key))


def one_term(phases: Sequence[Sample], space: XorSpace) -> Iterator[Xor]:
    """Every swizzle of one term under which the phases have no conflict."""
    rules, terms = _Rules.of(phases, space), space.terms()
    for number in np.flatnonzero((rules.values(terms) != rules.forbidden).all(axis=1)):
        if space.allows([terms[number]]):
            yield Xor((terms[number],), space.key_bytes)


def two_terms(phases: Sequence[Sample], space: XorSpace) -> Iterator[Xor]:
    rules, terms = _Rules.of(phases, space), space.terms()
    values = rules.values(terms).T.copy()
    works = np.tri(len(terms), k=-1, dtype=bool)
    for first, second in zip(values, values ^ rules.forbidden.astype(np.uint8)[:, None], strict=True):
        works &= first[:, None] != second
    for a, b in np.argwhere(works):
        if space.allows(pair := (terms[b], terms[a])):
            yield Xor(pair, space.key_bytes)


def many_terms(phases: Sequence[Sample], space: XorSpace) -> Iterator[Xor]:
    """Settles where each source bit goes, lowest first, and backtracks."""
    rules = _Rules.of(phases, space)

    def steps(source: int, value: Array, masks: dict[int, int]) -> Iterator[dict[int, int] | None]:
        if ((rules.key >> source == 0) & (value & rules.bank_bits == rules.forbidden)).any():
            yield None
        elif not (rules.key >> source).any():
            yield masks
        else:
            for targets in _submasks(space.targets_of(source) * int((rules.key >> source & 1).any())):
                moves = {source - bit: 1 << bit for bit in range(_BANK_BITS) if targets >> bit & 1}
                more = {shift: masks.get(shift, 0) | mask for shift, mask in moves.items()}
                yield from steps(source + 1, value ^ (rules.key >> source & 1) * targets, masks | more)

    for masks in islice(steps(0, np.zeros_like(rules.key), {}), _MAX_STEPS):
        if masks and space.allows(terms := tuple(sorted(masks.items()))):
            yield Xor(terms, space.key_bytes)
