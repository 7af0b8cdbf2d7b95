"""Derives and checks the few keys of a Subtile kernel. The scheme itself fixes all the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.tensile.draft import OPERANDS, Draft, SourceKind, is_power_of_two
from ldsproof.inputs.tensile.tiles import SHAPE_KEYS, derive_tiles
from ldsproof.inputs.tensile.values import target_name
from ldsproof.model.layout import Schedule
from ldsproof.model.schemes.datatypes import BITS, MODEL_NAMES, DataType
from ldsproof.model.schemes.schedule import schedule_of
from ldsproof.model.schemes.subtile.spec import MOST_BUFFERS, OUTPUT_TYPES, SCALE_BLOCK, SubtileSpec

_MX_DEPTH = 256
_ROW_BITS = 1024
_SCALE_BYTES_PER_THREAD = 16
_FIXED_BY_THE_SCHEME = ("LdsPad", "LdsBlockSizePerPad", "DirectToVgpr")


def derive_subtile(draft: Draft) -> None:
    if not any(key in draft for key in ("MatrixInstruction", "MIBlock", "MatrixInstM")):
        raise InputError(
            "is missing; give nine numbers such as [16, 16, 32, 1, 1, 4, 4, 2, 2]", "MatrixInstruction"
        )
    derive_tiles(draft)
    if draft.notes:
        raise InputError(draft.notes[0])
    _check_types(draft)
    _check_instruction(draft)
    _check_path(draft)
    bits = min(draft.operand_bits(operand) for operand in OPERANDS)
    draft.setdefault("DepthU", _MX_DEPTH if draft["MXBlockA"] else _ROW_BITS // bits)
    if not draft.is_fork:
        ignored = [
            stem + operand for stem in _FIXED_BY_THE_SCHEME for operand in OPERANDS if draft[stem + operand]
        ]
        ignored += [key for key in ("VectorWidthA", "VectorWidthB") if draft[key] > 1]
        if ignored:
            draft.notes.append(
                f"the Subtile scheme has its own layout, so these have no effect: {', '.join(ignored)}"
            )


def _check_types(draft: Draft) -> None:
    if (
        draft.origin is not SourceKind.CONFIGURATION
        and MODEL_NAMES.get(draft["DestDataType"]) not in OUTPUT_TYPES
        and not draft["EmitEpilogue"]
    ):
        # TensileLite's own files are judged for their layout, on which the output type has no bearing.
        draft.notes.append(f"DestDataType {DataType(draft['DestDataType']).name} is taken as S")
        draft["DestDataType"] = int(DataType.S)
    for key in ("MacDataTypeA", "MacDataTypeB", "DestDataType"):
        if draft[key] not in MODEL_NAMES:
            raise Unsupported(f"the Subtile scheme has no {key} {DataType(draft[key]).name}")
    if any(draft["DataType" + operand] != draft["MacDataType" + operand] for operand in OPERANDS):
        raise Unsupported(
            "the Subtile scheme loads straight to LDS, so it cannot convert DataTypeA or DataTypeB"
        )
    if draft["Sparse"]:
        raise Unsupported("the Subtile scheme has no sparse form")
    for operand in OPERANDS:
        if draft["MXBlock" + operand] not in (0, SCALE_BLOCK):
            raise InputError(
                f"is {draft['MXBlock' + operand]}; the Subtile scheme takes 0 or 32", "MXBlock" + operand
            )
        if draft["MXBlock" + operand] and draft.get("DataTypeMXS" + operand, DataType.E8) != DataType.E8:
            raise Unsupported("the Subtile scheme takes only E8 scales")
    if draft["MXBlockA"] != draft["MXBlockB"]:
        raise InputError(
            "differs from MXBlockA; the Subtile scheme scales both operands or neither", "MXBlockB"
        )


def _check_instruction(draft: Draft) -> None:
    bits = draft.operand_bits("A")
    if bits > 16:
        raise Unsupported(f"the Subtile scheme has no {MODEL_NAMES[draft['MacDataTypeA']]} form")
    shape, expected = [draft[key] for key in SHAPE_KEYS], [16, 16, 32 if bits == 16 else 128, 1]
    if shape != expected:
        raise InputError(
            f"starts with {shape}; for this type the Subtile scheme needs {expected}", "MatrixInstruction"
        )
    if draft["LocalSplitU"] > 1:
        raise Unsupported("the Subtile scheme has no LocalSplitU")


def _check_path(draft: Draft) -> None:
    has_tdm = draft.target.name == "gfx1250"
    if not has_tdm and draft["TDMInst"]:
        raise InputError(f"is {draft['TDMInst']}, but {draft.target.name} has no tensor loads", "TDMInst")
    if has_tdm and draft.setdefault("TDMInst", 3) != 3:
        raise InputError(
            f"is {draft['TDMInst']}; on gfx1250 the Subtile scheme loads both operands by TDM (3)", "TDMInst"
        )


def subtile_reasons(draft: Draft) -> Iterator[str]:
    """Why TensileLite would reject a Subtile fork."""
    if not all(is_power_of_two(waves) for waves in draft["MIWaveGroup"]):
        yield "the Subtile scheme needs a wave group of powers of two"
    if draft["PrefetchGlobalRead"] > 2:
        yield "the Subtile scheme needs a PrefetchGlobalRead of at most 2"
    if draft["MXBlockA"]:
        if draft["DepthU"] % _MX_DEPTH or any(tile % 2 for tile in draft["MIWaveTile"]):
            yield f"MX scales need an even wave tile and a DepthU that is a multiple of {_MX_DEPTH}"
        scales = max(draft["MacroTile0"], draft["MacroTile1"]) * draft["DepthU"] // SCALE_BLOCK
        if scales > _SCALE_BYTES_PER_THREAD * draft["NumThreads"]:
            yield "the scales do not fit one load a thread"


def subtile_spec(solution: Mapping[str, Any], upstream: bool) -> SubtileSpec:
    problem = solution["ProblemType"]
    return SubtileSpec(
        target=target_name(solution["ISA"]),
        types=(MODEL_NAMES[problem["MacDataTypeA"]], MODEL_NAMES[problem["MacDataTypeB"]]),
        tiles=tuple(solution["MIWaveTile"]),
        waves=tuple(solution["MIWaveGroup"]),
        depth=solution["DepthU"],
        scaled=bool(problem["MXBlockA"]),
        k_major=(not problem["TLUA"], not problem["TLUB"]),
        output="f32" if solution.get("EmitEpilogue") else MODEL_NAMES[problem["DestDataType"]],
        strides=(solution.get("StrideA0I"), solution.get("StrideB1J")),
        scale_strides=(solution.get("StridesMXSA"), solution.get("StridesMXSB")),
        buffers=1 if solution.get("1LDSBuffer") else None,
        upstream=upstream,
        schedule=_schedule(solution),
    )


def _schedule(solution: Mapping[str, Any]) -> Schedule:
    bits, prefetch = BITS[solution["ProblemType"]["MacDataTypeA"]], solution.get("PrefetchGlobalRead")
    buffers = 0 if prefetch is None else min(max(prefetch, 2), MOST_BUFFERS) if prefetch else 1
    schedule = schedule_of(solution, solution["DepthU"] * bits)
    unrolled = bool(solution.get("ExpandPointerSwap"))
    return replace(schedule, buffers=solution.get("MaxLdsBuffers", buffers), unrolled=unrolled)
