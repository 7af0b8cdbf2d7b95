"""The bank conflicts of one LDS instruction, from a formula for the byte address of each lane."""

from __future__ import annotations

from typing import Any

import numpy as np

from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.formula import parse_formula
from ldsproof.model.expr.evaluate import Array, Grid
from ldsproof.model.hardware.banks import count_conflicts
from ldsproof.model.hardware.facts import SOURCES
from ldsproof.model.hardware.targets import MAX_THREADS, target
from ldsproof.model.product import Threads

_ADDRESS_LIMIT = 1 << 32


def _addresses(formula: str, threads: Threads, active: Array) -> Array:
    try:
        values = Grid([threads.wave, threads.lane]).table(parse_formula(formula, threads.names))
    except InputError as error:
        raise InputError(error.cause, "--address") from None
    values = np.where(active, values, 0)
    for wave, lane in np.argwhere((values < 0) | (values >= _ADDRESS_LIMIT))[:1]:
        raise InputError(f"lane {lane} gets {values[wave, lane]}, which is not an LDS address", "--address")
    return values.astype(np.int64)


def judge_access(
    target_name: str, name: str, formula: str, lanes: list[int] | None = None, waves: int = 1
) -> dict[str, Any]:
    """The conflicts of one instruction; `addresses`, `phase`, `bank` and `lanes` are of its worst phase."""
    gpu = target(target_name)
    instruction, threads = gpu.instruction(name), Threads(waves, gpu.wave_size)
    if not instruction.bankings:
        raise Unsupported(f"{instruction.name} is not a DS instruction, and its banking is not modelled")
    if threads.count > MAX_THREADS:
        raise InputError(f"that makes {threads.count} threads; the most is {MAX_THREADS}", "--waves")
    if absent := [lane for lane in lanes or () if lane not in range(gpu.wave_size)]:
        raise InputError(f"{gpu.name} has lanes 0 to {gpu.wave_size - 1}, not {absent[-1]}", "--lanes")
    active = np.isin(np.arange(gpu.wave_size), lanes or range(gpu.wave_size))
    addresses = _addresses(formula, threads, active)
    found = count_conflicts(instruction, addresses, active)
    notes = []
    if found.misaligned:
        notes.append(
            f"an address is not a multiple of {instruction.fast_alignment}, so the ways are a lower bound"
        )
    if addresses.max() + instruction.width > gpu.lds_bytes:
        notes.append(f"an address lies beyond the {gpu.lds_bytes:,} bytes of LDS that {gpu.name} has")
    return {
        "target": gpu.name,
        "instruction": instruction.name,
        "ways": found.ways,
        "conflict_cycles": found.cycles,
        "misaligned": found.misaligned,
        "forbidden": bool((addresses % instruction.required_alignment).any()),
        "grade": str(instruction.evidence.grade),
        "source": SOURCES[instruction.evidence.source],
        "message": found.describe() if found.ways > 1 else "no bank conflict",
        "wave": found.access,
        "phase": found.phase,
        "bank": found.bank,
        "lanes": list(found.lanes),
        **found.geometry(instruction, gpu.wave_size),
        "addresses": np.where(active, addresses[found.access], np.array(None)).tolist(),
        "notes": notes,
    }
