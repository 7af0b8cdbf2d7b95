"""Guesses what holds at a loop's header in every turn, and weakens the guess until a turn preserves it.

With `t` the number of the turn, a register is the first of these that the turn bears out:

    the same          4096
    affine            K - 64 * t
    with a jump       p + 64 * t - (j < t ? K : 0)
    delayed           t == 0 ? first : f(t - 1)
    anything          a symbol, which stays uniform if the values are, and is shared by equal registers
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ldsproof.prove.lift.arithmetic import high as upper
from ldsproof.prove.lift.arithmetic import wide
from ldsproof.prove.lift.carried import Carried, Turn
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.guards import simplified
from ldsproof.prove.lift.jumps import gathered, summed
from ldsproof.prove.lift.lanes import Dropout
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.ranges import alignment
from ldsproof.prove.lift.records import Recurrence
from ldsproof.prove.lift.state import State
from ldsproof.prove.lift.terms import Term, const, ite, join, resize

Slot = tuple[int, int]  # a gang's position, and a register
_MOST_GUESSES = 6


@dataclass(frozen=True)
class _Exact:
    value: Term
    then: Term  # the value one turn later
    guesses: int = 0


@dataclass(frozen=True)
class _Loose:
    """`base` plus a symbol. Registers with equal records share the symbol."""

    base: Term
    varies: int
    ones: int
    kin: int  # tells apart registers that have been seen to differ


def value_at(group: Workgroup, state: State, slot: Slot) -> Term:
    return Frame(group, state.gangs[slot[0]].registers).get(slot[1])


class Invariant:
    """Covers the turns from `entry` on. `before` is one turn earlier, and only suggests the steps."""

    def __init__(
        self,
        group: Workgroup,
        before: State,
        entry: State,
        slots: list[Slot],
        first_serial: int,
        has_barrier: bool,
    ) -> None:
        self.group, self.entry = group, entry
        self._starts = {slot: value_at(group, entry, slot) for slot in slots}
        olds = {slot: value_at(group, before, slot) for slot in slots}
        self.turn = Turn(group)
        self._kins: dict[object, int] = {}
        self._carried = Carried(self.turn, entry, has_barrier)
        self._runner = next(n for n, gang in enumerate(entry.gangs) if gang is entry.running)
        self._dropout = Dropout(self.turn, *(self._frame(state) for state in (before, entry)))
        self._forms: dict[Slot, _Exact | _Loose] = {}
        self._lows: dict[Slot, Slot] = {}  # by the upper word of each pointer
        for slot, start in self._starts.items():
            if start.newest > first_serial:
                self._forms[slot] = self._loose(start, olds[slot], start)
            else:
                self._forms[slot] = self._affine(
                    start, start - olds[slot] if start.width > 1 else const(0, 1)
                )

        for slot in self._starts:
            self._guess_pair(slot, (slot[0], slot[1] + 1), olds, first_serial)

    def _guess_pair(self, low: Slot, high: Slot, olds: dict[Slot, Term], first_serial: int) -> None:
        """A pointer steps in 64 bits, so its upper word is not affine by itself."""
        starts = self._starts
        if (
            high not in starts
            or starts[low].width != 32
            or starts[high].width != 32
            or starts[low] is olds[low]
        ):
            return
        start = join(starts[low], starts[high])
        is_early = starts[high] is olds[high] and starts[high].name == "pointer"  # no carry could come yet
        if (start.op != "join" or is_early) and starts[high].op != "const" and start.newest <= first_serial:
            step = wide(starts[low] - olds[low]) if is_early else start - join(olds[low], olds[high])
            pair = self._affine(start, step)
            self._forms[high], self._lows[high] = _Exact(upper(pair.value), upper(pair.then)), low

    def _with_jump(self, start: Term, step: Term, guesses: int) -> _Exact | None:
        if start.width == 1 or not (steps := summed(step, self.turn.number)):
            return None
        value = gathered(start + steps)
        return _Exact(value, gathered(value + step), guesses)

    def _upper_with_jump(self, high: Slot, news: dict[Slot, Term], guesses: int) -> _Exact | None:
        if (low := self._lows.get(high)) is None or guesses > _MOST_GUESSES:
            return None
        step = join(news[low], news[high]) - join(self._value(low), self._value(high))
        pair = self._with_jump(join(self._starts[low], self._starts[high]), step, guesses)
        return pair and _Exact(upper(pair.value), upper(pair.then), guesses)

    def _frame(self, state: State) -> Frame:
        return Frame(self.group, state.gangs[self._runner].registers)

    def _by_lanes(self, slot: Slot) -> Term | None:
        return self._dropout.values.get(slot[1]) if slot[0] == self._runner else None

    def _affine(self, start: Term, step: Term, guesses: int = 0) -> _Exact:
        if not step.hi:
            return _Exact(start, start, guesses)
        value = start + step * resize(self.turn.number, start.width)
        return _Exact(value, value + step, guesses)

    def _loose(self, start: Term, old: Term, new: Term) -> _Loose:
        is_offset = start.width > 1 and (new - old).varies < start.varies | new.varies
        number = self._kins.setdefault((start, new, is_offset), len(self._kins))
        if is_offset:
            return _Loose(start, (new - old).varies, -alignment((new - old).ones), number)
        return _Loose(
            const(0, start.width), start.varies | new.varies, -alignment(start.ones | new.ones), number
        )

    def _value(self, slot: Slot) -> Term:
        form = self._forms[slot]
        if value := self._by_lanes(slot):
            return value
        if isinstance(form, _Exact):
            return form.value
        symbol = self.turn.symbol((form.kin, form.varies), form.varies, form.base.width, form.ones)
        return form.base + symbol if form.base.hi else symbol

    def is_fixed(self, slot: Slot) -> bool:
        return self._value(slot) is self._starts[slot]

    def state(self) -> State:
        state = self._carried.state()
        for gang in state.gangs:
            gang.registers = {}
        for slot in self._forms:
            state.gangs[slot[0]].registers[slot[1]] = self._value(slot)
        return state

    def recurrences(self, back: State) -> Iterator[tuple[Symbol, Recurrence]]:
        for slot, form in self._forms.items():
            if isinstance(form, _Loose) and (value := self._value(slot)).op == "call":
                then = simplified(value_at(self.group, back, slot), back.guard)
                yield value.value, Recurrence(self.turn.number, self._starts[slot], then, back.guard)

    def weaken(self, back: State) -> bool:
        """Returns False if it already covers the state after one more turn."""
        news = {slot: simplified(value_at(self.group, back, slot), back.guard) for slot in self._forms}
        if self._dropout.values and self._dropout.weaken(self._frame(back)):
            return True
        forms, first_of_kin = dict(self._forms), dict[_Loose, Term]()
        for slot, form in self._forms.items():
            if self._by_lanes(slot):
                continue
            if isinstance(form, _Loose):
                forms[slot] = self._looser(slot, form, news[slot], first_of_kin.setdefault(form, news[slot]))
            elif news[slot] is not simplified(form.then, back.guard):
                upper_word = self._upper_with_jump(slot, news, form.guesses + 1)
                forms[slot] = upper_word or self._next_guess(slot, form, news[slot])
        has_changed, self._forms = forms != self._forms, forms
        return has_changed or self._carried.weaken(back)

    def _next_guess(self, slot: Slot, form: _Exact, new: Term) -> _Exact | _Loose:
        start, turn, guesses, old = self._starts[slot], self.turn, form.guesses + 1, form.value
        if guesses > _MOST_GUESSES or not turn.decides(new):
            return self._loose(start, old, new)
        if new is start:
            return _Exact(start, start, guesses)
        is_set = turn.precedes(new) and guesses == 1  # more likely than that it steps from a first value
        if start.width > 1 and not is_set and turn.precedes(new - old):
            return self._affine(start, new - old, guesses)
        if jumping := self._with_jump(start, new - old, guesses):
            return jumping
        if old.op != "const" and old in postorder([new], lambda node: node.newest >= old.newest):
            return self._loose(start, old, new)
        return _Exact(ite(turn.is_first, start, turn.previous(new)), new, guesses)

    def _looser(self, slot: Slot, form: _Loose, new: Term, of_kin: Term) -> _Loose:
        rest = new - form.base if form.base.hi else new
        kin = form.kin if new is of_kin else self._kins.setdefault((form.kin, new), len(self._kins))
        return replace(
            form, varies=form.varies | rest.varies, ones=form.ones | -alignment(rest.ones), kin=kin
        )
