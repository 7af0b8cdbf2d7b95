"""That each scale of a matrix instruction is the one of the row and the block of k that it multiplies."""

from __future__ import annotations

import numpy as np

from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.matrices import Matrix, Place
from ldsproof.prove.kernel.multiplies import Multiply, scale_places
from ldsproof.prove.kernel.origins import Axis, Unfollowed, as_loaded, by_lanes, item
from ldsproof.prove.lift.guards import simplified
from ldsproof.prove.lift.records import Product
from ldsproof.prove.lift.terms import const, eq, ite, resize, ult

_ONE = {32: 0, 64: 127}  # as a constant operand, by the size of a wave


def demand_scales(
    demands: Demands,
    product: Product,
    multiply: Multiply,
    side: int,
    place: Place,
    matrices: tuple[Matrix, Matrix | None],
) -> None:
    """`place` has rows by [wave, i] and k by [wave, k]. `matrices` are the source and its scales."""
    (instruction, all_scales, *_), (operand, tensor), (rows, k) = multiply, matrices, place
    words = product.operands[2 + side] if all_scales else ()
    written = demands.evidence.code.instructions[product.at].operands[4 + side :][:1]
    if not tensor:
        if written and (written[0].count or written[0].value != _ONE[instruction.wave_size]):
            raise Unfollowed("an operand has scales that the contract has not")
        return
    block, guard, at = instruction.scale_block, product.guard, product.at
    if not words or 4 * len(words) < instruction.scale_items or all_scales[side].dtype != tensor.region.dtype:
        raise Unfollowed("an operand has not the scales that the contract has")
    blocks = k.table.reshape(len(k.table), -1, block) // block
    if (blocks != blocks[..., :1]).any():
        raise Unfollowed("one scale multiplies the k of two blocks")
    (height, depth), (scale_rows, scale_depth) = operand.region.shape[-2:], tensor.region.shape[-2:]
    fits = eq(height, scale_rows) & eq(depth, scale_depth * block) & eq(k.origin & block - 1, 0)
    demands.never(guard, ~fits, at, f"may not have one scale for each row and {block} k")
    lanes, scales = np.arange(instruction.wave_size), all_scales[side]
    is_shared = instruction.wave_size == 32 and instruction.rows(side) == 16
    threads = const((lanes // 16 == scales.half) | (not is_shared), 1)
    for n, (row, number) in enumerate(
        zip(*(table.T for table in scale_places(instruction, side)), strict=True)
    ):
        byte = scales.first_byte + n
        value = item(simplified(words[byte // 4], guard), 8 * (byte % 4), 8)
        first_k = k.origin + const(blocks[:, number, 0] * block)
        own = Axis(rows.origin, rows.table[:, row]).term, first_k >> block.bit_length() - 1
        address, index = tensor.address_at(own), resize(own[1], 64)
        for part, some in by_lanes(value, threads):
            is_right, is_zero = as_loaded(part, address)
            is_harmless = is_zero | is_right & ult(
                index, tensor.padded_depth
            )  # past K it must only not be NaN
            fault = ult(resize(own[0], 64), height) & ~ite(ult(index, scale_depth), is_right, is_harmless)
            demands.never(
                guard, fault, at, f"may not get the scale of {operand.region.role} that it needs", some
            )
