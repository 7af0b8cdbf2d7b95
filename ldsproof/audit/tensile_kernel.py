"""What a TensileLite kernel says about itself, in its metadata, its name and its header comments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ldsproof.asm.program import Program
from ldsproof.asm.source import declared_arguments
from ldsproof.audit.tensor import Triple
from ldsproof.emulator.formats import FORMATS
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.hardware.dtypes import canonical

_REQUIRED = {"SizesFree0", "SizesFree1", "SizesSum0", "A", "B", "D", "alpha"}
_MULTIPLES = ("AssertFree0ElementMultiple", "AssertFree1ElementMultiple", "AssertSummationElementMultiple")
_LETTERS = {"F8": "fp8", "B8": "bf8", "H": "f16", "B": "bf16", "S": "f32"}
_LETTER = f"({'|'.join(_LETTERS)})N?"
_COUNT = r"([1-9]\d{0,5})"


def _mapping(parent: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return value if isinstance(value := parent.get(key), Mapping) else {}


class TensileKernel:
    """`declared` has the arguments by name. Only hand-written kernels have much in `config`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.name = str(program.metadata.get(".name", program.name))
        self.declared = {
            str(arg.get(".name")): arg for arg in declared_arguments(program.metadata, program.file)
        }
        self.config = _mapping(program.document, "custom.config")
        self.problem = _mapping(self.config, "ProblemType")
        self.support = _mapping(self.config, "InternalSupportParams")

    @property
    def is_tensile(self) -> bool:
        return self.declared.keys() >= _REQUIRED

    def unsupported(self, what: str) -> Unsupported:
        return Unsupported(f"{self.program.file}: --size {what}; give --launch")

    def has_word(self, pattern: str) -> re.Match[str] | None:
        """Whether the name has this between underscores."""
        return re.search(rf"_(?:{pattern})(?=_|$)", self.name)

    @property
    def threads(self) -> int:
        threads = self.program.metadata.get(".max_flat_workgroup_size")
        if not isinstance(threads, int) or not 0 < threads <= 1024:
            raise InputError(f"expected 1 to 1024 threads, found {threads!r}", ".max_flat_workgroup_size")
        return threads

    @property
    def version(self) -> int:
        version = self.support.get("KernArgsVersion", 2 if "numWG" in self.declared else 0)
        if version not in (0, 1, 2):
            raise self.unsupported(f"does not know KernArgsVersion {version}")
        return int(version)

    @property
    def has_flat_grid(self) -> bool:
        """Whether all workgroups lie along x."""
        is_listed = self.has_word("GG") or "ItersPerTile" in self.declared
        return bool(is_listed or (self.version and self.program.lanes == 64))

    @cached_property
    def tile(self) -> tuple[int, int]:
        """The comments come first, since a hand-written kernel may have kept the name of another."""
        thread, group = (
            re.search(rf"{key}= *{_COUNT} x {_COUNT}", self.program.text)
            for key in ("ThreadTile", "SubGroup")
        )
        if thread and group and self.program.text.count("ThreadTile=") == 1:
            return int(thread[1]) * int(group[1]), int(thread[2]) * int(group[2])
        if found := re.search(rf"_MT{_COUNT}x{_COUNT}", self.name):
            return int(found[1]), int(found[2])
        match self.config.get("MatrixInstruction"):
            case [int(m), int(n), _, 1, 1, int(tiles0), int(tiles1), int(waves0), int(waves1)]:
                if min(tile := (m * tiles0 * waves0, n * tiles1 * waves1)) > 0:
                    return tile
        raise InputError("neither the name nor the comments give the macro tile; give --launch", ".name")

    @property
    def depth(self) -> int | None:
        """The k of one iteration."""
        found = re.search(rf"_MT\d+x\d+x{_COUNT}", self.name)
        depth = self.config.get("DepthU", found and int(found[1]))
        return depth if isinstance(depth, int) and depth > 0 else None

    @property
    def multiples(self) -> list[int]:
        """Of which M, N and K must be."""
        free, summed = (re.findall(rf"_{key}{_COUNT}", self.name) for key in ("AFEM", "ASEM"))
        named = [*[*free, 1, 1][:2], *[*summed, 1][:1]]
        values = (self.config.get(key, int(value)) for key, value in zip(_MULTIPLES, named, strict=True))
        return [max(value, 1) if isinstance(value, int) else 1 for value in values]

    def check_size(self, size: Triple) -> None:
        for axis, extent, multiple, key in zip("MNK", size, self.multiples, _MULTIPLES, strict=True):
            if extent % multiple:
                raise InputError(f"the kernel needs {axis} to be a multiple of {multiple}, not {extent}", key)

    def k_is_contiguous(self, operand: str) -> bool:
        if indices := re.search(r"_A(ilk|lik)_B(ljk|jlk)", self.name):
            return indices[1 if operand == "A" else 2][0] == "l"
        if "TransposeA" not in self.problem:
            raise InputError("the name does not say how A and B are laid out; give --launch", ".name")
        return bool(self.problem["TransposeA"]) if operand == "A" else not self.problem.get("TransposeB")

    @cached_property
    def named_types(self) -> dict[str, str]:
        """A name such as F8H_HHS gives A, B, then input, output and sums. Some kernels' metadata differ."""
        pair, types = f"{_LETTER}{_LETTER}", f"(?:F8N?B8N?|B8N?F8N?|{_LETTER}){_LETTER}S"
        found = re.search(rf"_B[ljk]{{3}}_(?:{pair}_)?{types}_", self.name)
        letters = {"A": found[1], "B": found[2], "D": found[4]} if found else {}
        return {key: _LETTERS[value] for key, value in letters.items() if value}

    def dtype(self, argument: str) -> str:
        name = str(self.declared[argument].get(".value_type")).lower().partition("_")[0]
        if (dtype := self.named_types.get(argument) or canonical(name)) not in FORMATS:
            raise self.unsupported(f"does not know the type {name} of {argument}")
        return dtype

    @property
    def bias_dtype(self) -> str:
        """The name lists the types, unless they are the usual ones, which include that of the sums."""
        listed = self.has_word(r"Bias([SHB])[A-Z\d]*")
        return _LETTERS[listed[1]] if listed else self.dtype("alpha")
