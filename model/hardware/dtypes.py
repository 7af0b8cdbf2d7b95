"""Element types, and the ways in which their names are spelt."""

from __future__ import annotations

from dataclasses import dataclass

from ldsproof.errors import InputError


@dataclass(frozen=True)
class DType:
    name: str
    bits: int

    def bytes_of(self, elements: int) -> int:
        return elements * self.bits // 8

    def elements_in(self, byte_count: int) -> int:
        return 8 * byte_count // self.bits


_NAMES_BY_BITS = {
    128: "c128",
    64: "f64 i64 c64",
    32: "f32 xf32 i32",
    16: "f16 bf16",
    8: "i8 u8 fp8 bf8 fp8_fnuz bf8_fnuz e8m0 e5m3",
    6: "fp6 bf6",
    4: "fp4",
}
DTYPES = {name: DType(name, bits) for bits, names in _NAMES_BY_BITS.items() for name in names.split()}

RESULT_TYPES = ("f32", "f16", "bf16", "f64", "i32")  # that an emitted kernel can store
_OTHER_NAMES = {
    "f64": "fp64 float64 double",
    "f32": "fp32 float32 float single",
    "xf32": "xfloat32 tf32",
    "f16": "fp16 float16 half pkf16",
    "bf16": "bfloat16",
    "fp8": "f8 float8 e4m3",
    "bf8": "b8 bfloat8 e5m2",
    "fp6": "f6 float6 e2m3",
    "bf6": "bfloat6 e3m2",
    "fp4": "f4 float4 e2m1",
    "i8x4": "4xi8 int8x4",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
SPELLINGS = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}

# The bits of the number 1.
ONES = {"f64": 0x3FF << 52, "f32": 0x7F << 23, "xf32": 0x7F << 23, "f16": 0x3C00, "bf16": 0x3F80, "i8": 1}
ONES |= {"fp8": 0x38, "bf8": 0x3C, "fp8_fnuz": 0x40, "bf8_fnuz": 0x40, "fp6": 0x08, "bf6": 0x0C, "fp4": 0x2}


def accumulator_of(name: str) -> str:
    """The type in which products of this type are summed."""
    return "i32" if name[0] in "iu" else "f64" if name == "f64" else "f32"


def canonical(spelling: str) -> str:
    """`f16` from `Half`, `fp16` or itself. Whether that type will do is for the caller to say."""
    word = spelling.strip().lower()
    return SPELLINGS.get(word, word)


def dtype(spelling: str) -> DType:
    name = canonical(spelling)
    if name not in DTYPES:
        raise InputError(f"unknown type {name!r}; choose from {', '.join(DTYPES)}", "dtype")
    return DTYPES[name]
