"""contract.json: every launch that a kernel supports, as formulas of its sizes and strides."""

from __future__ import annotations

from math import lcm
from typing import Any

from ldsproof.emit.launch import described_launch, k_multiple, tensor_entry
from ldsproof.model.expr import Formula, Index, index, variable
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.annotations import Kernel
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.product import ROLES, scaled_operand

# A float cannot be a parameter. With these, C is read, and neither factor can be left out unnoticed.
_FACTORS = {"alpha": 2, "beta": -3}
_MOST_BYTES = 1 << 43  # of a tensor, so that it ends within the 48 bits of a descriptor's address


def _tiles(extent: Index, size: int) -> Index:
    return (extent + size - 1) // size


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Index):
        return value.lo if value.is_fixed else str(value)
    return [_plain(item) for item in value] if isinstance(value, list) else value


class _Contract:
    def __init__(self, gemm: Gemm) -> None:
        self.gemm = gemm
        self.parameters: dict[str, dict[str, int]] = {}
        self.conditions: list[str] = []
        self.described: dict[str, dict[str, Any]] = {}
        m, n = (
            self.argument(arguments.size(name), most=(gemm.group(axis).hi + 1) * gemm.product.extent[axis])
            for axis, name in enumerate("MN")
        )
        self.size = m, n, self.argument(arguments.size("K"), step=k_multiple(gemm))
        self.batch = self.parameter("batch", 1, gemm.order.batch.hi + 1)

    def parameter(self, name: str, least: int, most: int, step: int = 1) -> Index:
        most -= most % step
        self.parameters[name] = {"min": least, "max": most, **({"step": step} if step > 1 else {})}
        return variable(name, most - least + 1, least)

    def argument(self, own: Index, least: int = 0, most: int | None = None, step: int = 1) -> Index:
        value = self.parameter(own.name, max(least, own.lo), min(most or own.hi, own.hi), step)
        self.described[own.name] = {"dtype": "u32", "value": value}
        return value

    def bound(self, dtype: DType, *spans: Index) -> None:
        most = dtype.elements_in(_MOST_BYTES)
        self.conditions += [f"{span} <= {most}" for span in spans if span.hi > most]

    def input(self, stream: Stream) -> None:
        memory, name, bits = stream.memory, stream.tensor.name, stream.memory.dtype.bits
        shape = self.size[stream.axis], self.size[2] // stream.span
        counts = [_tiles(extent, granule) for extent, granule in zip(shape, memory.granules, strict=True)]
        lines, line = memory.split(
            *(count * size for count, size in zip(counts, memory.granules, strict=True))
        )
        step = memory.strided_step
        unit = memory.stride_unit(stream.alignment_bytes)
        stride = self.argument(memory.stride, least=unit, step=unit)
        between = self.argument(
            arguments.batch_stride(name), step=lcm(8 * stream.alignment_bytes, bits) // bits
        )
        self.conditions.append(f"{step * stride} >= {line}")
        self.conditions.append(f"(batch == 1 or {between} == 0 or {between} >= {lines * stride})")
        if name not in ("A", "B"):  # a launch file cannot share an operand, but not its scales, among batches
            shared = arguments.batch_stride(scaled_operand(name) or "A")
            self.conditions.append(f"({between} == 0) == ({shared} == 0)")
        self.bound(memory.dtype, lines * stride, self.batch * between)
        tiling: list[list[list[Formula]]] = [
            [[digit.size or count, digit.step * (stride if digit.strided else index(1))] for digit in digits]
            for digits, count in zip((memory.row_digits, memory.k_digits), counts, strict=True)
        ]
        is_xf32 = self.gemm.emulates_xf32 or self.gemm.product.instruction.types[0].name == "xf32"
        dtype = "xf32" if is_xf32 and memory.dtype.name == "f32" else memory.dtype.name
        entry = tensor_entry(ROLES.get(name, name), dtype, shape, tiling, (self.batch, between))
        self.described[name] = entry | ({"sparse": True} if name in "AB" and stream.span > 1 else {})

    def output(self, name: str) -> None:
        (m, n, _), output = self.size, self.gemm.output
        down, along = (self.argument(v, 1) for v in arguments.output_strides(name, self.gemm.product, output))
        between = self.argument(arguments.batch_stride(name))
        self.conditions.append(f"({down} >= {n * along} or {along} >= {m * down})")
        self.conditions.append(f"(batch == 1 or {between} >= max({m * down}, {n * along}))")
        self.bound(output, m * down, n * along, self.batch * between)
        tiling: list[list[list[Formula]]] = [[[m, down]], [[n, along]]]
        self.described[name] = tensor_entry(name, output.name, (m, n), tiling, (self.batch, between))


def contract_document(kernel: Kernel) -> dict[str, Any]:
    gemm = kernel.gemm
    contract, kind = _Contract(gemm), gemm.factor_type.name
    for stream in gemm.streams.values():
        contract.input(stream)
    for name in "CD":
        contract.output(name)
    described = contract.described | {arguments.CHECK_MASK.name: {"dtype": "u32", "value": 0}}
    described |= {name: {"role": name, "dtype": kind, "value": value} for name, value in _FACTORS.items()}
    grid = [
        *(_tiles(contract.size[axis], gemm.product.extent[axis]) for axis in (0, 1)),
        contract.batch * gemm.order.parts,
    ]
    return {
        "parameters": contract.parameters,
        "assume": " and ".join(contract.conditions),
        **_plain(described_launch(kernel, contract.size, grid, described)),
    }
