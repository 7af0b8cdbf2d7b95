"""The text around the instructions: the kernel descriptor and the metadata that a loader reads."""

from __future__ import annotations

from collections.abc import Sequence

from ldsproof.emit.inputs import LOAD_BYTES
from ldsproof.emit.isa import MEMORY, Instruction
from ldsproof.model.gemm.annotations import Counts
from ldsproof.model.gemm.arguments import Argument
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.registers import Register
from ldsproof.model.rounding import round_up

# AMD's tools require that a gfx1250 kernel's first vector instruction be a nop, and its first memory
# instruction a lone prefetch (ROCm/rocm-libraries#10776).
GFX1250_ENTRY = (
    Instruction("s_mov_b64", (Register("s", 64, 2), 0), comment="the entry sequence that gfx1250 requires"),
    Instruction("v_nop"),
    Instruction("global_prefetch_b8", (Register("v", 0), Register("s", 64, 2)), "scope:SCOPE_SE"),
)
# Bit 2 of SCHED_MODE. Without it a wave issues nothing while its WMMA runs.
GFX1250_OVERLAP = Instruction("s_setreg_imm32_b32", (), "hwreg(26, 2, 1), 1", "go on while a WMMA runs")
GFX1250_ENTRY_SGPRS = 66
_LINE_BYTES, _MOST_LINES = 128, 255  # of INST_PREF_SIZE
_SPECIAL_SGPRS = 6  # VCC and the like, which the metadata counts too


def kernel_name(gemm: Gemm) -> str:
    product = gemm.product
    types = dict.fromkeys(gemm.streams[name].memory.dtype.name for name in "AB")
    majors = "".join(order[gemm.streams[name].memory.k_major] for name, order in (("A", "nt"), ("B", "tn")))
    scaled = "mx" if product.instruction.scale_block else ""
    return f"gemm_{scaled}{'_'.join(types)}_{majors}_{product.extent[0]}x{product.extent[1]}x{product.depth}"


def header(name: str, gemm: Gemm) -> str:
    more = [*(vector.role for vector in gemm.epilogue.vectors), *filter(None, [gemm.epilogue.activation])]
    formula = ", with ".join(filter(None, ("D = alpha * A * B^T + beta * C", ", ".join(more))))
    return f"""\
// {formula}. Written by ldsproof; launch.json gives the arguments and their limits.
.amdgcn_target "amdgcn-amd-amdhsa--{gemm.layout.target.name}"
.amdhsa_code_object_version 5
.text
.globl {name}
.protected {name}
.p2align 8
.type {name},@function
{name}:
"""


def _argument(argument: Argument) -> str:
    kind = "global_buffer, .address_space: global" if argument.dtype == "pointer" else "by_value"
    name = argument.variable.name
    name = f"size{name}" if name in "MNK" else name  # a bare N would be read as a YAML boolean
    return (
        f"      - {{.name: {name}, .offset: {argument.offset}, .size: {argument.size}, .value_kind: {kind}}}"
    )


def _prefetched_lines(code: Sequence[Instruction]) -> int:
    """So many are fetched as a wave starts: as much of the kernel as the field holds, and never more."""
    least_bytes = sum(8 if each.kind in (*MEMORY, "matrix") else 4 for each in code if each.kind != "label")
    return min(least_bytes // _LINE_BYTES, _MOST_LINES)


def footer(name: str, gemm: Gemm, counts: Counts, code: Sequence[Instruction]) -> str:
    threads, last = gemm.layout.threads, gemm.arguments[-1]
    argument_bytes = round_up(last.offset + last.size, LOAD_BYTES)
    if gemm.layout.target.family == "gfx9":
        padding, first_agpr = ".fill 256, 4, 0xbf800000", round_up(counts.vgprs, 4)  # s_nop
        vector_count = first_agpr + counts.agprs
        specific, agprs = f".amdhsa_accum_offset {first_agpr}", f"\n    .agpr_count: {counts.agprs}"
    else:
        padding, vector_count = ".fill 96, 4, 0xbf9f0000", counts.vgprs  # s_code_end
        specific, agprs = (
            f".amdhsa_wavefront_size32 1\n  .amdhsa_inst_pref_size {_prefetched_lines(code)}",
            "",
        )
    arguments = "\n".join(map(_argument, gemm.arguments))
    return f"""\
.Lend:
.size {name}, .Lend - {name}
{padding} // instruction prefetch runs past the end

.rodata
.p2align 6
.amdhsa_kernel {name}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size {argument_bytes}
  .amdhsa_group_segment_fixed_size {gemm.lds_bytes}
  .amdhsa_system_sgpr_workgroup_id_x 1
  .amdhsa_system_sgpr_workgroup_id_y 1
  .amdhsa_system_sgpr_workgroup_id_z 1
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr {vector_count}
  .amdhsa_next_free_sgpr {counts.sgprs}
  {specific}
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: {name}
    .symbol: {name}.kd
    .kernarg_segment_size: {argument_bytes}
    .kernarg_segment_align: 8
    .group_segment_fixed_size: {gemm.lds_bytes}
    .private_segment_fixed_size: 0
    .wavefront_size: {threads.wave_size}
    .max_flat_workgroup_size: {threads.count}
    .reqd_workgroup_size: [{threads.count}, 1, 1]
    .sgpr_count: {counts.sgprs + _SPECIAL_SGPRS}
    .vgpr_count: {vector_count}{agprs}
    .args:
{arguments}
...
.end_amdgpu_metadata
"""
