"""The nodes of terms. Equal nodes are one object, so a term that two waves hold is one value.

A term is a bit vector of 1, 32 or 64 bits, with a value in each lane of each wave.

| op                       | value            | meaning                                                      |
|--------------------------|------------------|--------------------------------------------------------------|
| const                    | int or Table     | a number, or one for each wave and lane                      |
| call                     | Symbol           | an unknown function of its arguments; without any, a symbol  |
| lookup                   | Table            | the table's entry at (wave, lane)                            |
| sum                      | weights          | the weighted sum of its arguments, of which a const is last  |
| mul and or xor shl shr   |                  | as in C, unsigned; shift counts are below the width          |
| div rem                  |                  | the unsigned quotient and remainder; the divisor is not 0    |
| ult eq ite               |                  | less than, equal, and if-then-else                           |
| resize, join             |                  | cut or zero-extended; a low and a high word                  |
| ballot                   |                  | bit l is the argument in lane l                              |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.lift.ranges import bounds

BY_WAVE, BY_LANE = 1, 2
_MAX_LEAVES = 32


class Symbol(NamedTuple):
    """`serial` tells when the exploration made it up. It is 0 for what holds throughout a launch."""

    name: str
    serial: int = 0
    key: tuple[int, ...] = ()
    lo: int = 0
    hi: int = (1 << 64) - 1
    ones: int = -1


@dataclass(frozen=True)
class Table:
    """Numbers by [wave, lane]. An axis along which nothing changes has length 1."""

    raw: bytes
    shape: tuple[int, ...]
    array: NDArray[np.uint64] = field(compare=False)
    lo: int = field(compare=False)
    hi: int = field(compare=False)
    ones: int = field(compare=False)


class Node:
    __slots__ = (
        *("__weakref__", "op", "width", "args", "value", "lo", "hi", "ones"),
        *("varies", "newest", "rank", "leaves", "atoms"),
    )
    op: str
    width: int
    args: tuple[Any, ...]
    value: Any
    lo: int
    hi: int
    ones: int  # the bits that may be 1
    varies: int  # BY_WAVE and BY_LANE
    newest: int  # the greatest serial of its symbols
    rank: int  # orders operands, the same way in every run
    leaves: int  # of a small choice among constants; otherwise 0
    atoms: frozenset[Any] | None  # of a condition that is an ordered decision diagram

    @property
    def data(self) -> Any:
        """Of a constant: an int or an array."""
        return self.value.array if self.varies else self.value

    @property
    def name(self) -> str:
        """Of a call its symbol's, and else the operation."""
        return self.value.name if self.op == "call" else self.op

    @property
    def number(self) -> int | None:
        """Its value, if that is known and the same in all threads."""
        return self.lo if self.lo == self.hi else None

    def __repr__(self) -> str:
        if self.op == "const":
            return f"table({self.lo}..{self.hi})" if self.varies else str(self.value)
        if self.op == "call":
            name = "_".join(map(str, (self.value.name, *filter(None, [self.value.serial]), *self.value.key)))
            return f"{name}{self.args}" if self.args else name
        return f"{self.op}{self.value if self.op == 'sum' else ''}{self.args}"


N = TypeVar("N", bound=Node)
_INTERNED: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


@cache
def _seed(name: str) -> int:
    return crc32(name.encode())


def _stable_hash(value: Any) -> int:
    if isinstance(value, Symbol):
        return hash((_seed(value.name), *value[1:]))
    return crc32(value.raw) if isinstance(value, Table) else hash(value or 0)


def intern(kind: type[N], op: str, width: int, args: tuple[N, ...] = (), value: Any = None) -> N:
    """The node as given, or the constant that it must equal."""
    key = (op, width, args, value)
    node: N | None = _INTERNED.get(key)
    if node is not None:
        return node
    node = object.__new__(kind)
    node.op, node.width, node.args, node.value, node.atoms = op, width, args, value, None
    node.varies = node.newest = 0
    node.leaves = int(op == "const")
    if op != "const":
        node.lo, node.hi, node.ones = bounds(op, width, args, value)
        if node.lo == node.hi:
            return intern(kind, "const", width, (), node.lo)
        node.newest = value.serial if op == "call" else 0
        for arg in args:
            node.varies |= arg.varies
            node.newest = max(node.newest, arg.newest)
        node.varies &= BY_WAVE if op == "ballot" else -1
        if op == "ite" and args[1].leaves and 0 < args[2].leaves <= _MAX_LEAVES - args[1].leaves:
            node.leaves = args[1].leaves + args[2].leaves
    elif isinstance(value, Table):
        node.lo, node.hi, node.ones = value.lo, value.hi, value.ones
        node.varies = (BY_WAVE if value.shape[0] > 1 else 0) | (BY_LANE if value.shape[1] > 1 else 0)
    else:
        node.lo = node.hi = node.ones = value
    node.rank = hash((_seed(op), width, _stable_hash(value), *[arg.rank for arg in args]))
    _INTERNED[key] = node
    return node


def packed(array: NDArray[Any], width: int) -> Table | int:
    """The value of a constant with these numbers by [wave, lane]."""
    array = np.atleast_2d(array).astype(np.uint64) & np.uint64((1 << width) - 1)
    if len(array) > 1 and (array == array[:1]).all():
        array = array[:1]
    if array.shape[1] > 1 and (array == array[:, :1]).all():
        array = array[:, :1]
    if array.size == 1:
        return int(array[0, 0])
    ones = int(np.bitwise_or.reduce(array, axis=None))
    return Table(array.tobytes(), array.shape, array, int(array.min()), int(array.max()), ones)


def postorder(roots: Iterable[N], enter: Callable[[N], object] = lambda _: True) -> Iterator[N]:
    """Each node once, after its arguments. One that `enter` refuses is left out, with all below it."""
    seen: set[N] = set()
    stack = [(root, False) for root in roots]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen and enter(node):
            seen.add(node)
            stack.append((node, True))
            stack += [(arg, False) for arg in node.args]
