"""The GPUs that ldsproof models: capacity, encoding limits and the instructions that touch LDS."""

from __future__ import annotations

from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

from ldsproof.errors import InputError
from ldsproof.model.hardware import lds
from ldsproof.model.hardware.facts import Evidence, documented
from ldsproof.model.rounding import ceil_div

KIB = 1024
MAX_THREADS = 1024
SIMDS = 4  # a workgroup's waves share this many register files
WORD = 1 << 32  # how many values a register holds
DS_OFFSET_LIMIT = 1 << 16
TDM_PAD_INTERVALS = tuple(8 << code for code in range(8))  # bytes
TDM_PAD_AMOUNTS = range(4, 513, 4)  # bytes
TDM_EXTENT_LIMIT = 1 << 16
# A buffer offset that is out of every descriptor's range, and still is when added to itself.
OUT_OF_RANGE = 0x7FFF0000


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    isa: tuple[int, int, int]
    family: Literal["gfx9", "gfx12"]  # decides spellings, descriptors, counters and hazards
    wave_size: int
    lds_bytes: int
    lds_granule: int
    lds_segment_bytes: int | None  # a segment serves one pair of SIMDs at a time
    register_file: int  # vector registers per lane on one SIMD, AGPRs included
    wave_slots: int  # on one SIMD
    sgprs: int
    buffer_offset_limit: int
    counter_limits: dict[str, int]  # the largest value that a wait can name
    # The counters whose loads also write their registers in order (llvm/llvm-project#105549).
    ordered_writes: tuple[str, ...]
    evidence: Evidence  # for all of the above
    instructions: tuple[lds.Instruction, ...] = field(repr=False)

    @cached_property
    def _by_name(self) -> dict[str, lds.Instruction]:
        return {instruction.name: instruction for instruction in self.instructions}

    def native(self, dtype: str) -> str:
        """What its instructions mean by this name: the 8-bit floats of gfx942 are the fnuz ones."""
        return f"{dtype}_fnuz" if self.name == "gfx942" and dtype in ("fp8", "bf8") else dtype

    def instruction(self, name: str) -> lds.Instruction:
        """An instruction that touches LDS. The gfx9 spellings of DS instructions work on every target."""
        if self.family == "gfx12":
            name = name.replace("ds_read_", "ds_load_").replace("ds_write_", "ds_store_")
        if name not in self._by_name:
            close = get_close_matches(name, self._by_name, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise InputError(f"{self.name} has no LDS instruction {name!r}{hint}", "instruction")
        return self._by_name[name]

    def lds_read(self, width: int) -> lds.Instruction:
        """The ordinary read of `width` bytes a lane."""
        return self.instruction(f"ds_read_{'u' if width < 4 else 'b'}{8 * width}")

    def lds_store(self, width: int) -> lds.Instruction:
        return self.instruction(f"ds_write_b{8 * width}")

    def buffer_access(self, verb: Literal["load", "store"], width: int) -> str:
        """The mnemonic that moves `width` bytes a lane between registers and global memory."""
        narrow_load = verb == "load" and width < 4
        if self.family == "gfx12":
            return f"buffer_{verb}_{'u' if narrow_load else 'b'}{8 * width}"
        size = {1: "byte", 2: "short", 4: "dword"}.get(width, f"dwordx{width // 4}")
        return f"buffer_{verb}_{'u' if narrow_load else ''}{size}"

    def global_read(self, width: int) -> lds.Instruction:
        """The load that takes an operand straight to registers (DirectToVgpr)."""
        return lds.Instruction(self.buffer_access("load", width), "global", width, self.evidence)

    def registers_per_wave(self, waves: int) -> int:
        """Vector registers that each of a workgroup's waves may use; they are handed out in blocks."""
        block = 8 if self.family == "gfx9" else 16
        return self.register_file // ceil_div(waves, SIMDS) // block * block

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return target, (self.name,)


def _gfx9(
    name: str, isa: tuple[int, int, int], lds_bytes: int, granule: int, table: tuple[lds.Instruction, ...]
) -> Target:
    return Target(
        name=name,
        isa=isa,
        family="gfx9",
        wave_size=64,
        lds_bytes=lds_bytes,
        lds_granule=granule,
        lds_segment_bytes=None,
        register_file=512,
        wave_slots=8,
        sgprs=102,
        buffer_offset_limit=1 << 12,
        counter_limits={"vm": 63, "lgkm": 15},
        ordered_writes=("vm", "lgkm"),
        evidence=documented("LLVM"),
        instructions=table,
    )


TARGETS = {
    "gfx942": _gfx9("gfx942", (9, 4, 2), 64 * KIB, 512, lds.GFX942),
    "gfx950": _gfx9("gfx950", (9, 5, 0), 160 * KIB, 1280, lds.GFX950),
    "gfx1250": Target(
        name="gfx1250",
        isa=(12, 5, 0),
        family="gfx12",
        wave_size=32,
        lds_bytes=320 * KIB,
        lds_granule=2048,
        lds_segment_bytes=64 * KIB,
        register_file=1024,
        wave_slots=16,
        sgprs=106,
        buffer_offset_limit=1 << 23,
        counter_limits={"load": 63, "store": 63, "ds": 63, "km": 31, "tensor": 63, "async": 63},
        ordered_writes=("ds",),
        evidence=documented("CDNA5"),
        instructions=lds.GFX1250,
    ),
}


def target(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"unknown target {name!r}; choose from {', '.join(TARGETS)}", "target")
    return TARGETS[name]
