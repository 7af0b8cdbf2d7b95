"""Operands that are converted on their way from memory to a matrix instruction."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, TypeAlias

from ldsproof.model.hardware.dtypes import DTYPES
from ldsproof.prove.kernel.origins import Unfollowed, is_call, item
from ldsproof.prove.lift.terms import Term, call, ite

Way: TypeAlias = tuple[str, ...]  # the types that an element has had, that in memory first
Part: TypeAlias = Literal["whole", "high", "rest"]
_SPLIT: dict[Way, Part] = {("f32", "bf16"): "high", ("f32", "rest", "bf16"): "rest"}


@lru_cache(maxsize=1 << 14)
def unconverted(value: Term, kind: str) -> tuple[Term, frozenset[Way]]:
    """An item of this type with each element as it is in memory, and the ways that they came."""
    name, args = value.name, value.args
    if name == "element" and kind != "xf32":
        return value, frozenset([(kind,)])
    if name == "ite":
        (then, some), (otherwise, others) = (unconverted(side, kind) for side in args[1:])
        return ite(args[0], then, otherwise), some | others
    if name == "moved":
        body, ways = unconverted(args[2], kind)
        return call(value.value._replace(hi=body.hi, ones=body.ones), *args[:2], body), ways
    if not (source := _source(value, name, kind)):
        return value, frozenset()
    word, first, earlier = source
    value, ways = unconverted(item(word, first, DTYPES[earlier].bits), earlier)
    return value, frozenset((*way, "rest" if name == "v_sub_f32" else kind) for way in ways)


def _source(value: Term, name: str, kind: str) -> tuple[Term, int, str] | None:
    """The word that it was made from, at which bit, and that item's type."""
    if kind == "xf32":
        return value, 0, "f32"
    if name == f"to_{kind}":
        return value.args[0], 0, "f32"
    if kind != "f32" or name == "const":
        return None
    if name.startswith("from_"):
        return value.args[0], 0, name.removeprefix("from_")
    if name == "v_sub_f32":
        whole, taken = value.args
        high = item(taken, 16, 16)
        is_rest = is_call(high, "to_bf16") and high.args[0] is whole and not taken.ones & 0xFFFF
        return (whole, 0, "f32") if is_rest and not high.value.serial else None
    return None if value.ones & 0xFFFF else (value, 16, "bf16")


def part_of(ways: frozenset[Way], dtype: str, may_round: bool) -> Part:
    """What an operand holds of elements of this type. xf32 is an f32 that may be cut to 19 bits, or split
    into a bf16 and the bf16 of the rest."""
    held = "f32" if dtype == "xf32" else dtype
    if any(way[0] != held for way in ways):
        raise Unfollowed(f"elements of type {dtype} are taken for another type")
    if dtype == "xf32" and len(ways) == 1 and (part := _SPLIT.get(min(ways))):
        return part
    for kind in sorted({kind for way in ways for kind in way} - {held, dtype}):
        if kind == "rest" or not (may_round or DTYPES[kind].bits > DTYPES[dtype].bits):
            raise Unfollowed(f"elements of type {dtype} are rounded, which the contract does not allow")
    return "whole"
