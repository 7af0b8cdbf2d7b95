"""What an exploration leaves to be judged. A suspect is a fault only if some launch meets its conditions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ldsproof.prove.lift.guards import Guard
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.reach import Reach
from ldsproof.prove.lift.state import Transfer
from ldsproof.prove.lift.terms import Term


class Race(NamedTuple):
    """Nothing orders two accesses, and their bytes may meet."""

    guard: Guard
    earlier: Transfer
    later: Transfer
    in_flight: bool  # whether the earlier one has not been waited for
    within_wave: bool  # whether they are unordered in one wave too


class EarlyUse(NamedTuple):
    """Statement `at` touches a register that a load has yet to fill."""

    guard: Guard
    load: Transfer
    at: int
    register: int


class Unmet(NamedTuple):
    """Some waves misuse the barrier at statement `at`."""

    guard: Guard
    at: int
    problem: str


class Use(NamedTuple):
    """An LDS access, for the claims that look at one at a time."""

    guard: Guard
    transfer: Transfer


class Touch(NamedTuple):
    """An access to global memory."""

    guard: Guard
    at: int
    waves: int
    reach: Reach


class Turned(NamedTuple):
    """Some waves went from the end of one block to the start of another. The entry comes from -1."""

    guard: Guard
    edge: tuple[int, int]


class Stuck(NamedTuple):
    """A path reaches a statement that is not modelled, and is not followed further."""

    guard: Guard
    at: int
    cause: str


class Product(NamedTuple):
    """A matrix instruction, with the registers of its two sources and of their scales."""

    guard: Guard
    at: int
    operands: tuple[tuple[Term, ...], ...]


class Stored(NamedTuple):
    """Anything that writes global memory. Only a plain store, and one that `adds` an f32, have `words`."""

    guard: Guard
    at: int
    waves: int
    reach: Reach
    words: tuple[Term, ...]
    adds: bool  # atomically, for the whole device


class Ended(NamedTuple):
    guard: Guard
    waves: int
    stores: Term


class Recurrence(NamedTuple):
    """A register's value before the turns, and after turn `turn` in terms of that before it."""

    turn: Term
    first: Term
    then: Term
    guard: Guard


Record = Ended | Race | EarlyUse | Unmet | Use | Touch | Turned | Stuck


@dataclass
class Trace:
    records: list[Record] = field(default_factory=list)
    # By each loop's symbol for its turn: what held at the end of every earlier turn, in terms of that symbol.
    continued: dict[Term, Term] = field(default_factory=dict)
    entered: dict[Term, Guard] = field(default_factory=dict)  # likewise, what held before the loop
    products: dict[int, Product] = field(default_factory=dict)  # these by the serials of their symbols
    stores: dict[int, Stored] = field(default_factory=dict)
    recurrences: dict[Symbol, Recurrence] = field(default_factory=dict)
    is_exact: bool = True  # whether no loop was summed up

    def forget_loops(self, serial: int) -> None:
        """Those met since, on paths that are about to be run again."""
        for turn in [turn for turn in self.continued if turn.newest > serial]:
            del self.continued[turn], self.entered[turn]
