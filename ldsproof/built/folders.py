"""Pairs each kernel of a TensileLite build with its solution."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ldsproof import inputs
from ldsproof.asm.magic import KERNEL_SUFFIXES, TEXT_SUFFIXES, is_kernel
from ldsproof.errors import InputError
from ldsproof.inputs import Declined, Spec
from ldsproof.inputs.files import files_below
from ldsproof.inputs.tensile.logic import Logic, is_logic
from ldsproof.support.documents import load_document, read_bytes

_NAME_KEYS = ("CustomKernelName", "KernelNameMin", "SolutionNameMin")
_LISTED_KEY = re.compile(r"_([A-Z]+)(n?\d+(?:_n?\d+)*)(?=_[A-Z]|$)")
_OF_A_CONTRACT = re.compile(r"Assert\w+ElementMultiple|DepthU|InternalSupportParams|ProblemType")


@dataclass(frozen=True)
class Solution:
    """What a kernel is held against. `config` is JSON: the keys that its contract depends on."""

    spec: Spec | Declined | None = None
    config: str = "{}"


@dataclass(frozen=True)
class Paired:
    symbol: str
    solution: Solution
    file: Path | None = None  # that has the solution
    index: str = ""


@dataclass(frozen=True)
class TensileBuild:
    """The output of TensileCreateLibrary, or the `source` of one step of a tuning run."""

    folder: Path

    @property
    def solutions(self) -> Path | None:
        step = self.folder.parent
        return path if (path := step.parent / "Data" / f"{step.name}.yaml").is_file() else None

    def kernels(self) -> list[Path]:
        """The assembly if it was kept, since it has lines to point at; else the code objects."""
        for suffixes in (TEXT_SUFFIXES, (".co",), KERNEL_SUFFIXES):
            if found := sorted(filter(is_kernel, files_below(self.folder, suffixes))):
                return found
        raise InputError("is a TensileLite build, but holds no kernel", file=str(self.folder))


def _words(name: str) -> frozenset[str]:
    return frozenset(re.split(r"_(?=[A-Z])", name))


def _tile(name: str) -> str:
    return next((word for word in name.split("_") if word.startswith("MT")), "")


def _problem(name: str) -> list[str]:
    """The order of the indices, and the types. Later generators spell F8 as F8N."""
    return name.replace("8N", "8").split("_")[:4]


def _spelt(value: object) -> str | None:
    """As in a kernel's name, if it is a number or a list of them."""
    numbers = value if isinstance(value, list) else [value]
    if not all(isinstance(number, int) for number in numbers):
        return None
    return "_".join(f"{number:d}".replace("-", "n") for number in numbers)


@dataclass(frozen=True)
class _Candidate:
    name: str
    keys: Mapping[str, Any]
    found: tuple[Solution, Path, str]

    @cached_property
    def words(self) -> frozenset[str]:
        return _words(self.name)

    @cached_property
    def _values(self) -> Mapping[str, set[str]]:
        """By the capitals of their keys, which is how a name abbreviates them."""
        values = defaultdict(set)
        for key, value in self.keys.items():
            if (spelt := _spelt(value)) is not None:
                values["".join(filter(str.isupper, str(key)))].add(spelt)
        return values

    def has_keys_of(self, symbol: str) -> bool:
        """Whether it solves the same problem, and no key that the symbol lists has another value here."""
        listed = _LISTED_KEY.findall(symbol.partition("_SN")[2])
        return _problem(symbol) == _problem(self.name) and all(
            value in self._values.get(key, [value]) for key, value in listed
        )


class Solutions:
    """The solutions of some files, by the names of their kernels. Other files are passed over."""

    def __init__(self, files: Iterable[Path], options: inputs.ReadOptions) -> None:
        self._by_tile = defaultdict[str, list[_Candidate]](list)
        for file in files:
            try:
                for candidate in self._read(file, inputs.ReadOptions(options.target, options.upstream)):
                    self._by_tile[_tile(candidate.name)].append(candidate)
            except InputError:
                continue  # it is an input too, and is reported as one

    @staticmethod
    def _read(file: Path, options: inputs.ReadOptions) -> Iterator[_Candidate]:
        if not is_logic(document := load_document(file)):
            return
        problems = inputs.read_problems(file, options)
        for (_, written), problem in zip(Logic(document).solutions(), problems, strict=True):
            config = {str(key): v for key, v in written.items() if _OF_A_CONTRACT.fullmatch(str(key))}
            solution = Solution(problem.spec, json.dumps(config, default=str))
            for key in _NAME_KEYS:
                if isinstance(name := written.get(key), str) and name:
                    yield _Candidate(name, written, (solution, file, problem.id.rpartition("#")[2]))

    def _fitting(self, symbol: str) -> Iterator[list[_Candidate]]:
        """The surest first. A name lists only the keys that differ within one build, so a kernel's may have
        more or fewer than its solution's. And a logic file keeps the names of the generator that tuned it."""
        alike, own = self._by_tile.get(_tile(symbol), []), _words(symbol)
        yield [each for each in alike if each.name == symbol]
        yield [each for each in alike if own <= each.words or each.words <= own]
        by_keys = [each for each in alike if "_SN_" in symbol and each.has_keys_of(symbol)]
        features = _words(symbol.partition("_MT")[0])
        distances = [len(features ^ _words(each.name.partition("_MT")[0])) for each in by_keys]
        yield [each for each, distance in zip(by_keys, distances, strict=True) if distance == min(distances)]

    def of(self, symbol: str) -> Paired:
        """A match counts only if all that fit have the same layout."""
        for fitting in self._fitting(symbol):
            if len({each.found[0].spec for each in fitting}) == 1:
                return Paired(symbol, *fitting[0].found)
        return Paired(symbol, Solution())


def paired_kernels(
    builds: Sequence[Path], documents: Sequence[Path], options: inputs.ReadOptions
) -> Mapping[Path, list[Paired]]:
    """A step of a tuning run has its own solutions. Those of a library are among the other inputs."""
    from ldsproof.asm.source import kernel_names

    found, known = {}, dict[Path | None, Solutions]()
    for build in map(TensileBuild, builds):
        if (own := build.solutions) not in known:
            known[own] = Solutions([own] if own else documents, options)
        for path in build.kernels():
            try:
                names = kernel_names(str(path), data=read_bytes(path))
            except InputError:
                names = []  # its reader says why
            found[path] = [known[own].of(symbol) for symbol in dict.fromkeys(name.symbol for name in names)]
    return found
