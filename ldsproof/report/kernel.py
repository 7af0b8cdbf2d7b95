"""What the page shows of a kernel: its instructions, and the findings of its proof and audit among them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ldsproof.asm.program import Place, Program
from ldsproof.audit import Audit, audit_program
from ldsproof.audit.banks import is_required_alignment
from ldsproof.batch.runner import Entry, Json
from ldsproof.built.jobs import Subject, Subjects
from ldsproof.errors import InputError, Unsupported
from ldsproof.kernels.contract import Contract
from ldsproof.kernels.scope import family_of
from ldsproof.pipeline import Outcome, category, finds_slowness
from ldsproof.prove import Report, Status
from ldsproof.report import timeline

_PLACE = re.compile(r"\bline \d+|[\w.$]*\+0x[0-9a-f]+")
_COMMENT = re.compile(r"(?://|;) *(\S.*)")
_SLOW_KINDS = ("banks", "alignment")


class _Instructions:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._places = [program.place(statement.line) for statement in program.statements]
        self._numbers = defaultdict[str, list[int]](list)
        for number, place in enumerate(self._places):
            self._numbers[self._short(place)].append(number)

    def _short(self, place: Place) -> str:
        return str(place._replace(source_line=None)).replace(f"{self._program.name}+", "+")

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """Each one's place, its labels, its text, and its comment or the line it was compiled from."""
        program, labels = self._program, defaultdict[int, str](str)
        for label, address in program.labels.items():
            labels[address] += f"{label}: "
        lines = program.text.split("\n")
        for statement, place in zip(program.statements, self._places, strict=True):
            comment = _COMMENT.search("".join(lines[statement.line - 1 : statement.line]))
            remark = comment[1] if comment else ""
            source = f"{place.source_file}:{place.source_line}" if place.source_line else remark
            yield self._short(place), labels.pop(statement.address, ""), statement.text, source

    def named(self, place: Place | None, message: str) -> list[int]:
        """The instruction at fault, then the others that the message names. A macro's line has several."""
        own = [self._short(place)] if place else []
        own += [name.replace(f"{self._program.name}+", "+") for name in _PLACE.findall(message)]
        return list(dict.fromkeys(number for name in own for number in self._numbers.get(name, ())))


def _finding(by: str, kind: str, grade: str, message: str, at: list[int], is_repeat: bool = False) -> Json:
    return {"by": by, "kind": kind, "grade": grade, "message": message, "at": at, "is_repeat": is_repeat}


def _of_proof(report: Report, code: _Instructions) -> Iterator[Json]:
    for result in report.results:
        if found := result.counterexample:
            values = found.values
            place = Place(*(values.get(name) for name in Place._fields))
            told = " ".join(
                [found.message.replace(values.get("path", ""), ""), *values.get("instructions", ())]
            )
            grade = "slow" if result.slow else "wrong"
            yield _finding("proof", result.kind, grade, found.message, code.named(place, told))
        elif result.status is not Status.PROVED:
            message = f"not shown that {result.name} ({result.status}): {result.note}"
            yield _finding("proof", result.kind, "unknown", message, code.named(None, result.note))
        elif finds_slowness(result):
            yield _finding("proof", result.kind, "slow", result.note, code.named(None, result.note))


def _of_audit(audit: Audit, code: _Instructions) -> Iterator[Json]:
    for allowed, findings in (("", audit.findings), ("allowed: ", audit.notes)):
        groups = set[int]()
        for found in findings:
            message = allowed + found.told()
            is_slow = allowed or (found.kind in _SLOW_KINDS and not is_required_alignment(found.message))
            at = code.named(found.place, found.message)
            yield _finding(
                "audit", found.kind, "slow" if is_slow else "wrong", message, at, found.group in groups
            )
            groups.add(found.group)


@dataclass(frozen=True)
class ListingJob:
    """The kernel is proved as `prove` does it. A launch that is no contract is audited too."""

    subject: Subject

    def run(self) -> Json:
        request = self.subject.request
        program = request.program()
        report, code = self.subject.report(), _Instructions(program)
        findings, notes = list(_of_proof(report, code)), list(report.notes)
        verdict, status = category(Outcome.of(report)), report.status
        try:
            audit = self._audit(program)
        except (InputError, Unsupported) as reason:
            audit, notes = None, [*notes, f"the launch was not audited: {reason}"]
        if audit is not None:
            findings += _of_audit(audit, code)
            notes += [f"the audit of the launch: {audit.status}" + f": {audit.reason}" * bool(audit.reason)]
        if any(finding["grade"] == "wrong" for finding in findings):
            verdict, status = "wrong", Status.REFUTED
        findings.sort(key=lambda finding: ("wrong", "slow", "unknown").index(finding["grade"]))
        return {
            "status": str(status),
            "verdict": verdict,
            "ways": report.ways,
            "conflict_cycles": report.conflict_cycles,
            "notes": notes,
            **timeline.of_kernel(request, program),
            "kernel": {
                "target": program.target,
                "launches": report.launches,
                "obligations": [{**result.to_json(), "counterexample": None} for result in report.results],
                "findings": findings,
                "instructions": list(code.rows()),
            },
        }

    def _audit(self, program: Program) -> Audit | None:
        given, options = self.subject.request.options, self.subject.options
        family, _ = family_of(program, given, options.budget)
        if not isinstance(family, Contract) or family.parameters:
            return None
        return audit_program(program, family.example, max_ways=options.max_ways)


@dataclass(frozen=True)
class ListingReader:
    subjects: Subjects

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        for subject in self.subjects.of(data, file):
            yield Entry(subject.request.id, 1, {}, ListingJob(subject))
