"""A kernel of ours, proved with no word of the emitter's but its text and its contract."""

from __future__ import annotations

from dataclasses import replace

from ldsproof.asm.source import read_kernels
from ldsproof.emit import Kernel
from ldsproof.emit.contract import contract_document
from ldsproof.errors import InputError, Unsupported
from ldsproof.kernels.proof import prove_program
from ldsproof.kernels.request import KernelOptions
from ldsproof.prove.verdict import Options, Report


def prove_bare(kernel: Kernel, options: Options) -> Report | None:
    """None if the text cannot be read."""
    given = KernelOptions.of(contract_document(kernel), None, None, None, None)
    try:
        report = prove_program(read_kernels("kernel.s", data=kernel.text.encode())[0], given, options)
    except (InputError, Unsupported):
        return None
    return replace(
        report, notes=("the kernel was judged without hints, for the alpha and beta of its contract",)
    )
