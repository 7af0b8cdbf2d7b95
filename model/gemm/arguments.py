"""The arguments of an emitted kernel, each a variable whose range is the limit that it must keep."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ldsproof.model.expr import Index, variable
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.hardware.targets import OUT_OF_RANGE
from ldsproof.model.layout import Layout
from ldsproof.model.product import Product
from ldsproof.model.rounding import round_up

ADDRESS_BITS = 48
MAX_SIZE = 1 << 26  # of M, N and K: their bit counts must fit a signed register


@dataclass(frozen=True)
class Argument:
    variable: Index
    dtype: str  # "pointer", or the name of a scalar type
    offset: int
    size: int


def pointer(tensor: str) -> Index:
    return variable(tensor, 1 << ADDRESS_BITS)


def batch_stride(tensor: str) -> Index:
    """In elements."""
    return variable(f"batchStride{tensor}", 1 << 32)


def size(name: str) -> Index:
    return variable(name, MAX_SIZE + 1) if name == "K" else variable(name, MAX_SIZE, 1)


def output_strides(tensor: str, product: Product, dtype: DType) -> tuple[Index, Index]:
    """Of C or D along M and N, in elements. One tile must stay within a buffer descriptor."""
    m, n = (
        variable(f"stride{tensor}{axis}", dtype.elements_in(OUT_OF_RANGE // 2) // rows)
        for axis, rows in zip("MN", product.extent, strict=True)
    )
    return m, n


def factor(name: str, dtype: DType) -> Index:
    """The bits of a number such as alpha."""
    return variable(name, 1 << dtype.bits)


CHECK_MASK = variable("checkMask", 1 << 32)  # the bits of each operand word that the debug check looks at


def _in_order(
    layout: Layout, product: Product, output: DType, kind: DType
) -> Iterator[tuple[Index, str, int]]:
    """Ordered so that what is used together shares 16 bytes. Later releases add at the end."""
    for tensor in layout.tensors:
        assert tensor.memory is not None
        yield pointer(tensor.name), "pointer", 8
        yield from ((v, "u32", 4) for v in (tensor.memory.stride, batch_stride(tensor.name)))
    for name in "CD":
        yield pointer(name), "pointer", 8
        yield from ((v, "u32", 4) for v in output_strides(name, product, output))
    yield from ((factor(name, kind), kind.name, kind.bits // 8) for name in ("alpha", "beta"))
    yield from ((v, "u32", 4) for v in (batch_stride("C"), batch_stride("D"), *map(size, "MNK")))
    if layout.schedule.checked:
        yield CHECK_MASK, "u32", 4
    epilogue = layout.schedule.epilogue
    yield from ((pointer(vector.role), "pointer", 8) for vector in epilogue.vectors)
    yield from ((factor(name, kind), kind.name, 4) for name in epilogue.parameters)


def kernel_arguments(layout: Layout, product: Product, output: DType, kind: DType) -> tuple[Argument, ...]:
    """`kind` is the type of alpha and beta."""
    arguments, offset = [], 0
    for v, dtype, byte_count in _in_order(layout, product, output, kind):
        offset = round_up(offset, byte_count)
        arguments.append(Argument(v, dtype, offset, byte_count))
        offset += byte_count
    return tuple(arguments)
