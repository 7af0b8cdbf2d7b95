"""Terms with something replaced: symbols by terms, or each thread by another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce

import numpy as np

from ldsproof.prove.lift.nodes import BY_LANE, BY_WAVE, Table, intern, postorder
from ldsproof.prove.lift.terms import TRUE, Term, apply, ballot, call, const, ite, resize, weighted


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(Term.__and__, sorted(conditions, key=lambda condition: condition.rank), TRUE)


def lookup(table: Table, wave: Term, lane: Term, width: int) -> Term:
    """Indices must be inside the table, on the axes along which it varies."""
    wave, lane = (
        index if size > 1 else const(0) for index, size in zip((wave, lane), table.shape, strict=True)
    )
    if wave.op == lane.op == "const":
        return const(table.array[wave.data, lane.data], width)
    return intern(Term, "lookup", width, (wave, lane), table)


def rebuilt(node: Term, args: list[Term]) -> Term:
    """The same operation on other arguments."""
    match node.op:
        case "sum":
            return weighted(zip(args, node.value, strict=True), node.width)
        case "call":
            return call(node.value, *args, width=node.width)
        case "lookup":
            return lookup(node.value, args[0], args[1], node.width)
        case "ite":
            return ite(*args)
        case "resize":
            return resize(args[0], node.width)
        case "ballot":
            return ballot(args[0], node.width)
    return apply(node.op, *args)


def rewritten(
    term: Term, enter: Callable[[Term], object], replace: Callable[[Term, list[Term]], Term | None]
) -> Term:
    """`replace` sees each node that `enter` admits, and its arguments as they have been rewritten."""
    new: dict[Term, Term] = {}
    for node in postorder([term], enter):
        args = [new.get(arg, arg) for arg in node.args]
        new[node] = replace(node, args) or (node if tuple(args) == node.args else rebuilt(node, args))
    return new.get(term, term)


def substituted(term: Term, values: Mapping[Term, Term]) -> Term:
    """All at once."""
    oldest = min(symbol.newest for symbol in values)
    return rewritten(term, lambda node: node.newest >= oldest, lambda node, _: values.get(node))


@lru_cache(maxsize=1 << 14)
def in_thread(term: Term, wave: Term | None, lane: Term | None) -> Term:
    """What another thread holds: that of this wave and lane. None stands for a thread's own."""
    moved = (BY_WAVE if wave else 0) | (BY_LANE if lane else 0)
    new: dict[Term, Term] = {}

    def enter(node: Term) -> bool:
        if node.varies & moved and node.op == "ballot":  # it looks at all lanes, whichever one asks
            new[node] = ballot(in_thread(node.args[0], wave, None), node.width)
        return bool(node.varies & moved) and node.op != "ballot"

    for node in postorder([term], enter):
        if node.op == "const":
            waves, lanes = node.value.shape
            own_wave, own_lane = const(np.arange(waves)[:, None]), const(np.arange(lanes))
            new[node] = lookup(node.value, wave or own_wave, lane or own_lane, node.width)
        else:
            new[node] = rebuilt(node, [new.get(arg, arg) for arg in node.args])
    return new.get(term, term)


def picked_bit(value: Term) -> Term:
    """A known bit of a ballot is the condition in that lane. Anything else stays as it is."""
    if value.op == "and" and value.args[1].number == 1:
        shifted = value.args[0].args[0] if value.args[0].op == "resize" else value.args[0]
        if shifted.op == "shr" and [arg.op for arg in shifted.args] == ["ballot", "const"]:
            mask, lane = shifted.args
            return resize(in_thread(mask.args[0], None, resize(lane, 32)), value.width)
    return value


def symbols_in(terms: Iterable[Term], newer_than: int = -1) -> list[Term]:
    """The calls in some terms whose own serial is above a number."""
    nodes = postorder(terms, lambda node: node.newest > newer_than)
    return [node for node in nodes if node.op == "call" and node.value.serial > newer_than]
