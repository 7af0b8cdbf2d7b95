"""Writes instructions as LLVM's machine IR. What the assembler does not tell is learnt from llc's errors."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from subprocess import CompletedProcess

from tests.oracle.listing import TRIPLE, Instruction, run

_ENCODING = re.compile(r"(_(vi|gfx\d+a?|e96|[av]cd))+$")
_RENAMED: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(V_\w+?)\1", r"\1"),  # some 16-bit conversions come with their stem doubled
    (
        r"^(S_(?:BUFFER_)?LOAD)_B(\d+)",
        lambda m: f"{m[1]}_DWORD" + {"32": ""}.get(m[2], f"X{int(m[2]) // 32}"),
    ),
    (r"^(V_(?:ADD|SUB|SUBREV))_NC_", r"\1_"),
    (r"^V_(ADD|SUB|SUBREV)_CO_CI_", lambda m: {"ADD": "V_ADDC_", "SUB": "V_SUBB_"}.get(m[1], "V_SUBBREV_")),
    (r"^V_(ADDC|SUBB|SUBBREV)_CO_", r"V_\1_"),
    (r"^(V_M(?:IN|AX)\d?)_NUM_(F32|F16)", r"\1_\2"),
    (r"^(V_(?:READ|WRITE|READFIRST)LANE_B32)_e\d\d", r"\1"),
    (r"^(V_ACCVGPR_(?:READ|WRITE))$", r"\1_B32"),
    (r"^(V_MFMA_\w+X\d+)_(?:\d+B_)?", r"\1"),
    (r"(X\d+)BF16$", r"\1BF16_1K"),
    (r"^(V_MFMA_I32_\w+X\d+)_", r"\1"),
]
_SPECIAL_REGISTERS = re.compile(r"_(gfx\d+plus|vi|ci|gfxpre11)\b")
_NO_FALL_THROUGH = ("S_BRANCH", "S_ENDPGM", "S_SETPC")


@dataclass
class Form:
    """How one opcode is written."""

    names: list[str]  # the spellings still to try for its pseudo instruction
    implicit: list[str]
    results: int = 0


_forms: dict[tuple[str, str], Form] = {}


def _spellings(opcode: str) -> list[str]:
    stems = [opcode.removesuffix("_gfx9") if opcode.endswith("_gfx9_gfx9") else _ENCODING.sub("", opcode)]
    for pattern, replacement in _RENAMED:
        stems = list(dict.fromkeys([*stems, *(re.sub(pattern, replacement, stem) for stem in stems)]))
    if opcode.startswith("V_DUAL"):
        return [opcode]
    if opcode.startswith("DS_"):
        suffixes = ["_gfx9", ""]
    elif opcode.endswith("_vcd"):
        suffixes = ["_vgprcd_e64"]
    elif opcode.startswith(("V_WMMA", "V_SWMMAC")):
        stems = [stem.removesuffix("_twoaddr") for stem in stems]
        suffixes = ["_threeaddr", "_twoaddr"]
    elif opcode.startswith("V_") and not re.search("_(e32|e64|dpp|sdwa)", opcode) and "V_PK_" not in opcode:
        suffixes = ["_e64", "", "_e32"]
    else:
        suffixes = ["", "_e64", "_e32"]
    stems = list(dict.fromkeys(stems))
    names = [stem + suffix for suffix in suffixes for stem in stems]
    return names + [
        re.sub(r"(_e32|_e64)$", infix + r"\1", name) for infix in ("_pseudo", "_fake16") for name in names
    ]


def _first_guess(opcode: str) -> Form:
    """No pass minds an implicit read of MODE or EXEC that a vector instruction does not have."""
    implicit = [] if opcode.startswith("S_") else ["implicit $mode", "implicit $exec"]
    return Form(_spellings(opcode), implicit)


def _operand(kind: str, value: str, blocks: dict[str, int]) -> str:
    if kind == "Reg":
        return "$" + _SPECIAL_REGISTERS.sub("", value).lower()
    if kind == "Expr":
        return f"%bb.{blocks[value]}" if value in blocks else "0x1234" if not value.isdigit() else value
    number = int(value)
    return str(number - (1 << 32) if 1 << 31 <= number < 1 << 32 else number)


def _line(instruction: Instruction, target: str, blocks: dict[str, int]) -> str:
    form = _forms[target, instruction.opcode]
    operands = [_operand(kind, value, blocks) for kind, value in instruction.operands]
    if instruction.opcode.startswith("BUFFER_ATOMIC"):  # the assembler adds a swizzle, which it has not
        operands.pop()
    if "UNUSED_PRESERVE" in instruction.text and form.results:
        operands += [*form.implicit, f"implicit {operands[0]}(tied-def 0)"]
    else:
        operands += form.implicit
    results = ", ".join(operands[: form.results])
    sources = ", ".join(operands[form.results :])
    return f"{results} = {form.names[0]} {sources}" if results else f"{form.names[0]} {sources}"


def _function(body: list[str]) -> str:
    header = (
        "name: kernel\ntracksRegLiveness: false\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n"
    )
    return "---\n" + header + "".join(f"  {line}\n" for line in body) + "...\n"


def llc(mir: str, target: str, passes: str, *options: str) -> CompletedProcess[str]:
    # The verifier wants ds_load_tr6_b96 on an even register, though the assembler does not.
    features = ["-mattr=-vgpr-align2"] if "DS_LOAD_TR6" in mir else []
    command = [f"-mtriple={TRIPLE}", f"-mcpu={target}", "-x=mir", f"-run-pass={passes}", "-o", "-"]
    return run("llc", *command, *features, *options, text=mir)


def _learn(code: list[Instruction], target: str) -> None:
    new = {item.opcode: item for item in code if (target, item.opcode) not in _forms}
    samples = list(new.values())
    _forms.update({(target, opcode): _first_guess(opcode) for opcode in new})
    blocks = {value: 0 for item in samples if "BRANCH" in item.opcode for _, value in item.operands}
    while samples:
        body = [f"bb.{n}:\n    {_line(item, target, blocks)}" for n, item in enumerate(samples)]
        mir = _function(body)
        errors = llc(mir, target, "none").stderr
        if not (found := re.search(r"<stdin>:(\d+):\d+: (.*)", errors)):
            break
        sample = samples[(int(found[1]) - 7) // 2]
        form = _forms[target, sample.opcode]
        if missing := re.search(r"missing implicit register operand '(.*)'", found[2]):
            form.implicit.append(missing[1])
        else:
            assert "unknown machine instruction" in found[2] and form.names[1:], (sample, errors[:500])
            form.names.pop(0)
    # The verifier names all the operands at once that should have been results.
    for block in (
        re.findall(r"Explicit definition marked as use.*\n.*\n.*%bb\.(\d+)", errors) if samples else ()
    ):
        _forms[target, samples[int(block)].opcode].results += 1


def machine_ir(code: list[Instruction], target: str) -> str:
    """Each instruction carries its position, from 1. The bank switches are left out: operands are full."""
    _learn(code, target)
    ends = [n + 1 for n, item in enumerate(code) if re.match("S_(C?BRANCH|ENDPGM|SETPC)", item.opcode)]
    starts = sorted({0, len(code), *ends, *(n for n, item in enumerate(code) if item.labels)})
    blocks = {label: block for block, start in enumerate(starts[:-1]) for label in code[start].labels}
    body = []
    for block, (start, stop) in enumerate(pairwise(starts)):
        last = code[stop - 1]
        successors = {blocks[last.operands[0][1]]} if "BRANCH" in last.opcode else set()
        if stop < len(code) and not last.opcode.startswith(_NO_FALL_THROUGH):
            successors.add(block + 1)
        body += [f"bb.{block}:", "  successors: " + ", ".join(f"%bb.{n}" for n in sorted(successors))]
        for position in range(start, stop):
            if not code[position].opcode.startswith("S_SET_VGPR_MSB"):
                line = _line(code[position], target, blocks)
                body.append(f"  {line}{'' if line.endswith(' ') else ','} debug-instr-number {position + 1}")
    return _function(body)
