"""Tags say where bits came from. They travel beside the data through memory, LDS and registers.

| Tag                 | Meaning                                                                 |
|---------------------|-------------------------------------------------------------------------|
| FIRST_SUM and above | a sum of products of one row of A and one row of B                      |
| FIRST_ELEMENT ...   | one element of an input; `Origins` knows its tensor, row and k          |
| MIXED               | made of several elements: nothing more is claimed about it              |
| PLAIN               | constants, addresses, masked bits                                       |
| negative            | poison: harmless unless it reaches a stored result, address or branch   |
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

import numpy as np

from ldsproof.emulator.formats import Array

PLAIN, MIXED, FIRST_ELEMENT, FIRST_SUM = 0, 1, 2, 1 << 30
PADDING = -1  # bytes of an allocation that belong to no element
UNWRITTEN = -2  # LDS that nothing has written
TORN = -3  # one matrix item whose bits come from different elements
FIRST_FAULT = -4  # this and below: see `Log.defer`

TENSORS = ("", "A", "B", "scaleA", "scaleB", "C", "metadata")
TENSOR_A, TENSOR_B = 1, 2
SCALES_AFTER = 2  # from an operand's number in TENSORS to that of its scales
_FIELD_BITS = 28
_FIELD = (1 << _FIELD_BITS) - 1


def merge(first: Array, second: Array) -> Array:
    """The tag of something computed from both. Poison wins, and a sum absorbs an element."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    clash = (low > PLAIN) & (low != high) & ((high < FIRST_SUM) | (low >= FIRST_SUM))
    return np.where(low < PLAIN, low, np.where(clash, MIXED, high))


def merge_all(tags: Array) -> Array:
    """Merge along the first axis."""
    first: Array = tags[0]
    return first if len(tags) == 1 or (tags[1:] == first).all() else reduce(merge, tags)


def split_place(places: Array) -> tuple[Array, Array, Array]:
    """The tensor number, row and k that `Origins.places` packs into one integer."""
    return places >> 2 * _FIELD_BITS, places >> _FIELD_BITS & _FIELD, places & _FIELD


class Origins:
    """Numbers the elements of the inputs. Rows count on through the batches."""

    def __init__(self, columns: Mapping[str, Array], scale_block: int = 32) -> None:
        """`columns` gives the k of each stored element (for scales, its block) as a matrix per tensor."""
        self.scale_block = scale_block
        self.tags: dict[str, Array] = {}
        places = [np.zeros(FIRST_ELEMENT, np.int64)]
        for name, k in columns.items():
            first = sum(map(len, places))
            self.tags[name] = np.arange(first, first + k.size, dtype=np.int32).reshape(k.shape)
            rows = np.arange(len(k), dtype=np.int64)[:, None]
            places.append((TENSORS.index(name) << 2 * _FIELD_BITS | rows << _FIELD_BITS | k).ravel())
        self._places = np.concatenate([*places, np.zeros(1, np.int64)])
        self._rows_of_b = len(columns["B"]) if "B" in columns else 1

    def places(self, tags: Array) -> Array:
        """Tensor, row and k of each tag in one integer, with k in the low bits; 0 if not an element."""
        return self._places.take(tags, mode="clip")

    def sum_tags(self, row_of_a: Array, row_of_b: Array) -> Array:
        tags: Array = FIRST_SUM + row_of_a * self._rows_of_b + row_of_b
        return tags.astype(np.int32)

    def describe(self, tag: int) -> str:
        if tag >= FIRST_SUM:
            return "the sum for row {} of A and row {} of B".format(*divmod(tag - FIRST_SUM, self._rows_of_b))
        if tag >= FIRST_ELEMENT:
            tensor, row, k = split_place(self._places[tag])
            column = "k" if tensor in (TENSOR_A, TENSOR_B) else "column"
            return f"{TENSORS[tensor]}[row {row}, {column} {k}]"
        names = {PADDING: "padding from outside the tensor", TORN: "pieces of different elements"}
        return names.get(tag, "a value that is no element of an input")
