"""Instructions and registers: how they are printed, and what each reads and writes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, TypeAlias

from ldsproof.model.gemm.annotations import Annotation
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import Target

INLINE_CONSTANTS = range(-16, 65)


@lru_cache(maxsize=1 << 14)
def words(register: Register) -> tuple[Register, ...]:
    file, start, size = register
    return (register,) if size == 1 else tuple([Register(file, n) for n in range(start, start + size)])


M0, NULL = Register("m0"), Register("null")
THREAD = Register("v", 0)
KERNEL_ARGUMENTS = Register("s", 0, 2)

Operand: TypeAlias = Register | int

Kind = Literal["label", "branch", "control", "salu", "smem", "valu", "matrix", "lds", "vmem", "tensor"]
_KINDS: tuple[tuple[tuple[str, ...], Kind], ...] = (
    ((".L",), "label"),
    (("s_cbranch",), "branch"),
    (("s_wait", "s_nop", "s_barrier", "s_endpgm", "s_trap", "s_set", "global_prefetch"), "control"),
    (("s_load",), "smem"),
    (("s_",), "salu"),
    (("v_mfma", "v_smfmac", "v_wmma", "v_swmmac"), "matrix"),
    (("v_",), "valu"),
    (("ds_",), "lds"),
    (("buffer_", "global_"), "vmem"),
    (("tensor_",), "tensor"),
)
MEMORY: frozenset[Kind] = frozenset(("smem", "lds", "vmem", "tensor"))
TRADE = "v_permlane"  # lanes trade the contents of two registers
_READ_THEIR_RESULT = ("v_smfmac", "v_swmmac", TRADE)


@cache
def kind_of(op: str) -> Kind:
    return next(kind for prefixes, kind in _KINDS if op.startswith(prefixes))


@lru_cache(maxsize=1 << 12)
def _traits(op: str, modifiers: str) -> tuple[Kind, bool, bool, bool, bool]:
    """Its kind; and whether it loads to LDS, has a result, reads that too, and trades."""
    kind, loads_to_lds = kind_of(op), modifiers.endswith(" lds") or "to_lds" in op
    has_result = kind not in ("label", "branch", "control", "tensor") and not loads_to_lds
    has_result &= not any(word in op for word in ("s_cmp", "_store", "_atomic", "ds_write", "v_nop"))
    return kind, loads_to_lds, has_result, op.startswith(_READ_THEIR_RESULT), op.startswith(TRADE)


class Instruction:
    """Never changed once made. Operands are in printed order. A label is an instruction whose `op` is its
    name, and a branch has its label in `modifiers`."""

    def __init__(
        self,
        op: str,
        operands: tuple[Operand, ...] = (),
        modifiers: str = "",
        comment: str = "",
        annotation: Annotation | None = None,
    ) -> None:
        self.op, self.operands, self.modifiers = op, operands, modifiers
        self.comment, self.annotation = comment, annotation
        self.kind, self.loads_to_lds, has_result, reads_result, trades = _traits(op, modifiers)
        self.result = first if has_result and isinstance(first := operands[0], Register) else None
        self.sources = operands if self.result is None or reads_result else operands[1:]
        self.reads = registers_in(self.sources)
        self.writes = self.reads if trades else words(self.result) if self.result else ()

    def with_operands(self, operands: Iterable[Operand]) -> Instruction:
        return Instruction(self.op, tuple(operands), self.modifiers, self.comment, self.annotation)

    def __str__(self) -> str:
        if self.kind == "label":
            return f"{self.op}:"
        return " ".join(filter(None, (self.op, ", ".join(map(_printed, self.operands)), self.modifiers)))


@lru_cache(maxsize=1 << 12)
def _printed(operand: Operand) -> str:
    return hex(operand) if isinstance(operand, int) and operand > 0xFFFF else str(operand)


@lru_cache(maxsize=1 << 14)
def registers_in(operands: tuple[Operand, ...]) -> tuple[Register, ...]:
    """Each single register that the operands name."""
    return tuple([word for operand in operands if isinstance(operand, Register) for word in words(operand)])


@dataclass(frozen=True)
class Dialect:
    """The spellings that differ between gfx9 and gfx12."""

    target: Target

    @property
    def gfx9(self) -> bool:
        return self.target.family == "gfx9"

    def __call__(self, op: str) -> str:
        return op if self.gfx9 else GFX12_SPELLINGS.get(op, op)

    @property
    def vcc(self) -> Register:
        return Register("vcc" if self.gfx9 else "vcc_lo")

    @property
    def exec(self) -> Register:
        return Register("exec" if self.gfx9 else "exec_lo")

    @property
    def no_soffset(self) -> Operand:
        return 0 if self.gfx9 else NULL


GFX12_SPELLINGS = {
    "v_add_u32": "v_add_nc_u32",
    "v_sub_u32": "v_sub_nc_u32",
    "s_add_u32": "s_add_co_u32",
    "s_sub_u32": "s_sub_co_u32",
    "s_addc_u32": "s_add_co_ci_u32",
    "s_load_dwordx4": "s_load_b128",
}


def counter_of(instruction: Instruction, target: Target) -> str | None:
    """The counter that tells when a memory instruction has finished."""
    kind = instruction.kind
    if kind not in MEMORY:
        return None
    if target.family == "gfx9":
        return "vm" if kind == "vmem" else "lgkm"
    if kind == "vmem":
        return "async" if instruction.loads_to_lds else "load" if instruction.result else "store"
    return {"smem": "km", "lds": "ds", "tensor": "tensor"}[kind]


def wait_instructions(counts: dict[str, int], target: Target) -> list[Instruction]:
    """Wait until each counter has at most so many operations pending."""
    counts = dict(sorted(counts.items(), reverse=True))
    if target.family == "gfx12":
        return [Instruction(f"s_wait_{name}cnt", (count,)) for name, count in counts.items()]
    text = " ".join(f"{name}cnt({n})" for name, n in counts.items())
    return [Instruction("s_waitcnt", (), text)] if counts else []


def waited_for(instruction: Instruction) -> dict[str, int]:
    """The counts that a wait instruction names; nothing for any other."""
    if instruction.op == "s_waitcnt":
        return {name: int(count) for name, count in re.findall(r"(\w+)cnt\((\d+)\)", instruction.modifiers)}
    if instruction.op.startswith("s_wait_") and isinstance(count := instruction.operands[0], int):
        return {instruction.op.removeprefix("s_wait_").removesuffix("cnt"): count}
    return {}
