"""Verdicts for people: one in full, or a short summary of many."""

from __future__ import annotations

import os
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ldsproof.cli.output import table
from ldsproof.inputs.tensile.keys import spelt
from ldsproof.pipeline import Verdict, category
from ldsproof.prove import Result, Status
from ldsproof.status import OF_PROOFS
from ldsproof.support.text import counted

_WIDTH = 110
_COVERED = {True: "the layout and its kernel", False: "the layout only"}
_HEADINGS = {
    "wrong": "the kernel would compute a wrong result",
    "unknown": "not decided",
    "vacuous": "nothing to prove, or premises that hold nowhere",
    "unsupported": "outside what ldsproof models",
    "slow": "right, but with bank conflicts or misaligned accesses; most conflict cycles first",
    "invalid": "forks that TensileLite would reject",
    "proved": "",
}


def ways_of(verdict: Verdict) -> str:
    return ", ".join(f"{tensor} {ways}-way" for tensor, ways in verdict.report.ways.items())


def _solve_command(verdict: Verdict) -> str:
    number = verdict.id.removeprefix(verdict.file).lstrip("#").partition(".")[0]
    return f"ldsproof solve {shlex.quote(verdict.file)}" + (f" --solution {number}" if number else "")


def _obligation_row(result: Result) -> tuple[str, ...]:
    facts = []
    if count := result.banks:
        facts.append(f"{'at least ' if count.lower_bound else ''}{count.ways}-way")
        if count.cycles:
            facts.append(counted(count.cycles, "conflict cycle"))
        facts.append(f"bank model {count.grade}")
    claim = f"{result.name} ({', '.join(facts)})" if facts else result.name
    return str(result.status), result.kind, result.tensor or "", claim


def wrapped(label: str, text: str) -> Iterator[str]:
    if text:
        yield from textwrap.wrap(f"{label}: {text}", _WIDTH, subsequent_indent="  ", break_long_words=False)


def decided_by(engines: Iterable[str]) -> Iterator[str]:
    """With the number of obligations of each."""
    yield from wrapped(
        "decided by", "; ".join(f"{name} ({n:,})" for name, n in Counter(engines).most_common())
    )


def _pictures(verdict: Verdict) -> Iterator[str]:
    conflicts = [r.counterexample for r in verdict.report.results if r.kind == "banks" and r.counterexample]
    if verdict.report.launches:
        yield from ["`--max-ways` allows conflicts."] * bool(conflicts)
        yield from ["`--witness DIR` saves launch files with which `ldsproof audit` shows this."] * (
            verdict.status is Status.REFUTED
        )
    elif conflicts:
        from ldsproof.report.text import phase_picture

        yield from ("", *phase_picture(conflicts[0].to_json()).splitlines())
        yield f"`{_solve_command(verdict)}` looks for a layout without conflicts; `--max-ways` allows them."


def headline(verdict: Verdict) -> str:
    """The status, what it covers, and the ways."""
    report, kind = verdict.report, category(verdict)
    if verdict.reason:
        return f"{verdict.status}: {verdict.id}: {verdict.reason}"
    parts = [
        {"wrong": "wrong", "slow": "right, but slow"}.get(kind),
        f"{len(report.results) - len(report.failures)} of {counted(len(report.results), 'obligation')} hold",
        f"covers {report.launches or _COVERED[report.covers_kernel]}",
        "TensileLite's own formulas" if verdict.upstream else None,
        ways_of(verdict),
    ]
    return f"{verdict.status}: {verdict.id}: {'; '.join(part for part in parts if part)}"


def describe_failures(verdict: Verdict) -> Iterator[str]:
    if verdict.report.failures:
        yield from verdict.failures
        yield from _pictures(verdict)
        yield ""


def _in_full(verdict: Verdict) -> Iterator[str]:
    report = verdict.report
    ordered = sorted(report.results, key=lambda result: result.status is Status.PROVED)
    rows = Counter(map(_obligation_row, ordered))
    yield from table([(*row[:-1], f"{row[-1]} [{n} times]" if n > 1 else row[-1]) for row, n in rows.items()])
    if rows:
        yield ""
    segments = ", ".join(f"{tensor} {count}" for tensor, count in report.segment_conflicts.items())
    yield from wrapped("reads that may meet in an LDS segment", segments)
    yield from wrapped(
        "derived", ", ".join(f"{key}={spelt(key, value)}" for key, value in verdict.derived.items())
    )


