"""What one turn of a loop hands to the next: terms of earlier turns, and accesses that are still open."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.rewrite import rewritten, symbols_in
from ldsproof.prove.lift.state import Done, State, Transfer, conditions, queue_of
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, apply, call, eq, ite, linear, resize, ult

_PREVIOUS, _SOME = -1, -2  # end the keys of symbols that stand for values of earlier turns
_EXACT_ROUNDS = 5

Shelf = tuple[int, str]  # a gang's position and one of its queues, or which half of `done` and ""


class Turn:
    """Any one turn of a loop. Symbols with its serial or a later one have a new value in each turn."""

    def __init__(self, group: Workgroup) -> None:
        self.group, self.serial = group, group.serial()
        self.number = call(Symbol("turn", self.serial, hi=group.most_turns), width=64)
        self.is_first = eq(self.number, 0)
        self._some = call(Symbol("turn", self.serial, (self.serial, _SOME), hi=group.most_turns), width=64)
        self._implied: dict[Term, Term] = {}  # conditions share their parts

    def symbol(self, key: tuple[int, ...], varies: int, width: int = 32, ones: int = -1) -> Term:
        return call(Symbol("carried", self.serial, key, ones=ones), *self.group.indices(varies), width=width)

    def precedes(self, term: Term) -> bool:
        return term.newest < self.serial

    def decides(self, term: Term) -> bool:
        """Whether the number of the turn is all that a term has from the loop."""
        return all(symbol is self.number for symbol in symbols_in([term], self.serial - 1))

    def implied(self, condition: Term) -> Term:
        """A consequence of a condition that the number of the turn decides."""
        if condition not in self._implied:
            self._implied[condition] = self._consequence(condition)
        return self._implied[condition]

    def _consequence(self, condition: Term) -> Term:
        if self.decides(condition):
            return condition
        if condition.op != "ite":
            return TRUE
        test, then, otherwise = condition.args
        then, otherwise = self.implied(then), self.implied(otherwise)
        if self.decides(test):
            return ite(test, then, otherwise)
        return (then if condition.atoms else then & self.implied(test)) | otherwise

    def _renamed(self, term: Term, number: Term, mark: int) -> Term:
        def rename(node: Term, args: list[Term]) -> Term | None:
            if node.op != "call" or node.value.serial < self.serial:
                return None
            if node is self.number:
                return number
            key = (node.value.serial, *node.value.key, self.serial, mark)
            return call(node.value._replace(serial=self.serial, key=key), *args, width=node.width)

        return rewritten(term, lambda node: node.newest >= self.serial, rename)

    def previous(self, term: Term) -> Term:
        """A term of this turn, as the next one sees it."""
        return self._renamed(term, self.number - 1, _PREVIOUS)

    def some_earlier(self, term: Term) -> Term:
        return self._renamed(term, self._some, _SOME)

    def is_of_some_earlier(self, terms: list[Term]) -> bool:
        return any(s.value.key[-2:] == (self.serial, _SOME) for s in symbols_in(terms, self.serial - 1))

    @property
    def has_earlier(self) -> Term:
        return ult(self._some, self.number)


def crossings(turn: Term, condition: Term) -> Iterator[Term]:
    """The turns at which the two sides of a comparison meet, if one side moves in equal steps."""
    for node in postorder([condition], lambda node: node.width == 1 and node.newest >= turn.newest):
        if node.op in ("eq", "ult"):
            counter, gap = resize(turn, node.args[0].width), node.args[0] - node.args[1]
            step = linear(gap)[0].get(counter, 0)
            if step and (rest := gap - counter * step).newest < turn.newest:
                meeting = resize(apply("div", rest * (-1 if step > 0 else 1), abs(step)), 64)
                yield from (meeting, meeting + 1)


def _shelves(state: State) -> dict[Shelf, Done]:
    shelves = {
        (n, name): conditions(gang.aged(name)) for n, gang in enumerate(state.gangs) for name in gang.queues
    }
    return {
        shelf: found
        for shelf, found in {**shelves, (0, ""): state.done[0], (1, ""): state.done[1]}.items()
        if found
    }


def _terms(transfer: Transfer) -> list[Term]:
    access = transfer.access
    return [access.address, access.active, *access.data] if access else []


def _mapped(transfer: Transfer, function: Callable[[Term], Term]) -> Transfer:
    if not (access := transfer.access):
        return transfer
    address, active, *data = map(function, _terms(transfer))
    return transfer._replace(access=access._replace(address=address, active=active, data=tuple(data)))


class Carried:
    """The transfers that are open at a loop's header.

    At first each is kept with the turn that issued it and the path on which it did. If that does not settle,
    an access stands for those of all earlier turns, and a pending transfer for all older ones like it.
    """

    def __init__(self, turn: Turn, entry: State, has_barrier: bool) -> None:
        self._turn, self._entry = turn, entry
        self._first = self._open = _shelves(entry)
        self._exact_rounds = _EXACT_ROUNDS if has_barrier else 0

    def state(self) -> State:
        state = replace(self._entry.copy(), done=(self._open.get((0, ""), {}), self._open.get((1, ""), {})))
        for n, gang in enumerate(state.gangs):
            gang.queues = {
                name: queue_of(found) for (at, name), found in self._open.items() if name and at == n
            }
            gang.clocks = dict.fromkeys(gang.queues, 0)
        return state

    def weaken(self, back: State) -> bool:
        old, handed = self._open, _shelves(back)
        if self._covers(handed):
            return False
        self._exact_rounds -= 1
        self._open = self._exactly(handed) if self._exact_rounds >= 0 else self._roughly(handed)
        return self._open != old

    def _covers(self, handed: dict[Shelf, Done]) -> bool:
        """The usual case: the same transfers, with nothing of the turn in them."""
        return all(
            (old := self._open.get(shelf, {}).get(transfer)) in (TRUE, when)
            and all(map(self._turn.precedes, [old or TRUE, *_terms(transfer)]))
            for shelf, found in handed.items()
            for transfer, when in found.items()
        )

    def _exactly(self, handed: dict[Shelf, Done]) -> dict[Shelf, Done]:
        turn, result = self._turn, {}
        for shelf in self._first | handed:
            first = self._first.get(shelf, {})
            later = conditions(
                _mapped(transfer, turn.previous)._replace(when=turn.previous(when))
                for transfer, when in handed.get(shelf, {}).items()
            )
            result[shelf] = {
                transfer: ite(turn.is_first, first.get(transfer, FALSE), later.get(transfer, FALSE))
                for transfer in first | later
            }
        return result

    def _roughly(self, handed: dict[Shelf, Done]) -> dict[Shelf, Done]:
        turn, result = self._turn, {shelf: dict(found) for shelf, found in self._open.items()}
        for shelf, found in handed.items():
            kept = result.setdefault(shelf, {})
            for transfer, when in found.items():
                if all(map(turn.precedes, _terms(transfer))):
                    when = when if turn.precedes(when) else TRUE
                else:
                    when = turn.has_earlier
                    if not turn.is_of_some_earlier(_terms(transfer)):
                        transfer = _mapped(transfer, turn.some_earlier)
                younger = (transfer._replace(stamp=stamp) for stamp in range(transfer.stamp, 1))
                if not any(kept.get(other) in (TRUE, when) for other in younger):
                    kept[transfer] = TRUE if transfer in kept else when
        return result
