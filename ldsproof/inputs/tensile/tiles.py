"""Derives the work of a workgroup: its instruction, waves, threads and tile."""

from __future__ import annotations

from functools import cache

from ldsproof.errors import InputError
from ldsproof.inputs.tensile.draft import Draft
from ldsproof.model.hardware.matrix import matrix_instructions
from ldsproof.model.hardware.targets import MAX_THREADS, Target
from ldsproof.model.rounding import ceil_div
from ldsproof.model.schemes.datatypes import DataType

SHAPE_KEYS = ("MatrixInstM", "MatrixInstN", "MatrixInstK", "MatrixInstB")
_BLOCK_KEYS = ("MatrixInstBM", "MatrixInstBN")
_MAX_ROWS = 2**14


def derive_tiles(draft: Draft) -> None:
    wave_size = draft.setdefault("WavefrontSize", draft.target.wave_size)
    if wave_size != draft.target.wave_size:
        cause = f"is {wave_size}, but {draft.target.name} kernels have {draft.target.wave_size} lanes a wave"
        raise InputError(cause, "WavefrontSize")
    for axis, rows in enumerate(draft.get("MacroTile", ())):
        draft.setdefault(f"MacroTile{axis}", rows)
    names_instruction = any(key in draft for key in ("MatrixInstruction", "MIBlock", "MatrixInstM"))
    if draft.setdefault("EnableMatrixInstruction", names_instruction):
        _instruction(draft)
        _matrix_tiles(draft)
        _inputs_per_lane(draft)
    else:
        _valu_tiles(draft)
    draft.setdefault("NumWaves", ceil_div(draft["NumThreads"], wave_size))
    if draft["NumThreads"] > MAX_THREADS:
        key = "MatrixInstruction" if draft["EnableMatrixInstruction"] else "WorkGroup"
        raise InputError(f"needs {draft['NumThreads']} threads; a workgroup has at most {MAX_THREADS}", key)


