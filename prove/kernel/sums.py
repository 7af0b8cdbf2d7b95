"""What an accumulator holds: for which row and column, and how often it has summed any one k."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from ldsproof.prove.kernel.demands import Demands, general_cases
from ldsproof.prove.kernel.doubles import is_one_sum
from ldsproof.prove.kernel.operands import Operands, Tile
from ldsproof.prove.kernel.origins import Axis, Unfollowed, is_call, written
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.nodes import BY_LANE, BY_WAVE, Symbol, postorder
from ldsproof.prove.lift.ranges import centred
from ldsproof.prove.lift.records import Trace
from ldsproof.prove.lift.rewrite import all_of, in_thread, substituted, symbols_in
from ldsproof.prove.lift.terms import ZERO, Term, apply, call, const, eq, ite, linear, resize, ult

ANY_K = call(Symbol("k", hi=(1 << 28) - 1))


class Sum(NamedTuple):
    """`place` is None while nothing has been added. `runs` are the k that every path has added, as distances
    from origins. `besides` is how often ANY_K was added otherwise, and `base` where the turn started."""

    place: tuple[Axis, Axis] | None = None
    runs: tuple[tuple[Term, tuple[int, ...]], ...] = ()
    besides: Term = ZERO
    base: Symbol | None = None

    @property
    def total(self) -> Term:
        return sum((_hits(origin, distances) for origin, distances in self.runs), self.besides)


def _hits(origin: Term, distances: tuple[int, ...]) -> Term:
    left, total = sorted(distances), ZERO
    while left:
        first, length = left.pop(0), 1
        while first + length in left:
            left.remove(first + length)
            length += 1
        total += resize(ult(ANY_K - origin - first, length), 32)
    return total


def in_each_thread(term: Term) -> list[Term]:
    """Its different values. Where threads share out the k, these are few, and simpler than the whole."""
    nodes = [*postorder([term], lambda node: node.varies)]
    if not nodes or any(node.op == "ballot" for node in nodes):
        return [term]
    tables = np.stack(np.broadcast_arrays(*(node.data for node in nodes if node.op == "const")), axis=-1)
    _, firsts = np.unique(tables.reshape(-1, tables.shape[-1]), axis=0, return_index=True)
    threads = zip(*np.unravel_index(firsts, tables.shape[:2]), strict=True)
    return [*dict.fromkeys(in_thread(term, const(wave), const(lane)) for wave, lane in threads)]


class Sums:
    def __init__(self, demands: Demands, operands: Operands, trace: Trace) -> None:
        self._demands, self._operands, self._trace, self._group = demands, operands, trace, demands.group
        self._tiles: dict[int, Tile] = {}
        self._sums: dict[tuple[Term, Symbol | None], Sum] = {}
        self.depth = operands.depth
        self.at = 0  # the statement that was looked at last

    def of(self, value: Term, base: Symbol | None = None) -> Sum:
        """`base` is the symbol that stands for this accumulator at the start of the turn."""
        chain = []
        while is_call(value, "product") and (value, base) not in self._sums:
            chain.append(value)
            value = value.args[2]
        if (value, base) not in self._sums:
            self._sums[value, base] = self._start(value, base)
        for link in reversed(chain):
            self._sums[link, base], value = self._added(self._sums[value, base], link), link
        return self._sums[value, base]

    def _threads(self, value: Term) -> tuple[np.ndarray, np.ndarray]:
        """Whose value it is. A symbol has no argument for an axis along which it does not vary."""
        varies, args = (
            value.value.key[1] if is_call(value, "carried") else BY_WAVE | BY_LANE,
            iter(value.args),
        )
        wave, lane = (next(args) if varies & axis else ZERO for axis in (BY_WAVE, BY_LANE))
        if wave.op != "const" or lane.op != "const":
            raise Unfollowed("sums move between lanes that are not known")
        return spread(self._group, wave), spread(self._group, lane)

    def _added(self, before: Sum, link: Term) -> Sum:
        product = self._trace.products[link.value.serial]
        self.at = product.at
        if link.value.serial not in self._tiles:
            self._tiles[link.value.serial] = self._operands.tile(product)
        tile = self._tiles[link.value.serial]
        place, first_k = tile.result(*self._threads(link), link.value.key[0])
        place_of_all = self._common(before.place, place, product.guard)
        before = before._replace(place=place_of_all, besides=before.besides + tile.owed(first_k))
        if "rest" in (side.part for side in tile.sides):
            return before
        shift, runs = int(spread(self._group, linear(first_k)[1])[0, 0]), dict(before.runs)
        runs[first_k - shift] = (
            *runs.get(first_k - shift, ()),
            *(tile.distances + centred(shift, 32)).tolist(),
        )
        return before._replace(runs=tuple(runs.items()))

    def _common(
        self, first: tuple[Axis, Axis] | None, second: tuple[Axis, Axis] | None, guard: frozenset[Term]
    ) -> tuple[Axis, Axis] | None:
        for mine, theirs in zip(first or (), second or (), strict=False):
            if not self._demands.equate(theirs, mine, guard, self.at):
                raise Unfollowed("one accumulator takes the products of different rows or columns")
        return first or second

    def _start(self, value: Term, base: Symbol | None) -> Sum:
        if value is ZERO:
            return Sum()
        if is_call(value, "moved"):
            return self.of(written(value), base)
        if is_call(value, "carried") and value.value == base:
            if list(value.args) != self._group.indices(value.value.key[1]):
                raise Unfollowed("sums move between lanes in a loop")
            return Sum(base=base)
        if is_call(value, "carried") and value.value in self._trace.recurrences:
            whole, threads = self._after_turns(value.value, base), self._threads(value)
            place = whole.place and tuple(Axis(axis.origin, axis.table[threads]) for axis in whole.place)
            there = partial(in_thread, wave=const(threads[0]), lane=const(threads[1]))
            runs = tuple((there(origin), distances) for origin, distances in whole.runs)
            if len(dict(runs)) < len(runs):
                return Sum(place, (), there(whole.total), whole.base)  # type: ignore[arg-type]
            return Sum(place, runs, there(whole.besides), whole.base)  # type: ignore[arg-type]
        if is_call(value, "double") and is_one_sum(value.args[0], value.args[1], self._trace.recurrences):
            return self.of(value.args[0], base)
        if is_call(value, "added"):
            return self._both(*(self.of(arg, base) for arg in value.args))
        if value.op == "ite" and (value.args[0].op == "const" or not value.args[0].varies):
            return self._either(value.args[0], self.of(value.args[1], base), self.of(value.args[2], base))
        raise Unfollowed("a value is not seen to be a sum of products, started at 0")

    def _both(self, first: Sum, second: Sum) -> Sum:
        if first.base or second.base:
            raise Unfollowed("accumulators are added to each other in a loop")
        return Sum(self._common(first.place, second.place, frozenset()), (), first.total + second.total)

    def _either(self, test: Term, first: Sum, second: Sum) -> Sum:
        if first.base != second.base:
            raise Unfollowed("an accumulator is started again in a loop")
        if test.op != "const":
            return Sum(
                self._common(first.place, second.place, frozenset()),
                (),
                ite(test, first.total, second.total),
                first.base,
            )
        if not first.place or not second.place:
            raise Unfollowed("only some lanes of a register hold sums")
        here, axes = spread(self._group, test), []
        for mine, theirs in zip(first.place, second.place, strict=True):
            other = self._demands.from_origin(theirs, mine.origin, frozenset(), self.at)
            axes.append(Axis(mine.origin, np.where(here, mine.table, other.table)))
        if first.total is not second.total:
            first = first._replace(runs=(), besides=ite(test, first.total, second.total))
        return first._replace(place=(axes[0], axes[1]))

    def _after_turns(self, symbol: Symbol, base: Symbol | None) -> Sum:
        """Few turns can add ANY_K. So the turns before `turn` have added it if those are among them."""
        turn, first, then, guard = self._trace.recurrences[symbol]
        before, step = self.of(first, base), self.of(then, symbol)
        if step.base != symbol or any(s is not turn for s in symbols_in([step.total], turn.newest - 1)):
            raise Unfollowed("what a turn of the loop adds depends on more than its number")
        if not before.place and any(axis.origin.newest >= turn.newest for axis in step.place or ()):
            raise Unfollowed("an accumulator's row or column changes from turn to turn")
        added, is_other = ZERO, ~eq(step.total, 0)
        for n, only in enumerate(turns := _turns_of_k(turn, step)):
            is_new = all_of(~eq(only, other) for other in turns[:n])
            added += ite(is_new & ult(only, turn), substituted(step.total, {turn: only}), ZERO)
            is_other &= ~eq(turn, only)
        for fault in in_each_thread(is_other):
            self._demands.never(guard, fault, self.at, "may add a k in a turn that is not its own")
        return before._replace(
            place=self._common(before.place, step.place, guard), besides=before.besides + added
        )


def _turns_of_k(turn: Term, step: Sum) -> list[Term]:
    """A guess for each stretch in which k rises by equal steps. A staggered loop has two."""
    counter, stretches = resize(turn, 32), defaultdict[Term, list[Term]](list)
    for origin, distances in step.runs:
        for case in general_cases(origin, turn.newest):
            if linear(case)[0].get(counter, 0) > 0:
                stretches[case - linear(case)[1]].append(case + min(distances))
    if not stretches:
        raise Unfollowed("k does not rise in equal steps from turn to turn")
    turns = []
    for starts in stretches.values():
        first = min(starts, key=lambda start: (start - starts[0] + (1 << 31)).lo)
        stride = linear(first)[0][counter]
        turns.append(resize(apply("div", ANY_K - (first - counter * stride), stride), 64))
    return turns
