"""Follows some bits of a register back to the element of an input that they are."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.lift.choices import chosen
from ldsproof.prove.lift.contents import unbound
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.rewrite import rewritten, symbols_in
from ldsproof.prove.lift.terms import (
    FALSE,
    ZERO,
    Term,
    call,
    const,
    eq,
    fields_of,
    ite,
    ult,
)

Table = NDArray[np.int64]


class Unfollowed(Exception):
    """The data take a way that this argument does not know. That is no fault, and no proof either."""


class Axis(NamedTuple):
    """An index that is the same in all threads but for a known distance."""

    origin: Term
    table: Table  # by [wave, lane]

    @property
    def term(self) -> Term:
        return self.origin + const(self.table)


def on_path(test: Term, first: Axis, second: Axis) -> Axis:
    """The first if a test holds that all threads share, and else the second."""
    shift = second.table - first.table
    if (shift != shift.flat[0]).any():
        raise Unfollowed("an operand's layout depends on the path")
    return Axis(ite(test, first.origin, second.origin + int(shift.flat[0])), first.table)


def is_call(term: Term, name: str) -> bool:
    return term.op == "call" and term.name == name


@lru_cache(maxsize=1 << 15)
def item(word: Term, first: int, bits: int) -> Term:
    """Some bits of a word, with `element(address)` for an input's. Its key is the first bit."""
    mask, args = (1 << bits) - 1, word.args
    if not word.ones >> first & mask:
        return ZERO
    match word.op:
        case "ite":
            return ite(args[0], item(args[1], first, bits), item(args[2], first, bits))
        case "call" if word.value.name == "input":
            return call(Symbol("element", key=(first % 8,), ones=mask, hi=mask), args[0] + first // 8)
        case "call" if word.value.name == "moved":
            return call(word.value._replace(hi=mask, ones=mask), args[0], args[1], item(args[2], first, bits))
        case "shr" if args[1].number is not None and first + args[1].lo + bits <= 32:
            return item(args[0], first + args[1].lo, bits)
        case "or":
            return item(args[0], first, bits) | item(args[1], first, bits)
        case "and":
            for value, keep in (args, args[::-1]):
                if not has_data(keep):
                    is_kept, is_cleared = _all_or_none(keep, first, bits)
                    return ite(is_kept, item(value, first, bits), ite(is_cleared, ZERO, word >> first & mask))
        case "sum":
            parts = [part for part in fields_of(word) or [word] if part.ones >> first & mask]
            if len(parts) == 1 and parts[0] is not word:
                return item(parts[0], first, bits)
            if (
                len(args) == 1
                and (weight := word.value[0] % (1 << 32)).bit_count() == 1
                and weight <= 1 << first
            ):
                return item(args[0], first - weight.bit_length() + 1, bits)
    return word >> first & mask


@lru_cache(maxsize=1 << 12)
def _all_or_none(mask: Term, first: int, bits: int) -> tuple[Term, Term]:
    """When a mask has all of some bits, and when it has none of them."""
    if mask.op == "ite":
        then, otherwise = (_all_or_none(side, first, bits) for side in mask.args[1:])
        return ite(mask.args[0], then[0], otherwise[0]), ite(mask.args[0], then[1], otherwise[1])
    if (power := mask + 1).op == "shl" and power.args[0].number == 1:
        return ~ult(power.args[1], first + bits), ult(power.args[1], first + 1)
    kept = mask >> first & (1 << bits) - 1
    return eq(kept, (1 << bits) - 1), eq(kept, 0)


@lru_cache(maxsize=1 << 12)
def by_tensor(value: Term) -> Term:
    """Where some lanes load from one tensor and the others from another, each gets an element of its own."""

    def split(element: Term, args: list[Term]) -> Term | None:
        for node in postorder(args if is_call(element, "element") else (), lambda node: node.varies):
            if (
                node.op == "ite"
                and node.args[0].op == "const"
                and any(is_call(s, "pointer") for s in symbols_in([node]))
            ):
                sides = (chosen(element, node.args[0], side) for side in (1, 2))
                return ite(node.args[0], *map(by_tensor, sides))
        return None

    return rewritten(value, lambda node: node.varies and node.width == 32, split)


@lru_cache(maxsize=1 << 12)
def among(value: Term, threads: Term) -> Term:
    """Without the choices that all these threads make alike."""

    def settled(node: Term, args: list[Term]) -> Term | None:
        if node.op != "ite" or args[0].op != "const":
            return None
        return args[1] if threads & ~args[0] is FALSE else args[2] if threads & args[0] is FALSE else None

    return rewritten(value, lambda node: node.varies and node.op == "ite", settled)


def parting(value: Term) -> Term | None:
    """A choice below a mask, which some known threads make one way and the others the other."""
    if value.op != "ite" or value.args[0].op == "const":
        return value.args[0] if value.op == "ite" else None
    return parting(value.args[1]) or parting(value.args[2])


def by_lanes(value: Term, threads: Term) -> Iterator[tuple[Term, Term]]:
    """What it is in each set of threads that make its choices alike."""
    if threads.hi and (lanes := parting(value := among(value, threads))):
        for some in (threads & lanes, threads & ~lanes):
            yield from by_lanes(value, some)
    elif threads.hi:
        yield value, threads


@lru_cache(maxsize=1 << 15)
def has_data(term: Term) -> bool:
    is_data = term.op == "call" and term.value.name in ("input", "element", "moved", "product", "carried")
    return is_data or any(has_data(arg) for arg in term.args if arg.width == 32)


def written(term: Term) -> Term:
    """What a `moved` stands for."""
    return unbound(term.value.key[0], term.args[2], term.args[0], term.args[1])


def position(element: Term, per_byte: int) -> Term:
    """Its address, in parts of a byte."""
    bit: int = element.value.key[0]
    return element.args[0] * per_byte + bit * per_byte // 8


def as_loaded(value: Term, address: Term, per_byte: int = 1) -> tuple[Term, Term]:
    """When an item is the element at this address, which counts parts of a byte, and when it is 0."""
    if is_call(value, "moved"):
        return as_loaded(written(value), address, per_byte)
    if value.op == "ite":
        then, otherwise = (as_loaded(side, address, per_byte) for side in value.args[1:])
        return ite(value.args[0], then[0], otherwise[0]), ite(value.args[0], then[1], otherwise[1])
    if value.op == "or":  # a tail loads again what the descriptor may have cut off
        (right, zero), (other_right, other_zero) = (as_loaded(arg, address, per_byte) for arg in value.args)
        return right & (other_right | other_zero) | zero & other_right, zero & other_zero
    if is_call(value, "double"):
        low, high = (as_loaded(word, address + 4 * n) for n, word in enumerate(value.args))
        return low[0] & high[0], low[1] & high[1]
    if is_call(value, "element") and not value.value.key[0] * per_byte % 8:
        return eq(position(value, per_byte) - address, 0), FALSE
    return FALSE, eq(value, 0) if value.op == "const" else FALSE