def describe(verdict: Verdict, verbose: bool = False) -> Iterator[str]:
    """Failures first, then what the proof rests on. `verbose` adds every obligation and derived key."""
    report = verdict.report
    yield from describe_failures(verdict)
    if verbose:
        yield from _in_full(verdict)
    yield from decided_by(result.decided_by for result in report.results)
    grades = dict.fromkeys(result.banks.grade for result in report.results if result.banks)
    limits = (f"a stride of {tensor} up to {limit:,}" for tensor, limit in report.stride_limits.items())
    banks = [f"the bank model ({', '.join(grades)})"] if grades else []
    yield from wrapped("assumes", "; ".join([*limits, *banks]))
    allowed = [
        f"{r.tensor or r.kind}: {r.note}" for r in report.results if r.status is Status.PROVED and r.note
    ]
    for note in dict.fromkeys((*verdict.notes, *allowed)):
        yield from wrapped("note", note)
    yield headline(verdict)


def _long_common_folder(names: list[str]) -> str:
    """With its final separator; nothing unless leaving it out of the rows makes a difference."""
    parts = zip(*(name.split(os.sep)[:-1] for name in names), strict=False)
    folder = "".join(same[0] + os.sep for same in takewhile(lambda same: len(set(same)) == 1, parts))
    return folder if max(map(len, names), default=0) > _WIDTH else ""


@dataclass
class Summary:
    """Counts every verdict, and keeps the `limit` rows of each category that matter most."""

    limit: int | None
    statuses: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    with_conflicts: int = 0
    with_kernel: int = 0
    kernels: int = 0
    first: Verdict | None = None
    _rows: dict[str, list[tuple[int, tuple[str, ...]]]] = field(default_factory=lambda: defaultdict(list))
    _engines: Counter[str] = field(default_factory=Counter)
    _notes: Counter[str] = field(default_factory=Counter)

    def add(self, verdict: Verdict) -> None:
        kind, cycles = category(verdict), verdict.report.conflict_cycles
        if self.first is None:
            self.first = verdict
        self.statuses[str(verdict.status)] += 1
        self.categories[kind] += 1
        self.with_conflicts += cycles > 0
        self.with_kernel += verdict.report.covers_kernel
        self.kernels += verdict.origin == "kernel"
        self._engines.update(result.decided_by for result in verdict.report.results)
        self._notes.update(verdict.input_notes)
        if kind == "slow":
            detail = f"{ways_of(verdict)}; {counted(cycles, 'conflict cycle') if cycles else 'misaligned'}"
        else:
            detail = next(iter(verdict.failures), ways_of(verdict))
        rows = self._rows[kind]
        rows.append((-cycles if kind == "slow" else 0, (str(verdict.status), verdict.id, detail)))
        if self.limit and len(rows) > 4 * self.limit:
            rows[:] = self._ranked(kind)

    def _ranked(self, kind: str) -> list[tuple[int, tuple[str, ...]]]:
        return sorted(self._rows[kind], key=lambda row: row[0])[: self.limit]

    def to_json(self) -> dict[str, int]:
        kinds = {kind: self.categories[kind] for kind in ("wrong", "slow")}
        statuses = {str(status): self.statuses[status] for status in OF_PROOFS}
        return {"total": self.statuses.total(), **statuses, **kinds, "with_conflicts": self.with_conflicts}

    def describe(self) -> Iterator[str]:
        total = self.statuses.total()
        if self.first is not None and total == 1:
            yield from describe(self.first)
            return
        shown = {kind: [row for _, row in self._ranked(kind)] for kind in _HEADINGS}
        folder = _long_common_folder([name for rows in shown.values() for _, name, _ in rows])
        if folder:
            yield from (f"in {folder}", "")
        for kind, heading in _HEADINGS.items():
            if rows := [(status, name.removeprefix(folder), detail) for status, name, detail in shown[kind]]:
                yield f"{kind} ({self.categories[kind]:,})" + (f": {heading}" if heading else "")
                yield from table(rows, "  ")
                if hidden := self.categories[kind] - len(rows):
                    yield f"  ... and {hidden:,} more; --all lists them"
                yield ""
        yield from decided_by(self._engines)
        for note, count in self._notes.most_common(self.limit):
            yield from wrapped(f"note ({counted(count, 'layout')})", note)
        if self.with_conflicts and not self.kernels:
            yield "`ldsproof solve FILE [--solution N]` looks for a layout without conflicts."
        statuses = (
            ", ".join(f"{self.statuses[s]:,} {s}" for s in Status if self.statuses[s]) or "nothing to do"
        )
        kinds = f"{self.categories['wrong']:,} wrong, {self.categories['slow']:,} slow"
        covers = f"the kernels of {self.with_kernel:,} too" if self.with_kernel else "the layouts only"
        if self.kernels:
            subjects = [counted(total - self.kernels, "layout")] * (total > self.kernels) + [
                counted(self.kernels, "kernel")
            ]
            yield f"{' and '.join(subjects)}: {statuses} ({kinds})"
        else:
            yield f"{counted(total, 'layout')}: {statuses} ({kinds}); covers {covers}"
