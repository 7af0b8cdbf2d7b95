"""What a solution's keys ask of its kernel's epilogue. Without `EmitEpilogue` they ask nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ldsproof.errors import InputError
from ldsproof.model.epilogue import Epilogue, Vector
from ldsproof.model.hardware.dtypes import DTYPES
from ldsproof.model.reals import ACTIVATIONS
from ldsproof.model.schemes.datatypes import element_type

KEYS = (
    "Activation",
    "ActivationType",
    "BiasDataTypeList",
    "GlobalSplitU",
    "UseBias",
    "UseScaleAB",
    "UseScaleAlphaVec",
    "UseScaleCD",
)
_ACTIVATIONS = {name.replace("_", ""): name for name in ACTIVATIONS}
_F32 = DTYPES["f32"]
_MOST_PARTS = 64


def epilogue_of(solution: Mapping[str, Any]) -> Epilogue:
    keys = {**solution, **solution.get("ProblemType", {})}
    if not keys.get("EmitEpilogue"):
        return Epilogue()
    parts = max(keys.get("GlobalSplitU", 1), 1)
    if parts.bit_count() > 1 or parts > _MOST_PARTS:
        raise InputError(f"is {parts}; give a power of two up to {_MOST_PARTS}", "GlobalSplitU")
    return Epilogue(element_type(keys["DestDataType"], 0), tuple(_vectors(keys)), _activation(keys), parts)


def _axis(keys: Mapping[str, Any], key: str) -> int:
    if keys[key] not in (1, 2):
        raise InputError(f"is {keys[key]}; give 1 for a value in each row of D, or 2 for each column", key)
    return int(keys[key]) - 1


def _vectors(keys: Mapping[str, Any]) -> Iterator[Vector]:
    if keys.get("UseBias"):
        types = [element_type(code, 0) for code in keys.get("BiasDataTypeList", ())] or [_F32]
        if types[0].name not in ("f32", "f16", "bf16"):
            raise InputError(
                f"starts with {types[0].name}, but a bias is f32, f16 or bf16", "BiasDataTypeList"
            )
        yield Vector("bias", _axis(keys, "UseBias"), types[0])
    if keys.get("UseScaleAlphaVec"):
        yield Vector("scaleAlpha", _axis(keys, "UseScaleAlphaVec"), _F32)
    if form := keys.get("UseScaleAB"):
        if form not in ("Scalar", "Vector"):
            raise InputError(f"is {form!r}; give Scalar or Vector", "UseScaleAB")
        if keys.get("MXBlockA") or keys.get("MXBlockB"):
            raise InputError("cannot go with MX scales", "UseScaleAB")
        for axis, operand in enumerate("AB"):
            yield Vector(f"scale{operand}", axis if form == "Vector" else None, _F32)
    if keys.get("UseScaleCD"):
        yield from (Vector(role, None, _F32) for role in ("scaleC", "scaleD"))


def _activation(keys: Mapping[str, Any]) -> str:
    """TensileLite's `all`, which is its default, leaves the choice to run time."""
    name = keys.get("ActivationType", "all" if keys.get("Activation") else "none").lower().replace("_", "")
    if name == "none" or not keys.get("Activation", True):
        return ""
    if name not in _ACTIVATIONS:
        raise InputError(
            f"must name the kernel's one activation: {', '.join(_ACTIVATIONS)}", "ActivationType"
        )
    return _ACTIVATIONS[name]
