"""Why TensileLite would reject a fork. Each rule yields its reasons.

For gfx942 the rules are those of the October 2024 generator. Newer generators lifted several, so
the other targets get only those that are known to remain.
"""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.inputs.tensile.draft import OPERANDS, Draft, is_power_of_two
from ldsproof.inputs.tensile.epilogue import occupancy_bytes, remap_bytes
from ldsproof.inputs.tensile.loads import (
    direct_load_bits,
    divides_evenly,
    extents,
    has_partial_loads,
    register_load_depth,
)
from ldsproof.inputs.tensile.padding import block_bytes, may_be_padded, store_pads_carry
from ldsproof.inputs.tensile.tiles import SHAPE_KEYS, instruction_forms
from ldsproof.inputs.tensile.validity_output import output_reasons
from ldsproof.inputs.tensile.values import SKINNY
from ldsproof.model.hardware.targets import TDM_PAD_INTERVALS
from ldsproof.model.schemes.datatypes import BITS, MODEL_NAMES, DataType, operand_type

Reasons = Iterator[str]

_TDM_MAX_BLOCK_BYTES = max(TDM_PAD_INTERVALS)
_PARTS: dict[int, int] = {DataType.C: DataType.S, DataType.Z: DataType.D, DataType.I8X4: DataType.I8}


def read_reasons(draft: Draft) -> Reasons:
    """The reasons that are known once the reads are derived. They spare most rejected forks the rest."""
    yield from _workgroup(draft)
    yield from _types(draft)
    if draft["EnableMatrixInstruction"]:
        yield from _instruction(draft)
        for operand in OPERANDS:
            yield from _matrix_reads(draft, operand)
    else:
        yield from _valu(draft)
    if draft["Sparse"]:
        yield from _sparse(draft)
    yield from _loop(draft)
    yield from output_reasons(draft)


def write_reasons(draft: Draft) -> Reasons:
    """The reasons that need the whole solution."""
    for operand in OPERANDS:
        yield from _loads(draft, operand)
        if not draft.in_lds(operand):
            yield from _direct_to_vgpr(draft, operand)
        if draft["DirectToLds" + operand]:
            yield from _direct_to_lds(draft, operand)
        yield from padding_reasons(draft, operand)
    if draft["Sparse"] and draft.in_lds("Metadata"):
        yield from _metadata_loads(draft)
    yield from _buffers(draft)
    yield from _global_reads(draft)


def _workgroup(draft: Draft) -> Reasons:
    if draft["NumThreads"] % draft["WavefrontSize"]:
        yield f"{draft['NumThreads']} threads are not a whole number of waves"
    if draft["MacroTile0"] * draft["MacroTile1"] < draft["NumThreads"]:
        yield "the tile has fewer results than there are threads"
    if draft["TDMInst"] and draft.target.name != "gfx1250":
        yield f"{draft.target.name} has no tensor loads (TDMInst)"
    if draft["TDMInst"] in (1, 2):
        yield "TDMInst must cover both A and B"
    if (draft["MXBlockA"] or draft["MXBlockB"]) and draft.target.name == "gfx950":
        yield "MX scales on gfx950 need UseSubtileImpl"


def _types(draft: Draft) -> Reasons:
    input_bits, sum_bits = BITS[draft["DataType"]], BITS[draft["ComputeDataType"]]
    if not draft["HighPrecisionAccumulate"]:
        is_mfma = draft["EnableMatrixInstruction"] and draft["WavefrontSize"] == 64
        if input_bits < (32 if is_mfma else sum_bits):
            yield "sums wider than the inputs need HighPrecisionAccumulate"
        if (
            draft["DataType"] == DataType.H
            and draft["AssertFree0ElementMultiple"] % 2
            and draft["WavefrontSize"] == 64
        ):
            yield "half-precision sums need an even AssertFree0ElementMultiple"
    if draft["ConvertAfterDS"]:
        results = (DataType.H,) if draft.follows_2024 else (DataType.H, DataType.B)
        stores_fp8 = any(draft["DataType" + operand] in (DataType.F8N, DataType.F8) for operand in OPERANDS)
        if draft["DataType"] not in results or not stores_fp8:
            yield "ConvertAfterDS only widens fp8 to 16 bits"


