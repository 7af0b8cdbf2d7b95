"""That the indices and the stored columns of a sparse operand go with the k of the dense one."""

from __future__ import annotations

import numpy as np

from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.matrices import Matrix, Place
from ldsproof.prove.kernel.multiplies import Multiply, index_places
from ldsproof.prove.kernel.origins import Axis, Unfollowed, as_loaded, by_lanes, item
from ldsproof.prove.lift.guards import simplified
from ldsproof.prove.lift.records import Product
from ldsproof.prove.lift.terms import TRUE, const, eq, resize, ult


def demand_indices(
    demands: Demands, product: Product, multiply: Multiply, place: Place, k: Axis, matrices: list[Matrix]
) -> None:
    """`place` has the sparse operand's rows by [wave, i] and its stored columns by [wave, column], and `k` is
    by [wave, k]. `matrices` are that operand, the dense one and the indices."""
    (rows, stored), (words,), guard, at = place, product.operands[2:], product.guard, product.at
    (height, columns), (_, depth), (index_rows, index_depth) = (matrix.extents for matrix in matrices)
    doubled = demands.from_origin(Axis(stored.origin * 2, stored.table * 2), k.origin, guard, at).table
    starts = k.table[:, ::8]
    if (
        (k.table.reshape(*starts.shape, 8) != starts[..., None] + np.arange(8)).any()
        or (doubled != k.table[:, ::2]).any()
        or 4 * len(words) < multiply.first_index + multiply.instruction.index_items
    ):
        raise Unfollowed("a byte of indices does not stand for eight k in a row, in both operands")
    fits = eq(height, index_rows) & eq(depth, columns * 2) & ~ult(index_depth * 8, depth)
    demands.never(frozenset(), ~fits, at, "may not have a byte of indices for each row and 8 k")
    for n, (row, number) in enumerate(zip(*(t.T for t in index_places(multiply.instruction)), strict=True)):
        byte, first_k = multiply.first_index + n, k.origin + const(starts[:, number])
        is_aligned = eq(first_k & 7, 0) & ult(stored.origin + const(stored.table[:, 4 * number]), 1 << 31)
        demands.never(guard, ~is_aligned, at, "may start its k within a byte of indices")
        own = rows.origin + const(rows.table[:, row]), first_k >> 3
        is_needed = ult(resize(own[0], 64), height) & ult(resize(first_k, 64), depth)
        for part, some in by_lanes(item(simplified(words[byte // 4], guard), 8 * (byte % 4), 8), TRUE):
            is_right, _ = as_loaded(part, matrices[2].address_at(own))
            demands.never(guard, is_needed & ~is_right, at, "may not get the indices that it needs", some)
