"""Keys: the parameters of a resolved solution, and what they say about each tensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ldsproof.errors import Unsupported
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.model.hardware.targets import TARGETS
from ldsproof.model.schemes.datatypes import element_type

OPERANDS = ("A", "B")


_TARGETS_BY_ISA = {target.isa: target for target in TARGETS.values()}


class Keys(dict[str, Any]):
    """The solution and its problem type in one mapping. An absent key reads as 0."""

    def __init__(self, solution: Mapping[str, Any]) -> None:
        super().__init__(solution)
        self.update(solution.get("ProblemType", ()))
        isa: Any = tuple(self["ISA"])
        if isa not in _TARGETS_BY_ISA:
            raise Unsupported(f"ISA {list(isa)} is none of {', '.join(TARGETS)}")
        self.target = _TARGETS_BY_ISA[isa]
        scales = ["MXS" + operand for operand in OPERANDS if self["MXBlock" + operand]]
        self.tensors = (*OPERANDS, *scales, *["Metadata"] * bool(self["Sparse"]))

    def __missing__(self, key: str) -> int:
        return 0

    def axis(self, tensor: str) -> int:
        return int(self["Sparse"] == 2 if tensor == "Metadata" else tensor.endswith("B"))

    def dtype(self, key: str, axis: int = 0) -> DType:
        return element_type(int(self[key]), axis)

    def _operand_type(self, stem: str, tensor: str) -> DType:
        if tensor == "Metadata":
            return DTYPES["u8"]
        if tensor not in OPERANDS:
            return self.dtype("DataType" + tensor) if self["DataType" + tensor] else DTYPES["e8m0"]
        return self.dtype(stem + tensor if stem + tensor in self else "DataType", self.axis(tensor))

    def stored_type(self, tensor: str) -> DType:
        """In global memory."""
        return self._operand_type("DataType", tensor)

    def multiplied_type(self, tensor: str) -> DType:
        return self._operand_type("MacDataType", tensor)

    def lds_type(self, tensor: str) -> DType:
        """What the reads deliver."""
        is_unconverted = self["ConvertAfterDS"] or not self.in_lds(tensor)
        return self.stored_type(tensor) if is_unconverted else self.multiplied_type(tensor)

    def span(self, tensor: str) -> int:
        """Values of the dense k that one element stands for."""
        if tensor not in OPERANDS:
            return 8 if tensor == "Metadata" else int(self["MXBlock" + tensor[-1]])
        return 2 if self["Sparse"] == 1 + self.axis(tensor) else 1

    def depth(self, tensor: str) -> int:
        given = self["_DepthU" + tensor] if self.in_lds(tensor) else 0
        return int(given or max(1, self["DepthU"] // self.span(tensor)))

    def scale_run(self, tensor: str) -> int:
        """For swizzled scales, how many belong to one row of one instruction; else 0."""
        if tensor.startswith("MXS") and self["MXScaleFormat"] in ("HostPreSwizzle", "InMemorySwizzle"):
            return int(self["MatrixInstK"] // self.span(tensor))
        return 0

    def in_lds(self, tensor: str) -> bool:
        return not self["DirectToVgpr" + ("SparseMetadata" if tensor == "Metadata" else tensor)]

    def is_k_major(self, tensor: str) -> bool:
        """Whether the reads find consecutive k side by side."""
        stated = self["UnrollMajorLDS" + tensor] if self.in_lds(tensor) else not self["TLU" + tensor]
        return bool(stated or self.scale_run(tensor))

    def is_transposed(self, tensor: str) -> bool:
        return bool(self[("enableLDSTr" if self.in_lds(tensor) else "enableGLTr") + tensor])

    def is_packed(self, tensor: str) -> bool:
        return bool(self["DirectToLds" + tensor] and self["UseGeneralizedNLCOne" + tensor])

    def is_dense_of_sparse(self, tensor: str) -> bool:
        return bool(self["Sparse"]) and self.span(tensor) == 1
