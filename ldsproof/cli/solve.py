"""Find the cheapest conflict-free XOR swizzle, rotation or padding, and prove it. For a TensileLite solution
the answer is in LdsPad and LdsBlockSizePerPad, and has the fewest conflicts that keep its occupancy."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from ldsproof import api
from ldsproof.api.lifting import is_kernel
from ldsproof.cli import arguments
from ldsproof.cli.output import exit_code, print_json, print_lines, progress_bar, table
from ldsproof.cli.verdicts import ways_of
from ldsproof.prove import Status
from ldsproof.solve import Answer
from ldsproof.status import overall
from ldsproof.support.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_inputs(parser, many=True, kernels=True)
    arguments.add_lifting_options(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write the result as an input that `prove` takes"
    )


def execute(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        answers = api.solve_files(
            args.inputs, on_progress=progress, **arguments.keywords(args, api.solve_files)
        )
    written = args.output if len(answers) > 1 or any(a.document is not None for a in answers) else None
    statuses = [answer.status for answer in answers]
    if args.json:
        results = [answer.to_json() for answer in answers]
        whole = {"status": str(overall(statuses)), "summary": _summary(answers), "output": written}
        print_json({**(results[0] if len(results) == 1 else {}), **whole, "results": results})
    else:
        print_lines(_describe(answers[0]) if len(answers) == 1 else _describe_all(answers))
        if args.output:
            print_lines([f"wrote {written}" if written else f"{args.output} was not written"])
    return exit_code(statuses)


def _summary(answers: Sequence[Answer]) -> dict[str, int]:
    conflicting = [answer for answer in answers if answer.before.report.conflict_cycles]
    return {
        "total": len(answers),
        "with_conflicts": len(conflicting),
        "improved": sum(answer.improved for answer in conflicting),
        "now_conflict_free": sum(answer.status is Status.PROVED for answer in conflicting),
    }


def _describe(answer: Answer) -> Iterator[str]:
    before, after, name = answer.before, answer.after, answer.before.id
    if after.reason:
        yield f"{answer.status}: {name}: {after.reason}"
        return
    yield from (f"note: {note}" for note in before.input_notes if is_kernel(before.file))
    if answer.changes:
        yield from (f"{tensor}: {change}" for tensor, change in answer.changes.items())
        states = zip(("before", "after"), (before, after), answer.lds_bytes, strict=True)
        rows = [
            (
                when,
                "wrong" if state.report.wrong else ways_of(state),
                counted(state.report.conflict_cycles, "conflict cycle"),
                f"{size:,} bytes",
            )
            for when, state, size in states
        ]
        yield from ("", *table(rows, "  "), "")
    if after.report.wrong:
        yield from after.failures[:1]
    for tensor, space in answer.searched.items():
        yield f"{tensor}: no {'right and ' if after.report.wrong else ''}conflict-free layout among: {space}"
    yield f"{answer.status}: {name}: {_outcome(answer)}"


def _outcome(answer: Answer) -> str:
    if answer.obstacle:
        return f"no arrangement can help: {answer.obstacle}"
    if answer.after.report.wrong:
        return "no right layout was found"
    if answer.status is not Status.PROVED:
        return "fewer conflicts, but some remain" if answer.improved else "no conflict-free layout was found"
    if not answer.changes:
        return "free of conflicts as it is; nothing cheaper was found"
    if answer.before.status is not Status.PROVED:
        return "free of conflicts"
    saving = "less LDS" if answer.lds_bytes[1] < answer.lds_bytes[0] else "a shorter address formula"
    return f"free of conflicts as before, with {saving}"


def _describe_all(answers: Sequence[Answer]) -> Iterator[str]:
    rows = [
        (
            answer.before.id,
            f"{answer.before.report.conflict_cycles:,} -> {answer.after.report.conflict_cycles:,}",
            "; ".join(answer.changes.values()),
        )
        for answer in answers
        if answer.changes
    ]
    if rows:
        yield from (*table([("layout", "conflict cycles", "change"), *rows]), "")
    found = _summary(answers)
    skipped = sum(bool(answer.after.reason) for answer in answers)
    yield (
        f"{counted(found['total'], 'layout')}, {found['with_conflicts']:,} with conflicts: "
        f"fewer for {found['improved']:,}, none left in {found['now_conflict_free']:,}"
        + (f"; {skipped:,} unsupported or invalid" if skipped else "")
    )
