"""What LDS holds. Each dword that an instruction writes is one more register, which every gang keeps.

Its value in a thread is always the true content of that thread's bytes, or unknown. That a read sees the last
write before it in the exploration's order rests on the claim that LDS has no race.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.lift.footprints import Footprints, may_be_active, spread
from ldsproof.prove.lift.frame import Frame, as_seen
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.rewrite import in_thread, rebuilt, symbols_in
from ldsproof.prove.lift.state import Access, Gang, State
from ldsproof.prove.lift.terms import Term, call, const, ite, weighted

FIRST_SLOT = 1 << 14
Places = NDArray[np.int64]


def _writer(level: int) -> tuple[Term, Term]:
    return call(Symbol("writer", key=(level, 0), hi=63, ones=63)), call(
        Symbol("writer", key=(level, 1), hi=63, ones=63)
    )


@lru_cache(maxsize=1 << 12)
def _bound(value: Term) -> tuple[int, Term]:
    level = 1 + max((s.value.key[0] for s in symbols_in([value]) if s.value.name == "moved"), default=0)
    return level, in_thread(value, *_writer(level))


def moved(value: Term, wave: Term, lane: Term) -> Term:
    """The value that another thread holds. Who that is stands apart, so that readers share the value."""
    if value.op == "const" or not value.varies:
        return in_thread(value, wave, lane)
    level, body = _bound(value)
    return call(Symbol("moved", key=(level,), hi=value.hi, ones=value.ones), wave, lane, body)


@lru_cache(maxsize=1 << 8)
def _in_threads(level: int, wave: Term, lane: Term) -> dict[Term, Term]:
    """What has been rewritten so far. The items of one dword share nearly all of it."""
    return dict(zip(_writer(level), (wave, lane), strict=True))


def unbound(level: int, body: Term, wave: Term, lane: Term) -> Term:
    """The last argument of a `moved`, in these threads."""
    known = _in_threads(level, wave, lane)
    for node in postorder([body], lambda node: node not in known):
        args = [known[arg] for arg in node.args]
        known[node] = node if tuple(args) == node.args else rebuilt(node, args)
    return known[body]


class _Owners(NamedTuple):
    """For each byte of LDS: its slot or -1, the writer's wave and lane, and its first bit in the dword."""

    slot: Places
    wave: Places
    lane: Places
    bit: Places


class _Source(NamedTuple):
    """Some threads read a slot from this bit on, as these threads have written it."""

    slot: int
    bit: int
    readers: Term
    wave: Term
    lane: Term


