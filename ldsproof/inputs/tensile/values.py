"""Readers for the values that are particular to TensileLite's files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ldsproof.errors import InputError
from ldsproof.model.schemes.datatypes import DataType, code_of
from ldsproof.support import validation
from ldsproof.support.validation import Reader, list_of, whole
from ldsproof.support.validation import wrong as wrong

CHOOSE = -1
SKINNY = -2  # as a load width: one element, for a tile that is one instruction wide


def integer(low: int, high: int, *, choose: bool = False) -> Reader[int]:
    """A whole number from `low` to `high`; with `choose`, also -1."""
    # Files give `true` for 1 in keys that have an "off"; a size has none.
    in_range = validation.integer(low, high, truths=low <= 0)
    if not choose:
        return in_range

    def read(value: Any) -> int:
        try:
            return CHOOSE if (value if type(value) is int else whole(value)) == CHOOSE else in_range(value)
        except InputError:
            raise wrong(f"a whole number from {low} to {high}, or -1", value) from None

    return read


def load_width(value: Any) -> int:
    return SKINNY if whole(value) == SKINNY else integer(1, 128, choose=True)(value)


def number(value: Any) -> float:
    """Also from quoted text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise wrong("a number", value) from None


def integers(*lengths: int, high: int = 1024) -> Reader[list[int]]:
    """A list of positive numbers that has one of `lengths`."""
    return list_of(integer(1, high), *lengths)


def text(value: Any) -> str:
    """Any scalar as text. Older files give `false` where newer ones give an empty name."""
    if isinstance(value, list | Mapping):
        raise wrong("a name", value)
    return str(value).strip() if value else ""


def data_type(value: Any) -> int:
    code = code_of(value) if isinstance(value, str) else None
    if code is None:
        code = whole(value)
    if code is None or not 0 <= code < len(DataType):
        letters = ", ".join(member.name for member in DataType)
        raise wrong(f"a type letter ({letters}) or its code", value)
    return code


def data_types(value: Any) -> list[int]:
    return [data_type(part) for part in (value if isinstance(value, list) else [value])]


def isa(value: Any) -> list[int]:
    """[9, 5, 0] from itself, `gfx950`, `gfx950:xnack-`, `950` or `9.5.0`."""
    if isinstance(value, list | tuple) and len(value) == 3:
        return [integer(0, 15)(part) for part in value]
    name = str(value).strip().lower() if isinstance(value, str | int) else ""
    if match := re.fullmatch(r"(?:gfx)?([0-9]{1,2})([0-9])([0-9a-f])(?::.*)?", name):
        return [int(match[1]), int(match[2]), int(match[3], 16)]
    if match := re.fullmatch(r"\(?([0-9]{1,2})[.,] *([0-9])[.,] *([0-9]{1,2})\)?", name):
        return [int(part) for part in match.groups()]
    raise wrong("a target such as gfx950 or [9, 5, 0]", value)


def target_name(version: list[int]) -> str:
    return "gfx{}{}{:x}".format(*version)


def byte_offsets(value: Any) -> dict[str, int]:
    """A mapping from names to byte counts and flags."""
    if not isinstance(value, Mapping):
        raise wrong("a mapping", value)
    count = integer(0, 2**24)
    return {
        str(name): part if isinstance(part, bool) else count(part)
        for name, part in value.items()
        if part is not None
    }


def untouched(value: Any) -> Any:
    return value