def _instruction(draft: Draft) -> Reasons:
    codes = [operand_type(draft["MacDataType" + operand], draft.axis(operand)) for operand in OPERANDS]
    if draft["F32XdlMathOp"] == DataType.X and draft["DataType"] == DataType.S:
        codes = [DataType.B if draft["UseF32XEmulation"] else DataType.X] * 2
    a, b = (MODEL_NAMES.get(_PARTS.get(code, code), DataType(code).name) for code in codes)
    shape = [draft[key] for key in SHAPE_KEYS]
    if (a, b, bool(draft["Sparse"])) not in instruction_forms(draft.target)[tuple(shape)]:
        kind = "sparse instruction" if draft["Sparse"] else "instruction"
        yield f"{draft.target.name} has no {shape} {kind} for {a} by {b}"


def _loads(draft: Draft, operand: str) -> Reasons:
    key = "GlobalReadVectorWidth" + operand
    axis, bits = draft.axis(operand), draft.global_bits(operand)
    if draft["enableTDM" + operand]:
        return
    # An edge may have narrowed the loads, but the width that was asked for has to work too.
    asked = (draft.stated.get(key) if draft["EnableMatrixInstruction"] else None) or draft[key]
    if asked * bits > 128 and bits != 6:
        yield f"{key} {asked} is more than 16 bytes"
    if not divides_evenly(draft, operand, asked):
        yield f"{operand}'s tile cannot be shared evenly by {draft['NumThreads']} threads in loads of {asked}"
    if not draft["TLU" + operand] and draft["_DepthU" + operand] < draft[key]:
        yield f"{key} {draft[key]} is more than DepthU"
    if draft["WaveSeparateGlobalRead" + operand] and extents(draft, operand)[1] % draft["NumWaves"]:
        yield f"WaveSeparateGlobalRead{operand} needs the lines of the tile to divide among the waves"
    if not draft["EnableMatrixInstruction"]:
        return
    is_one_instruction_wide = draft.rows(operand) == draft["MatrixInstM" if axis == 0 else "MatrixInstN"]
    if draft.given.get(key) == SKINNY and not (is_one_instruction_wide and draft["TLU" + operand]):
        yield f"{key} -2 is only for a contiguous tile that is one instruction wide"
    if operand == "B" and has_partial_loads(draft, "B") and draft["MatrixInstN"] % draft[key]:
        yield f"{key} {draft[key]} does not divide MatrixInstN"


def _matrix_reads(draft: Draft, operand: str) -> Reasons:
    bits, inputs = draft.operand_bits(operand), draft["MIInputPerThread"]
    rows, width = draft["VectorWidth" + operand], draft["LocalReadVectorWidth" + operand]
    if draft["MIWaveTile"][draft.axis(operand)] % rows:
        yield f"VectorWidth{operand} {rows} does not divide the wave tile"
    if rows * bits > 128:
        yield f"VectorWidth{operand} {rows} is more than 16 bytes"
    if width * bits // (2 if draft.is_sparse(operand) else 1) >= 160 and bits != 6:
        yield f"LocalReadVectorWidth {width} is more than 16 bytes"
    if width < inputs and (draft.follows_2024 or (inputs * bits <= 128 and not draft["LDSTrInst"])):
        yield f"LocalReadVectorWidth {width} is less than the {inputs} inputs of a lane"
    if width > inputs and not draft["TransposeLDS"]:
        yield f"LocalReadVectorWidth {width} needs TransposeLDS"
    if draft.target.name == "gfx1250":
        if draft["TransposeLDS"] and width * bits < 128 and "LocalReadVectorWidth" + operand in draft.stated:
            yield "with TransposeLDS, gfx1250 reads 16 bytes at a time"
        if bits == 4 and not (draft["UnrollMajorLDS" + operand] or draft["enableLDSTr" + operand]):
            yield "tile-major fp4 needs LDSTrInst"
    if draft["TransposeLDS"] == 1 and draft["TLUA"] and draft["TLUB"]:
        yield "TransposeLDS 1 needs an operand whose K is contiguous"


