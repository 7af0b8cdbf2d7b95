"""A finished kernel, and what the emitter says each of its instructions is for.

None of this is trusted. The prover checks each claim against the printed instruction, and that the
claims together are all that the kernel has to do.

A `tile` counts K tiles from the current iteration, which is 0 ahead of the main loop.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ldsproof.model.expr import Index
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.registers import Register

LOOP, LOOP_END, TAIL_END, CHECKED = ".Lloop", ".Lloop_end", ".Ltail_end", ".Lchecked"
# Each, with a number after it, ends a stretch of the epilogue that a branch may skip.
C_END, WIDE_END, NARROW_END = ".Lc_end", ".Lwide_end", ".Lnarrow_end"


@dataclass(frozen=True)
class Transfer:
    """One instance of an access of the layout."""

    tensor: str
    access: int  # its place in the tensor's writes, or reads
    counters: tuple[int, ...]
    tile: int
    second: tuple[int, ...] | None = field(default=None, kw_only=True)  # of an instruction with two addresses

    @property
    def instances(self) -> tuple[tuple[int, ...], ...]:
        return (self.counters,) if self.second is None else (self.counters, self.second)


@dataclass(frozen=True)
class Loads(Transfer):
    """The global load, to registers, from which this store and others like it will take their data."""

    start: int  # bytes into a fetch that is too wide for one instruction


class Fills(Transfer):
    """Writes LDS."""


class Reads(Transfer):
    """Reads LDS, or global memory for DirectToVgpr."""


@dataclass(frozen=True)
class Multiplies:
    tiles: tuple[int, int]
    step: int
    term: int = 0  # of an emulated product


@dataclass(frozen=True)
class Output:
    """Loads C or a vector such as the bias, or stores D, for one accumulator."""

    tensor: str
    slot: tuple[int, int, int]


@dataclass(frozen=True)
class Stores:
    """One of the wide stores of D, or the load of the same elements of C."""

    number: int
    tensor: str = "D"


@dataclass(frozen=True)
class Exchanges:
    """Writes a partial sum to LDS, or reads the one of another `part`."""

    slot: tuple[int, int, int]
    place: int
    part: int | None = None


@dataclass(frozen=True)
class Checks:
    """Part of the debug value check. The prover runs it like any other instruction."""


@dataclass(frozen=True)
class Settles:
    """Only on a pseudo-instruction: wait for this wave's LDS reads, its writes up to a tile, or both."""

    reads: bool
    tile: int | None


Annotation: TypeAlias = Transfer | Multiplies | Output | Stores | Exchanges | Checks | Settles


class Line(NamedTuple):
    text: str
    comment: str = ""
    annotation: Annotation | None = None


@dataclass(frozen=True)
class Counts:
    """Instructions as printed. They say nothing about speed on a GPU."""

    vgprs: int
    agprs: int
    sgprs: int
    setup_valu: int  # ahead of the first matrix instruction, accumulator clearing aside
    read_setup_valu: int  # those of them that make the LDS read addresses
    address_instructions: int
    loop_other: int  # neither memory nor matrix operations
    loop_matrix: int


@dataclass(frozen=True)
class Kernel:
    name: str
    gemm: Gemm = field(repr=False)
    header: str = field(repr=False)
    code: tuple[Line, ...] = field(repr=False)
    footer: str = field(repr=False)
    counts: Counts
    # The registers that the main loop changes, as formulas of the iteration and its buffer.
    invariants: Mapping[Register, Index] = field(repr=False)
    accumulators: Mapping[tuple[int, int], Register] = field(repr=False)

    @property
    def first_line(self) -> int:
        """The line of `text`, counted from 1, that holds `code[0]`."""
        return self.header.count("\n") + 1

    @property
    def text(self) -> str:
        lines = (line.text if line.text.endswith(":") else f"  {line.text}" for line in self.code)
        commented = (
            f"{text:<71} // {line.comment}" if line.comment else text
            for text, line in zip(lines, self.code, strict=True)
        )
        return self.header + "\n".join(commented) + "\n" + self.footer
