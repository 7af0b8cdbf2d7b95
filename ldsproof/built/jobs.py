"""Reads a file of kernels into jobs. It is quick to import, and nothing is decoded yet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ldsproof.asm import llvm
from ldsproof.asm.magic import is_binary
from ldsproof.built.folders import Paired, Solution
from ldsproof.inputs import Spec
from ldsproof.kernels.request import KernelOptions, KernelRequest
from ldsproof.prove.verdict import Options, Report
from ldsproof.support.documents import read_bytes

if TYPE_CHECKING:
    from ldsproof.built.proof import Examined

_LONG_NAME = rb"[A-Za-z_]\w{15,}"


def without_random_labels(path: Path) -> bytes:
    """The file with its long local labels numbered in order, so that the cache knows a kernel whose generator
    draws them at random. Every line keeps its number."""
    data = read_bytes(path)
    if is_binary(data) or re.search(rb"\.inc(?:lude|bin)|_numbered_label|branch[^\n]*\\|\\[\w@()]*:\s", data):
        return data
    code, mark, metadata = data.partition(b".amdgpu_metadata")
    labels = dict.fromkeys(
        re.findall(rb"\n(%b):" % _LONG_NAME, code + metadata.partition(b".end_amdgpu_metadata")[2])
    )
    directives = b" ".join(re.findall(rb"\n[ \t]*\.(?:glob|type|amdhsa_kernel|size)[^\n]*", data))
    names = {label: b"_numbered_label%d" % n for n, label in enumerate(labels) if label not in directives}
    return re.sub(rb"\b" + _LONG_NAME, lambda word: names.get(word[0], word[0]), code + mark + metadata)


@dataclass(frozen=True)
class Subject:
    """One kernel, with all that its verdict depends on."""

    request: KernelRequest
    options: Options
    solution: Solution | None = None
    layout: Spec | None = None
    toolchain: str = ""  # LLVM reads the file, so the cache must tell one from another, and from none

    def report(self) -> Report:
        from ldsproof.kernels.proof import prove_request

        is_alone = self.solution is None and self.layout is None
        return prove_request(self.request, self.options) if is_alone else self.examine().report

    def examine(self) -> Examined:
        from ldsproof.built.proof import examine

        return examine(self.request, self.options, self.solution, self.layout)


@dataclass(frozen=True)
class Subjects:
    """How the kernels of one file are to be proved. `solutions` is None outside a build."""

    kernels: KernelOptions
    options: Options
    layout: Spec | None = None
    solutions: tuple[tuple[str, Solution], ...] | None = None

    toolchain: str = field(default_factory=llvm.identity)

    def built(self, paired: Iterable[Paired]) -> Subjects:
        return replace(self, solutions=tuple((each.symbol, each.solution) for each in paired))

    def subject(self, request: KernelRequest) -> Subject:
        solution = None if self.solutions is None else dict(self.solutions).get(request.symbol, Solution())
        return Subject(request, self.options, solution, self.layout, self.toolchain)

    def of(self, data: bytes, file: str) -> Iterator[Subject]:
        return map(self.subject, self.kernels.requests(data, file))
