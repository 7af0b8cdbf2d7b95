"""Reads loaded documents into typed values, with errors that name the file, the key's path and the cause.

A *reader* takes a value as people write it and returns its one plain form, or raises an `InputError`
without a key. A `Section` is a mapping that knows its path, and adds the key. `in_file` adds the file:

    with in_file("launch.json"):
        launch = Section(document)
        for argument in launch.sections("args", allowed=("dtype", "shape")):
            shape = argument.read("shape", list_of(integer(0), 2, 3))

    launch.json: args[1].shap: unknown key; did you mean shape?
"""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from difflib import get_close_matches
from numbers import Real
from typing import Any, Self, TypeAlias, TypeVar

from ldsproof.errors import InputError

T = TypeVar("T")
Default = TypeVar("Default")
Reader: TypeAlias = Callable[[Any], T]

_TRUTHS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
_LONGEST_NAME = 64


def wrong(expected: str, value: object, key: str | None = None) -> InputError:
    return InputError(f"expected {expected}, got {reprlib.repr(value)}", key)


def suggestion(typed: object, choices: Collection[str], otherwise: str = "choose from") -> str:
    """`did you mean x?`, or else a list of the choices."""
    close = get_close_matches(str(typed)[:_LONGEST_NAME], choices, 1)
    return f"did you mean {close[0]}?" if close else f"{otherwise} {', '.join(choices)}"


@contextmanager
def in_file(file: str) -> Iterator[None]:
    """Errors that name no file yet name this one."""
    try:
        yield
    except InputError as error:
        raise error.within(file) from None


def whole(value: Any, *, truths: bool = False) -> int | None:
    """64 from `64`, `64.0` or `"64"`. With `truths`, true is 1 and false is 0, however they are spelt."""
    if isinstance(value, str):
        word = value.strip().lower()
        if re.fullmatch(r"[-+]?[0-9]{1,20}", word):
            return int(word)
        return _TRUTHS.get(word) if truths else None
    if isinstance(value, bool) and not truths:
        return None
    is_whole = isinstance(value, Real) and value % 1 == 0
    return math.floor(value) if is_whole else None


def integer(low: int, high: int | None = None, *, truths: bool = False) -> Reader[int]:
    """A whole number from `low` to `high`, both included. `truths` is as for `whole`."""
    expected = f"a whole number, {low} or more" if high is None else f"a whole number from {low} to {high}"

    def read(value: object) -> int:
        found = value if type(value) is int else whole(value, truths=truths)
        if found is None or found < low or (high is not None and found > high):
            raise wrong(expected, value)
        return found

    return read


def number(value: object) -> float:
    """A finite number."""
    try:
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except OverflowError:
        pass
    raise wrong("a number", value)


def flag(value: object) -> bool:
    if type(value) is bool:
        return value
    found = whole(value, truths=True)
    if found not in (0, 1):
        raise wrong("true or false", value)
    return bool(found)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise wrong("a name", value)
    return value


def choice(choices: Collection[str], spelling: Callable[[str], str] = str.lower) -> Reader[str]:
    """One of `choices`, as it is spelt there. Two words are the same if `spelling` makes them so."""
    by_spelling = {spelling(name): name for name in choices}

    def read(value: object) -> str:
        found = by_spelling.get(spelling(value.strip())) if isinstance(value, str) else None
        if found is None:
            hint = suggestion(value, choices, "expected one of")
            raise InputError(f"unknown value {reprlib.repr(value)}; {hint}")
        return found

    return read


def list_of(item: Reader[T], *lengths: int, noun: str = "numbers") -> Reader[list[T]]:
    """A list that has one of `lengths`, or any length if none is given."""
    counts = " or ".join(str(length) for length in lengths if length)
    expected = f"a list of {counts} {noun}" if counts else f"a list of {noun}"

    def read(value: object) -> list[T]:
        if not isinstance(value, list | tuple) or (lengths and len(value) not in lengths):
            raise wrong(expected, value)
        return [item(part) for part in value]

    return read


def mapping_of(item: Reader[T]) -> Reader[dict[str, T]]:
    """A mapping from any names to values of one kind."""

    def read(value: object) -> dict[str, T]:
        if not isinstance(value, Mapping):
            raise wrong("a mapping", value)
        return {str(name): item(part) for name, part in value.items()}

    return read


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Errors that are raised inside name this key."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, key) from None


class Section:
    """One mapping of a document. With `allowed`, keys are read in any letter case, no others are taken,
    and null means missing. A subclass adds its format's own readers; its sections are of its class too."""

    max_entries: int | None = None

    def __init__(self, value: object, path: str = "", allowed: Collection[str] = ()) -> None:
        self.path = path
        if not isinstance(value, Mapping):
            raise wrong("a mapping", value, path or None)
        if self.max_entries is not None and len(value) > self.max_entries:
            raise InputError(f"has more than the limit of {self.max_entries} entries", path or None)
        self.entries: dict[str, Any] = {}
        known = {name.lower(): name for name in allowed}
        for spelling, entry in value.items():
            key = str(spelling)
            if allowed:
                typed = key.strip().lower()
                if typed not in known:
                    raise self.error(typed, f"unknown key; {suggestion(typed, allowed, 'the keys here are')}")
                key = known[typed]
            if key in self.entries:
                raise self.error(key, "is given twice")
            if entry is not None or not allowed:
                self.entries[key] = entry

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def __getitem__(self, key: str) -> Any:
        if key not in self.entries:
            raise self.error(key, "is missing")
        return self.entries[key]

    def path_of(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def error(self, key: str, cause: str) -> InputError:
        return InputError(cause, self.path_of(key))

    def blaming(self, key: str) -> AbstractContextManager[None]:
        return blaming(self.path_of(key))

    def read(self, key: str, reader: Reader[T]) -> T:
        value = self[key]
        with self.blaming(key):
            return reader(value)

    def get(self, key: str, reader: Reader[T], default: Default) -> T | Default:
        """`default` if the key is missing or null."""
        return default if self.entries.get(key) is None else self.read(key, reader)

    def word(self, key: str) -> str:
        """A name, in lower case."""
        return self.read(key, text).strip().lower()

    def section(self, key: str, allowed: Collection[str] = ()) -> Self:
        """Empty if the key is missing."""
        return type(self)(self.entries.get(key, {}), self.path_of(key), allowed)

    def sections(self, key: str, allowed: Collection[str] = ()) -> list[Self]:
        """A list of mappings, whose paths are `key[0]`, `key[1]` and so on."""
        items = self.read(key, list_of(lambda item: item, noun="mappings"))
        return [type(self)(item, f"{self.path_of(key)}[{i}]", allowed) for i, item in enumerate(items)]
