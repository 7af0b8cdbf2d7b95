"""How many copies of its layout's image a kernel keeps in LDS. No address of the first one depends on it."""

from __future__ import annotations

from dataclasses import replace

from ldsproof.model.hardware.chips import room
from ldsproof.model.layout import Buffers, Layout
from ldsproof.model.product import Product


def _spare(layout: Layout, product: Product) -> int:
    """The most buffers that keep no other workgroup off the compute unit."""
    matrix, target, waves = product.instruction, layout.target, layout.threads.waves
    accumulators = product.tiles[0] * product.tiles[1] * matrix.result_registers
    resident = max(room(target, waves, accumulators + 1, layout.lds_bytes), 1)
    share = target.lds_bytes // resident // target.lds_granule * target.lds_granule
    return share // layout.buffers.stride


def rebuffered(layout: Layout, product: Product) -> Layout:
    """With the buffers that its schedule asks for, as far as they fit."""
    schedule, own = layout.schedule, layout.buffers
    if own.count == 1:
        return layout
    count = min(schedule.buffers, layout.target.lds_bytes // own.stride) or own.count
    if count < schedule.spare_buffers:
        count = max(count, min(schedule.spare_buffers, _spare(layout, product)))
    if count == own.count:
        return layout
    return replace(layout, buffers=Buffers(count, own.stride), lds_bytes=count * own.stride)
