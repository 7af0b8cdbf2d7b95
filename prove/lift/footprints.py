"""Which LDS bytes an access may touch, as far as can be told without a solver."""

from __future__ import annotations

from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.rewrite import rebuilt
from ldsproof.prove.lift.state import Access, members
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, const, linear

# Hardware drops what lies beyond the allocation. Kernels switch lanes off with addresses in this range.
PARKING = range(0xF0_0000, 0x8010_0000)
_MOST_CASES = 16
_MOST_NODES = 200


@lru_cache(maxsize=1 << 12)
def cases(term: Term) -> tuple[Term, ...] | None:
    """A few constants of which each thread holds one. None if there are too many."""
    if term.op == "const":
        return (term,)
    found: dict[Term, tuple[Term, ...] | None] = {}
    for node in postorder([term], lambda node: node.op != "const" and len(found) < _MOST_NODES):
        parts = [(arg,) if arg.op == "const" else found.get(arg) for arg in node.args]
        found[node] = _combined(node, parts) or _by_bits(node)
    return found[term]


def _combined(node: Term, parts: list[tuple[Term, ...] | None]) -> tuple[Term, ...] | None:
    if node.op == "ite":
        parts[0] = parts[0] or (TRUE, FALSE)
    known = [part for part in parts if part]
    if (
        node.op in ("call", "ballot", "div", "rem")
        or len(known) < len(parts)
        or prod(map(len, known)) > 8 * _MOST_CASES
    ):
        return None
    values = tuple(dict.fromkeys(rebuilt(node, list(args)) for args in product(*known)))
    return values if len(values) <= _MOST_CASES else None


def _by_bits(node: Term) -> tuple[Term, ...] | None:
    if node.hi - node.lo < _MOST_CASES and node.ones & 1:
        return tuple(const(value, node.width) for value in range(node.lo, node.hi + 1))
    if 1 << node.ones.bit_count() > _MOST_CASES:
        return None
    subsets = map(sum, product(*((0, 1 << bit) for bit in members(node.ones))))
    return tuple(const(value, node.width) for value in subsets if node.lo <= value <= node.hi)


def without_parked(access: Access) -> Access:
    """A lane that chooses a parking address is as good as switched off."""
    parts, offset = linear(access.address)
    if len(parts) == 1 and 1 in parts.values() and (choice := next(iter(parts))).op == "ite":
        condition, *addresses = choice.args[0], choice.args[1] + offset, choice.args[2] + offset
        for side, kept in ((0, ~condition), (1, condition)):
            if addresses[side].lo in PARKING and addresses[side].hi in PARKING:
                return without_parked(
                    access._replace(address=addresses[1 - side], active=access.active & kept)
                )
    return access


def spread(group: Workgroup, constant: Term) -> NDArray[np.int64]:
    """A constant's numbers by [wave, lane]. They cannot be changed."""
    return _spread(constant, group.waves, group.lanes)


@lru_cache(maxsize=1 << 12)
def _spread(constant: Term, waves: int, lanes: int) -> NDArray[np.int64]:
    return np.broadcast_to(np.asarray(constant.data).astype(np.int64), (waves, lanes))


def may_be_active(group: Workgroup, active: Term, waves: int) -> NDArray[np.bool_]:
    options = cases(active) or (TRUE,)
    return np.logical_or.reduce([spread(group, option & group.among(waves)) for option in options])  # type: ignore[no-any-return]


def extent(access: Access) -> NDArray[np.int64]:
    """The bytes that a lane touches, counted from its address."""
    offsets = np.arange(access.size)
    return offsets[offsets % (access.interval + access.pad) < access.interval] if access.interval else offsets


class Footprint:
    """Sets of bytes are the bits of an integer. Bytes outside the allocation are never touched."""

    def __init__(self, group: Workgroup, access: Access, waves: int) -> None:
        self.group, self.access, self.waves = group, access, waves
        self._active = may_be_active(group, access.active, waves)
        self.bytes = self._bitset(slice(None))

    def _bitset(self, rows: slice) -> int:
        access, limit, active = self.access, self.group.launches.lds_bytes, self._active[rows]
        if (options := cases(access.address)) is None or access.size > limit:
            first, end = min(access.address.lo, limit), min(access.address.hi + access.size, limit)
            return (1 << end) - (1 << first) if active.any() else 0
        starts = np.concatenate([spread(self.group, option)[rows][active] for option in options])
        starts = starts[starts < limit]
        if not len(starts):
            return 0
        least = int(starts.min())
        touched = np.zeros(int(starts.max()) - least + access.size, np.bool_)
        touched[(np.unique(starts) if access.size > 16 else starts)[:, None] - least + extent(access)] = True
        return int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little") << least

    @cached_property
    def by_wave(self) -> dict[int, int]:
        return {wave: self._bitset(slice(wave, wave + 1)) for wave in members(self.waves)}


class Footprints:
    def __init__(self, group: Workgroup) -> None:
        self.group = group
        self._known: dict[tuple[Access, int], Footprint] = {}
        self._clashes: dict[tuple[Footprint, Footprint, bool], tuple[int, int, int] | None] = {}

    def of(self, access: Access, waves: int) -> Footprint:
        found = self._known.get((access, waves))
        if found is None:
            found = self._known[access, waves] = Footprint(self.group, access, waves)
        return found

    def clash(self, first: Footprint, second: Footprint, within_wave: bool) -> tuple[int, int, int] | None:
        """A wave of each and a byte that both may touch. The waves differ unless `within_wave`."""
        if not first.bytes & second.bytes:
            return None
        key = first, second, within_wave
        if key not in self._clashes:
            self._clashes[key] = self._clash(first, second, within_wave)
        return self._clashes[key]

    def _clash(self, first: Footprint, second: Footprint, within_wave: bool) -> tuple[int, int, int] | None:
        if first.access.active & second.access.active is FALSE and self._meet_in_one_thread(first, second):
            return None
        if (moved := self._without_common_offset(first, second)) and not self.clash(*moved, within_wave):
            return None
        for (wave, mine), (other, theirs) in product(first.by_wave.items(), second.by_wave.items()):
            if (within_wave or wave != other) and (common := mine & theirs):
                return wave, other, (common & -common).bit_length() - 1
        return None

    def _meet_in_one_thread(self, first: Footprint, second: Footprint) -> bool:
        """Whether both have the same addresses, and each thread its own bytes."""
        whole = first.access._replace(active=TRUE, data=())
        if whole.address.op != "const" or whole != second.access._replace(
            active=TRUE, data=(), mode=whole.mode
        ):
            return False
        waves = first.waves | second.waves
        return self.of(whole, waves).bytes.bit_count() == waves.bit_count() * self.group.lanes * whole.size

    def _without_common_offset(
        self, first: Footprint, second: Footprint
    ) -> tuple[Footprint, Footprint] | None:
        """Adding one unknown number to all addresses does not change which of them meet."""
        (parts, mine), (others, theirs) = linear(first.access.address), linear(second.access.address)
        if not parts or parts != others or any(part.varies for part in parts):
            return None
        if max(mine.hi + first.access.size, theirs.hi + second.access.size) > self.group.launches.lds_bytes:
            return None
        return self.of(first.access._replace(address=mine), first.waves), self.of(
            second.access._replace(address=theirs), second.waves
        )
