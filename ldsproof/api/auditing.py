"""Running anybody's kernel on the emulator."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ldsproof.api import options
from ldsproof.asm.program import Program
from ldsproof.asm.source import KernelName, read_kernels
from ldsproof.audit import Audit, Launch, audit_program, parse_launch
from ldsproof.audit.choice import chosen_kernels, listed
from ldsproof.audit.fit import default_block
from ldsproof.audit.launch_file import as_mapping, workgroups_of
from ldsproof.audit.launch_file import block as read_block
from ldsproof.audit.tensile import tensile_document
from ldsproof.errors import InputError, Unsupported
from ldsproof.status import Status
from ldsproof.support.documents import load_document, read_bytes
from ldsproof.support.files import File
from ldsproof.support.validation import Section, integer

__all__ = ["Audit", "audit", "audit_kernels"]

Workgroups = Sequence[int | Sequence[int]] | Literal["all"]


def audit(
    kernel: File,
    launch: File | Mapping[str, Any] | None = None,
    *,
    size: Sequence[int] | None = None,
    symbol: str | None = None,
    target: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
    workgroups: Workgroups | None = None,
    max_ways: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Audit:
    """Check a kernel, as assembly or in a code object, by running one launch of it on the emulator.

    A TensileLite kernel takes a `size` (M, N, K) in place of the launch. `block`, `lds_bytes` and
    `workgroups` replace those of the launch. `progress` is told the share of the work that is done.
    """
    request = _request(kernel, launch, size, block, lds_bytes, workgroups, max_ways)
    names = request.kernels(symbol, target)
    if len(names) > 1:
        cause = f"name one of {listed(names)} as `symbol`, or as `kernel` in the launch"
        raise InputError(cause, file=request.file)
    return request.run(names[0], progress)


def audit_kernels(
    kernel: File,
    launch: File | Mapping[str, Any] | None = None,
    *,
    size: Sequence[int] | None = None,
    symbol: str | None = None,
    target: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
    workgroups: Workgroups | None = None,
    max_ways: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[Audit]:
    """An `audit` of each kernel of a file. Of several, one that cannot be run is `unsupported`."""
    request = _request(kernel, launch, size, block, lds_bytes, workgroups, max_ways)
    names, audits, errors = request.kernels(symbol, target), [], []
    for done, name in enumerate(names):
        try:
            audits.append(request.run(name, progress and partial(_tell_share, progress, done, len(names))))
        except (InputError, Unsupported) as error:
            errors.append(error)
            audits.append(Audit(name.symbol, name.target, undecided=Status.UNSUPPORTED, reason=str(error)))
    if len(errors) == len(names) and (len(names) == 1 or isinstance(errors[0], InputError)):
        raise errors[0]
    return audits


def _tell_share(progress: Callable[[float], None], done: int, total: int, share: float) -> None:
    progress((done + share) / total)


@dataclass(frozen=True)
class _Request:
    file: str
    data: bytes
    document: Mapping[str, Any]
    launch_file: str
    size: tuple[int, int, int] | None
    given: Section
    max_ways: int | None

    def kernels(self, symbol: str | None, target: str | None) -> list[KernelName]:
        return chosen_kernels(self.file, self.data, symbol, target, self.document, self.launch_file)

    def run(self, name: KernelName, progress: Callable[[float], None] | None) -> Audit:
        program = read_kernels(self.file, name.symbol, name.target, data=self.data)[0]
        launch, given = self._launch(program), self.given
        whole_grid = given.entries["workgroups"] == "all"
        launch = replace(
            launch,
            block=given.get("block", read_block, launch.block),
            lds_bytes=given.get("lds_bytes", integer(0), launch.lds_bytes),
            workgroups=None
            if whole_grid
            else given.get("workgroups", workgroups_of(launch.grid), launch.workgroups),
        )
        return audit_program(
            program, launch, max_ways=self.max_ways, whole_grid=whole_grid, progress=progress
        )

    def _launch(self, program: Program) -> Launch:
        if self.size:
            return parse_launch(tensile_document(program, self.size), self.file)
        block = self.given.get("block", read_block, None) or default_block(program)
        return parse_launch({"block": block, **self.document} if block else self.document, self.launch_file)


def _request(
    kernel: File,
    launch: File | Mapping[str, Any] | None,
    size: Sequence[int] | None,
    block: Sequence[int] | None,
    lds_bytes: int | None,
    workgroups: Workgroups | None,
    max_ways: int | None,
) -> _Request:
    file = os.fspath(kernel)
    data = read_bytes(file)
    if (launch is None) == (size is None):
        cause = "give either a launch (--launch; `ldsproof launch` drafts one) or a TensileLite size (--size)"
        raise InputError(cause, file=file)
    document: object = launch or {}
    launch_file = "<mapping>"
    if not (launch is None or isinstance(launch, Mapping)):
        document, launch_file = load_document(Path(launch)), os.fspath(launch)
    given = Section({"block": block, "lds_bytes": lds_bytes, "workgroups": workgroups})
    return _Request(
        file,
        data,
        as_mapping(document, launch_file),
        launch_file,
        options.size(size),
        given,
        options.ways(max_ways),
    )
