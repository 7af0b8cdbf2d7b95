"""Resolves parameters into a solution in which nothing that decides the layout is left open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.tensile import keys, values
from ldsproof.inputs.tensile.draft import OPERANDS, Draft, SourceKind
from ldsproof.inputs.tensile.loads import derive_loads, derive_paths, divides_evenly
from ldsproof.inputs.tensile.normalise import Parameters, all_keys, check_spelling, normalise, read_value
from ldsproof.inputs.tensile.padding import derive_padding
from ldsproof.inputs.tensile.placement import PLACEMENT_KEYS, derive_placement
from ldsproof.inputs.tensile.problem_type import derive_problem_type
from ldsproof.inputs.tensile.reads import derive_reads
from ldsproof.inputs.tensile.subtile import derive_subtile, subtile_reasons
from ldsproof.inputs.tensile.tiles import derive_depths, derive_tiles
from ldsproof.inputs.tensile.validity import read_reasons, write_reasons
from ldsproof.model.schemes.epilogue import KEYS as EPILOGUE_KEYS

_DEPTHS = (1024, 512, 256, 128, 64, 32, 16)
_DEPTH_OF_2024 = 16
_FOLLOWING_KEYS = tuple(
    stem + operand
    for stem in ("LSC", "LSP", "LVC", "NumLoadsPerpendicular", "UnrollMajorLDS")
    for operand in OPERANDS
)
_NOT_IN_A_SOLUTION = {*keys.SHARED_BY_A_AND_B, "LdsNumElements", "CustomKernelName"}
_SCHEDULE_KEYS = (
    "StoreVectorWidth",
    "PrefetchLocalRead",
    "MaxLdsBuffers",
    "WorkGroupMapping",
    "WorkGroupMappingXCC",
    "StaggerU",
    "StaggerUStride",
    "StaggerUMapping",
)


@dataclass(frozen=True)
class Resolved:
    """A solution in TensileLite's newest keys, with `ProblemType` inside and offsets in bytes."""

    solution: dict[str, Any]
    derived: dict[str, Any]  # the keys whose values were not given, or were given otherwise
    notes: tuple[str, ...]
    left_out: tuple[str, ...]  # given keys that an emitted kernel does not implement


def resolve(
    mapping: Mapping[Any, Any], target: str | None = None, origin: SourceKind = SourceKind.CONFIGURATION
) -> Resolved:
    """Resolves one mapping of TensileLite keys. `target` supplies a missing ISA.

    Raises `InputError` for bad values and for a fork that TensileLite would reject, and `Unsupported`
    for other targets, hand-written kernels and keys that are not modelled.
    """
    notes = check_spelling(all_keys(mapping), generated=origin is SourceKind.LOGIC)
    return resolve_parameters(normalise(mapping), target, origin, notes)


def resolve_parameters(
    given: Parameters, target: str | None, origin: SourceKind, notes: tuple[str, ...] = ()
) -> Resolved:
    """`resolve` for parameters that are normalised already."""
    if given.get("CustomKernelName"):
        raise Unsupported(_custom_kernel_reason(given["CustomKernelName"]))
    for key in filter(given.get, keys.NOT_MODELLED):
        raise Unsupported(f"{key} {keys.NOT_MODELLED[key]}, which is not modelled")
    parameters = dict(given)
    if target is not None:
        asked = read_value("ISA", target)
        if parameters.setdefault("ISA", asked) != asked:
            notes += (
                f"ISA is given as {values.target_name(given['ISA'])}, so the target {target} is not used",
            )
    for key in _stale_keys(given, origin):
        parameters.pop(key, None)
    draft = _derive(parameters, origin)
    solution, problem = _solution(draft)
    derived = {
        key: value
        for key, value in draft.items()
        if given.get(key, False) != value or (key not in given and value is not False)
        if key in solution or key in problem
    }
    if origin is SourceKind.CONFIGURATION:  # in TensileLite's own files they are tuned for its own schedule
        solution |= {key: given[key] for key in _SCHEDULE_KEYS if key in given}
    taken = ("EmitEpilogue", *EPILOGUE_KEYS) if given.get("EmitEpilogue") else ()
    solution |= {key: given[key] for key in taken if key in given}
    left_out = tuple(key for key in _left_out(given) if key not in taken)
    return Resolved({**solution, "ProblemType": problem}, derived, (*notes, *draft.notes), left_out)


