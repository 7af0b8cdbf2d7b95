"""Estimates a kernel of our own, which needs no launch file."""

from __future__ import annotations

from dataclasses import replace

from ldsproof.audit.check import launched_kernel
from ldsproof.audit.launch_file import parse_launch
from ldsproof.audit.tensor import Triple
from ldsproof.emit import Kernel, launch_document
from ldsproof.estimate.kernel import estimate_program
from ldsproof.estimate.result import Estimate

SAMPLED_STEPS = (8, 32)  # of K; the second is for a loop that the first does not bring round


def estimate_emitted(kernel: Kernel, size: Triple | None = None, resident: int = 1) -> Estimate:
    """Without a size, of one whole tile. Lines are those of the kernel's text."""
    product = kernel.gemm.product
    for m, n, k in [size] if size else [(*product.extent, steps * product.depth) for steps in SAMPLED_STEPS]:
        launch = parse_launch(launch_document(kernel, (m, n, k)), "kernel.s")
        found = estimate_program(launched_kernel(kernel.text, launch, "kernel.s"), launch, resident)
        if found.loop:
            break
    return replace(found, notes=(f"the kernel that `emit` would write, at {m}x{n}x{k}", *found.notes))
