"""Formulas and layouts out of assembly. docs/lifting.md has examples."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from ldsproof import inputs
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import Declined, Problem
from ldsproof.kernels.request import KernelOptions, KernelRequest, names_kernel
from ldsproof.model.expr import Index
from ldsproof.status import Status
from ldsproof.support.documents import read_bytes
from ldsproof.support.files import File, protect_inputs
from ldsproof.support.saving import write_document

if TYPE_CHECKING:
    from ldsproof.lifting.kernel import LiftedKernel

__all__ = ["Lifted", "lift"]

Launch: TypeAlias = File | Mapping[str, Any] | None


@dataclass(frozen=True)
class Lifted:
    """`layout` is there if it was asked for, and `notes` then say in what it differs from the kernel."""

    id: str
    formulas: dict[str, dict[str, Index]]
    not_lifted: tuple[str, ...]
    layout: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()


def is_kernel(source: object) -> TypeGuard[File]:
    return isinstance(source, str | os.PathLike) and names_kernel(Path(source))


def kernels_among(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The kernels, and the others."""
    kernels = [file for file in files if names_kernel(file)]
    return kernels, [file for file in files if file not in kernels]


def files_of(given: KernelOptions) -> list[File]:
    return [given.launch_file] if given.launch is not None and os.path.exists(given.launch_file) else []


def _requests(file: File, given: KernelOptions) -> list[KernelRequest]:
    return list(given.requests(read_bytes(os.fspath(file)), os.fspath(file)))


def _lifted(request: KernelRequest) -> LiftedKernel:

    from ldsproof.lifting.kernel import LiftedKernel

    return LiftedKernel(request.id, request.program(), request.options)


def one_request(file: File, given: KernelOptions) -> KernelRequest:
    first, *others = _requests(file, given)
    if others:
        cause = f"holds {1 + len(others)} kernels; pick one with --symbol or --target, such as {first.symbol}"
        raise InputError(cause, file=first.file)
    return first


def one_kernel(file: File, given: KernelOptions) -> LiftedKernel:
    return _lifted(one_request(file, given))


def lifted_problem(request: KernelRequest, apart: bool) -> Problem:
    """A kernel whose layout cannot be lifted is declined."""
    from ldsproof.lifting.layout import lift_layout

    try:
        document, notes = lift_layout(_lifted(request), apart)
    except Unsupported as reason:
        return Problem(request.id, request.file, 1, "layout", Declined(Status.UNSUPPORTED, str(reason)))
    problem = inputs.problem_from_mapping(document, name=request.id)
    return replace(problem, file=request.file, notes=tuple(notes))


def lifted_problems(files: Iterable[File], given: KernelOptions, apart: bool = False) -> Iterator[Problem]:
    return (lifted_problem(request, apart) for file in files for request in _requests(file, given))


def lift(
    kernel: File,
    output: File | None = None,
    *,
    layout: bool = False,
    launch: Launch = None,
    symbol: str | None = None,
    target: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
) -> Lifted:
    """A kernel's formulas, and with `layout` or an `output` its layout file, which raises Unsupported if
    there is none."""
    given = KernelOptions.of(launch, symbol, target, block, lds_bytes)
    protect_inputs([kernel, *files_of(given)], [output])
    found = one_kernel(kernel, given)
    lifted = Lifted(found.name, found.formulas, tuple(found.not_lifted))
    if not layout and output is None:
        return lifted
    from ldsproof.lifting.layout import lift_layout

    try:
        document, notes = lift_layout(found)
    except Unsupported as reason:
        raise Unsupported(f"{found.name}: {reason}") from None
    if output is not None:
        write_document(output, document)
    return replace(lifted, layout=document, notes=tuple(notes))
