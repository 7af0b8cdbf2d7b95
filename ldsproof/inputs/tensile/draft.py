"""A solution while it is being derived."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import Any

from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.tensile import keys
from ldsproof.inputs.tensile.values import CHOOSE, SKINNY, target_name
from ldsproof.model.hardware.targets import TARGETS, Target
from ldsproof.model.schemes.datatypes import BITS
from ldsproof.support.validation import flag

OPERANDS = ("A", "B")


class SourceKind(Enum):
    """Where parameters come from, which decides how far they are taken at their word."""

    CONFIGURATION = "configuration"  # a given key always wins, and a feature that is not named is off
    LOGIC = "logic"  # as a configuration, but the file was written by a generator
    BENCHMARK = "benchmark"  # TensileLite's defaults apply, and it may overrule or reject what is given


_DEFAULTS: dict[str, Any] = {
    **{key: False for key, reader in keys.READERS.items() if reader is flag},
    "AssertFree0ElementMultiple": 1,
    "AssertFree1ElementMultiple": 1,
    "AssertSummationElementMultiple": 1,
    "BiasSrc": "D",
    "BufferLoad": True,
    "BufferStore": True,
    "ClusterLocalRead": 1,
    "GlobalSplitU": 1,
    "GlobalSplitUAlgorithm": "MultipleBuffer",
    "InnerUnroll": 1,
    "MaxOccupancy": 40,
    "PrefetchGlobalRead": 1,
    "PrefetchLocalRead": 1,
    "ScheduleIterAlg": 3,
    "ScheduleLocalWrite": 1,
    "StaggerU": 32,
    "StaggerUStride": 256,
    "StridedBatched": True,
    "ThreadTile": [4, 4],
    "WorkGroup": [16, 16, 1],
}
_OPEN: tuple[object, ...] = (CHOOSE, SKINNY, [], "Auto")
_AXES = {"A": 0, "MXSA": 0, "B": 1, "MXSB": 1}
_AMD_GENERATIONS = range(8, 14)


class Draft(dict[str, Any]):
    """The values known so far. A key that is still open is absent, and reads as its default or as 0."""

    def __init__(self, given: Mapping[str, Any], origin: SourceKind) -> None:
        super().__init__({key: value for key, value in given.items() if value not in _OPEN})
        self.given = given
        self.origin = origin
        self.is_fork = origin is SourceKind.BENCHMARK
        self.target = _target(given)
        # The rules changed after the October 2024 generator, which is the one that gfx942 files come from.
        self.follows_2024 = self.target.name == "gfx942"
        self.notes: list[str] = []
        for key in keys.SHARED_BY_A_AND_B:
            if key in self:
                self.setdefault(key + "A", self[key])
                self.setdefault(key + "B", self[key])
        self.stated = dict(self)

    def __missing__(self, key: str) -> Any:
        return _DEFAULTS.get(key, 0)

    def asks_to_choose(self, key: str) -> bool:
        """Whether -1 was given, for keys whose absence means something else."""
        return bool(self.given.get(key) == CHOOSE)

    def overrule(self, key: str, value: object) -> None:
        """Sets what TensileLite sets whatever it is given. Only a fork's own value gives way."""
        if self.is_fork or key not in self.stated:
            self[key] = value

    @cached_property
    def tensors(self) -> list[str]:
        scales = ["MXS" + operand for operand in OPERANDS if self["MXBlock" + operand]]
        return [*OPERANDS, *scales, *(["Metadata"] if self["Sparse"] else [])]

    def operand_of(self, tensor: str) -> str:
        """A or B: the operand that a tensor is, scales or indexes."""
        return OPERANDS[self["Sparse"] - 1] if tensor == "Metadata" else tensor[-1]

    def axis(self, tensor: str) -> int:
        return _AXES[tensor] if tensor in _AXES else int(self["Sparse"] - 1)

    def is_sparse(self, tensor: str) -> bool:
        return bool(self["Sparse"]) and tensor == self.operand_of("Metadata")

    def in_lds(self, tensor: str) -> bool:
        return not self["DirectToVgprSparseMetadata" if tensor == "Metadata" else "DirectToVgpr" + tensor]

    def rows(self, tensor: str) -> int:
        return int(self["MacroTile1" if self.axis(tensor) else "MacroTile0"])

    def elements(self, tensor: str) -> int:
        return int(self.rows(tensor) * self["_DepthU" + tensor])

    def global_bits(self, tensor: str) -> int:
        """The size of an element in global memory."""
        return BITS[self["DataType" + tensor]] if tensor in OPERANDS else 8

    def operand_bits(self, tensor: str) -> int:
        """The size of an element as the multiplying instruction takes it."""
        return BITS[self["MacDataType" + tensor]] if tensor in OPERANDS else 8

    def lds_bits(self, tensor: str) -> int:
        return self.global_bits(tensor) if self["ConvertAfterDS"] else self.operand_bits(tensor)

    def type_bytes(self, key: str) -> int:
        return max(1, BITS[self[key]] // 8)


def _target(given: Mapping[str, Any]) -> Target:
    if "ISA" not in given:
        raise InputError("is missing; give it, or pass a target such as --target gfx950", "ISA")
    name = target_name(given["ISA"])
    if name in TARGETS:
        return TARGETS[name]
    cause = f"{name} is not one of {', '.join(TARGETS)}"
    if given["ISA"][0] in _AMD_GENERATIONS and given["ISA"][1] <= 5:
        raise Unsupported(f"the target {cause}")
    raise InputError(cause, "ISA")


def is_power_of_two(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0
