"""The claims on a GEMM's data: each element of D is stored once, and is the sum over each k below K once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldsproof.model.rounding import round_up
from ldsproof.prove.kernel.clamps import of_each_source
from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.doubles import element_in
from ldsproof.prove.kernel.doubts import Doubt, Evidence
from ldsproof.prove.kernel.idle import storing_threads
from ldsproof.prove.kernel.matrices import Matrix, Place
from ldsproof.prove.kernel.operands import Operands
from ldsproof.prove.kernel.origins import (
    Axis,
    Table,
    Unfollowed,
    is_call,
)
from ldsproof.prove.kernel.results import Results
from ldsproof.prove.kernel.shares import share_of
from ldsproof.prove.kernel.sums import ANY_K, Sums, in_each_thread
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.guards import Guard, assuming
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.records import Ended, Stored, Trace
from ldsproof.prove.lift.rewrite import all_of, in_thread
from ldsproof.prove.lift.state import members
from ldsproof.prove.lift.terms import FALSE, TRUE, ZERO, Term, const, eq, ite, resize, ult


class _Cells(NamedTuple):
    """The elements of the workgroup's tile that a store covers, by [wave, lane, element]."""

    rows: Table
    columns: Table
    threads: NDArray[np.bool_]  # those that take part


class _End(NamedTuple):
    wave: int
    guard: Guard
    stores: dict[int, Term]


def doubts(evidence: Evidence, trace: Trace) -> Iterator[Doubt]:
    argument = None
    try:
        argument = _Argument(evidence, trace)
        argument.make()
    except Unfollowed as reason:
        where = f" ({evidence.at(argument.sums.at)})" if argument and argument.sums.at else ""
        yield Doubt(frozenset(), (), f"{reason}{where}")
    else:
        yield from argument.demands.doubts()


