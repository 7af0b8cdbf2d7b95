"""What a solution's keys ask of its kernel's schedule, in either scheme."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ldsproof.model.layout import Schedule
from ldsproof.model.rounding import ceil_div
from ldsproof.model.schemes.epilogue import epilogue_of

_STAGGER_STRIDE_BYTES = 256
_LONGEST_STAGGER_STRIDE = 1 << 12  # K tiles


def schedule_of(keys: Mapping[str, Any], tile_bits: int) -> Schedule:
    """`tile_bits` is what one row of a K tile takes. As in TensileLite, StaggerUStride is rounded up to a
    power of two of those."""
    stride_bytes = keys.get("StaggerUStride", _STAGGER_STRIDE_BYTES) if keys.get("StaggerU") else 0
    tiles = ceil_div(8 * stride_bytes, tile_bits)
    return Schedule(
        store_width=max(keys.get("StoreVectorWidth", 0), 0),
        reads_ahead=abs(keys.get("PrefetchLocalRead", 1)),
        band=keys.get("WorkGroupMapping") or 1,
        chiplets=keys.get("WorkGroupMappingXCC") or 1,
        starts=keys.get("StaggerU") or 1,
        start_stride=min(1 << max(tiles - 1, 0).bit_length(), _LONGEST_STAGGER_STRIDE),
        start_mapping=keys.get("StaggerUMapping", 0),
        epilogue=epilogue_of(keys),
    )
