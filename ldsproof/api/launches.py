"""Writing a kernel's launch file."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ldsproof.api import options
from ldsproof.asm.source import read_kernel
from ldsproof.audit import parse_launch
from ldsproof.audit.template import LaunchFile, launch_file
from ldsproof.support.files import File, protect_inputs
from ldsproof.support.saving import write_document

__all__ = ["launch"]


def launch(
    kernel: File,
    output: File | None = None,
    *,
    symbol: str | None = None,
    target: str | None = None,
    size: Sequence[int] | None = None,
) -> LaunchFile:
    """A launch that `audit` takes, from a kernel's metadata: its `document`, and its commented `text`.

    That of a TensileLite kernel `is_complete`; any other has guesses. `size` is M, N and K. `output` gets
    the text, or the bare document if its name ends in .json.
    """
    file = os.fspath(kernel)
    protect_inputs([file], [output])
    extents = options.size(size)
    program = read_kernel(file, symbol, target)
    draft = launch_file(program, extents)
    parse_launch(draft.document, file)  # metadata that contradict themselves are told now
    if output is not None:
        write_document(output, draft.document, draft.text)
    return draft
