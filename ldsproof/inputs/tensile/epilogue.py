"""The LDS that a kernel needs besides its tiles. It reuses their space, but may need more."""

from __future__ import annotations

from ldsproof.inputs.tensile.draft import OPERANDS, Draft, is_power_of_two
from ldsproof.inputs.tensile.tiles import outputs_per_lane_run
from ldsproof.model.schemes.datatypes import BITS


def allocated_bytes(draft: Draft, tile_bytes: int) -> int:
    """LdsNumBytes. Only a fork can be too large for the sake of an epilogue, which is not judged."""
    other = max(occupancy_bytes(draft), _reduction_bytes(draft), remap_bytes(draft) + _vector_bytes(draft))
    half_waves = 2 * draft["NumWaves"] if draft["OutputAmaxD"] else 0
    total = int(max(tile_bytes, other) + 4 * half_waves * draft.type_bytes("ComputeDataType"))
    return total if draft.is_fork else max(tile_bytes, min(total, draft.target.lds_bytes))


def occupancy_bytes(draft: Draft) -> int:
    """MaxOccupancy is enforced by allocating this much."""
    return int(draft.target.lds_bytes // draft["MaxOccupancy"])


def _reduction_bytes(draft: Draft) -> int:
    if draft["LocalSplitU"] == 1:
        return 0
    sums = draft["LocalSplitU"] * draft["MacroTile0"] * draft["MacroTile1"]
    needed = int(sums * draft.type_bytes("ComputeDataType"))
    # Newer generators reduce in several passes.
    return needed if draft.follows_2024 else min(needed, draft.target.lds_bytes)


def accumulation(draft: Draft) -> str | None:
    """Where partial sums of different workgroups meet, if not in the output itself."""
    if draft["StreamK"]:
        return "MultipleBuffer" if draft["StreamKAtomic"] else "PartialsBuffer"
    algorithm = str(draft["GlobalSplitUAlgorithm"])
    return (
        None
        if algorithm == "SingleBuffer" and draft["ComputeDataType"] == draft["DestDataType"]
        else algorithm
    )


def splits_globally(draft: Draft) -> bool:
    return bool(draft["GlobalSplitU"] > 1 and not draft["StreamK"])


def remap_width(draft: Draft) -> int:
    """StoreRemapVectorWidth: how many results a lane stores after they pass through LDS; 0 if they do not."""
    width = (
        _chosen_remap_width(draft)
        if draft.asks_to_choose("StoreRemapVectorWidth")
        else draft["StoreRemapVectorWidth"]
    )
    while width * max(BITS[draft["DestDataType"]], BITS[draft["ComputeDataType"]]) > 128:
        width //= 2
    return int(width)


def _chosen_remap_width(draft: Draft) -> int:
    width = int(max(8 // draft.type_bytes("DestDataType"), draft["MacroTile0"] // draft["WavefrontSize"]))
    if not draft["EnableMatrixInstruction"]:
        return width
    element_bytes = max(draft.type_bytes("DestDataType"), draft.type_bytes("ComputeDataType"))
    fits = _remap_elements(draft, width) * element_bytes <= draft.target.lds_bytes
    return width if fits and not draft["SourceSwap"] and remap_obstacle(draft) is None else 0


def remap_obstacle(draft: Draft) -> str | None:
    if not is_power_of_two(draft["MacroTile0"]):
        return "a MacroTile0 that is not a power of two"
    if splits_globally(draft) and accumulation(draft) != "MultipleBuffer":
        return "GlobalSplitU without MultipleBuffer"
    return "4x4 blocks along N" if draft["MatrixInstN"] == 4 and draft["MatrixInstBN"] > 1 else None


def _remap_elements(draft: Draft, width: int) -> int:
    pitch = draft["MacroTile0"] + max(width, outputs_per_lane_run(draft))
    return int(pitch * draft["MatrixInstN"] * draft["MIWaveGroup"][1])


def remap_bytes(draft: Draft) -> int:
    width = remap_width(draft) if draft["EnableMatrixInstruction"] else 0
    if not width:
        return 0
    element_bytes = max(draft.type_bytes(key) for key in ("DataType", "DestDataType", "ComputeDataType"))
    return _remap_elements(draft, width) * element_bytes


def _vector_bytes(draft: Draft) -> int:
    """The bias and scale vectors, which are staged with one value a thread."""
    vectors = bool(draft["UseScaleAlphaVec"]) + 2 * (draft["UseScaleAB"] == "Vector")
    vectors += bool(draft["UseBias"] and not draft["Gradient"])
    staged = int(vectors * draft["NumThreads"] * draft.type_bytes("ComputeDataType"))
    source = draft["BiasSrc"]
    if not (
        draft["UseBias"] and draft["Gradient"] and source in OPERANDS and draft["EnableMatrixInstruction"]
    ):
        return staged
    k_groups = draft["WavefrontSize"] // (
        draft["MatrixInstM" if source == "A" else "MatrixInstN"] * draft["MatrixInstB"]
    )
    bias_types = draft.get("BiasDataTypeList", [draft["ComputeDataType"]])
    return staged + int(draft.rows(source) * k_groups * max(BITS[code] for code in bias_types) // 8)
