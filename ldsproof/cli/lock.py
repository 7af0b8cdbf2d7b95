"""Record the addresses, verdict, bank conflicts, LDS and registers of every layout in a lock file.
Layouts are recorded as they stand: `check` then fails only on what changes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from ldsproof import api
from ldsproof.cli import arguments
from ldsproof.cli.output import exit_code, print_errors, print_json, print_lines, progress_bar, table
from ldsproof.gate.lock import DEFAULT_LOCK
from ldsproof.status import Status
from ldsproof.support.text import counted

_ROWS_SHOWN = 10


def add_gate_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        type=Path,
        help="configurations, logic, benchmark and layout files, kernels, TensileLite builds, or folders",
    )
    arguments.add_reading_options(parser)
    arguments.add_proof_options(parser, kernel=True, max_ways=argparse.SUPPRESS)
    arguments.add_schedule_options(parser)


def configure(parser: argparse.ArgumentParser) -> None:
    add_gate_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        "--lock",
        metavar="FILE",
        type=Path,
        default=DEFAULT_LOCK,
        help="default: %(default)s",
    )


def execute(args: argparse.Namespace) -> int:
    keywords = arguments.keywords(args, api.lock)
    with progress_bar() as progress:
        result = api.lock(args.inputs, keep_going=True, on_progress=progress, **keywords)
    if args.json:
        print_json(result.to_json())
    else:
        print_lines(_describe(result))
    print_errors(result.errors)
    return exit_code([result.status], bool(result.errors))


def _describe(result: api.Locked) -> Iterator[str]:
    unproved = result.unproved
    yield from table([(record.status, record.id, record.reason) for record in unproved[:_ROWS_SHOWN]])
    if len(unproved) > _ROWS_SHOWN:
        yield f"... and {len(unproved) - _ROWS_SHOWN:,} more that are not proved"
    if any(record.is_undecided and record.status is Status.UNKNOWN for record in unproved):
        yield "A larger `--budget` may decide what is unknown; `check` then needs it too."
    if alone := result.without_solution:
        yield f"no solution was found for {counted(len(alone), 'kernel')} of a build, such as {alone[0]}"
        yield "Name the logic files too: they give a kernel its layout, and the sizes that it allows."
    found = [f"{count:,} {status}" for status, count in result.statuses.items()]
    found.append(f"{result.with_conflicts:,} with bank conflicts")
    ending = f"wrote {result.output}" if result.output else "nothing was written"
    yield f"{counted(len(result.records), 'layout')} ({', '.join(found)}): {ending}"
