"""A workgroup's LDS: its contents, its bounds, and races by happens-before.

An access is *complete* once its wave has waited for its counter. It happens before an access of

- the same wave, if it is complete or both are in one in-order queue;
- another wave, if it was complete when its wave signalled a barrier that the other has since passed.

Two accesses of the same byte, not both reads, race unless one happens before the other. The rule
never asks which of them the emulator ran first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ldsproof.emulator.findings import Finding
from ldsproof.emulator.formats import Array
from ldsproof.emulator.memory import WIDEST_ACCESS_BYTES, Bytes
from ldsproof.emulator.tags import UNWRITTEN
from ldsproof.emulator.words import Payload

if TYPE_CHECKING:
    from ldsproof.emulator.gang import Gang, Transfer
    from ldsproof.emulator.trace import Trace

# Hardware drops a write beyond the allocation and reads 0 there. Triton (0x7fffffff) and TensileLite
# (0xf00000, 0x80000000) switch lanes off that way, at addresses that no slip of a formula reaches.
_PARKING = range(0xF0_0000, 0x8010_0000)
_GARBAGE = 0x7F  # large or NaN in every float format


@dataclass(eq=False)
class Pattern:
    """The bytes that one instruction touches: `size` from each active one of `addresses` [wave, lane]."""

    waves: Array
    addresses: Array
    active: Array
    size: int
    strays: Array | None  # addresses beyond the allocation, whose lanes are not active; -1 elsewhere
    has_lanes: bool
    _shared: dict[Pattern, list[tuple[int, int, int]]] = field(default_factory=dict)

    def _bitset(self, starts: Array) -> int:
        touched = np.zeros(int(starts.max(initial=0)) + self.size, np.bool_)
        touched[starts[:, None] + np.arange(self.size)] = True
        return int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")

    @cached_property
    def bytes(self) -> int:
        """A set of byte addresses, as the bits of an integer."""
        return self._bitset(self.addresses[self.active])

    @cached_property
    def span(self) -> range:
        """From its first byte to its last."""
        return range((self.bytes & -self.bytes).bit_length() - 1, self.bytes.bit_length())

    @cached_property
    def bytes_by_wave(self) -> dict[int, int]:
        rows = zip(self.waves.tolist(), self.addresses, self.active, strict=True)
        return {wave: self._bitset(addresses[active]) for wave, addresses, active in rows}

    @cached_property
    def overlaps_itself(self) -> bool:
        return self.bytes.bit_count() < self.size * int(self.active.sum())

    def shared_with(self, other: Pattern) -> list[tuple[int, int, int]]:
        """(wave here, wave there, the bytes that both touch) for each such pair of waves."""
        if other not in self._shared:
            self._shared[other] = [
                (wave, other_wave, common)
                for wave, mine in self.bytes_by_wave.items()
                for other_wave, theirs in other.bytes_by_wave.items()
                if (common := mine & theirs)
            ]
        return self._shared[other]

    def lane(self, column: int) -> int | None:
        """A TDM copy is cut into pieces, which are not lanes."""
        return column if self.has_lanes else None

    def lane_at(self, wave: int, byte: int) -> int | None:
        row = self.waves.tolist().index(wave)
        distance = byte - self.addresses[row]
        return self.lane(int(np.argmax(self.active[row] & (distance >= 0) & (distance < self.size))))


@dataclass
class Traffic:
    """The address patterns of a launch, and how often each DS instruction (line, name) used each."""

    patterns: dict[tuple[bytes, bytes, bytes, int], Pattern] = field(default_factory=dict)
    uses: Counter[tuple[int, str, Pattern]] = field(default_factory=Counter)


class _Open:
    """The reads, or the writes, that do not yet happen before everything to come."""

    def __init__(self) -> None:
        # A repeat completes no sooner than the access that it repeats, and so stands in for it.
        self.accesses: dict[tuple[Pattern, str], Transfer] = {}
        self._bytes = 0

    def add(self, pattern: Pattern, transfer: Transfer) -> None:
        self.accesses[pattern, transfer.queue] = transfer
        self._bytes |= pattern.bytes

    def close(self, barriers_passed: int) -> None:
        accesses, self.accesses, self._bytes = self.accesses, {}, 0
        for (pattern, _), transfer in accesses.items():
            moments = map(transfer.completed.get, pattern.waves.tolist())
            if any(moment is None or moment.signalled >= barriers_passed for moment in moments):
                self.add(pattern, transfer)

    def racing(self, gang: Gang, pattern: Pattern, queue: str) -> list[_Race]:
        if not self._bytes & pattern.bytes:
            return []
        races, start, stop = [], pattern.span.start, pattern.span.stop
        for (other, other_queue), transfer in self.accesses.items():
            if other.span.stop <= start or other.span.start >= stop:  # far quicker than comparing the sets
                continue
            in_order = queue == other_queue != "async"
            for wave, other_wave, common in pattern.shared_with(other) if other.bytes & pattern.bytes else ():
                completed = transfer.completed.get(other_wave)
                if wave == other_wave and (in_order or completed):
                    continue
                if completed is None or not gang.follows(other_wave, completed):
                    here, there = _Party(gang.line, pattern, wave), _Party(transfer.line, other, other_wave)
                    in_step = other_wave in gang.wave_list or gang.follows(other_wave, transfer.issued)
                    races.append(_Race(here, there, common, transfer, completed is None, in_step))
        return races


@dataclass(frozen=True)
class _Party:
    line: int
    pattern: Pattern
    wave: int


@dataclass(frozen=True)
class _Race:
    later: _Party
    earlier: _Party
    common: int
    transfer: Transfer
    in_flight: bool
    in_step: bool  # whether the emulator ran the two in the order that the code gives them

    def finding(self, subject: _Party, verb: str, where: Callable[[int], str]) -> Finding:
        other = self.earlier if subject is self.later else self.later
        byte, first = (self.common & -self.common).bit_length() - 1, where(self.earlier.line)
        cause = f"no barrier follows the wait for {first}"
        if self.in_flight:
            cause = f"wave {self.earlier.wave} has not waited on {self.transfer.counter} for {first}"
        rival = f"wave {other.wave} may be writing it at {where(other.line)}"
        message, lane = (
            f"{verb} LDS byte {byte} while {rival}: {cause}",
            subject.pattern.lane_at(subject.wave, byte),
        )
        return Finding("ordering", subject.line, subject.wave, lane, message, None, other.line, self.in_step)


Watcher = Callable[["Lds", Pattern], None]


class Lds(Bytes):
    def __init__(
        self, size: int, tags_per_byte: int, traffic: Traffic, after_write: Watcher | None = None
    ) -> None:
        room = size + WIDEST_ACCESS_BYTES
        super().__init__(
            np.full(room, _GARBAGE, np.uint8), np.full(room * tags_per_byte, UNWRITTEN, np.int32)
        )
        self.size, self.traffic, self._after_write = size, traffic, after_write
        self._reads, self._writes, self._updates = _Open(), _Open(), _Open()
        self.trace: Trace | None = None

    def pattern(self, waves: Array, addresses: Array, active: Array | None, size: int) -> Pattern:
        """The pattern of an access: the same object each time. A copy without lanes has no `active`."""
        has_lanes = active is not None
        active = np.ones(addresses.shape, np.bool_) if active is None else active
        key = (waves.tobytes(), addresses.tobytes(), active.tobytes(), size)
        if key not in self.traffic.patterns:
            inside = addresses <= self.size - size
            excused = inside | ~active | (addresses >= _PARKING.start) & (addresses < _PARKING.stop)
            strays = None if excused.all() else np.where(excused, -1, addresses)
            self.traffic.patterns[key] = Pattern(
                waves, addresses * inside, active & inside, size, strays, has_lanes
            )
        if self.trace:
            self.trace.current.patterns.append(self.traffic.patterns[key])
        return self.traffic.patterns[key]

    def _report_strays(self, gang: Gang, pattern: Pattern) -> None:
        if pattern.strays is not None:
            row, column = np.argwhere(pattern.strays >= 0)[0].tolist()
            start = int(pattern.strays[row, column])
            message = (
                f"touches LDS bytes {start} to {start + pattern.size - 1}; the workgroup has {self.size}"
            )
            gang.log.report(
                Finding("bounds", gang.line, int(pattern.waves[row]), pattern.lane(column), message)
            )

    def read(self, gang: Gang, pattern: Pattern, transfer: Transfer) -> Payload:
        for accesses in (self._writes, self._updates):
            for race in accesses.racing(gang, pattern, transfer.queue):
                gang.log.report(race.finding(race.later, "reads", gang.log.where))
        self._reads.add(pattern, transfer)
        return self._contents(gang, pattern)

    def begin_update(self, gang: Gang, pattern: Pattern, transfer: Transfer) -> None:
        """An atomic races with reads and writes, but not with another atomic."""
        for race in self._reads.racing(gang, pattern, transfer.queue):
            gang.log.report(race.finding(race.earlier, "reads", gang.log.where))
        for race in self._writes.racing(gang, pattern, transfer.queue):
            gang.log.report(race.finding(race.later, "updates", gang.log.where))
        self._updates.add(pattern, transfer)
        self.scatter(pattern.addresses, self._contents(gang, pattern), pattern.active)

    def _contents(self, gang: Gang, pattern: Pattern) -> Payload:
        payload = self.gather(pattern.addresses, pattern.size)
        if not pattern.active.all():
            payload.data[~pattern.active] = payload.tags[~pattern.active] = 0
        self._report_strays(gang, pattern)
        if (unwritten := payload.tags == UNWRITTEN).any():
            line, each = gang.line, self.tags_per_byte

            def explain(row: int, lane: int) -> Finding:
                byte = pattern.addresses[row, lane] + np.argmax(unwritten[row, lane]) // each
                message = f"reads LDS byte {byte}, which nothing has written"
                return Finding("coverage", line, int(pattern.waves[row]), pattern.lane(lane), message)

            np.copyto(payload.tags, gang.log.defer(pattern.active.shape, explain)[..., None], where=unwritten)
        return payload

    def write(self, gang: Gang, pattern: Pattern, payload: Payload, transfer: Transfer) -> None:
        """Unordered writes of the same contents are harmless. Different ones poison the bytes."""
        self._report_strays(gang, pattern)
        for race in self._reads.racing(gang, pattern, transfer.queue):
            gang.log.report(race.finding(race.earlier, "reads", gang.log.where))
        for race in self._updates.racing(gang, pattern, transfer.queue):
            gang.log.report(race.finding(race.earlier, "updates", gang.log.where))
        rivals = self._writes.racing(gang, pattern, transfer.queue)
        before = self.gather(pattern.addresses, pattern.size) if rivals else payload
        self._writes.add(pattern, transfer)
        self.scatter(pattern.addresses, payload, None if pattern.active.all() else pattern.active)
        if self._after_write:
            self._after_write(self, pattern)
        for race in rivals:
            contested = np.frombuffer(race.common.to_bytes(len(self.data) // 8 + 1, "little"), np.uint8)
            spots = self._differing(pattern, before, payload)
            spots = spots[np.unpackbits(contested, bitorder="little")[spots] > 0]
            self._poison(gang, spots, race.finding(race.later, "writes", gang.log.where))
        if pattern.overlaps_itself:
            spots = self._differing(pattern, self.gather(pattern.addresses, pattern.size), payload)
            for byte in spots[:1].tolist():
                self._poison(gang, spots, self._collision(gang, pattern, byte))

    @staticmethod
    def _collision(gang: Gang, pattern: Pattern, byte: int) -> Finding:
        """Two lanes of one instruction write different things. If their waves differ too, they race."""
        wave, *others = (wave for wave, touched in pattern.bytes_by_wave.items() if touched >> byte & 1)
        line, lane = gang.line, pattern.lane_at(wave, byte)
        if others:
            message = f"writes LDS byte {byte} while wave {others[0]} may be writing something else there"
            return Finding("ordering", line, wave, lane, message, None, line, may_be_address=True)
        message = f"writes LDS byte {byte}, where another lane of this instruction puts something else"
        return Finding("coverage", line, wave, lane, message)

    def close(self, barriers_passed: int) -> None:
        """Forget what happens before all waves, now that each has passed so many barriers."""
        for accesses in (self._reads, self._writes, self._updates):
            accesses.close(barriers_passed)

    def _differing(self, pattern: Pattern, first: Payload, second: Payload) -> Array:
        """The addresses of the bytes in which two payloads differ."""
        tags = (first.tags != second.tags).reshape(*first.data.shape, -1).any(axis=-1)
        differs = (tags | (first.data != second.data)) & pattern.active[..., None]
        spots: Array = (pattern.addresses[..., None] + np.arange(pattern.size))[differs]
        return spots

    def _poison(self, gang: Gang, spots: Array, finding: Finding) -> None:
        self.tags_by_cell[spots] = gang.log.defer((1,), lambda _: finding)
