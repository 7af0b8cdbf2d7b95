"""Why TensileLite would reject a fork for the way that it splits K or stores its results."""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.inputs.tensile.draft import Draft
from ldsproof.inputs.tensile.epilogue import (
    accumulation,
    remap_obstacle,
    remap_width,
    splits_globally,
)
from ldsproof.inputs.tensile.tiles import outputs_per_lane_run
from ldsproof.model.schemes.datatypes import BITS, SMALL_FLOATS, DataType


def output_reasons(draft: Draft) -> Iterator[str]:
    yield from _stores(draft)
    if draft["LocalSplitU"] > 1:
        yield from _local_split(draft)
    if splits_globally(draft):
        yield from _global_split(draft)
    if draft["StreamK"]:
        yield from _stream_k(draft)
    yield from _remap(draft)
    yield from _epilogue(draft)


def _store_width(draft: Draft) -> int:
    rows = int(draft["VectorWidthA"])
    if "StoreVectorWidth" in draft:
        return int(draft["StoreVectorWidth"])
    if draft["SourceSwap"] or draft["LocalSplitU"] > 1 or not draft["EnableMatrixInstruction"]:
        return rows
    run = outputs_per_lane_run(draft)
    return rows * run if rows * run * BITS[draft["DestDataType"]] <= 128 else run


def _stores(draft: Draft) -> Iterator[str]:
    adjacent = draft["VectorWidthA"] * (1 if draft["SourceSwap"] else outputs_per_lane_run(draft))
    if draft["EnableMatrixInstruction"] and adjacent % _store_width(draft):
        yield f"StoreVectorWidth {_store_width(draft)} does not divide a lane's {adjacent} adjacent results"
    per_thread = draft["MacroTile0"] * draft["MacroTile1"] // draft["NumThreads"]
    if per_thread > draft["VectorWidthA"] and per_thread % draft["VectorWidthA"]:
        yield f"VectorWidthA does not divide the {per_thread} results of a thread"
    if draft["EnableMatrixInstruction"] and draft["InterleaveAlpha"]:
        yield "matrix instructions exclude InterleaveAlpha"
    is_f64_4x4 = draft["MatrixInstM"] == 4 and draft["ComputeDataType"] == DataType.D
    if is_f64_4x4 and draft["ScheduleIterAlg"] == 3:
        yield "the 4x4x4 f64 instruction excludes ScheduleIterAlg 3"


def _local_split(draft: Draft) -> Iterator[str]:
    if not draft["SourceSwap"] and _store_width(draft) > draft["VectorWidthA"]:
        yield "LocalSplitU without SourceSwap needs StoreVectorWidth to be at most VectorWidthA"
    if draft["ComputeDataType"] not in (DataType.S, DataType.I) or draft["StoreRemapVectorWidth"]:
        yield "LocalSplitU needs f32 or i32 sums and no StoreRemapVectorWidth"
    if draft.follows_2024 and draft["NumThreads"] % draft["MacroTile0"]:
        yield "LocalSplitU needs MacroTile0 to divide the number of threads"
    if draft["MacroTile0"] * draft["MacroTile1"] % draft["NumThreads"]:
        yield "LocalSplitU needs the results to divide among the threads"


def _global_split(draft: Draft) -> Iterator[str]:
    if draft.follows_2024 and draft["DestDataType"] in SMALL_FLOATS:
        yield "GlobalSplitU excludes 8-bit float output"
    if accumulation(draft) is None:
        is_half = draft["DataType"] == DataType.H and not draft["HighPrecisionAccumulate"]
        is_double = draft["DataType"] == DataType.D and draft["BufferStore"]
        if not (
            is_half or is_double or draft["DataType"] == DataType.S or draft["DestDataType"] == DataType.I
        ):
            yield "GlobalSplitU with SingleBuffer has no atomic add for this type"


def _stream_k(draft: Draft) -> Iterator[str]:
    if not draft["EnableMatrixInstruction"] or not draft["StridedBatched"] or draft["GroupedGemm"]:
        yield "StreamK needs a matrix instruction and a strided batch"
    elif draft.follows_2024 and draft["MIWaveGroup"][0] * draft["MIWaveGroup"][1] != 4:
        yield "StreamK needs a wave group of four"
    is_plain_f32 = draft["DataType"] == DataType.S and draft["BufferStore"] and draft["LocalSplitU"] == 1
    if draft["StreamKAtomic"] and not is_plain_f32:
        yield "StreamKAtomic needs f32, BufferStore and no LocalSplitU"


def _remap(draft: Draft) -> Iterator[str]:
    width = remap_width(draft)
    if not width:
        if draft.asks_to_choose("StoreRemapVectorWidth") and not draft["SourceSwap"]:
            yield "StoreRemapVectorWidth -1 finds no width, and then needs SourceSwap"
        return
    if not draft["EnableMatrixInstruction"] or draft["SourceSwap"]:
        yield "StoreRemapVectorWidth needs a matrix instruction without SourceSwap"
        return
    if max(draft["VectorWidthA"], draft["VectorWidthB"]) > 1:
        yield "StoreRemapVectorWidth needs vector widths of 1"
    if obstacle := remap_obstacle(draft):
        yield f"StoreRemapVectorWidth excludes {obstacle}"
    per_wave = draft["MacroTile0"] * draft["MatrixInstN"] // draft["MIWaveGroup"][0]
    if (
        width * BITS[draft["DestDataType"]] < 32
        or not draft["MacroTile0"] <= width * draft["WavefrontSize"] <= per_wave
    ):
        yield f"StoreRemapVectorWidth {width} does not suit the tile and the output type"


def _epilogue(draft: Draft) -> Iterator[str]:
    if draft["ActivationAlt"]:
        yield "ActivationAlt is not accepted"
    if not draft["StridedBatched"] and not draft["Batched"]:
        yield "a batch that is not strided needs Batched"
    if draft["UseBias"] and not draft["BufferLoad"]:
        yield "UseBias needs BufferLoad"
    if draft["UseBias"] and draft["UseScaleAlphaVec"] and draft["UseBias"] != draft["UseScaleAlphaVec"]:
        yield "UseBias and UseScaleAlphaVec must lie along the same dimension"
    # E holds the results before their activation, and so exists only with one.
    has_e = (draft["UseE"] or draft["Gradient"]) and draft["ActivationType"] in ("all", "hipblaslt_all")
    if has_e or (draft["UseBias"] and draft["Gradient"]):
        is_split = splits_globally(draft)
        if not draft["BufferStore"] or draft["GroupLoadStore"] or (remap_width(draft) and not is_split):
            yield "a second output needs BufferStore, and excludes GroupLoadStore and StoreRemapVectorWidth"
        if is_split and accumulation(draft) == "SingleBuffer":
            yield "a second output with GlobalSplitU needs MultipleBuffer"
    if accumulation(draft) == "MultipleBufferSingleKernel":
        if (
            draft["NumElementsPerBatchStore"] == 1
            or draft["UseScaleCD"]
            or has_e
            or (draft["Gradient"] and draft["BiasSrc"] != "D")
        ):
            yield "MultipleBufferSingleKernel excludes UseScaleCD, UseE, BiasSrc and batches of one store"
        if draft.follows_2024 and (draft["Sparse"] or draft["DataType"] == DataType.D):
            yield "MultipleBufferSingleKernel excludes sparse and f64 problems"