def _direct_to_vgpr(draft: Draft, operand: str) -> Reasons:
    name, other = "DirectToVgpr" + operand, 1 - draft.axis(operand)
    if not draft["EnableMatrixInstruction"] or draft["Sparse"]:
        yield f"{name} needs a dense matrix instruction"
        return
    if draft.follows_2024:
        if not draft.in_lds(OPERANDS[other]):
            yield "only one operand can be DirectToVgpr"
        if draft["MIWaveGroup"][other] * draft[("MatrixInstBM", "MatrixInstBN")[other]] > 1:
            yield f"{name} needs all waves and blocks to lie along {operand}"
    if draft["DataType" + operand] != draft["MacDataType" + operand] and not draft["ConvertAfterDS"]:
        yield f"{name} converts types only with ConvertAfterDS"
    if draft["GlobalReadVectorWidth" + operand] * draft.global_bits(operand) < 32:
        yield f"{name} needs loads of at least 4 bytes"
    if draft["WaveSeparateGlobalRead" + operand] or draft["UnrollLoopSwapGlobalReadOrder"]:
        yield f"{name} excludes WaveSeparateGlobalRead and UnrollLoopSwapGlobalReadOrder"
    if draft["ScheduleIterAlg"] < 3 or draft["InnerUnroll"] > 1:
        yield f"{name} needs ScheduleIterAlg 3 and InnerUnroll 1"
    if operand == "B" and any(draft["TLU" + each] == draft["UnrollMajorLDS" + each] for each in OPERANDS):
        yield f"{name} excludes transposing on the way to LDS"
    yield from (_vgpr_along_tile if draft["TLU" + operand] else _vgpr_along_k)(draft, operand)


def _vgpr_along_tile(draft: Draft, operand: str) -> Reasons:
    name = "DirectToVgpr" + operand
    if draft["VectorWidth" + operand] != draft["GlobalReadVectorWidth" + operand]:
        yield f"{name} needs VectorWidth{operand} to equal GlobalReadVectorWidth{operand}"
    if draft.operand_bits(operand) >= 32:
        if draft["MIInputPerThread"] > 1:
            yield f"{name} cannot gather several wide inputs for one lane"
    elif not 0 < draft["PrefetchLocalRead"] < _loop_steps(draft):
        yield f"{name} packs ahead, so PrefetchLocalRead must be from 1 to {_loop_steps(draft) - 1}"


def _vgpr_along_k(draft: Draft, operand: str) -> Reasons:
    name = "DirectToVgpr" + operand
    if draft["LocalSplitU"] > 1 or not draft["PrefetchLocalRead"] or draft.operand_bits(operand) > 32:
        yield f"{name} along K excludes LocalSplitU, PrefetchLocalRead 0 and types above 4 bytes"
    if draft["GlobalReadVectorWidth" + operand] != draft["LocalReadVectorWidth" + operand]:
        yield f"{name} needs GlobalReadVectorWidth{operand} to equal LocalReadVectorWidth"
    if draft["NumLoadsCoalesced" + operand] != draft["DepthU"] // register_load_depth(draft, operand):
        yield f"{name} needs one load for each K step"


def _direct_to_lds(draft: Draft, operand: str) -> Reasons:
    width, bits = draft["GlobalReadVectorWidth" + operand], draft.global_bits(operand)
    read_width, separate = draft["LocalReadVectorWidth" + operand], draft["WaveSeparateGlobalRead" + operand]
    if width * bits not in direct_load_bits(draft) or draft.target.name == "gfx1250":
        yield f"{draft.target.name} has no {width * bits}-bit load to LDS for {operand}"
    if not draft["EnableMatrixInstruction"]:
        yield "DirectToLds needs a matrix instruction"
    if read_width == 2 or (read_width > draft["MIInputPerThread"] and not draft["Sparse"]):
        yield f"DirectToLds excludes LocalReadVectorWidth {read_width}"
    if draft["TLU" + operand] == draft["UnrollMajorLDS" + operand]:
        yield f"DirectToLds cannot transpose {operand}"
    if draft["UseGeneralizedNLCOne" + operand]:
        if not divides_evenly(draft, operand, width):
            yield f"the direct loads of {operand} do not divide among the waves"
    elif (
        draft["LSC" + operand] * draft["LSP" + operand]
        != width * draft["WavefrontSize" if separate else "NumThreads"]
    ):
        yield f"a direct load of {operand} must fill one piece of the tile"
    if draft["1LDSBuffer"]:
        yield "DirectToLds excludes 1LDSBuffer"
    if draft.follows_2024:
        if draft["StreamK"] or draft["PrefetchGlobalRead"] == 2:
            yield "DirectToLds excludes StreamK and PrefetchGlobalRead 2"
        if draft["AssertSummationElementMultiple"] % width:
            yield f"DirectToLds needs AssertSummationElementMultiple to be a multiple of {width}"
        if not is_power_of_two(draft.rows(operand)):
            yield f"DirectToLds needs {operand}'s tile to be a power of two"
    elif separate == 2 or bits != draft.operand_bits(operand):
        yield "DirectToLds excludes WaveSeparateGlobalRead 2 and type conversion"


