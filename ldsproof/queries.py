"""Saves what lies behind verdicts, for others to replay: Z3's queries, and the launches that refute."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ldsproof.pipeline import Verdict
from ldsproof.support.files import File, write_file
from ldsproof.support.saving import write_document


def saved_queries(folder: File) -> Iterator[Path]:
    """The files that saving into this folder might replace."""
    return Path(folder).glob("[0-9]*-*.smt2")


def save_queries(verdicts: Iterable[Verdict], folder: File) -> Iterator[Verdict]:
    """Hands each verdict on once its queries are saved."""
    for number, verdict in enumerate(verdicts):
        stem = _stem(verdict)
        for position, result in enumerate(verdict.report.results):
            about = ascii(f"{verdict.id}: {result.tensor or 'all'}: {result.name}: {result.status}")[1:-1]
            tensor = re.sub(r"\W", "_", result.tensor or "all", flags=re.ASCII)
            for part, query in enumerate(result.queries):
                name = f"{number}-{stem}-{position:02}-{result.kind}-{tensor}-{part}.smt2"
                ending = "" if "(check-sat)" in query else "\n(check-sat)\n"
                write_file(
                    Path(folder, name), f"; {about}\n; unsat means that this part holds\n{query}{ending}"
                )
        yield verdict


def saved_witnesses(folder: File) -> Iterator[Path]:
    return Path(folder).glob("[0-9]*-*.launch.json")


def save_witnesses(verdicts: Iterable[Verdict], folder: File) -> Iterator[Verdict]:
    for number, verdict in enumerate(verdicts):
        for position, result in enumerate(verdict.report.results):
            if result.counterexample and (launch := result.counterexample.values.get("launch")):
                name = f"{number}-{_stem(verdict)}-{position:02}-{result.kind}.launch.json"
                write_document(Path(folder, name), launch)
        yield verdict


def _stem(verdict: Verdict) -> str:
    return re.sub(r"[^\w.-]", "_", Path(verdict.id).name, flags=re.ASCII)[-80:]
