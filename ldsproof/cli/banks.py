"""Count the bank conflicts of one LDS instruction, from the byte address of each lane."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ldsproof.cli import FAILS, HOLDS, arguments
from ldsproof.cli.output import print_json, print_lines
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.formula import parse_formula
from ldsproof.model.banks import count_conflicts
from ldsproof.model.evaluate import Array, Grid
from ldsproof.model.facts import SOURCES
from ldsproof.model.product import Threads
from ldsproof.model.targets import MAX_THREADS, TARGETS, target
from ldsproof.text import counted

_ADDRESS_LIMIT = 1 << 32


def _lanes(text: str) -> list[int]:
    spans = [re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    if not all(ranges):
        raise argparse.ArgumentTypeError(f"expected lanes such as 0,1 or 0-15,32; found {text!r}")
    return [lane for lanes in ranges for lane in lanes]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", required=True, metavar="GFX", help=", ".join(TARGETS))
    parser.add_argument("--instruction", required=True, metavar="NAME", help="such as ds_read_b128")
    parser.add_argument(
        "--address", required=True, metavar="FORMULA", help="of lane, wave and thread, such as '128 * lane'"
    )
    parser.add_argument("--lanes", metavar="LIST", type=_lanes, help="the active lanes, such as 0,1 or 0-15")
    parser.add_argument("--waves", metavar="N", type=arguments.positive, default=1, help="default: 1")
    arguments.add_max_ways(parser)


def _addresses(formula: str, threads: Threads, active: Array) -> Array:
    names = {"thread": threads.thread, "wave": threads.wave, "lane": threads.lane}
    try:
        values = Grid([threads.wave, threads.lane]).table(parse_formula(formula, names))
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
    if lanes and max(lanes) >= gpu.wave_size:
        raise InputError(f"{gpu.name} has lanes 0 to {gpu.wave_size - 1}, not {max(lanes)}", "--lanes")
    active = np.isin(np.arange(gpu.wave_size), lanes or range(gpu.wave_size))
    addresses = _addresses(formula, threads, active)
    found = count_conflicts(instruction, addresses, active)
    notes = [f"an address is not a multiple of {instruction.fast_alignment}, so the ways are a lower bound"]
    notes *= found.misaligned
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


def execute(args: argparse.Namespace) -> int:
    found = judge_access(args.target, args.instruction, args.address, args.lanes, args.waves)
    too_slow = args.max_ways is not None and (found["ways"] > args.max_ways or found["misaligned"])
    fails = too_slow or found["forbidden"]
    document = {"status": "refuted" if fails else "proved", **found}
    if args.json:
        print_json(document)
    else:
        print_lines(_describe(document))
    return FAILS if fails else HOLDS


def _describe(found: dict[str, Any]) -> Iterator[str]:
    if found["ways"] > 1:
        from ldsproof.report.text import phase_picture

        yield from (*phase_picture(found).splitlines(), "")
    yield from (f"note: {note}" for note in found["notes"])
    if found["forbidden"]:
        yield "wrong: the hardware does not allow this instruction at such an address"
    yield f"bank model: {found['grade']} ({found['source']})"
    cost = f"{found['ways']}-way, {counted(found['conflict_cycles'], 'conflict cycle')}"
    yield f"{found['status']}: {found['instruction']} on {found['target']} has {found['message']} ({cost})"