def padding_reasons(draft: Draft, operand: str) -> Reasons:
    key, block = "LdsBlockSizePerPad" + operand, block_bytes(draft, operand)
    if not block or draft["UseGeneralizedNLCOne" + operand]:
        return
    if not draft["EnableMatrixInstruction"]:
        yield f"{key} needs a matrix instruction"
    if draft["enableTDM" + operand]:
        if block > _TDM_MAX_BLOCK_BYTES and not draft.given.get("TDMIterateMode"):
            yield f"{key} {block} is above the {_TDM_MAX_BLOCK_BYTES} bytes that a tensor load can pad after"
        return
    if draft["UnrollMajorLDS" + operand]:
        depth, step = draft["_DepthU" + operand], draft["LSP" + operand]
        # The 2024 generator measures B's rows in elements, and A's in their global type.
        row_bits = depth * (
            (draft.global_bits("A"), 8)[draft.axis(operand)]
            if draft.follows_2024
            else draft.lds_bits(operand)
        )
        if 8 * block % row_bits:
            yield f"{key} {block} is not a whole number of rows"
        rows = 8 * block // (depth * draft.operand_bits(operand))
        if rows % step and step % rows:
            yield f"{key} {block} pads every {rows} rows, but the loads step by {step}"
    if key in draft.stated and may_be_padded(draft, operand) and store_pads_carry(draft, operand, block):
        yield f"{key} {block} puts a pad between the address and the offset of a store"


def _sparse(draft: Draft) -> Reasons:
    operand = draft.operand_of("Metadata")
    if draft["SourceSwap"] != (operand == "B"):
        yield "SourceSwap must be on for a sparse B and off for a sparse A"
    if draft["MIArchVgpr"] and draft["WavefrontSize"] == 64:
        yield "sparse problems exclude MIArchVgpr"
    if not draft.in_lds("Metadata") and (
        operand == "B" or max(draft["VectorWidthA"], draft["VectorWidthB"]) > 1
    ):
        yield "DirectToVgprSparseMetadata needs a sparse A and vector widths of 1"


def _metadata_loads(draft: Draft) -> Reasons:
    operand = draft.operand_of("Metadata")
    if not draft["enableTDM" + operand]:
        narrow, remainder = divmod(draft["GlobalReadVectorWidth" + operand], 4)
        if remainder:
            yield f"GlobalReadVectorWidth{operand} must be a multiple of 4 for a sparse {operand}"
        elif not divides_evenly(draft, "Metadata", narrow) or extents(draft, "Metadata")[0] < narrow:
            yield f"the metadata cannot be shared evenly by {draft['NumThreads']} threads"


def _valu(draft: Draft) -> Reasons:
    if max(draft["ThreadTile0"], draft["ThreadTile1"]) > 16:
        yield "ThreadTile is above 16"
    if draft["ScheduleIterAlg"] in (2, 3) or draft["MIArchVgpr"]:
        yield "ScheduleIterAlg 2 and 3 and MIArchVgpr need a matrix instruction"
    if any(
        draft[stem + operand] * draft.operand_bits(operand) > 128
        for stem in ("VectorWidth", "LocalReadVectorWidth")
        for operand in OPERANDS
    ):
        yield "a vector width is more than 16 bytes"
    if draft["UseDotInstruction"]:
        if max(draft["VectorWidthA"], draft["VectorWidthB"], draft["LocalSplitU"]) > 1:
            yield "dot2 kernels need vector widths and LocalSplitU of 1"
        if draft["DepthU"] % (draft["LocalReadVectorWidthA"] * draft["NumWaveSplitK"]):
            yield "DepthU does not divide among the lanes that split K"
        if draft["InnerUnroll"] > 1 and draft["ThreadTile0"] * draft["ThreadTile1"] > 1:
            yield "dot2 kernels with InnerUnroll need a ThreadTile of 1 x 1"
    elif not draft.follows_2024 and draft["VectorWidthA"] != draft["VectorWidthB"]:
        yield "VectorWidthA and VectorWidthB must be equal without a matrix instruction"


