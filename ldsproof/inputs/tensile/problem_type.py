"""Derives the problem: its data types and which way each tensor lies in global memory."""

from __future__ import annotations

from ldsproof.errors import InputError
from ldsproof.inputs.tensile.draft import OPERANDS, Draft, SourceKind
from ldsproof.inputs.tensile.keys import TYPE_KEYS
from ldsproof.model.schemes.datatypes import BITS, SMALL_FLOATS, DataType, as_fnuz, as_ocp, operand_type

_SUM_TYPES: dict[int, int] = {
    DataType.D: DataType.D,
    DataType.C: DataType.C,
    DataType.Z: DataType.Z,
    DataType.I8: DataType.I,
    DataType.I8X4: DataType.I,
    DataType.I: DataType.I,
}


def derive_problem_type(draft: Draft) -> None:
    _input_types(draft)
    _output_types(draft)
    _transposes(draft)
    if draft["F32XdlMathOp"] == DataType.X and draft["DataType"] == DataType.S and not draft.follows_2024:
        # Only gfx942 has xf32 instructions.
        draft.setdefault("UseF32XEmulation", True)
    if draft["UseF32XEmulation"] and draft.is_fork:
        draft["UseDirect32XEmulation"] = True
        draft["UseMFMAF32XEmulation"] = draft.target.name == "gfx950"


def _input_types(draft: Draft) -> None:
    named = [draft[key] for key in ("MacDataTypeA", "MacDataTypeB") if key in draft]
    named = named or [draft[key] for key in ("DataTypeA", "DataTypeB") if key in draft]
    if "DataType" not in draft:
        if not named:
            raise InputError("is missing; give a type letter such as B, H or F8", "DataType")
        draft["DataType"] = max(named, key=lambda code: BITS[code])
    if draft["DataType"] == DataType.X:
        draft.update({key: int(DataType.S) for key in TYPE_KEYS if draft.get(key) == DataType.X})
        draft["F32XdlMathOp"] = int(DataType.X)
    _native_8_bit_types(draft)
    for axis, operand in enumerate(OPERANDS):
        multiplied = operand_type(draft["DataType"], axis)
        stored = operand_type(draft.get("DataType" + operand, multiplied), axis)
        # One instruction takes any mix of the small floats; other stored types are converted first.
        if stored in SMALL_FLOATS and multiplied in SMALL_FLOATS:
            multiplied = stored
        draft.setdefault("DataType" + operand, draft.setdefault("MacDataType" + operand, multiplied))
    draft.setdefault("isMixMode", draft.operand_bits("A") != draft.operand_bits("B"))


def _native_8_bit_types(draft: Draft) -> None:
    """F8 means the fnuz type on gfx942, and in older logic files code 11 means F8 on any target."""
    if draft.follows_2024 or draft.origin is SourceKind.LOGIC:
        native = as_fnuz if draft.follows_2024 else as_ocp
        draft.update({key: native(draft[key]) for key in TYPE_KEYS if key in draft})


def _output_types(draft: Draft) -> None:
    sum_type = int(_SUM_TYPES.get(draft["DataType"], DataType.S))
    if not draft.is_fork:
        draft.setdefault("ComputeDataType", sum_type)
        draft.setdefault("DestDataType", sum_type)
        return
    draft.setdefault("ComputeDataType", draft.setdefault("DestDataType", draft["DataType"]))
    is_narrow = draft["DataType"] in (DataType.H, DataType.B, DataType.I8)
    if draft["HighPrecisionAccumulate"] and is_narrow and draft["ComputeDataType"] == draft["DataType"]:
        draft["ComputeDataType"] = sum_type


def _transposes(draft: Draft) -> None:
    """TLU means that the tile direction is the contiguous one."""
    # Subtile kernels start from TN, and benchmark files from TensileLite's default, NT.
    usual_a = bool(draft["UseSubtileImpl"]) and not draft.is_fork
    draft.setdefault("TransposeA", not draft["TLUA"] if "TLUA" in draft else usual_a)
    draft.setdefault("TransposeB", draft.get("TLUB", draft.is_fork))
    draft.setdefault("TLUA", not draft["TransposeA"])
    draft.setdefault("TLUB", draft["TransposeB"])
    for tensor in draft.tensors[2:]:
        is_tlu = draft["MetadataLayout"] if tensor == "Metadata" else draft["TLU" + draft.operand_of(tensor)]
        draft.setdefault("TLU" + tensor, bool(is_tlu))
