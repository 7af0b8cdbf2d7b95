"""From whatever a caller has to the one problem in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import islice
from typing import Any, TypeAlias

from ldsproof import inputs
from ldsproof.asm.magic import is_kernel
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import Problem
from ldsproof.status import Status
from ldsproof.support.files import File

__all__ = ["File", "InputError", "Problem", "Source", "Status", "Unsupported", "load"]

Source: TypeAlias = File | Mapping[str, Any] | Problem


def load(
    source: Source, *, target: str | None = None, solution: int | None = None, upstream: bool | None = None
) -> Problem:
    """The one layout of an input. The options are those of the command line."""
    options = inputs.ReadOptions(target, upstream, solution)
    if isinstance(source, Problem):
        return source
    if isinstance(source, Mapping):
        from ldsproof.inputs.formula_python import with_formula_text

        return inputs.problem_from_mapping(with_formula_text(source), options, "<mapping>")
    files = inputs.find_files([source])
    if len(files) > 1:
        raise InputError("holds several files; name one of them", file=os.fspath(source))
    try:
        found = list(islice(inputs.read_problems(files[0], options), 2))
    except InputError:
        if not is_kernel(files[0]):
            raise
        cause = "is a kernel, not a layout; `ldsproof formulas KERNEL -o FILE` saves its layout"
        raise InputError(cause, file=os.fspath(source)) from None

    if len(found) != 1:
        several = "holds several solutions; pick one with --solution N, or with load(..., solution=N)"
        raise InputError(several if found else "holds no solution", file=os.fspath(source))
    return found[0]
