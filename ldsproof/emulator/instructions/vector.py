"""The vector unit: arithmetic.py on all lanes, with the modifiers that pick and place parts of registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ldsproof.asm.operands import DST, EXEC, VCC, Instruction, Operand
from ldsproof.emulator.formats import FORMATS, Array, native_format
from ldsproof.emulator.gang import Gang
from ldsproof.emulator.instructions.arithmetic import OPERATIONS, count_below
from ldsproof.emulator.instructions.floats import COMPARISONS
from ldsproof.emulator.instructions.lanes import data_parallel
from ldsproof.emulator.instructions.operations import (
    Operation,
    Reader,
    number,
    reader,
    sign_extended,
    signed,
    truth_table,
    wiring,
    with_output_modifiers,
)
from ldsproof.emulator.instructions.table import GFX950, GFX1250, Step, instruction
from ldsproof.emulator.words import Word, blend, constant, join, select

Writer = Callable[[Gang, Word], None]
_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
_FIELDS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32))
_WHOLE = _SELECTS.index("DWORD")
_UNUSED = ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE")


def _source(ins: Instruction, operand: Operand, kind: str, slot: int, high_half: bool) -> Reader:
    read, bits = reader(ins, operand, kind), FORMATS[kind].bits
    offset, width = _FIELDS[ins.option(f"src{slot}_sel", _WHOLE, _SELECTS)]
    if high_half or operand.half == "h":
        offset, width = 16, 16
    width = min(width, bits)
    if width == 32 and not (operand.negate or operand.absolute):
        return read

    def modified(gang: Gang) -> Word:
        word = read(gang) if width == 32 else read(gang).field(offset, width)
        if operand.sign_extend:
            word = sign_extended(word, width)
        return signed(word, kind, operand.negate, operand.absolute)

    return modified


def insert(old: Word, word: Word, offset: int, width: int) -> Word:
    """`old` with `width` bits at `offset` taken from the low end of `word`."""
    return join([word if at == offset else old.field(at, width) for at in range(0, 32, width)], width)


def _destination(ins: Instruction, kind: str, high_half: bool) -> Writer:
    bits = FORMATS[kind].bits
    index, half = ins.vector(0, max(1, bits // 32), DST).start, ins.operand(0).half
    offset, width = _FIELDS[ins.option("dst_sel", _WHOLE, _SELECTS)]
    unused = _UNUSED[ins.option("dst_unused", 2 * (width < 32), _UNUSED)]
    if half or high_half:
        offset, width, unused = 16 * (half != "l"), 16, "UNUSED_PRESERVE"
    if width == 32:
        return lambda gang, word: gang.write(index, word.field(0, bits) if bits < 32 else word)

    def write(gang: Gang, word: Word) -> None:
        old = gang.read(index) if unused == "UNUSED_PRESERVE" else Word(np.zeros((1, 1), np.uint32))
        if unused == "UNUSED_SEXT":
            gang.write(index, sign_extended(word.field(0, width), width) << constant(offset))
        else:
            gang.write(index, insert(old, word, offset, width))

    return write


def sources(ins: Instruction, first: int, count: int) -> list[Operand]:
    """The last `count` operands, which start at position `first`."""
    ins.expect(first + count)
    return [ins.operand(first + slot, slot) for slot in range(count)]


def elementwise(ins: Instruction, operation: Operation, operands: Sequence[Operand] | None = None) -> Step:
    operands = operands or sources(ins, 1, len(operation.sources))
    halves = ins.options("op_sel", count=len(operands) + 1)
    operation = with_output_modifiers(ins, operation)
    kinds = zip(operands, operation.sources, strict=True)
    readers = [
        _source(ins, operand, kind, slot, bool(halves[slot])) for slot, (operand, kind) in enumerate(kinds)
    ]
    write = _destination(ins, operation.result, bool(halves[-1]))
    return data_parallel(ins, readers, lambda gang, words: write(gang, operation(gang, words)))


def _mask(ins: Instruction, position: int) -> int:
    return (
        ins.operand(position).index if ins.texts[position] in ("null", "vcc") else _lane_mask(ins, position)
    )


def _lane_mask(ins: Instruction, position: int) -> int:
    return ins.scalar(position, ins.program.lanes // 32).start


@instruction(r"v_accvgpr_(?:read|write|mov)(?:_b32)?")
def _move_accumulator(ins: Instruction) -> Step:
    return elementwise(ins, OPERATIONS["mov_b32"])


@instruction(r"v_(fmac|mac|fmamk|fmaak|madmk|madak)_(f16|f32|f64)")
def _fused(ins: Instruction, name: str, kind: str) -> Step:
    operands = [*sources(ins, 1, 2), ins.operand(0, DST)] if name.endswith("c") else None
    return elementwise(ins, OPERATIONS[f"fma_{kind}"], operands)


@instruction(r"v_bitop([23])_b(16|32)", GFX950 + GFX1250)
def _bit_operation(ins: Instruction, count: str, bits: str) -> Step:
    operation = wiring(" ".join([f"u{bits}"] * 4), truth_table(ins.option("bitop3")))
    return elementwise(ins, operation, [*sources(ins, 1, 2), Operand()] if count == "2" else None)


@instruction(r"v_mbcnt_(lo|hi)_u32_b32")
def _count_lanes(ins: Instruction, half: str) -> Step:
    return elementwise(ins, count_below(32 * (half == "hi"), ins.program.lanes))


@instruction(r"v_cvt_(f32|f16)_(fp8|bf8|ubyte)([0-3])?")
def _convert_byte(ins: Instruction, result: str, kind: str, byte: str | None) -> Step:
    kind = "u8" if kind == "ubyte" else native_format(kind, ins.program.target)
    ins.modifiers.setdefault("src0_sel", byte or str(ins.option("byte_sel")))
    return elementwise(ins, number(f"{result} {kind}", np.positive))


@instruction(r"v_cndmask_b(16|32)")
def _select(ins: Instruction, bits: str) -> Step:
    ins.expect(3, 4)
    mask = _mask(ins, 3) if len(ins.texts) == 4 else VCC
    halves = ins.options("op_sel")
    kind = f"u{bits}"
    readers = [_source(ins, ins.operand(1 + i, i), kind, i, bool(halves[i])) for i in range(2)]
    write = _destination(ins, kind, bool(halves[3]))

    def finish(gang: Gang, words: list[Word]) -> None:
        condition = gang.read_mask(mask)
        write(gang, select(gang.lane_bits(condition), words[1], words[0]).depending_on(condition))

    return data_parallel(ins, readers, finish)


def _classify(kind: str) -> Callable[[Array, Array], Array]:
    """v_cmp_class: the mask has bits for two NaNs, then -inf, normal, subnormal, zero and their mirror."""
    smallest = np.finfo(FORMATS[kind].dtype).smallest_normal

    def function(values: Array, mask: Array) -> Array:
        size = np.select([np.isinf(values), abs(values) >= smallest, values != 0], [3, 2, 1])
        return np.asarray(
            mask >> np.where(np.isnan(values), 1, np.where(np.signbit(values), 5 - size, 6 + size)) & 1 > 0
        )

    return function


@instruction(rf"v_cmp(x?)_({'|'.join(COMPARISONS)}|class)_([uif](?:16|32|64))")
def _compare(ins: Instruction, sets_exec: str, relation: str, kind: str) -> Step:
    ins.expect(2, 3)
    test = number(f"u32 {kind} u32", _classify(kind)) if relation == "class" else None
    test = test or number(f"u32 {kind} {kind}", COMPARISONS[relation])
    operands, halves = sources(ins, len(ins.texts) - 2, 2), ins.options("op_sel")
    readers = [_source(ins, operands[i], test.sources[i], i, bool(halves[i])) for i in range(2)]
    results = [EXEC] if sets_exec else []
    if len(ins.texts) == 3 or not (sets_exec and ins.program.lanes == 32):
        results.append(_mask(ins, 0) if len(ins.texts) == 3 else VCC)

    def finish(gang: Gang, words: list[Word]) -> None:
        mask = Word(gang.lane_mask(test.values(words)).bits, gang.poisoned_throughout(blend(words)))
        for index in results:
            gang.write(index, mask)

    return data_parallel(ins, readers, finish)


@instruction(r"v_(add|sub|subrev)()_co_u32")
@instruction(r"v_(add|sub|subrev)(_co_ci)_u32")
@instruction(r"v_(add|sub)([cb])_co_u32")
@instruction(r"v_(subbrev)(_co)_u32")
def _add_with_carry(ins: Instruction, name: str, carries_in: str) -> Step:
    ins.expect(5 if carries_in else 4)
    readers = [_source(ins, ins.operand(2 + i, i), "u32", i, False) for i in range(2)]
    write, carry_out, carry_in = _destination(ins, "u32", False), _mask(ins, 1), carries_in and _mask(ins, 4)
    sign = 1 if name == "add" else -1
    operation = number("u32 u32 u32 u32", lambda a, b, carry: a + sign * (b + carry))

    clamped = with_output_modifiers(ins, operation)

    def finish(gang: Gang, words: list[Word]) -> None:
        words = words[::-1] if name.endswith("rev") else words
        carry = gang.lane_bits(gang.read_mask(carry_in)) if carry_in else np.zeros((1, 1))
        words.append(Word(carry.astype(np.uint32)))
        write(gang, clamped(gang, words))
        gang.write(carry_out, gang.lane_mask(operation.values(words) >> 32 != 0))

    return data_parallel(ins, readers, finish)


@instruction(r"v_mad(?:_co)?_(u64_u32|i64_i32)")
def _multiply_wide(ins: Instruction, kinds: str) -> Step:
    """The carry is bit 64 of the result."""
    operation, operands = OPERATIONS[f"mad_{kinds}"], sources(ins, 2, 3)
    readers = [reader(ins, operand, kind) for operand, kind in zip(operands, operation.sources, strict=True)]
    write, carry_out = _destination(ins, "i64", False), _mask(ins, 1)

    def step(gang: Gang) -> None:
        words = [read(gang) for read in readers]
        result, addend = operation(gang, words), words[2].bits
        carries = result.bits < addend
        if kinds == "i64_i32":
            carries = carries ^ ((result.bits - addend ^ addend) >> 63 > 0)
        write(gang, result)
        gang.write(carry_out, gang.lane_mask(carries))

    return step


@instruction(r"v_div_scale_(f32|f64)")
def _prepare_division(ins: Instruction, kind: str) -> Step:
    """Scaling keeps a division's estimates in range. Here its last step divides, so none is needed."""
    move, scaled = (
        elementwise(ins, number(f"{kind} {kind}", np.positive), sources(ins, 2, 3)[:1]),
        _mask(ins, 1),
    )

    def step(gang: Gang) -> None:
        move(gang)
        gang.write(scaled, constant(0, gang.lanes))

    return step


@instruction({f"v_{name}" for name in OPERATIONS})
def _arithmetic(ins: Instruction) -> Step:
    return elementwise(ins, OPERATIONS[ins.name.removeprefix("v_")])