def _buffers(draft: Draft) -> Reasons:
    if draft["1LDSBuffer"]:
        if draft["DataType"] == DataType.I8 and draft["ScheduleIterAlg"] == 3:
            tile_bytes = sum(draft["LdsNumElementsAligned" + tensor] for tensor in draft.tensors)
            if max(tile_bytes, occupancy_bytes(draft)) < remap_bytes(draft):
                yield "1LDSBuffer saves nothing, since StoreRemapVectorWidth needs more LDS than the tiles"
        if not draft["PrefetchGlobalRead"]:
            yield "1LDSBuffer needs PrefetchGlobalRead"
        if draft["ScheduleIterAlg"] < 2 and draft["ScheduleLocalWrite"]:
            yield "1LDSBuffer with ScheduleLocalWrite needs ScheduleIterAlg 2 or 3"
    elif draft["ExpandPointerSwap"] and (draft["enableLDSTrA"] or draft["enableLDSTrB"]):
        yield "transposed reads exclude ExpandPointerSwap with two buffers"
    if (
        draft.follows_2024
        and draft["Sparse"]
        and draft["PrefetchGlobalRead"]
        and not draft["ExpandPointerSwap"]
    ):
        yield "sparse problems need ExpandPointerSwap with PrefetchGlobalRead"
    capacity = draft["MaxLDS"] or draft.target.lds_bytes
    if draft["LdsNumBytes"] > capacity:
        yield f"it needs {draft['LdsNumBytes']} bytes of LDS, and there are {capacity}"


def _loop_steps(draft: Draft) -> int:
    return int(draft["DepthU"] // draft["LocalSplitU"] // draft["InnerUnroll"] // (draft["MatrixInstK"] or 1))


def _loop(draft: Draft) -> Reasons:
    steps, ahead, is_clustered = _loop_steps(draft), draft["PrefetchLocalRead"], draft["ClusterLocalRead"]
    if draft["DepthU"] % draft["LocalSplitU"] or not steps:
        yield f"DepthU {draft['DepthU']} does not give every wave a whole K step"
    if not draft["EnableMatrixInstruction"]:
        return
    is_clustered = is_clustered or any(
        draft["TLU" + operand] and not draft.in_lds(operand) and draft.operand_bits(operand) < 32
        for operand in OPERANDS
    )
    if is_clustered and ahead >= steps and draft["ScheduleIterAlg"] != 2:
        ahead = is_clustered = 0  # There is nothing to read ahead of, so both are turned off.
    served = max(1, draft["LocalReadVectorWidthA"] // draft["MIInputPerThread"])
    if ahead and (steps % served or ahead * served > steps):
        yield f"{steps} K steps do not suit PrefetchLocalRead {ahead} with reads that serve {served} each"
    reads_all_ahead = ahead >= steps and draft["InnerUnroll"] == 1
    if draft["InnerUnroll"] < served and not (is_clustered or reads_all_ahead):
        yield "reads that serve several K steps need ClusterLocalRead or InnerUnroll"


def _global_reads(draft: Draft) -> Reasons:
    prefetch, stride = draft["PrefetchGlobalRead"], draft["StaggerUStride"]
    if prefetch == 2 and (draft["GlobalReadPerMfma"] > 1 or not draft["BufferLoad"]):
        yield "PrefetchGlobalRead 2 needs BufferLoad and a GlobalReadPerMfma of at most 1"
    if draft["UnrollLoopSwapGlobalReadOrder"] and (
        prefetch != 2 or draft["ExpandPointerSwap"] or draft.global_bits("A") != draft.global_bits("B")
    ):
        yield "UnrollLoopSwapGlobalReadOrder needs PrefetchGlobalRead 2, equal type sizes, no pointer swap"
    staggers = draft["StaggerU"] and stride and not draft.asks_to_choose("StaggerUStride")
    if draft.follows_2024 and staggers and 2 * stride <= draft["DepthU"] * draft.type_bytes("DataType"):
        yield f"StaggerUStride {stride} is less than the bytes of DepthU"
