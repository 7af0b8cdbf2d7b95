"""launch.json: one launch of a kernel, and the limits that every launch must keep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import lcm
from typing import Any

from ldsproof.errors import InputError
from ldsproof.model.epilogue import Epilogue
from ldsproof.model.expr import ONE, Formula, Index, all_of, equal, index, maximum, select, variable
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.annotations import Kernel
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.memory import Digit
from ldsproof.model.product import ROLES
from ldsproof.model.rounding import ceil_div

_CHOSEN_ALIGNMENT_BYTES = 16
# A stride from the input is kept for a launch only while the tensor stays this small.
_MAX_GIVEN_BYTES = 1 << 26


def k_multiple(gemm: Gemm) -> int:
    return lcm(*(stream.span for stream in gemm.streams.values()))


def _tiling(digits: tuple[Digit, ...], extent: int, granule: int, stride: int) -> list[list[int]]:
    return [[d.size or ceil_div(extent, granule), d.step * (stride if d.strided else 1)] for d in digits]


def _input_strides(stream: Stream, size: Sequence[Formula]) -> tuple[Index, Index]:
    """Between lines, and between the matrices of a batch."""
    memory, bits = stream.memory, stream.memory.dtype.bits
    shape = size[stream.axis], size[2] // stream.span
    padded = [
        (maximum(extent, 1) + granule - 1) // granule * granule
        for extent, granule in zip(shape, memory.granules, strict=True)
    ]
    lines, line = memory.split(*padded)
    step = memory.strided_step
    unit = memory.stride_unit(_CHOSEN_ALIGNMENT_BYTES)
    stride, given = (line + step * unit - 1) // (step * unit) * unit, memory.given_stride or 0
    if given and given * step * bits % (8 * stream.alignment_bytes) == 0:
        most_lines = memory.dtype.elements_in(_MAX_GIVEN_BYTES) // given
        stride = select(all_of(line <= given * step, lines <= most_lines), given, stride)
    return stride, lines * stride


def _strides(gemm: Gemm, size: Sequence[Formula], batch: Formula) -> dict[Index, Index]:
    """Tensors without needless gaps. In C and D, neighbouring lanes hold neighbouring rows of src1, so that
    is the axis to make contiguous."""
    m, n = index(size[0]), index(size[1])
    strides, between = {}, dict.fromkeys("CD", m * n)
    for name, stream in gemm.streams.items():
        strides[stream.memory.stride], between[name] = _input_strides(stream, size)
    for name in "CD":
        own = arguments.output_strides(name, gemm.product, gemm.output)
        strides.update(zip(own, (ONE, m) if gemm.product.swapped else (n, ONE), strict=True))
    is_single = equal(batch, 1)
    return strides | {arguments.batch_stride(name): select(is_single, 0, v) for name, v in between.items()}


def stride_formulas(kernel: Kernel) -> dict[str, str]:
    """The strides that launch.json would have, as formulas of M, N, K and `batch`."""
    gemm = kernel.gemm
    batch = variable("batch", gemm.order.batch.hi + 1, 1)
    strides = _strides(gemm, [arguments.size(name) for name in "MNK"], batch)
    return {own.name: str(formula) for own, formula in strides.items()}


def _input(
    stream: Stream, size: tuple[int, int, int], batch: int, values: Mapping[Index, int]
) -> dict[str, Any]:
    memory, name = stream.memory, stream.tensor.name
    shape = size[stream.axis], size[2] // stream.span
    stride, between = values[memory.stride], values[arguments.batch_stride(name)]
    digits = memory.row_digits, memory.k_digits
    tiling = [_tiling(*each, stride) for each in zip(digits, shape, memory.granules, strict=True)]
    tensor = tensor_entry(ROLES.get(name, name), memory.dtype.name, shape, tiling, (batch, between))
    return tensor | ({"sparse": True} if name in "AB" and stream.span > 1 else {})


def tensor_entry(
    role: str,
    dtype: str,
    shape: Sequence[Formula],
    tiling: Sequence[Sequence[Sequence[Formula]]],
    batch: tuple[Formula, Formula],
) -> dict[str, Any]:
    """`batch` is a count and a stride."""
    extents = list(shape)
    if batch[0] != 1:
        extents, tiling = [batch[0], *shape], [[list(batch)], *tiling]
    plain = all(len(digits) == 1 for digits in tiling)
    placement = {"strides": [digits[0][1] for digits in tiling]} if plain else {"tiling": tiling}
    return {"role": role, "dtype": dtype, "shape": extents, **placement}


def _output(
    gemm: Gemm, name: str, size: tuple[int, int, int], batch: int, values: Mapping[Index, int]
) -> dict[str, Any]:
    strides = arguments.output_strides(name, gemm.product, gemm.output)
    tiling = [[[extent, values[stride]]] for extent, stride in zip(size[:2], strides, strict=True)]
    return tensor_entry(
        name, gemm.output.name, size[:2], tiling, (batch, values[arguments.batch_stride(name)])
    )


def _limits(gemm: Gemm) -> dict[str, Any]:
    return {
        "k_multiple": k_multiple(gemm),
        "input_alignment_bytes": max(stream.alignment_bytes for stream in gemm.streams.values()),
        "address_bits": arguments.ADDRESS_BITS,
        "ranges": {
            a.variable.name: [a.variable.lo, a.variable.hi] for a in gemm.arguments if a.dtype == "u32"
        },
        "grid": [gemm.group(axis).hi + 1 for axis in range(3)],
        "tile": [*gemm.product.extent, gemm.product.depth],
    }


def _rounds_inputs(gemm: Gemm) -> bool:
    """Whether an input passes through a type that may not hold it, which test data must then fit."""
    taken = gemm.product.instruction.types[:: -1 if gemm.product.swapped else 1]
    return not gemm.emulates_xf32 and any(
        kind.name not in (stream.memory.dtype.name, "xf32") and kind.bits <= stream.memory.dtype.bits
        for stream, last in zip((gemm.streams[name] for name in "AB"), taken, strict=True)
        for kind in (stream.tensor.dtype, last)
    )


def _epilogue_entries(epilogue: Epilogue, size: Sequence[Formula]) -> dict[str, dict[str, Any]]:
    """As a launch file has it, a plain list goes along N, unless it holds the scales of an operand."""
    entries = {name: {"dtype": "f32", "value": value} for name, value in epilogue.parameters.items()}
    for role, axis, dtype in epilogue.vectors:
        length = 1 if axis is None else size[axis]
        placement = {"shape": [length, 1], "strides": [1, 0]} if axis == 0 and role != "scaleA" else {}
        entries[role] = {"role": role, "dtype": dtype.name, "shape": [length], **placement}
    return entries


def described_launch(
    kernel: Kernel,
    size: Sequence[Formula],
    grid: Sequence[Formula],
    described: Mapping[str, Mapping[str, Any]],
) -> dict[str, Any]:
    """`described` has the entry of each argument that every kernel has, by name."""
    gemm, epilogue = kernel.gemm, kernel.gemm.epilogue
    described = {**described, **_epilogue_entries(epilogue, size)}
    if epilogue.parts > 1:
        described["D"] = {**described["D"], "fill": 0}
    return {
        "kernel": kernel.name,
        "target": gemm.layout.target.name,
        "grid": list(grid),
        "block": [gemm.layout.threads.count, 1, 1],
        "lds_bytes": gemm.lds_bytes,
        "args": [{"name": a.variable.name, **described[a.variable.name]} for a in gemm.arguments],
        **(
            {"activation": [epilogue.activation, *epilogue.parameters.values()]}
            if epilogue.activation
            else {}
        ),
        **({"narrows_inputs": True} if _rounds_inputs(gemm) else {}),
    }


def launch_document(
    kernel: Kernel, size: tuple[int, int, int], batch: int = 1, alpha: float = 1.0, beta: float = 0.0
) -> dict[str, Any]:
    gemm = kernel.gemm
    if min(*size[:2], batch) < 1 or size[2] < 0:
        raise InputError("M, N and the batch must be at least 1, and K at least 0", "--size")
    if size[2] % k_multiple(gemm):
        raise InputError(f"K is {size[2]}, but this kernel needs a multiple of {k_multiple(gemm)}", "--size")
    values = dict(zip(map(arguments.size, "MNK"), size, strict=True))
    values |= {own: formula.lo for own, formula in _strides(gemm, size, batch).items()}
    described = {name: _input(stream, size, batch, values) for name, stream in gemm.streams.items()}
    described |= {name: _output(gemm, name, size, batch, values) for name in "CD"}
    kind = gemm.factor_type.name
    for name, value in (("alpha", alpha), ("beta", beta)):
        if kind == "i32" and not float(value).is_integer():
            raise InputError(f"is {value}, but this kernel sums integers", f"--{name}")
        described[name] = {"role": name, "dtype": kind, "value": int(value) if kind == "i32" else value}
    values[arguments.CHECK_MASK] = 0
    grid = [ceil_div(size[axis], gemm.product.extent[axis]) for axis in (0, 1)] + [batch * gemm.order.parts]
    for v, count in (*values.items(), *((gemm.group(axis), grid[axis] - 1) for axis in range(3))):
        if count > v.hi:
            raise InputError(f"{v.name} would be {count}, but this kernel takes at most {v.hi}", "--size")
    described |= {v.name: {"dtype": "u32", "value": value} for v, value in values.items()}
    return {**described_launch(kernel, size, grid, described), "limits": _limits(gemm)}
