"""Register work between a load and its use: gathering bytes, and converting their type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ldsproof.emit.isa import words
from ldsproof.emit.lower.builder import Builder
from ldsproof.errors import Unsupported
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.model.hardware.registers import Register
from ldsproof.model.rounding import ceil_div

Byte: TypeAlias = tuple[Register, int]  # a single register, and a byte of it

_ZERO_BYTE = 0x0C  # as a selector of v_perm_b32


def bytes_of(register: Register, start: int, count: int) -> list[Byte]:
    return [(register.part(byte // 4), byte % 4) for byte in range(start, start + count)]


def in_place(wanted: Sequence[Byte]) -> Register | None:
    """The registers that already hold exactly these bytes, if they can be named as one operand."""
    first, size = wanted[0][0], ceil_div(len(wanted), 4)
    return first.part(0, size) if list(wanted) == bytes_of(first, 0, len(wanted)) else None


def _gather_word(builder: Builder, wanted: Sequence[Byte], into: Register | None) -> Register:
    """v_perm_b32 takes bytes from two registers; its selector follows from where they lie."""
    sources = list(dict.fromkeys(register for register, _ in wanted))
    if (whole := in_place(wanted)) is not None:
        return builder.move(whole, into) if into else whole
    if len(sources) > 2:
        low, high = _gather_word(builder, wanted[:2], None), _gather_word(builder, wanted[2:], None)
        return _gather_word(builder, [*bytes_of(low, 0, 2), *bytes_of(high, 0, len(wanted) - 2)], into)
    picks = [4 * sources.index(register) + byte for register, byte in wanted]
    selector = int.from_bytes(bytes(picks).ljust(4, bytes([_ZERO_BYTE])), "little")
    return builder.valu("v_perm_b32", sources[-1], sources[0], selector, into=into)


def gather(builder: Builder, wanted: Sequence[Byte]) -> Register:
    """One operand that holds the bytes in order."""
    whole = in_place(wanted)
    if whole is not None and builder.is_operand(whole):
        return whole
    result = builder.new("V", ceil_div(len(wanted), 4))
    for position, word in enumerate(words(result)):
        _gather_word(builder, wanted[4 * position : 4 * position + 4], word)
    return result


def _eight_bit_name(dtype: DType) -> str | None:
    name = dtype.name.removesuffix("_fnuz")
    return name if name in ("fp8", "bf8") else None


def to_floats(builder: Builder, source: Register, dtype: DType, count: int) -> list[Register]:
    """Each element as an f32 in a register of its own."""
    if dtype.name in ("f32", "xf32"):
        return list(words(source))
    if dtype.name == "i32":
        return [builder.valu("v_cvt_f32_i32", word) for word in words(source)]
    if dtype.name == "i8":
        fields = (builder.valu("v_bfe_i32", word, 8 * byte, 8) for word, byte in bytes_of(source, 0, count))
        return [builder.valu("v_cvt_f32_i32", field) for field in fields]
    floats: list[Register] = []
    for half in range(ceil_div(count * dtype.bits, 16)):
        word, upper = source.part(half // 2), half % 2
        if dtype.name == "bf16":
            floats.append(
                builder.valu("v_and_b32", 0xFFFF0000, word)
                if upper
                else builder.valu("v_lshlrev_b32", 16, word)
            )
            continue
        word = builder.valu("v_lshrrev_b32", 16, word) if upper else word
        if dtype.name == "f16":
            floats.append(builder.valu("v_cvt_f32_f16", word))
        elif name := _eight_bit_name(dtype):
            floats += words(builder.valu(f"v_cvt_pk_f32_{name}", word, size=2))
        else:
            raise Unsupported(f"the kernel cannot convert from {dtype.name}")
    return floats[:count]


def _round_to_bf16(builder: Builder, value: Register) -> list[Byte]:
    """To nearest even, for gfx942, which has no instruction for it."""
    rounded = builder.valu("v_add3_u32", value, builder.valu("v_bfe_u32", value, 16, 1), 0x7FFF)
    builder.valu("v_cmp_u_f32", value, value, into=builder.dialect.vcc)
    return bytes_of(builder.valu("v_cndmask_b32", rounded, -1, builder.dialect.vcc), 2, 2)


def from_floats(builder: Builder, floats: Sequence[Register], dtype: DType) -> Register:
    packed: list[Byte] = []
    if dtype.name in ("f32", "xf32"):
        packed = [byte for value in floats for byte in bytes_of(value, 0, 4)]
    elif dtype.name in ("i8", "i32"):
        wholes = (builder.valu("v_cvt_i32_f32", builder.valu("v_rndne_f32", value)) for value in floats)
        packed = [byte for whole in wholes for byte in bytes_of(whole, 0, dtype.bits // 8)]
    elif dtype.name == "f16":
        packed = [byte for value in floats for byte in bytes_of(builder.valu("v_cvt_f16_f32", value), 0, 2)]
    elif dtype.name == "bf16" and builder.target.name == "gfx942":
        packed = [byte for value in floats for byte in _round_to_bf16(builder, value)]
    elif dtype.name == "bf16" and len(floats) % 2 == 0:
        result = builder.new("V", len(floats) // 2)
        for word, low, high in zip(words(result), floats[::2], floats[1::2], strict=True):
            builder.valu("v_cvt_pk_bf16_f32", low, high, into=word)
        return result
    elif name := ("bf16" if dtype.name == "bf16" else _eight_bit_name(dtype)):
        for first in range(0, len(floats), 2):
            pair = floats[first : first + 2]
            both = builder.valu(f"v_cvt_pk_{name}_f32", pair[0], pair[-1])
            packed += bytes_of(both, 0, dtype.bytes_of(len(pair)))
    else:
        raise Unsupported(f"the kernel cannot convert to {dtype.name}")
    return gather(builder, packed)


def same_bits(a: DType, b: DType) -> bool:
    return a == b or {a.name, b.name} == {"f32", "xf32"}


def convert(builder: Builder, source: Register, count: int, held: DType, wanted: DType) -> Register:
    return (
        source
        if same_bits(held, wanted)
        else from_floats(builder, to_floats(builder, source, held, count), wanted)
    )


def unpack(builder: Builder, source: Register, count: int, held: DType, wanted: DType) -> list[Register]:
    """Each element in registers of its own. If the types differ, f32 is wanted."""
    size = wanted.bits // 32
    if held == wanted:
        return [source.part(size * n, size) for n in range(count)]
    return to_floats(builder, source, held, count)


def split_floats(builder: Builder, source: Register) -> tuple[Register, Register]:
    """XF32 emulation: each f32 as a bf16, and the bf16 nearest to what that leaves over."""
    high = from_floats(builder, words(source), DTYPES["bf16"])
    kept = to_floats(builder, high, DTYPES["bf16"], source.size)
    rests = [builder.valu("v_sub_f32", value, part) for value, part in zip(words(source), kept, strict=True)]
    return high, from_floats(builder, rests, DTYPES["bf16"])
