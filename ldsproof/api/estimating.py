"""A kernel's speed, from a cycle model. docs/estimate.md has the model and its error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ldsproof.api import lifting, options
from ldsproof.api.loading import Source, load
from ldsproof.emit import emit_kernel
from ldsproof.estimate.emitted import estimate_emitted
from ldsproof.estimate.request import estimate_request, takes_size
from ldsproof.estimate.result import Estimate
from ldsproof.gate.files import launch_candidates
from ldsproof.kernels.request import KernelOptions, describes_launches
from ldsproof.pipeline import build_layout
from ldsproof.support.validation import Section, in_file, integer

__all__ = ["Estimate", "estimate"]


def estimate(
    source: Source,
    launch: lifting.Launch = None,
    *,
    size: Sequence[int] | None = None,
    resident: int = 1,
    symbol: str | None = None,
    target: str | None = None,
    block: Sequence[int] | None = None,
    lds_bytes: int | None = None,
    solution: int | None = None,
    upstream: bool | None = None,
) -> Estimate:
    """Estimate the speed of a kernel, or of the one that `emit` would write for an input. Nothing is proved.

    A kernel runs with the `launch`, or the one that lies beside it, or else one guessed from its metadata.
    `size` is M, N and K, for a configuration, a contract or a guess. `resident` workgroups share the
    compute unit.
    """
    resident, triple = Section({"resident": resident}).get("resident", integer(1), 1), options.size(size)
    if not lifting.is_kernel(source):
        problem = load(source, target=target, solution=solution, upstream=upstream)
        KernelOptions.of(launch, symbol, target, block, lds_bytes).check_used(False)
        layout = build_layout(problem)
        with in_file(problem.id):
            return estimate_emitted(emit_kernel(layout), triple, resident)
    notes = []
    if launch is None and (launch := _launch_beside(Path(source), triple is not None)):
        notes.append(f"launched as {launch} says")
    request = lifting.one_request(source, KernelOptions.of(launch, symbol, target, block, lds_bytes))
    found = estimate_request(request, triple, resident)
    return replace(found, notes=(*notes, *found.notes))


def _launch_beside(kernel: Path, has_size: bool) -> Path | None:
    """A contract is of use only if it takes a size, and a launch only if none is given."""
    for path in filter(Path.is_file, launch_candidates(kernel)):
        if describes_launches(path):
            document = KernelOptions.of(path, None, None, None, None).document or {}
            if takes_size(document) or not (has_size or "parameters" in document):
                return path
    return None
