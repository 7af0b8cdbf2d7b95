"""The values of `LdsPad` and `LdsBlockSizePerPad` that TensileLite can use for a tensor, with their costs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ldsproof.inputs.tensile.draft import OPERANDS, Draft, SourceKind
from ldsproof.inputs.tensile.padding import block_bytes, pad_elements
from ldsproof.inputs.tensile.validity import padding_reasons
from ldsproof.model.expr import by_name
from ldsproof.model.expr.evaluate import Array, Grid
from ldsproof.model.hardware.banks import BANK_BYTES, BANK_PERIOD
from ldsproof.model.hardware.targets import TDM_PAD_INTERVALS
from ldsproof.model.layout import Tensor
from ldsproof.model.product import Threads
from ldsproof.model.schemes.classic.image import Image
from ldsproof.solve.arrangements import Padding, Xor, arranged_bytes
from ldsproof.solve.images import plain_traffic

_POWERS = tuple(1 << bits for bits in range(6, 14))
_LINES_PER_PAD = (1, 2, 4, 8, 16)


@dataclass(frozen=True, order=True)
class Pad:
    cycles: int
    size: int  # of the tensor, in bytes
    ways: int
    block: int  # LdsBlockSizePerPad; 0 pads every line
    elements: int  # LdsPad

    def keys(self, tensor: str) -> dict[str, int]:
        return {f"LdsPad{tensor}": self.elements, f"LdsBlockSizePerPad{tensor}": self.block}


class PadSearch:
    """`tensor` and `image` are those of the solution without any padding."""

    def __init__(self, solution: Mapping[str, Any], tensor: Tensor, image: Image, threads: Threads) -> None:
        self._keys = {**solution, **solution["ProblemType"]}
        self._tensor, self._image = tensor, image
        self._traffic = plain_traffic(tensor, threads)
        self.can_align = self._traffic.is_aligned(
            Xor()
        )  # the pads that are tried keep the alignment as it is
        self._size = sum(map(len, tensor.regions))
        self._line_bytes = self._size // image.lines
        candidates = {0, *_POWERS, *(lines * self._line_bytes for lines in _LINES_PER_PAD)}
        self._blocks = [block for block in sorted(candidates) if self._is_usable(block)]

    def describe(self) -> str:
        name, step = self._tensor.name, self._traffic.alignment
        if not self._blocks:
            return f"no padding only, since TensileLite cannot pad {name} in this solution"
        blocks = ", ".join(map(str, self._blocks))
        pads = f"LdsPad{name} of 0 to {BANK_PERIOD} bytes in steps of {step}"
        return f"{pads}, with LdsBlockSizePerPad{name} {blocks}"

    @cached_property
    def pads(self) -> list[Pad]:
        step, bits = self._traffic.alignment, self._image.dtype.bits
        amounts = np.array([pad for pad in range(step, BANK_PERIOD + 1, step) if 8 * pad % bits == 0])
        padded = (self._priced(block, block or self._line_bytes, amounts) for block in self._blocks)
        return list(chain(self._priced(0, BANK_BYTES, np.zeros(1, dtype=np.int64)), *padded))

    def _priced(self, block: int, interval: int, amounts: Array) -> Iterator[Pad]:
        ways, cycles = self._traffic.padded(interval, amounts)
        for pad, worst, cost in zip(amounts.tolist(), ways.tolist(), cycles.tolist(), strict=True):
            size = arranged_bytes(Padding(interval, pad), self._size)
            yield Pad(cost, size, worst, block, self._image.dtype.elements_in(pad))

    def _is_usable(self, block: int) -> bool:
        interval, path = block or self._line_bytes, self._tensor.writes[0].instruction.path
        if interval >= self._size or interval % self._traffic.alignment:
            return False
        if path == "tensor" and block not in TDM_PAD_INTERVALS:
            return False
        if not block and (path == "direct" or self._image.run):
            return False
        return self._is_accepted(block) and not (block and self._loses_a_pad(block))

    def _is_accepted(self, block: int) -> bool:
        """Whether TensileLite would keep these values if a fork gave them."""
        name = self._tensor.name
        if name not in OPERANDS:
            return True
        draft = Draft({**self._keys, **Pad(0, 0, 0, block, 1).keys(name)}, SourceKind.BENCHMARK)
        is_kept = pad_elements(draft, name) and block_bytes(draft, name) == block
        return bool(is_kept) and not any(padding_reasons(draft, name))

    def _loses_a_pad(self, block: int) -> bool:
        """TensileLite pads an address register and its immediate apart, so their sum must not carry."""
        formulas, start = self._tensor.formulas, self._tensor.regions[0].start
        for side in ("read", "write") if len(self._tensor.regions) == 1 else ():
            if (immediate := formulas.get(f"{side}_immediate")) is not None:
                parts = (formulas[f"{side}_base"] - start, immediate)
                if sum((Grid(by_name(part.variables)).sparse(part) % block).max() for part in parts) >= block:
                    return True
        return False
