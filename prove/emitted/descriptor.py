"""The text around the instructions: directives, the kernel descriptor and the metadata that a loader reads.

They decide what a wave finds in its registers at the start, how it rounds, and what it may use.
"""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence
from itertools import zip_longest

from ldsproof.asm.program import Program, metadata_text
from ldsproof.errors import InputError
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.prove.emitted.faults import Fault, Unmodelled
from ldsproof.support.documents import parse_document

Line = tuple[int, str]  # its number, and its text without comment

_FIELD = re.compile(r"\.amdhsa_(\w+) (0|[1-9]\d{0,8})")
_METADATA = "\n.amdgpu_metadata\n"
_COUNTS = ("kernarg_size", "group_segment_fixed_size", "next_free_vgpr", "next_free_sgpr")
_SWITCHES = {
    "user_sgpr_kernarg_segment_ptr": (1, "the code takes its arguments from s[0:1]"),
    **{f"system_sgpr_workgroup_id_{axis}": (1, f"the code reads the workgroup's {axis}") for axis in "xyz"},
    "float_denorm_mode_32": (3, "subnormal numbers must be kept"),
}
_WAVE32 = {"wavefront_size32": (1, "the layout is for 32 lanes")}
_TWO_WORDS = ("s_load", "ds_", "buffer_", "global_", "tensor_", "v_wmma", "v_swmmac")
_GFX12_PADDING_BYTES = 4 * 96
_PADDING = {"gfx9": ".fill 256, 4, 0xbf800000", "gfx12": ".fill 96, 4, 0xbf9f0000"}


def _expect(lines: Sequence[Line], wanted: Sequence[str], otherwise_at: int) -> None:
    for (number, text), directive in zip_longest(lines, wanted, fillvalue=(otherwise_at, "")):
        if text != directive:
            instead = f"`{directive}`" if isinstance(directive, str) else "nothing"
            raise Unmodelled(f"the prover models only {instead} here", line=number)


def _field_lines(lines: Sequence[Line], gemm: Gemm) -> dict[str, int]:
    gfx9 = gemm.layout.target.family == "gfx9"
    known, found = (
        (*_COUNTS, *_SWITCHES, *(("accum_offset",) if gfx9 else (*_WAVE32, "inst_pref_size"))),
        dict[str, int](),
    )
    for number, text in lines:
        field = _FIELD.fullmatch(text)
        if not field or field[1] not in known or field[1] in found:
            raise Unmodelled("the prover does not model this line of a kernel descriptor", line=number)
        found[field[1]] = number
    if missing := [name for name in known if name not in found]:
        raise Fault(f"the descriptor does not set .amdhsa_{missing[0]}", line=lines[-1][0] if lines else 1)
    return found


def plain_lines(text: str) -> list[Line]:
    """All ahead of the metadata. Only // starts a comment: any other kind is left in, and so not modelled."""
    source = text.partition(_METADATA)[0]
    stripped = (" ".join(line.partition("//")[0].split()) for line in source.split("\n"))
    return [line for line in enumerate(stripped, 1) if line[1]]


def split_text(text: str, lines: list[Line], name: str, gemm: Gemm) -> tuple[list[Line], dict[str, int]]:
    """The lines of code, and the line of each descriptor field. All else must be as the prover knows it."""
    source, _, metadata = text.partition(_METADATA)
    last, target = source.count("\n") + 1, gemm.layout.target
    if not text.replace("\n", "").replace("\t", "").isprintable() or not re.fullmatch(r"[A-Za-z]\w*", name):
        raise Unmodelled("the text has control characters, or the kernel's name is not a plain word", line=1)
    if foreign := [number for number, line in lines if not line.isascii()]:
        raise Unmodelled("the prover models only ASCII outside comments", line=foreign[0])
    header = [f'.amdgcn_target "amdgcn-amd-amdhsa--{target.name}"', ".amdhsa_code_object_version 5", ".text"]
    header += [f".globl {name}", f".protected {name}", ".p2align 8", f".type {name},@function", f"{name}:"]
    _expect(lines[: len(header)], header, last)
    footer = [".Lend:", f".size {name}, .Lend - {name}", _PADDING[target.family]]
    footer += [".rodata", ".p2align 6", f".amdhsa_kernel {name}"]
    end = next((n for n, (_, line) in enumerate(lines) if line == footer[0]), len(lines))
    _expect(lines[end : end + len(footer)], footer, last)
    _expect(lines[-1:], [".end_amdhsa_kernel"], last)
    if metadata.partition(".end_amdgpu_metadata")[2] != "\n":
        raise Unmodelled("the prover models only a text that ends with its metadata", line=last + 1)
    return lines[len(header) : end], _field_lines(lines[end + len(footer) : -1], gemm)


