"""Reads a resolved TensileLite solution into a ClassicSpec. A key that is absent is off."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ldsproof.errors import InputError, Unsupported
from ldsproof.model.hardware.matrix import MatrixInstruction, matrix_instruction
from ldsproof.model.layout import Schedule
from ldsproof.model.product import Threads
from ldsproof.model.schemes.classic.image import Exchange, Image, Permutation, Rotation
from ldsproof.model.schemes.classic.keys import OPERANDS, Keys
from ldsproof.model.schemes.classic.layout import ClassicSpec
from ldsproof.model.schemes.classic.plan import Loading, Reading, TensorPlan
from ldsproof.model.schemes.classic.read_rules import read_width, upstream_order
from ldsproof.model.schemes.classic.tiling import Axis, Split, Tiling
from ldsproof.model.schemes.schedule import schedule_of

_WIDEST_PERMUTATION = 8
_COMPONENTS = 2


def classic_spec(solution: Mapping[str, Any], upstream: bool) -> ClassicSpec:
    """With `upstream` the formulas are TensileLite's, faults included; without, they are corrected."""
    keys = Keys(solution)
    tiling = _tiling(keys)
    buffers = 1 if keys["1LDSBuffer"] or not keys["LdsOffsetA_Blk"] else keys["NumLdsBlk"] or 2
    stride = keys["LdsOffsetA_Blk"] if buffers > 1 else 0
    swap_bytes = stride if buffers == 2 and keys["ExpandPointerSwap"] else 0
    plans = tuple(_plan(keys, tiling, tensor, swap_bytes) for tensor in keys.tensors)
    # Solutions for gfx1250 have had another way to swap packed buffers, which StoreSwapAddr replaced.
    is_any_stride = swap_bytes or keys.target.family == "gfx12"
    tail = None
    if _has_own_tail(plans):
        tail = tuple(replace(plan, reading=_reading(keys, tiling, plan.name, is_tail=True)) for plan in plans)
    return ClassicSpec(
        tiling=tiling,
        tensors=plans,
        tail=tail,
        buffers=buffers,
        buffer_stride=stride,
        saves_masks=bool(keys["StoreSwapAddr"] or (stride & (stride - 1) and is_any_stride)),
        lds_bytes=keys["LdsNumBytes"] or keys.target.lds_bytes,
        schedule=_schedule(keys),
        upstream=upstream,
    )


def _schedule(keys: Keys) -> Schedule:
    """Half prefetch holds one and a half steps of operands, as reading in two parts does."""
    parts = (keys["numSubTiles"] or 2) if keys["ForceUnrollSubIter"] else 1
    halved = any(keys["HalfPLR" + suffix] for suffix in ("", *OPERANDS))
    checked = tuple(operand for operand in OPERANDS if keys["CheckValue1" + operand])
    shared = schedule_of(keys, keys["DepthU"] * keys.stored_type("A").bits)
    loads_ahead = keys.get("PrefetchGlobalRead") != 0
    return replace(shared, sub_iterations=max(parts, 2 * halved), checked=checked, loads_ahead=loads_ahead)


def _has_own_tail(plans: tuple[TensorPlan, ...]) -> bool:
    """The tail takes one step at a time, so it gives up reads from LDS that serve several."""
    is_wide = any(plan.reading.order.together > 1 and plan.reading.form != "dot" for plan in plans)
    return is_wide and all(plan.loading for plan in plans if plan.name in OPERANDS)


