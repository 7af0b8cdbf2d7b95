"""Makes the program of one kernel of a linked code object: its own code and the functions that it calls."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from ldsproof.asm.branches import counted_target, label_branches
from ldsproof.asm.code_object import CodeObject, Function
from ldsproof.asm.descriptor import decode_descriptor
from ldsproof.asm.expressions import signed
from ldsproof.asm.program import LEAVES, MAX_STATEMENTS, Program, Statement
from ldsproof.asm.words import Row, disassemble
from ldsproof.errors import InputError, Unsupported

_GET_PC = re.compile(r"s_get_?pc_[bi]64 s\[(\d+):")
_ADD = re.compile(r"s_add_\w+ s\[?(\d+)\S* \S+ (?:lit(?:64)?\()?(-?(?:0x[\da-f]+|\d+))\)?")
_ADD_PC = re.compile(r"s_add_pc_i64 (?:lit(?:64)?\()?(-?(?:0x[\da-f]+|\d+))\)?")
_PADDING = re.compile(rb"(?:\0\0\0\0|\0\0\x80\xbf|\0\0\x9f\xbf)*")  # zero, s_nop 0, s_code_end
_MAX_ADDRESS = 1 << 32  # so that a statement's number, a quarter of its address, fits 31 bits


def disassembled_kernel(linked: CodeObject, kernel: str, file: str) -> Program:
    program = Program(file, linked.target, kernel, linked.entry(kernel), is_text=False)
    program.descriptor = decode_descriptor(linked.descriptor(kernel), linked.target)
    if linked.function_at(program.entry) is None or program.entry % 4:
        raise InputError("its descriptor does not point to code", kernel, file)
    wanted, targets = [program.entry], set[int]()
    while wanted:
        function = linked.function_at(wanted.pop())
        if function and function.start not in program.symbols:
            program.symbols[function.start] = function.name
            reached = _add_function(program, linked, function)
            targets.update(reached)
            wanted += reached
    program.statements.sort()
    program.symbols = dict(sorted((program.symbols | {program.entry: kernel}).items()))
    program.labels[kernel] = program.entry
    _check_targets(program, [address for address in targets if linked.function_at(address)])
    label_branches(program)
    program.data, program.variables = linked.constants_at(targets), linked.variables_at(targets)
    if any(section.address + section.size > _MAX_ADDRESS for section in program.variables):
        raise InputError("has variables beyond the limit of 4 GiB", kernel, file)
    spans = linked.source_spans
    first = bisect_right(spans, program.statements[0].address, key=lambda span: span.start)
    last = bisect_right(spans, program.statements[-1].address, key=lambda span: span.start)
    program.source_spans = spans[max(first - 1, 0) : last]
    return program


def _add_function(program: Program, linked: CodeObject, function: Function) -> list[int]:
    """Returns the addresses that it jumps to or computes."""
    if function.end - function.start > 8 * MAX_STATEMENTS:
        raise InputError(
            f"is beyond the limit of {MAX_STATEMENTS:,} instructions", function.name, program.file
        )
    code = linked.read(function.start, function.end - function.start)
    rows = disassemble(code, linked.target)
    reached = dict(_destinations(rows))
    count = _extent(rows, code, [offset for offset in reached.values() if 0 <= offset < len(code)])
    if not rows or function.end > _MAX_ADDRESS:
        raise InputError("has no code below 4 GiB", function.name, program.file)
    for offset, size, text in rows[:count]:
        address = function.start + offset
        if text is None:
            word = int.from_bytes(code[offset : offset + 4], "little")
            raise Unsupported(
                f"{program.file}: {function.name}+{offset:#x}: LLVM does not know the word {word:#010x} "
                f"as an instruction of {linked.target}; a newer LLVM may"
            )
        program.statements.append(Statement(address // 4 + 1, text, address, size))
    end = rows[count - 1].offset + rows[count - 1].size
    following = [] if LEAVES.match(program.statements[-1].text) else [function.end]
    return [function.start + target for offset, target in reached.items() if offset < end] + following


def _destinations(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """For each branch, and each constant added to the program counter, the offset that it stands for."""
    for index, (offset, size, text) in enumerate(rows):
        if text is None or not text.startswith("s_"):
            continue
        if (target := counted_target(Statement(0, text, offset, size))) is not None:
            yield offset, target
        elif jump := _ADD_PC.fullmatch(text):
            yield offset, offset + size + signed(int(jump[1], 0), 32)
        elif counter := _GET_PC.match(text):
            adds = (_ADD.fullmatch(row.text or "") for row in rows[index + 1 : index + 4])
            if add := next((add for add in adds if add and add[1] == counter[1]), None):
                yield offset, offset + size + signed(int(add[2], 0), 32)


def _extent(rows: Sequence[Row], code: bytes, reached: list[int]) -> int:
    """How many rows are code: padding after the last jump or end is not."""
    furthest = max(reached, default=0)
    for index in reversed(range(len(rows))):
        offset, size, text = rows[index]
        if text and LEAVES.match(text):
            is_last = furthest <= offset and _PADDING.fullmatch(code, offset + size)
            return index + 1 if is_last else len(rows)
    return len(rows)


def _check_targets(program: Program, targets: list[int]) -> None:
    """A jump into the middle of an instruction means that these are not the instructions that run."""
    statements = program.statements
    for target in sorted(targets):
        index = bisect_left(statements, target, key=lambda statement: statement.address)
        before = statements[index - 1]
        if index and target < before.address + before.size:
            raise Unsupported(
                f"{program.file}: {program.where(before.line)}: a jump lands inside this instruction"
            )