def declared_registers(program: Program) -> tuple[int, int, int]:
    """VGPRs, AGPRs and SGPRs."""
    total = program.setting("next_free_vgpr")
    vgprs = min(program.setting("accum_offset", total), total)
    return vgprs, total - vgprs, program.setting("next_free_sgpr")


def _least_code_bytes(program: Program) -> int:
    """No memory or matrix instruction has an encoding of one word."""
    return sum(8 if statement.text.startswith(_TWO_WORDS) else 4 for statement in program.statements)


def check_descriptor(program: Program, gemm: Gemm, lines: Mapping[str, int]) -> None:
    target, last = gemm.layout.target, gemm.arguments[-1]
    for name, (value, reason) in (_SWITCHES | _WAVE32).items():
        if name in lines and program.setting(name) != value:
            raise Fault(f"it must be {value}: {reason}", line=lines[name])
    vector_limit = target.registers_per_wave(gemm.layout.threads.waves)
    ranges = {
        "kernarg_size": range(last.offset + last.size, 4097),
        "group_segment_fixed_size": range(gemm.lds_bytes, target.lds_bytes + 1),
        "next_free_vgpr": range(1, vector_limit + 1),
        "next_free_sgpr": range(5, target.sgprs + 1),
        "accum_offset": range(4, min(program.setting("next_free_vgpr") + 3, 256) + 1, 4),
    }
    if "inst_pref_size" in lines:
        most = min((_least_code_bytes(program) + _GFX12_PADDING_BYTES) // 128, 255)  # in lines of 128 bytes
        if program.setting("inst_pref_size") > most:
            raise Fault(
                f"it must be at most {most}, to stay within the code", "hazard", lines["inst_pref_size"]
            )
    for name, allowed in ranges.items():
        if name in lines and program.setting(name) not in allowed:
            steps = f" in steps of {allowed.step}" if allowed.step > 1 else ""
            cause = f"the kernel cannot launch unless this is {allowed.start} to {allowed.stop - 1}{steps}"
            raise Fault(cause, "hazard", lines[name])


def _arguments(gemm: Gemm) -> list[dict[str, object]]:
    pointer = {".value_kind": "global_buffer", ".address_space": "global"}
    return [
        {
            ".offset": a.offset,
            ".size": a.size,
            **(pointer if a.dtype == "pointer" else {".value_kind": "by_value"}),
        }
        for a in gemm.arguments
    ]


def _compare(found: object, wanted: Mapping[str, Container[object]], line: int) -> None:
    entries = found if isinstance(found, Mapping) else {}
    if unknown := [key for key in entries if key not in wanted]:
        raise Unmodelled(f"the prover does not model {unknown[0]} in the metadata", line=line)
    for key, allowed in wanted.items():
        if isinstance(entries.get(key), bool | float) or entries.get(key) not in allowed:
            raise Fault(f"{key} does not suit the kernel", line=line)


def check_metadata(program: Program, gemm: Gemm) -> None:
    start = program.text.index(_METADATA)
    line = program.text.count("\n", 0, start) + 2
    try:
        document = parse_document(metadata_text(program.text[start:]).encode(), program.file)
    except InputError as error:
        raise Fault(f"{error.key} of it: {error.cause}", line=line) from None
    match document:
        case {"amdhsa.kernels": [{**entry}]}:
            _compare(document, {"amdhsa.version": [[1, 2]], "amdhsa.kernels": [[entry]]}, line)
        case _:
            raise Fault("it must describe one kernel", line=line)
    threads, (vgprs, agprs, sgprs) = gemm.layout.threads, declared_registers(program)
    listed = entry.get(".args")
    arguments = listed if isinstance(listed, list) else []
    wanted: dict[str, Container[object]] = {
        ".name": [program.name],
        ".symbol": [f"{program.name}.kd"],
        ".kernarg_segment_size": [program.setting("kernarg_size")],
        ".kernarg_segment_align": [8, 16],
        ".group_segment_fixed_size": [program.setting("group_segment_fixed_size")],
        ".private_segment_fixed_size": [0],
        ".wavefront_size": [threads.wave_size],
        ".max_flat_workgroup_size": range(threads.count, 1025),
        ".reqd_workgroup_size": [[threads.count, 1, 1]],
        ".sgpr_count": range(sgprs, 128),
        ".vgpr_count": [vgprs + agprs],
        ".agpr_count": [agprs] if agprs else [0, None],
        ".args": [arguments] if len(arguments) == len(gemm.arguments) else [],
    }
    _compare(entry, wanted, line)
    for found, argument, fields in zip(arguments, gemm.arguments, _arguments(gemm), strict=True):
        name = argument.variable.name  # LLVM would read a bare N as a Boolean
        names = [f"size{name}" if name in ("M", "N", "K") else name]
        _compare(found, {".name": names, **{key: [value] for key, value in fields.items()}}, line)
