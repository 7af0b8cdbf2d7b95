"""Check anybody's kernel, as assembly or in a code object, by running one launch of it on the emulator."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import prod

from ldsproof.api.auditing import Workgroups, audit_kernels
from ldsproof.audit import Audit, Finding
from ldsproof.audit.verdict import SCOPE
from ldsproof.cli import arguments
from ldsproof.cli.output import exit_code, print_json, print_lines, progress_bar
from ldsproof.status import overall

_GROUPS_SHOWN, _PLACES_SHOWN, _WORKGROUPS_SHOWN = 8, 6, 9
_LONGEST_RANGE = 1 << 16


def _workgroups(text: str) -> Workgroups:
    if text == "all":
        return "all"
    picked: list[int | list[int]] = []
    for item in text.replace(" ", "").split(","):
        span = re.fullmatch(r"(\d{1,20})(?:-(\d{1,20}))?", item)
        if span and 0 <= int(span[2] or span[1]) - int(span[1]) < _LONGEST_RANGE:
            picked += range(int(span[1]), int(span[2] or span[1]) + 1)
        elif re.fullmatch(r"\d{1,10}(:\d{1,10}){1,2}", item):
            picked.append([int(index) for index in item.split(":")])
        else:
            raise argparse.ArgumentTypeError(f"expected `all`, or a list such as 0,4-7,2:1:0; found {item!r}")
    return picked


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", metavar="KERNEL", help="assembly, a code object or an offload bundle")
    launch = parser.add_mutually_exclusive_group()
    launch.add_argument(
        "--launch",
        metavar="FILE",
        help="grid, block and arguments, as YAML or JSON; `ldsproof launch` writes one",
    )
    launch.add_argument(
        "--size", metavar="M,N,K", type=arguments.size, help="launch a TensileLite kernel from its metadata"
    )
    arguments.add_kernel_options(parser)
    parser.add_argument("--target", metavar="GFX", help="where the file names none, or several")
    parser.add_argument(
        "--workgroups",
        metavar="LIST",
        type=_workgroups,
        help="`all`, or numbers and X:Y:Z as in 0,4-7,2:1:0 (default: the first, the last and the edges)",
    )
    arguments.add_max_ways(parser, default=None)


def execute(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        results = audit_kernels(**arguments.keywords(args, audit_kernels), progress=progress)
    statuses = [result.status for result in results]
    status = "failed" if "failed" in statuses else str(overall(statuses))
    if len(results) > 1 and args.json:
        print_json({"status": status, "results": [result.to_json() for result in results], "scope": SCOPE})
    elif len(results) > 1:
        several_targets = len({result.target for result in results}) > 1
        for result in results:
            title = f"{result.kernel} for {result.target}" if several_targets else result.kernel
            print_lines([f"{title}:", *describe(result, args.kernel), ""])
        counts = ", ".join(f"{statuses.count(each)} {each}" for each in dict.fromkeys(statuses))
        print_lines([f"{status}: {len(results)} kernels: {counts}"])
    elif args.json:
        print_json(results[0].to_json())
    else:
        print_lines(describe(results[0], args.kernel))
    return exit_code(statuses)


def describe(result: Audit, file: str) -> Iterator[str]:
    """The audit for people: causes first, in the form that editors can jump to."""
    if not result.workgroups and not result.findings:
        yield f"{result.status}: {result.reason}"
        return
    total = prod(result.grid)
    yield from _listed(result.findings, file, "", total > 1)
    yield from _listed(result.notes, file, "note: ", total > 1)
    yield from (f"warning: {warning}" for warning in result.warnings)
    yield from _left_out(result)
    worst = max((use.ways for use in result.banks), default=1)
    cycles = sum(use.conflict_cycles for use in result.banks)
    banks = f"bank conflicts up to {worst}-way, {cycles:,} cycles" if worst > 1 else "no bank conflict"
    yield f"{result.status}: {_summary(result)}; {banks}"
    yield f"{result.target}, {result.workgroups} workgroup(s), {result.instructions:,} instructions. {SCOPE}"


def _left_out(result: Audit) -> Iterator[str]:
    for why, things in groupby(result.not_judged, result.not_judged.get):
        yield f"not judged: {' and '.join(things)}: {why}"
    if result.sample:
        shown = [":".join(map(str, place)) for place in result.sample[:_WORKGROUPS_SHOWN]]
        more = " ..." if len(result.sample) > len(shown) else ""
        yield f"ran {','.join(shown)}{more}; --workgroups picks others, or `all`"


def _summary(result: Audit) -> str:
    if result.findings:
        return f"{len(result.findings)} finding(s)" + (f", and {result.reason}" if result.reason else "")
    if result.reason or not result.elements_compared:
        return result.reason or "no finding"
    return "the result equals NumPy's" + (
        f" in {result.elements_compared:,} elements" if result.sample else ""
    )


def _listed(findings: Sequence[Finding], file: str, prefix: str, show_workgroup: bool) -> Iterator[str]:
    follows = False
    for (kind, may_be_effect), same in groupby(
        findings, lambda finding: (finding.kind, finding.may_be_effect)
    ):
        if may_be_effect and not follows:
            follows = True
            yield "These may follow from the above:"
        groups = [list(group) for _, group in groupby(same, lambda finding: finding.group)]
        for first, *repeats in groups[:_GROUPS_SHOWN]:
            yield f"{_where(first, file)}: {prefix}{kind}: {first.told(show_workgroup)}"
            if repeats:
                yield f"    likewise {_repeats(repeats)}"
        if hidden := sum(map(len, groups[_GROUPS_SHOWN:])):
            yield f"... and {hidden} more of kind {kind}; --json lists all"


def _where(finding: Finding, file: str) -> str:
    if finding.offset is not None:
        return f"{file}: {finding.place}"
    source = f": {finding.source_file}:{finding.source_line}" if finding.source_line else ""
    return file if finding.line is None else f"{file}:{finding.line}{source}"


def _repeats(repeats: Sequence[Finding]) -> str:
    first = repeats[0]
    if first.line is None and first.offset is None:
        return f"{len(repeats)} more; --json lists all"
    places = [
        str(each.line) if each.offset is None else f"+{each.offset:#x}" for each in repeats[:_PLACES_SHOWN]
    ]
    listed = ", ".join(places) + (" ..." if len(repeats) > _PLACES_SHOWN else "")
    return f"{len(repeats)} more {first.instruction}, at {'line ' if first.offset is None else ''}{listed}"