class _Argument:
    def __init__(self, evidence: Evidence, trace: Trace) -> None:
        self.evidence, self.trace, self.group, self.demands = (
            evidence,
            trace,
            evidence.group,
            Demands(evidence),
        )
        regions = {region.role: region for region in self.group.launches.regions if region.role}
        self.share = share_of(self.group, regions["D"])
        self.tensors = {
            role: Matrix(self.group, region, self.share.batch) for role, region in regions.items()
        }
        self.results = Results(self.demands, self.tensors, self.share)
        self.operands = Operands(self.demands, self.results.multiplied)
        self.sums = Sums(self.demands, self.operands, trace)
        self._has_k: Term | None = None  # one rule for all stores
        self._origins: list[Term] = []
        self._cells: dict[int, _Cells] = {}

    def make(self) -> None:
        if self.sums.depth.hi > ANY_K.hi:
            raise Unfollowed("so large a K is not followed")
        if not self.evidence.oracle.limits_all_turns:
            raise Unfollowed("a loop is not seen to end")
        ends = [
            _End(wave, end.guard, dict(self._made(in_thread(end.stores, const(wave), None), end.guard)))
            for end in self.evidence.all(Ended)
            for wave in members(end.waves)
        ]
        if not self._origins:
            raise Unfollowed("nothing is stored")
        height, width = (
            max(int(cells[n].max(initial=0)) for cells in self._cells.values()) + 1 for n in (0, 1)
        )
        self._tile_is_stored_once(ends, height, width)
        self._tiles_cover_all(height, width)

    def _made(self, stores: Term, guard: Guard) -> Iterator[tuple[int, Term]]:
        """The serial of each store that a wave may have made, and when it has."""
        reached = defaultdict[Term, Term](lambda: FALSE, {stores: TRUE})
        for node in reversed([*postorder([stores], lambda node: node.width > 1)]):
            if assuming(guard, when := reached[node]) is None or node is ZERO:
                continue
            if node.op == "ite":
                for test, side in zip((node.args[0], ~node.args[0]), node.args[1:], strict=True):
                    reached[side] |= when & test
            elif is_call(node, "stored"):
                if (serial := node.value.serial) not in self._cells:
                    self._cells[serial] = self._store(self.trace.stores[serial])
                reached[node.args[0]] |= when
                yield serial, when
            else:
                raise Unfollowed("a loop stores")

    def _store(self, store: Stored) -> _Cells:
        """Demands that a thread stores an element if D has it, and that this is its whole sum."""
        (guard, at, _, reach, words, _), result, self.sums.at = store, self.tensors["D"], store.at
        threads = storing_threads(self.demands, store)
        if not threads.any():
            nothing = np.zeros((*threads.shape, 0), np.int64)
            return _Cells(nothing, nothing, threads)
        # Threads that never store stand in for one that does, so that what they hold has no say.
        wave, lane = (
            const(np.where(threads, index, index[threads][0]))
            for index in (spread(self.group, self.group.wave), spread(self.group, self.group.lane))
        )
        seen = partial(in_thread, wave=wave, lane=lane)
        reach = reach._replace(
            address=seen(reach.address), active=seen(reach.active), room=reach.room and seen(reach.room)
        )
        words = tuple(map(seen, words))
        size, places = result.region.element_bytes, []
        if not words or reach.size.lo < size:
            raise Unfollowed("global memory is written by other means than plain stores")
        for byte in range(0, reach.size.lo, size):
            address, value = reach.address + byte, element_in(words, byte, size)
            place, is_stored = (
                result.place_of(address),
                reach.has(round_up(byte + size, reach.unit)),
            )
            is_right = ite(
                all_of(result.has(place)),
                is_stored & eq(address - result.address_of(place), 0),
                ~is_stored,
            )
            self.demands.never(guard, ~is_right, at, "may not store just the elements that D has")
            self._is_own_sum(self.results.sum_in(value, place, store, is_stored), place, store, is_stored)
            self._origins = self._origins or [axis.origin for axis in place]
            places.append(
                [
                    self.demands.from_origin(*pair, guard, at).table
                    for pair in zip(place, self._origins, strict=True)
                ]
            )
        rows, columns = np.moveaxis(np.array(places), (0, 1), (-1, 0))
        cells = _Cells(rows, columns, threads)
        if min(cells.rows.min(), cells.columns.min()) < 0:
            raise Unfollowed("a store lies before the corner of its tile")
        return cells

    def _is_own_sum(self, value: Term, place: Place, store: Stored, is_stored: Term) -> None:
        def is_own(source: Term) -> Term:
            is_whole, found = self._is_whole(store, source), self.sums.of(source).place or ()
            held = (self.operands.row_at(role, axis.term) for role, axis in zip("AB", found, strict=False))
            return is_whole & all_of(eq(mine.term - row, 0) for mine, row in zip(place, held, strict=False))

        fault = is_stored & ~of_each_source(value, is_own)
        self.demands.never(store.guard, fault, store.at, "may store a sum in the place of another")

    def _is_whole(self, store: Stored, value: Term) -> Term:
        """When a sum is. Unless it is empty, that is demanded here, of all threads at once."""
        found, depth = self.sums.of(value), self.sums.depth
        self.sums.at = store.at
        self._has_k = self._has_k or self.share.has(ANY_K, found.total)
        fault = ult(resize(ANY_K, 64), depth) & ~eq(found.total, resize(self._has_k, 32))
        for each in in_each_thread(fault) if found.place else ():
            self.demands.never(
                store.guard, each, store.at, "may store a sum that has some k twice or not at all"
            )
        return TRUE if found.place else ~fault

    def _counts(self, end: _End, height: int, width: int) -> dict[Term, Table]:
        """How often a wave stores each element, by the condition under which it does."""
        counts = defaultdict[Term, Table](lambda: np.zeros((height, width), np.int64))
        for serial, when in end.stores.items():
            rows, columns, threads = (table[end.wave] for table in self._cells[serial])
            np.add.at(counts[when], (rows[threads], columns[threads]), 1)
        return counts or {TRUE: counts[TRUE]}

    def _tile_is_stored_once(self, ends: list[_End], height: int, width: int) -> None:
        """Each element belongs to one wave, which stores it once on each path, unless D lacks it."""
        counts = [self._counts(end, height, width) for end in ends]
        owned = np.zeros((self.group.waves, height, width), bool)
        for end, count in zip(ends, counts, strict=True):
            owned[end.wave] |= sum(count.values()) > 0
        if (owned.sum(axis=0) > 1).any():
            raise Unfollowed("several waves may store one element")
        if not owned.any(axis=0).all():
            raise Unfollowed("the waves do not share out a whole tile")
        for end, count in zip(ends, counts, strict=True):
            by_cell = np.stack([*count.values()], axis=-1)
            for times in np.unique(by_cell[owned[end.wave]], axis=0):
                total = sum((resize(when, 32) * int(n) for when, n in zip(count, times, strict=True)), ZERO)
                for corner in _corners((by_cell == times).all(axis=-1) & owned[end.wave]):
                    place = [
                        Axis(origin, np.array([[n]])) for origin, n in zip(self._origins, corner, strict=True)
                    ]
                    fault = ~eq(total, 1) & all_of(self.tensors["D"].has((place[0], place[1])))
                    self.demands.never(
                        end.guard, fault, self.sums.at, "may leave an element out, or store it twice"
                    )

    def _tiles_cover_all(self, height: int, width: int) -> None:
        """Each origin of the tile is a coordinate times its size, and there is no other but the batch."""
        result = self.tensors["D"]
        unused = [each for each in self.group.launches.coordinates if each != self.share.axis]
        for origin, size, extent in zip(self._origins, (height, width), result.extents, strict=True):
            axis = next((each for each in unused if origin is each.number * size), None)
            if axis:
                unused.remove(axis)
            elif origin is not ZERO:
                raise Unfollowed("the tiles are not seen to go by the workgroups' numbers")
            reached = resize(axis.total, 64) * size if axis else const(size, 64)
            self.demands.never(
                frozenset(),
                ult(reached, extent) | ult(const(1 << 31, 64), reached),
                self.sums.at,
                "may not be reached by enough workgroups",
            )
        for axis in unused:
            self.demands.never(
                frozenset(),
                ~eq(axis.total, 1),
                self.sums.at,
                "may be run by two workgroups for one tile",
            )


def _corners(cells: np.ndarray) -> Iterator[tuple[int, int]]:
    """Those with no other above or to the left: if D lacks these, it lacks all."""
    leftmost = cells.shape[1]
    for row in np.flatnonzero(cells.any(axis=1)).tolist():
        if (column := int(cells[row].argmax())) < leftmost:
            leftmost = column
            yield row, column