def _stale_keys(given: Parameters, origin: SourceKind) -> tuple[str, ...]:
    """The stored keys of an old solution that must be derived again, as TensileLite does on loading it."""
    is_old = "LdsNumElements" in given
    if "LdsNumBytes" in given or not (is_old or origin is SourceKind.LOGIC):
        return ()
    # Its offsets are in elements, and some leave out the padding. In a library, some solutions were also
    # retuned without updating the keys that follow.
    is_retunable = is_old and origin is SourceKind.LOGIC and "TransposeLDS" in given
    return PLACEMENT_KEYS + (_FOLLOWING_KEYS if is_retunable else ())


def _custom_kernel_reason(name: object) -> str:
    return (
        f"{name} is hand-written assembly, which these keys need not describe; check it with `ldsproof audit`"
    )


def _derive(given: Parameters, origin: SourceKind) -> Draft:
    draft = Draft(given, origin)
    derive_problem_type(draft)
    if draft["UseSubtileImpl"]:
        derive_subtile(draft)
        _reject(draft, subtile_reasons(draft))
        return draft
    derive_tiles(draft)
    if draft.is_fork and draft.follows_2024 and "DepthU" not in given:
        draft["DepthU"] = _DEPTH_OF_2024
    if "DepthU" not in draft:
        return _deepest(given, origin, draft["LocalSplitU"] * (draft["MatrixInstK"] or 1))
    if draft.is_fork and draft["ScheduleIterAlg"] == 2 and draft["EnableMatrixInstruction"]:
        # This schedule reads a whole iteration ahead, from one buffer.
        draft["InnerUnroll"] = max(1, draft["DepthU"] // draft["MatrixInstK"])
        draft.update({"PrefetchLocalRead": 1, "ExpandPointerSwap": True, "1LDSBuffer": 1})
    derive_depths(draft)
    derive_paths(draft)
    derive_reads(draft)
    _reject(draft, read_reasons(draft))
    derive_loads(draft)
    derive_padding(draft)
    derive_placement(draft)
    _reject(draft, write_reasons(draft))
    return draft


def _reject(draft: Draft, reasons: Iterator[str]) -> None:
    if draft.is_fork and not draft["NoReject"] and (reason := next(reasons, None)):
        raise InputError(reason)


def _deepest(given: Parameters, origin: SourceKind, least: int) -> Draft:
    """The largest DepthU whose tiles fit LDS in all their buffers and divide among the threads."""
    for depth in _DEPTHS:
        with suppress(InputError):
            draft = _derive({"1LDSBuffer": 0, **given, "DepthU": depth}, origin)
            is_even = all(
                divides_evenly(draft, each, draft["GlobalReadVectorWidth" + each]) for each in OPERANDS
            )
            if depth >= least and is_even and draft["LdsNumBytes"] <= draft.target.lds_bytes:
                return draft
    return _derive({**given, "DepthU": max(least, _DEPTHS[-1])}, origin)


def _solution(draft: Draft) -> tuple[dict[str, Any], dict[str, Any]]:
    """The layout keys of the tensors that exist: those of the solution, then those of its problem."""
    wanted, off = _keys_for(tuple(draft.tensors), bool(draft["UseSubtileImpl"]))
    solution = {key: draft[key] for key in off}
    solution.update({key: value for key, value in draft.items() if key in wanted})
    return solution, {key: solution.pop(key) for key in keys.PROBLEM if key in solution}


@cache
def _keys_for(tensors: tuple[str, ...], is_subtile: bool) -> tuple[frozenset[str], tuple[str, ...]]:
    """The keys that a solution may have, and those that it has even when they are off."""
    absent = tuple(tensor for tensor in keys.TENSORS if tensor not in tensors)
    wanted = frozenset(key for key in keys.LAYOUT if not key.endswith(absent)) - _NOT_IN_A_SOLUTION
    always = ["MXBlockA", "MXBlockB", "Sparse"]
    if not is_subtile:
        always += ["PrefetchGlobalRead", "InnerUnroll", "SourceSwap", "ConvertAfterDS", "UseDotInstruction"]
        always += ["UseF32XEmulation", *(["DirectToVgprSparseMetadata"] if "Metadata" in tensors else [])]
        stems = ("WaveSeparateGlobalRead", "DirectToLds", "DirectToVgpr", "UseGeneralizedNLCOne")
        always += [stem + tensor for stem in stems for tensor in tensors]
    return wanted, tuple(always)


def _left_out(given: Parameters) -> tuple[str, ...]:
    def is_asked(key: str) -> bool:
        value = given.get(key)
        return (
            value not in (None, 0, 1)
            if key == "GlobalSplitU"
            else bool(value) and str(value).lower() != "none"
        )

    return tuple(filter(is_asked, keys.NOT_EMITTED))
