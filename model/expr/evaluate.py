"""Values of a formula: on plain integers, or with NumPy over every value of its variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ldsproof.model.expr.core import Index
from ldsproof.model.expr.rules import OPERATIONS

Array: TypeAlias = NDArray[Any]
Point: TypeAlias = Mapping[Index, int]

_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **OPERATIONS,
    # The smallest arrays come first, so that few operations run at full size.
    "add": lambda *terms: OPERATIONS["add"](*sorted(terms, key=np.size)),
    "lt": lambda a, b: np.less(a, b).astype(np.int64),
    "eq": lambda a, b: np.equal(a, b).astype(np.int64),
    "select": lambda condition, a, b: np.where(condition != 0, a, b),
    "min": np.minimum,
    "max": np.maximum,
}
_INT64_LIMIT = 1 << 62


def value_at(formula: Index, point: Point) -> int:
    """The formula on plain Python integers."""
    known = dict(point)

    def visit(node: Index) -> int:
        if node.op == "const":
            return node.lo
        if (value := known.get(node)) is None:
            value = known[node] = node.lo if node.is_fixed else OPERATIONS[node.op](*map(visit, node.args))
        return value

    return visit(formula)


def points(variables: Sequence[Index]) -> Iterator[dict[Index, int]]:
    """Every assignment of the variables; the last one changes fastest."""
    for values in product(*(v.values for v in variables)):
        yield dict(zip(variables, values, strict=True))


def domain_size(variables: Sequence[Index]) -> int:
    return prod(v.hi - v.lo + 1 for v in variables)


class Grid:
    """Every assignment of some variables, one array axis each. Results are shared between formulas."""

    def __init__(self, variables: Sequence[Index]) -> None:
        self.variables = tuple(variables)
        self.shape = tuple(len(v.values) for v in variables)
        axes = np.ix_(*(np.arange(v.lo, v.hi + 1, dtype=np.int64) for v in variables))
        self._known: dict[Index, Array] = dict(zip(variables, axes, strict=True))

    def sparse(self, formula: Index) -> Array:
        """Values that broadcast to the grid: an axis that the formula ignores has length 1."""
        values = self._known.get(formula)
        if values is None:
            values = self._known[formula] = self._compute(formula)
        return values

    def _compute(self, node: Index) -> Array:
        wide = any(max(-part.lo, part.hi) >= _INT64_LIMIT for part in (node, *node.args))
        if node.is_fixed:
            return np.full((1,) * max(len(self.shape), 1), node.lo, dtype=object if wide else np.int64)
        if node.op == "var":
            raise KeyError(f"{node} is not a variable of this grid")
        args = [self.sparse(arg).astype(object if wide else np.int64, copy=False) for arg in node.args]
        values: Array = _ON_ARRAYS[node.op](*args)
        return values

    def table(self, formula: Index) -> Array:
        """Values in the grid's full shape."""
        return np.broadcast_to(self.sparse(formula), self.shape or (1,))

    def point(self, flat_position: int) -> dict[Index, int]:
        """The assignment at a position of `table(...).ravel()`."""
        offsets = np.unravel_index(flat_position, self.shape or (1,))
        return {v: v.lo + int(offset) for v, offset in zip(self.variables, offsets, strict=False)}
