"""How a tensor lies in global memory.

Each of its two indices is cut into digits, least significant first, and each digit has a step.
Exactly one digit is *strided*: its step is a multiple of the run-time stride. A row-major matrix
has one digit an index; the host-side shuffle of MX scales has three.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import lcm, prod

from ldsproof.model.expr import Formula, Index, index, total, variable
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.hardware.targets import OUT_OF_RANGE


@dataclass(frozen=True)
class Digit:
    size: int | None  # None for the last digit of an index
    step: int = 1  # in elements, or in strides
    strided: bool = False


def _digit_values(value: Formula, digits: tuple[Digit, ...]) -> Iterator[tuple[Digit, Index]]:
    rest = index(value)
    for digit in digits:
        yield digit, rest if digit.size is None else rest % digit.size
        rest //= digit.size or 1


@dataclass(frozen=True)
class Memory:
    dtype: DType
    stride: Index  # a variable, in elements; proofs cover its whole range
    row_digits: tuple[Digit, ...]
    k_digits: tuple[Digit, ...]
    given_stride: int | None = None  # if the input names one, the layout is judged at that stride

    @property
    def pitch(self) -> Index:
        """The stride in bytes."""
        return self.stride * self.dtype.bits // 8

    @property
    def k_major(self) -> bool:
        """Whether the stride separates rows, so that a line of memory runs along k."""
        return self.row_digits[-1].strided

    @property
    def strided_step(self) -> int:
        """The strides from one line to the next."""
        return next(digit.step for digit in (*self.row_digits, *self.k_digits) if digit.strided)

    def stride_unit(self, alignment_bytes: int) -> int:
        """The least stride at which every line is so aligned."""
        bits = self.dtype.bits * self.strided_step
        return lcm(8 * alignment_bytes, bits) // bits

    @property
    def granules(self) -> tuple[int, int]:
        """The host pads the rows and the k of a shuffled tensor to multiples of these."""
        rows, k = (prod(digit.size or 1 for digit in digits) for digits in (self.row_digits, self.k_digits))
        return rows, k

    def split(self, row: Formula, k: Formula) -> tuple[Index, Index]:
        """An element's place as (whole strides, further elements)."""
        digits = [*_digit_values(row, self.row_digits), *_digit_values(k, self.k_digits)]
        strides = total(value * digit.step for digit, value in digits if digit.strided)
        return strides, total(value * digit.step for digit, value in digits if not digit.strided)

    def offset(self, row: Formula, k: Formula) -> Index:
        """The byte at which an element starts."""
        strides, elements = self.split(row, k)
        return strides * self.pitch + elements * self.dtype.bits // 8


def stride_variable(tensor: str, dtype: DType, lines: int, limit: int | None = None) -> Index:
    """Every stride at which `lines` lines of memory (and one more) stay within a buffer descriptor."""
    fitting = dtype.elements_in(OUT_OF_RANGE // (lines + 1))
    return variable(f"stride{tensor}", min(fitting, limit or fitting) + 1)


def plain_memory(dtype: DType, stride: Index, k_major: bool, given_stride: int | None = None) -> Memory:
    """An ordinary matrix: k is contiguous if `k_major`, else the rows are."""
    rows, k = Digit(None, strided=k_major), Digit(None, strided=not k_major)
    return Memory(dtype, stride, (rows,), (k,), given_stride)


def shuffled_scales(dtype: DType, stride: Index, given_stride: int | None = None) -> Memory:
    """gfx950's HostPreSwizzle: 32 rows by 8 scale columns make 256 bytes, one dword for each lane."""
    rows = (Digit(16, 4), Digit(2, 1), Digit(None, 32, strided=True))
    return Memory(dtype, stride, rows, (Digit(4, 64), Digit(2, 2), Digit(None, 256)), given_stride)


def interleaved_scales(dtype: DType, stride: Index, run: int, given_stride: int | None = None) -> Memory:
    """InMemorySwizzle: a line holds, row after row, the `run` scales of one matrix instruction."""
    return Memory(dtype, stride, (Digit(None, run),), (Digit(run), Digit(None, strided=True)), given_stride)
