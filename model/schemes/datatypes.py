"""TensileLite's data types: their codes in today's numbering, their letters and their sizes."""

from __future__ import annotations

from enum import IntEnum

from ldsproof.model.hardware.dtypes import DTYPES, DType, canonical


class DataType(IntEnum):
    """Members are named by TensileLite's letters. The two-letter pairs give A's type, then B's."""

    S = 0
    D = 1
    C = 2
    Z = 3
    H = 4
    I8X4 = 5
    I = 6  # noqa: E741
    B = 7
    I8 = 8
    I64 = 9
    X = 10
    F8N = 11
    B8N = 12
    F8B8N = 13
    B8F8N = 14
    F8 = 15
    B8 = 16
    F8B8 = 17
    B8F8 = 18
    F6 = 19
    B6 = 20
    F4 = 21
    E8 = 22
    E5M3 = 23


BITS = (32, 64, 64, 128, 16, 32, 32, 16, 8, 64, 32, *[8] * 8, 6, 6, 4, 8, 8)
FNUZ = range(DataType.F8N, DataType.F8)
OCP = range(DataType.F8, DataType.F6)
SMALL_FLOATS = range(DataType.F8N, DataType.E8)

MODEL_NAMES: dict[int, str] = {
    DataType.S: "f32",
    DataType.D: "f64",
    DataType.H: "f16",
    DataType.I: "i32",
    DataType.B: "bf16",
    DataType.I8: "i8",
    DataType.X: "xf32",
    DataType.F8N: "fp8_fnuz",
    DataType.B8N: "bf8_fnuz",
    DataType.F8: "fp8",
    DataType.B8: "bf8",
    DataType.F6: "fp6",
    DataType.B6: "bf6",
    DataType.F4: "fp4",
    DataType.E8: "e8m0",
}

_ELEMENTS = MODEL_NAMES | {
    DataType.C: "c64",
    DataType.Z: "c128",
    DataType.I8X4: "i8",
    DataType.I64: "i64",
    DataType.E5M3: "e5m3",
}
_BY_LETTER = {member.name.lower(): int(member) for member in DataType}
_BY_NAME = _BY_LETTER | {name: int(code) for code, name in MODEL_NAMES.items()}

_PAIRS: dict[int, tuple[int, int]] = {
    DataType.F8B8N: (DataType.F8N, DataType.B8N),
    DataType.B8F8N: (DataType.B8N, DataType.F8N),
    DataType.F8B8: (DataType.F8, DataType.B8),
    DataType.B8F8: (DataType.B8, DataType.F8),
}


def code_of(spelling: str) -> int | None:
    """The code of a type that is given by its letter, or by any of its names."""
    return _BY_NAME.get(canonical(spelling))


def operand_type(code: int, axis: int) -> int:
    """The type of A (axis 0) or B (axis 1) under a code that may name a pair."""
    return int(_PAIRS[code][axis]) if code in _PAIRS else code


def element_type(code: int, axis: int) -> DType:
    """Of one element of that operand."""
    return DTYPES[_ELEMENTS[operand_type(code, axis)]]


def as_fnuz(code: int) -> int:
    return code - len(FNUZ) if code in OCP else code


def as_ocp(code: int) -> int:
    return code + len(FNUZ) if code in FNUZ else code