def _tiling(keys: Keys) -> Tiling:
    wave_size, count = keys.target.wave_size, keys["NumThreads"]
    if count % wave_size:
        raise Unsupported(f"{count} threads are not a whole number of waves of {wave_size}")
    if keys["EnableMatrixInstruction"]:
        swapped = _is_swapped(keys)
        instruction, axes = _matrix_instruction(keys, swapped), _wave_axes(keys, swapped)
    else:
        swapped, instruction, axes = False, _valu_instruction(keys), _thread_axes(keys)
    lanes = keys["NumWaveSplitK"] or 1 if instruction.is_valu else 1
    return Tiling(
        threads=Threads(count // wave_size, wave_size),
        instruction=instruction,
        swapped=swapped,
        axes=axes,
        extent=(keys["MacroTile0"], keys["MacroTile1"]),
        depth=keys["DepthU"],
        split=Split(
            waves=keys["LocalSplitU"] or 1, owners=axes[0].owners * axes[1].owners * lanes, lanes=lanes
        ),
        output=keys.dtype("DestDataType") if "DestDataType" in keys else instruction.accumulator,
    )


def _is_swapped(keys: Keys) -> bool:
    """The hardware takes the sparse operand, or the taller one, as src0."""
    if keys["Sparse"]:
        return bool(keys["Sparse"] == 2)
    if keys["MatrixInstM"] != keys["MatrixInstN"]:
        return bool(keys["MatrixInstN"] > keys["MatrixInstM"])
    return bool(keys["SourceSwap"])


def _matrix_instruction(keys: Keys, swapped: bool) -> MatrixInstruction:
    a, b = (keys.multiplied_type(operand).name for operand in OPERANDS)
    if keys["UseF32XEmulation"]:
        a = b = "bf16"
    elif keys["F32XdlMathOp"] and a == "f32" and keys.dtype("F32XdlMathOp").name == "xf32":
        a = b = "xf32"
    blocks = {keys["MXBlock" + operand] for operand in OPERANDS} - {0}
    if len(blocks) > 1:
        raise Unsupported("no instruction takes scale blocks of two sizes")
    m, n = keys["MatrixInstM"], keys["MatrixInstN"]
    shape = (max(m, n), min(m, n), keys["MatrixInstK"], keys["MatrixInstB"] or 1)
    types = (b, a) if swapped else (a, b)
    return matrix_instruction(
        keys.target, shape, types, sparse=bool(keys["Sparse"]), scale_block=max(blocks, default=0)
    )


def _valu_instruction(keys: Keys) -> MatrixInstruction:
    a, b = (keys.multiplied_type(operand) for operand in OPERANDS)
    depth = 32 // a.bits if keys["UseDotInstruction"] else 1
    types = (a.name, b.name)
    if depth == 1 and a.name == b.name == "bf16":  # there is no multiply-add of bf16: it is widened first
        types = ("f32", "f32")
    return matrix_instruction(keys.target, (1, 1, depth, keys.target.wave_size), types)


def _wave_axes(keys: Keys, swapped: bool) -> tuple[Axis, Axis]:
    """Waves are numbered along A first. So are blocks if B is src0; else they go along B first."""
    blocks, waves = (keys["MatrixInstBM"] or 1, keys["MatrixInstBN"] or 1), keys["MIWaveGroup"]
    a, b = (
        Axis(
            width=keys["VectorWidth" + OPERANDS[axis]] or 1,
            lines=keys["MatrixInst" + "MN"[axis]],
            blocks=blocks[axis],
            block_step=blocks[1 - axis] if axis == swapped else 1,
            owners=waves[axis],
            owner_step=waves[0] if axis else 1,
            tiles=keys["MIWaveTile"][axis],
        )
        for axis in (0, 1)
    )
    return a, b


def _thread_axes(keys: Keys) -> tuple[Axis, Axis]:
    a, b = (
        Axis(
            width=1 if keys["UseDotInstruction"] else keys["VectorWidth" + OPERANDS[axis]] or 1,
            owners=keys[f"SubGroup{axis}"],
            owner_step=(keys["NumWaveSplitK"] or 1) * (keys["SubGroup0"] if axis else 1),
            tiles=keys[f"ThreadTile{axis}"],
        )
        for axis in (0, 1)
    )
    return a, b


def _plan(keys: Keys, tiling: Tiling, tensor: str, swap_bytes: int) -> TensorPlan:
    loading = _loading(keys, tensor)
    stride_key = {"A": "StrideA0I", "B": "StrideB1J"}.get(tensor, "Strides" + tensor)
    return TensorPlan(
        name=tensor,
        target_name=keys.target.name,
        threads=tiling.threads,
        image=_image(keys, tensor, loading),
        stored=keys.stored_type(tensor),
        stored_k_major=not keys["TLU" + tensor],
        given_stride=keys[stride_key] or None,
        reading=_reading(keys, tiling, tensor),
        loading=loading,
        permutation=_permutation(keys, tensor),
        rotation=_rotation(keys, tensor),
        swap_bytes=swap_bytes if loading else 0,
    )


def _image(keys: Keys, tensor: str, loading: Loading | None) -> Image:
    rows, depth, run = keys[f"MacroTile{keys.axis(tensor)}"], keys.depth(tensor), keys.scale_run(tensor)
    if run and depth % run:
        raise InputError(f"gives {tensor} a depth of {depth}, but its swizzle has runs of {run}", "DepthU")
    image = Image(
        dtype=keys.lds_type(tensor),
        rows=rows,
        depth=depth,
        k_major=keys.is_k_major(tensor),
        start=keys["LdsOffset" + tensor] if loading else 0,
        pad=keys["LdsPad" + tensor] if loading else 0,
        pad_interval=keys["LdsBlockSizePerPad" + tensor] if keys["LdsPad" + tensor] else 0,
        run=run,
    )
    if loading is None:
        return image
    if keys["LDSSegmentInterleave"] == 1 and tensor in OPERANDS:
        return _interleaved(keys, image)
    if loading.path == "direct" and loading.along > 1 and loading.by_wave != 2 and not run:
        lines = keys.target.wave_size // loading.line_threads
        if lines > 1:
            piece_bytes = image.dtype.bytes_of(loading.along_step)
            return replace(image, exchange=Exchange(loading.along, lines, piece_bytes))
    return image


def _interleaved(keys: Keys, image: Image) -> Image:
    offsets = keys["LDSSegInterleaveOffsets"]
    if image.lines % _COMPONENTS:
        raise Unsupported(f"{image.lines} lines cannot be interleaved in {_COMPONENTS} components")
    stride = offsets.get("writeStrideBytes", 0)
    if not offsets.get("footprintPacked") and image.pad_bytes:  # this stride is counted before padding
        stride += stride // image.pad_interval * image.pad_bytes
    return replace(image, components=_COMPONENTS, component_stride=stride)


def _loading(keys: Keys, tensor: str) -> Loading | None:
    if not keys.in_lds(tensor):
        return None
    if keys["enableTDM" + tensor]:
        return Loading(path="tdm", halves=2 if keys["TDMSplit"] and tensor in OPERANDS else 1)
    width = keys["GlobalReadVectorWidth" + tensor]
    if keys.is_packed(tensor):
        return Loading(path="packed", width=width, across=keys["NumTotalPackedLoads" + tensor])
    return Loading(
        path="direct" if keys["DirectToLds" + tensor] else "registers",
        width=width,
        along=keys["NumLoadsCoalesced" + tensor],
        across=keys["NumLoadsPerpendicular" + tensor],
        along_step=keys["LSC" + tensor],
        across_step=keys["LSP" + tensor],
        line_threads=keys["LVC" + tensor],
        by_wave=keys["WaveSeparateGlobalRead" + tensor],
    )


def _permutation(keys: Keys, tensor: str) -> Permutation:
    if tensor not in OPERANDS or not keys.is_packed(tensor):
        return Permutation()
    loads, width = keys["NumTotalPackedLoads" + tensor], keys["VectorWidth" + tensor]
    if keys["TLU" + tensor]:
        block, applies = keys["MatrixInstK"], keys["enableLDSTr" + tensor] and loads & (loads - 1) == 0
    else:
        block, applies = width * keys["MatrixInstM"], width <= 2 and keys.dtype("DataType").bits != 16
    stride = min(_WIDEST_PERMUTATION, 1 << loads.bit_length() - 1, block)
    return Permutation(stride, block) if applies and stride > 1 else Permutation()


def _rotation(keys: Keys, tensor: str) -> Rotation | None:
    """Where a pad comes too seldom to part the lanes, the chunks of their lines are rotated instead."""
    if tensor not in OPERANDS or not keys.is_packed(tensor) or keys["TLU" + tensor]:
        return None
    width, load = keys["VectorWidth" + tensor], keys["GlobalReadVectorWidth" + tensor]
    is_16_bit = all(keys.stored_type(operand).bits == 16 for operand in OPERANDS)
    is_dense = width * keys["DepthU"] < load * keys.target.wave_size
    if is_16_bit and is_dense and keys["LocalReadVectorWidth" + tensor] == load <= keys["MatrixInstK"]:
        return Rotation(keys["MatrixInstK"] // load, width)
    return None


def _reading(keys: Keys, tiling: Tiling, tensor: str, is_tail: bool = False) -> Reading:
    axis, instruction = tiling.axes[keys.axis(tensor)], tiling.instruction
    order = upstream_order(keys, instruction, tensor, is_tail)
    width, is_scale = keys["VectorWidth" + tensor] or axis.width, tensor.startswith("MXS")
    reading = Reading(
        form="ordinary",
        axis=axis,
        split=tiling.split,
        steps=tiling.steps,
        order=order,
        width=width,
        read_width=read_width(keys, tensor, order.items, is_tail),
        lane_rows=axis.lines if is_scale else instruction.n,
        is_tail=is_tail,
    )
    if instruction.is_valu:
        widths = (tiling.axes[0].width, tiling.axes[1].width)
        return replace(reading, form="dot" if keys["UseDotInstruction"] else "valu", valu_widths=widths)
    if keys.is_transposed(tensor):
        return replace(reading, form="transposed", dense_of_sparse=keys.is_dense_of_sparse(tensor))
    if is_scale and keys.target.family == "gfx12" and keys["MXScaleFormat"] == "InMemorySwizzle":
        spans = (
            2 * axis.lines == keys.target.wave_size and axis.tiles >= width and axis.tiles // width % 2 == 0
        )
        return replace(reading, row_runs=True, tile_span=spans)
    # The base of every tensor but A is formed with the permutation and rotation of B.
    model = "A" if tensor == "A" else "B"
    permutation = _permutation(keys, model)
    is_permuted = permutation.stride > 1 and not keys["TLU" + tensor] and keys.dtype("DataType").bits != 16
    keeps_vectors = keys["UseF32XEmulation"] and (
        keys["UseMFMAF32XEmulation"] or keys["UseCustomMainLoopSchedule"] == 1
    )
    return replace(
        reading,
        one_row=keys.multiplied_type(tensor).bits >= 32 and order.items > 1 and not keeps_vectors,
        lane_permutation=permutation if is_permuted else None,
        lane_rotation=_rotation(keys, model),
    )