def _instruction(draft: Draft) -> None:
    numbers = draft.get("MatrixInstruction", [])
    for key, value in (
        *zip((*SHAPE_KEYS, *_BLOCK_KEYS), draft.get("MIBlock", ()), strict=False),
        *zip(SHAPE_KEYS, numbers, strict=False),
    ):
        draft.setdefault(key, value)
    blocks = draft.setdefault("MatrixInstB", 1)
    if any(key not in draft for key in SHAPE_KEYS):
        raise InputError(
            "is missing; give nine numbers such as [16, 16, 32, 1, 1, 4, 4, 2, 2]", "MatrixInstruction"
        )
    shape = [draft[key] for key in SHAPE_KEYS]
    if tuple(shape) not in instruction_forms(draft.target):
        raise InputError(
            f"{draft.target.name} has no matrix instruction of shape {shape}", "MatrixInstruction"
        )
    if len(numbers) == 9:
        block_rows, tile0, tile1, waves0, waves1 = numbers[4:]
        along_m = draft.setdefault("MatrixInstBM", min(block_rows * waves0, blocks))
        group0 = max(1, min(block_rows * waves0 // along_m, waves0 * waves1))
        draft.setdefault("MIWaveGroup", [group0, waves0 * waves1 // group0])
        draft.setdefault("MIWaveTile", [tile0, tile1])
    draft.setdefault("MatrixInstBM", max(1, blocks // draft.get("MatrixInstBN", blocks)))
    draft.setdefault("MatrixInstBN", max(1, blocks // draft["MatrixInstBM"]))


@cache
def instruction_forms(target: Target) -> dict[tuple[int, ...], set[tuple[str, str, bool]]]:
    """For each (M, N, K, blocks) of the target: the types that it multiplies, and whether it is sparse."""
    forms: dict[tuple[int, ...], set[tuple[str, str, bool]]] = {}
    for row in matrix_instructions(target):
        if not row.is_valu:
            form = row.types[0].name, row.types[1].name, row.sparse
            forms.setdefault((row.m, row.n, row.k, row.blocks), set()).add(form)
    return forms


def _matrix_tiles(draft: Draft) -> None:
    steps = [draft["MatrixInstM"] * draft["MatrixInstBM"], draft["MatrixInstN"] * draft["MatrixInstBN"]]
    for key, other in (("MIWaveTile", "MIWaveGroup"), ("MIWaveGroup", "MIWaveTile")):
        if key not in draft:
            if other not in draft or "MacroTile0" not in draft or "MacroTile1" not in draft:
                raise InputError(
                    f"has no wave tile or wave group; give all nine numbers, or {key}", "MatrixInstruction"
                )
            draft[key] = [ceil_div(draft[f"MacroTile{x}"], steps[x] * draft[other][x]) for x in (0, 1)]
    for axis, step in enumerate(steps):
        _follows(draft, f"MacroTile{axis}", step * draft["MIWaveTile"][axis] * draft["MIWaveGroup"][axis])
    threads = draft["MIWaveGroup"][0] * draft["MIWaveGroup"][1] * draft["WavefrontSize"]
    split = draft["WorkGroup"][2] if "WorkGroup" in draft else max(1, draft["NumThreads"] // threads)
    _follows(draft, "NumThreads", threads * draft.setdefault("LocalSplitU", split))


def _follows(draft: Draft, key: str, value: int) -> None:
    """Sets a key that follows from others. A given value that does not follow still wins, with a note."""
    if value > _MAX_ROWS:
        raise InputError(f"would be {value}, above the limit of {_MAX_ROWS}", key)
    if draft.setdefault(key, value) != value:
        draft.notes.append(f"{key} is given as {draft[key]}, but the other keys make it {value}")


def _inputs_per_lane(draft: Draft) -> None:
    def per_lane(rows: int) -> int:
        return max(1, int(rows * draft["MatrixInstK"] * draft["MatrixInstB"] // draft["WavefrontSize"]))

    draft["MIInputPerThread"] = draft["MIInputPerThread"] or per_lane(draft["MatrixInstM"])
    for tensor in draft.tensors:
        inputs = per_lane(draft[SHAPE_KEYS[draft.axis(tensor)]])
        if tensor == "Metadata":
            inputs //= 8
        elif tensor.startswith("MXS"):
            # A wave32 lane supplies the scales of its row for the whole instruction.
            scaled = draft["MatrixInstK"] if draft["WavefrontSize"] == 32 else inputs
            inputs = scaled // draft["MXBlock" + tensor[-1]]
        elif draft.is_sparse(tensor):
            inputs //= 2
        draft["MIInputPerThread" + tensor] = draft["MIInputPerThread" + tensor] or max(1, inputs)


def _valu_tiles(draft: Draft) -> None:
    if not draft.is_fork and not any(key in draft for key in ("ThreadTile", "ThreadTile0", "WorkGroup")):
        cause = "is missing; give it, or ThreadTile and WorkGroup for a kernel without matrix instructions"
        raise InputError(cause, "MatrixInstruction")
    if draft["Sparse"] or draft["MXBlockA"] or draft["MXBlockB"]:
        raise InputError("is missing; sparse and scaled problems need one", "MatrixInstruction")
    for axis in (0, 1):
        lanes = draft.setdefault(f"SubGroup{axis}", draft["WorkGroup"][axis])
        _follows(
            draft,
            f"MacroTile{axis}",
            lanes * draft.setdefault(f"ThreadTile{axis}", draft["ThreadTile"][axis]),
        )
    split = draft["WorkGroup"][2]
    lane_split = draft.setdefault("NumWaveSplitK", split if draft["WaveSplitK"] else 1)
    wave_split = draft.setdefault("LocalSplitU", 1 if lane_split > 1 else split)
    _follows(draft, "NumThreads", draft["SubGroup0"] * draft["SubGroup1"] * lane_split * wave_split)
    if draft.setdefault("UseDotInstruction", lane_split > 1 or _prefers_dot2(draft)):
        draft.setdefault("NumDotElements", 2)


def _prefers_dot2(draft: Draft) -> bool:
    sums_in_f32 = draft["ComputeDataType"] == DataType.S
    return draft.target.name == "gfx950" and sums_in_f32 and draft["DataType"] in (DataType.H, DataType.B)


def derive_depths(draft: Draft) -> None:
    """Each tensor's own extent along K, in its own elements."""
    for tensor in draft.tensors:
        depth = draft["DepthU"] // (2 if draft.is_sparse(draft.operand_of(tensor)) else 1)
        if tensor.startswith("MXS"):
            depth //= draft["MXBlock" + tensor[-1]]
        elif tensor == "Metadata" and draft.in_lds(tensor):
            depth //= 4
        draft["_DepthU" + tensor] = draft["_DepthU" + tensor] or depth
        if not draft["_DepthU" + tensor]:
            raise InputError(f"{draft['DepthU']} is too small to hold one element of {tensor}", "DepthU")


def outputs_per_lane_run(draft: Draft) -> int:
    """How many adjacent rows of the result a lane of a matrix instruction holds."""
    if draft["WavefrontSize"] == 32:
        return 8
    return 1 if draft["DataType"] in (DataType.D, DataType.Z) else 4
