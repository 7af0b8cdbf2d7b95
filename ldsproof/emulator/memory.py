"""Tagged bytes, and the global memory that is made of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ldsproof.emulator.formats import Array
from ldsproof.emulator.words import Payload

WIDEST_ACCESS_BYTES = 64
CODE_ADDRESS = 0x7E00_4000_0000
_FIRST_PAGE, _PAGE_OFFSET = 0x7F00, 0x4000_0000


class Bytes:
    """A flat array of tagged bytes that lanes gather from and scatter to."""

    def __init__(self, data: Array, tags: Array) -> None:
        self.tags_per_byte = len(tags) // len(data)
        self.data, self.tags = data, tags
        self._windows: dict[int, tuple[Array, Array]] = {}

    def _window(self, size: int) -> tuple[Array, Array]:
        if size not in self._windows:
            each = self.tags_per_byte
            self._windows[size] = (
                sliding_window_view(self.data, size, writeable=True),
                sliding_window_view(self.tags, size * each, writeable=True)[::each],
            )
        return self._windows[size]

    def gather(self, offsets: Array, size: int) -> Payload:
        data, tags = self._window(size)
        return Payload(data[offsets], tags[offsets])

    def scatter(self, offsets: Array, payload: Payload, active: Array | None) -> None:
        data, tags = self._window(payload.size)
        lanes = ... if active is None else active
        data[offsets[lanes]] = payload.data[lanes]
        tags[offsets[lanes]] = payload.tags[lanes]


@dataclass(frozen=True)
class Allocation:
    """If it is writable, its tags say which sum belongs in each place. Without tags it is scratch space,
    which takes on the tags of what is stored."""

    name: str
    data: Array
    tags: Array | None = None
    writable: bool = False


def address_of(allocation: int) -> int:
    """Allocations lie 4 GiB apart, so that a stray access cannot land in a neighbour."""
    return (_FIRST_PAGE + allocation << 32) + _PAGE_OFFSET


class Memory(Bytes):
    """Global memory. `stored_by` holds line << 16 | wave << 8 | lane for each byte that was stored."""

    def __init__(self, allocations: Sequence[Allocation], tags_per_byte: int = 1) -> None:
        self.names = [allocation.name for allocation in allocations]
        # A last, empty allocation stands for all other addresses.
        self.sizes = np.array([len(allocation.data) for allocation in allocations] + [0])
        self.writable = np.array([allocation.writable for allocation in allocations] + [False])
        self.is_scratch = self.writable & [*(allocation.tags is None for allocation in allocations), False]
        self.starts = np.cumsum(self.sizes) - self.sizes
        size = int(self.starts[-1]) + WIDEST_ACCESS_BYTES
        super().__init__(np.zeros(size, np.uint8), np.zeros(size * tags_per_byte, np.int32))
        self.stored_by = np.zeros(size, np.int64)
        for start, allocation in zip(self.starts, allocations, strict=False):
            self.data[start : start + len(allocation.data)] = allocation.data
            if allocation.tags is not None:
                self.tags[start * tags_per_byte :][: len(allocation.tags)] = allocation.tags

    def span(self, allocation: int) -> slice:
        return slice(int(self.starts[allocation]), int(self.starts[allocation + 1]))

    def locate(self, addresses: Array, sizes: Array | int) -> tuple[Array, Array, Array]:
        """For each access: its allocation, its offset in `data`, and whether it lies wholly inside."""
        page = (addresses >> 32) - _FIRST_PAGE
        allocation = np.where((page >= 0) & (page < len(self.names)), page, len(self.names))
        offset = (addresses & 0xFFFF_FFFF) - _PAGE_OFFSET
        inside = (offset >= 0) & (offset + sizes <= self.sizes[allocation])
        return allocation, np.where(inside, self.starts[allocation] + offset, 0), inside

    def describe(self, address: int) -> str:
        allocation = (address - address_of(0) + (1 << 31)) >> 32
        if not 0 <= allocation < len(self.names):
            return f"address {address:#x}, which is in no argument"
        offset = address - address_of(allocation)
        return f"byte {offset} of {self.names[allocation]}, which has {self.sizes[allocation]} bytes"