class Contents:
    def __init__(self, footprints: Footprints, slots: list[int]) -> None:
        """New slots are added to `slots`."""
        self._footprints, self._group, self._numbers = footprints, footprints.group, slots
        self._slots: dict[Access, int] = {}
        self._places: dict[int, Access] = {}
        self._owners: dict[tuple[int, ...], _Owners] = {}
        self._reads: dict[object, tuple[int, list[list[_Source]]]] = {}
        self._everyone = (1 << self._group.waves) - 1

    def _bytes(self, place: Access) -> int:
        return self._footprints.of(place, self._everyone).bytes

    def _slot(self, place: Access) -> int | None:
        """None unless each of its threads has known bytes of its own."""
        if place not in self._slots:
            threads = int(may_be_active(self._group, place.active, self._everyone).sum())
            if place.address.op != "const" or self._bytes(place).bit_count() != threads * place.size:
                return None
            self._slots[place] = number = FIRST_SLOT + len(self._slots)
            self._places[number] = place
            self._numbers.append(number)
        return self._slots[place]

    def write(self, state: State, access: Access, waves: int, words: Sequence[Term] | None) -> None:
        """Without `words`, the bytes become unknown."""
        active = access.active & self._group.among(waves)
        threads = const(may_be_active(self._group, access.active, waves), 1)
        written: dict[int, Term] = {}
        for n, word in enumerate(words or ()):
            place = Access("write", access.address + 4 * n, threads, min(access.size, 4))
            if (slot := self._slot(place)) is not None:
                written[slot] = word
        touched = self._footprints.of(access, waves).bytes
        for gang in state.gangs:
            frame, held = Frame(self._group, gang.registers), gang.registers
            new = {
                slot: word if active is threads else ite(active, word, as_seen(frame.get(slot), ~active))
                for slot, word in written.items()
            }
            frame.forget(
                tuple(
                    slot
                    for slot in self._places
                    if slot in held and self._bytes(self._places[slot]) & touched
                )
            )
            held |= new

    def _owners_of(self, slots: tuple[int, ...]) -> _Owners:
        if slots not in self._owners:
            owners = _Owners(*np.full((4, self._group.launches.lds_bytes + 1), -1))
            for slot in slots:
                place = self._places[slot]
                waves, lanes = np.nonzero(spread(self._group, place.active))
                starts = spread(self._group, place.address)[waves, lanes]
                for byte in range(place.size):
                    at = starts + byte
                    owners.slot[at], owners.wave[at], owners.lane[at] = slot, waves, lanes
                    owners.bit[at] = 8 * byte
            self._owners[slots] = owners
        return self._owners[slots]

    def read(self, gang: Gang, addresses: Places, bits: int = 8) -> Term:
        """The dword, or the low part of one, whose pieces of so many bits lie at these addresses
        [wave, lane, piece], which count such pieces."""
        held = gang.registers
        known = tuple(sorted(slot for slot in self._places if slot in held and not _is_unknown(held[slot])))
        if (key := (known, addresses.tobytes(), bits)) not in self._reads:
            self._reads[key] = self._runs(known, addresses, bits)
        size, runs = self._reads[key]
        return weighted(((self._run(held, run, size), 1 << size * n) for n, run in enumerate(runs)), 32)

    def _runs(self, slots: tuple[int, ...], addresses: Places, bits: int) -> tuple[int, list[list[_Source]]]:
        """The bits of the longest runs that stay together, and where each comes from."""
        (byte, bit), limit = np.divmod(addresses * bits, 8), self._group.launches.lds_bytes
        owners = _Owners(*(column[np.minimum(byte, limit)] for column in self._owners_of(slots)))
        owners = owners._replace(bit=np.where(owners.slot < 0, 0, owners.bit + bit))
        size = next(size for size in (32, 16, 8, 4, 2) if _is_in_runs(owners, size // bits, bits))
        starts = range(0, addresses.shape[-1], size // bits)
        return size, [[*_sources(_Owners(*(column[..., n] for column in owners)))] for n in starts]

    def _run(self, held: dict[int, Term], sources: list[_Source], bits: int) -> Term:
        value: Term | None = None
        for slot, first, readers, wave, lane in sources:
            if slot < 0:
                part = self._group.unknown("unwritten", 3, ones=(1 << bits) - 1)
            else:
                part = moved(held[slot] >> first & (1 << bits) - 1, wave, lane)
            value = part if value is None else ite(readers, part, value)
        assert value
        return value


def _is_unknown(value: Term) -> bool:
    return value.op == "call" and value.value.name in ("unknown", "carried")


def _is_in_runs(owners: _Owners, count: int, bits: int) -> bool:
    """Whether each `count` pieces come from one thread's dword, in their order."""
    if owners.slot.shape[-1] % count:
        return False
    slot, wave, lane, bit = (column.reshape(-1, count) for column in owners)
    alike = all((column == column[:, :1]).all() for column in (slot, wave, lane))
    return alike and bool(((bit - bit[:, :1] == np.arange(count) * bits) | (slot < 0)).all())


def _sources(owners: _Owners) -> Iterator[_Source]:
    for slot, bit in sorted(set(zip(owners.slot.ravel().tolist(), owners.bit.ravel().tolist(), strict=True))):
        here = (owners.slot == slot) & (owners.bit == bit)
        wave, lane = (const(np.where(here, column, column[here][0])) for column in (owners.wave, owners.lane))
        yield _Source(slot, bit, const(here, 1), wave, lane)
