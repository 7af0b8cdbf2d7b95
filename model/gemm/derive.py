"""The GEMM that a layout file describes: its layout, with a Product and with global memory added.

Every LDS address stays the file's own. What cannot be emitted raises Unsupported, with the file's key.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from ldsproof.errors import Unsupported
from ldsproof.model.expr.evaluate import Grid
from ldsproof.model.gemm.loads import sourced_writes
from ldsproof.model.gemm.tiling import Tiling, find_tiling, routed_reads
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.model.hardware.lds import Instruction
from ldsproof.model.hardware.matrix import MatrixInstruction, matrix_instructions
from ldsproof.model.hardware.targets import Target
from ldsproof.model.layout import REGISTER, Access, Buffers, Feed, Layout, Tensor
from ldsproof.model.placement import access_variables, address, footprint_bytes
from ldsproof.model.product import scaled_operand
from ldsproof.model.rounding import round_up

AnyAccess = TypeVar("AnyAccess", bound=Access)


def derive_gemm(layout: Layout) -> Layout:
    """The layout must be right. Its tensors are named for their roles: A, B, MXSA, MXSB and Metadata."""
    for name, formula in layout.parameters:
        if formula.variables:
            raise Unsupported(f"parameters.{name}: a kernel needs one member of the family; give one value")
    a, b = (_operand(layout, name) for name in "AB")
    swapped = _feed(a).side > _feed(b).side
    scales = _scales(layout, swapped)
    matrix = _matrix(layout.target, (a, b), swapped, scales)
    roles = {"A": a, "B": b, **scales, **_metadata(layout, matrix, a)}
    _require_apart(layout, list(roles.values()))
    tiling = find_tiling((a, b), layout.threads, matrix, swapped, layout.output or matrix.accumulator)
    tensors = tuple(_tensor(tensor, role, tiling, layout.target) for role, tensor in roles.items())
    derived = replace(layout, tensors=tensors, product=tiling.product, parameters=(), reuses=())
    derived = replace(derived, lds_bytes=_lds_bytes(derived), is_sized=True, buffers=_buffers(derived))
    return replace(derived, notes=tuple(dict.fromkeys(_notes(layout, roles, derived))))


def _operand(layout: Layout, name: str) -> Tensor:
    if name not in layout.by_name:
        raise Unsupported(f"tensors.{name}: is missing; a kernel needs tensors A and B, read with `matrix`")
    tensor = layout.by_name[name]
    for read in tensor.reads:
        if read.feeds is None:
            raise Unsupported(
                f"{tensor.key(read)}.matrix: is missing; a kernel needs the instruction that it feeds"
            )
    if layout.idle_lanes:
        raise Unsupported(f"threads: a matrix instruction needs whole waves of {layout.threads.wave_size}")
    return tensor


def _feed(tensor: Tensor) -> Feed:
    feed = tensor.reads[0].feeds
    assert feed
    return feed


def _scales(layout: Layout, swapped: bool) -> dict[str, Tensor]:
    """By role. A tensor of scales is known by its name, or else by its type and its read's `operand`."""
    scales: dict[str, Tensor] = {}
    for tensor in layout.tensors:
        owner = scaled_operand(tensor.name)
        if owner is None and tensor.dtype.name == "e8m0" and tensor.name not in ("A", "B"):
            if tensor.reads[0].feeds is None:
                raise Unsupported(f"tensors.{tensor.name}: whose scales are these? Name them MXSA or MXSB")
            owner = "AB"[_feed(tensor).side ^ swapped]
        if owner is None:
            continue
        if tensor.dtype.name not in ("e8m0", "u8"):
            raise Unsupported(
                f"tensors.{tensor.name}.dtype: a kernel's scales are e8m0, not {tensor.dtype.name}"
            )
        if scales.setdefault(f"MXS{owner}", tensor) is not tensor:
            raise Unsupported(f"tensors.{tensor.name}: {owner} has scales already; name them MXSA and MXSB")
    if len(scales) == 1:
        missing = "MXSB" if "MXSA" in scales else "MXSA"
        raise Unsupported(f"tensors.{missing}: is missing; the instruction scales both operands or neither")
    return dict(sorted(scales.items()))


def _same_type(stated: DType, taken: DType) -> bool:
    """gfx942's 8-bit floats are the fnuz kind, whether or not the file says so; xf32 is stored as f32."""
    return stated == taken or taken.name in (f"{stated.name}_fnuz", f"x{stated.name}")


def _matrix(
    target: Target, pair: tuple[Tensor, Tensor], swapped: bool, scales: dict[str, Tensor]
) -> MatrixInstruction:
    named, key = _feed(pair[0]).instruction, f"{pair[0].key(pair[0].reads[0])}.matrix"
    for tensor in pair:
        for read in tensor.reads:
            if read.feeds and read.feeds.instruction.mnemonic != named.mnemonic:
                raise Unsupported(
                    f"{tensor.key(read)}.matrix: all reads must feed one instruction, {named.mnemonic}"
                )
    if scales and not named.scale_block:
        raise Unsupported(f"{key}: {named.mnemonic} takes no scales, but the file has some")
    mnemonic = named.mnemonic if scales else named.mnemonic.replace("_scale16", "").replace("_scale", "")
    rows = [row for row in matrix_instructions(target) if row.mnemonic == mnemonic]
    for axis, tensor in enumerate(pair):
        taken = dict.fromkeys(row.types[axis ^ swapped].name for row in rows)
        rows = [row for row in rows if _same_type(tensor.dtype, row.types[axis ^ swapped])]
        if not rows:
            cause = f"{mnemonic} takes {' or '.join(taken)} there, not {tensor.dtype.name}"
            raise Unsupported(f"tensors.{tensor.name}.dtype: {cause}")
    return rows[0]


def _metadata(layout: Layout, matrix: MatrixInstruction, a: Tensor) -> dict[str, Tensor]:
    if not matrix.sparse:
        return {}
    if "Metadata" not in layout.by_name or layout.by_name["Metadata"].dtype.bits != 8:
        cause = f"{matrix.mnemonic} is sparse, and needs its indices as a tensor of bytes named Metadata"
        raise Unsupported(f"{a.key(a.reads[0])}.matrix: {cause}")
    return {"Metadata": layout.by_name["Metadata"]}


def _require_apart(layout: Layout, tensors: list[Tensor]) -> None:
    names = {tensor.name for tensor in tensors}
    for later, earlier in layout.reuses:
        if {later, earlier} <= names:
            raise Unsupported(f"tensors.{later}.reuses: a kernel holds {later} and {earlier} in LDS at once")


def _issued_as(instruction: Instruction, target: Target) -> Instruction:
    """An instruction that does the same in LDS, but has a range check, or takes a whole register."""
    if instruction.path == "direct":
        return target.instruction(instruction.name.replace("global_load_lds", "buffer_load"))
    if instruction.width < 4 and instruction.path in ("read", "store"):
        return (target.lds_read if instruction.path == "read" else target.lds_store)(instruction.width)
    return instruction


def _tensor(tensor: Tensor, role: str, tiling: Tiling, target: Target) -> Tensor:
    def issued(accesses: tuple[AnyAccess, ...]) -> tuple[AnyAccess, ...]:
        return tuple(replace(a, instruction=_issued_as(a.instruction, target)) for a in accesses)

    product = tiling.product
    if role in ("A", "B"):
        taken = product.instruction.types[product.side(role)]
        tensor = replace(tensor, dtype=DTYPES["f32"] if taken.name == "xf32" else taken)
    else:
        tensor = replace(tensor, dtype=DTYPES["u8" if role == "Metadata" else "e8m0"])
    memory, writes = sourced_writes(tensor, role, product)
    # The kernel chooses its own immediates.
    writes = tuple(replace(write, offset_is_immediate=False) for write in writes)
    reads = routed_reads(tensor, role, tiling)
    return replace(tensor, name=role, memory=memory, writes=issued(writes), reads=issued(reads))


def _accesses(layout: Layout) -> Iterator[tuple[Access, Grid]]:
    for tensor in layout.tensors:
        for access in (*tensor.writes, *tensor.reads):
            yield access, Grid(access_variables(access, layout.threads))


def _lds_bytes(layout: Layout) -> int:
    """A file that does not say is allowed all of LDS, but its kernel takes only what it uses."""
    if layout.is_sized:
        return layout.lds_bytes
    ends = [region.stop for tensor in layout.tensors for region in tensor.regions]
    for access, grid in _accesses(layout):
        starts = grid.table(address(access, layout.threads) * access.active)
        ends.append(int(starts.max()) + footprint_bytes(access))
    return round_up(max(ends) + layout.buffers.last_start, 4)


def _buffers(layout: Layout) -> Buffers:
    """The kernel shares out address registers in its own way, so a mask must suit any address."""
    buffers = layout.buffers
    for access, grid in _accesses(layout) if buffers.mask is not None else ():
        assert buffers.mask is not None
        first = access.base + access.offset
        if grid.table((first ^ buffers.mask.subs({REGISTER: first})) - first - buffers.stride).any():
            return replace(buffers, mask=None)
    return buffers


def _notes(layout: Layout, roles: dict[str, Tensor], derived: Layout) -> Iterator[str]:
    assert derived.product
    for tensor in layout.tensors:
        if tensor not in roles.values():
            yield f"the kernel leaves out {tensor.name}, which is no operand of the product"
    for role, tensor in roles.items():
        for access in (*tensor.writes, *tensor.reads):
            if (issued := _issued_as(access.instruction, layout.target)) != access.instruction:
                yield f"the kernel issues {access.instruction.name} as {issued.name}, at the same addresses"
        if (dtype := derived.by_name[role].dtype) != tensor.dtype:
            yield f"the kernel takes {tensor.name} as {dtype.name}"
    if (mnemonic := derived.product.instruction.mnemonic) != _feed(roles["A"]).instruction.mnemonic:
        yield f"the file has no scales, so the kernel uses {mnemonic}"
    if derived.buffers != layout.buffers:
        yield "buffers.mask does not suit every address register of the kernel, which adds the stride instead"
