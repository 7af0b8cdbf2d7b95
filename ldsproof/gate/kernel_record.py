"""What the gate records about a kernel that is proved. Labels and register numbers do not count."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from zlib import crc32

import numpy as np

from ldsproof.batch.cache import digest
from ldsproof.built.against import IDLE as NOT_ACTIVE
from ldsproof.built.against import table_of
from ldsproof.built.jobs import Subject
from ldsproof.built.proof import BY_AUDITS, Examined
from ldsproof.gate.addresses import IDLE, Tables, fingerprint, gather, pack_tables
from ldsproof.gate.record import Record, declared_registers, tally
from ldsproof.model.expr.evaluate import Array
from ldsproof.pipeline import failure_texts, finds_slowness
from ldsproof.prove import Report, Result
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.lift.footprints import cases, without_parked
from ldsproof.prove.lift.records import Use
from ldsproof.prove.lift.rewrite import rewritten
from ldsproof.prove.lift.terms import Term, const, resize
from ldsproof.status import Status, overall
from ldsproof.support.files import may_include

_SAMPLES = 4
_MOST_DOUBTS = 500
_COUNTED = ("ordering", "hazard", "bounds")


def _sampled(sample: int, node: Term, args: list[Term]) -> Term | None:
    """A value for a symbol, from what every spelling of the kernel calls it by."""
    if node.op != "call":
        return None
    symbol = node.value
    if symbol.name == "turn":
        return const(sample, node.width)
    drawn = crc32(repr((sample, symbol.name, () if symbol.serial else symbol.key)).encode())
    value = const(drawn % (1 << node.width), node.width)
    for arg in args:
        value = value * 3 + resize(arg, node.width)
    return value & node.ones & (1 << node.hi.bit_length()) - 1


def _tables(study: Study) -> tuple[Tables, dict[str, list[int]]]:
    """For each statement, every set of addresses that it can have; of an open-ended choice, a fixed few."""
    rows = defaultdict[int, dict[int, dict[bytes, Array]]](lambda: defaultdict(dict))
    for transfer in dict.fromkeys(use.transfer for use in study.evidence.all(Use)):
        assert transfer.access
        access = without_parked(transfer.access)
        samples = (rewritten(access.address, lambda _: True, partial(_sampled, n)) for n in range(_SAMPLES))
        for address in cases(access.address) or samples:
            table = table_of(study, access._replace(address=address), transfer.waves)
            for wave in np.flatnonzero((table != NOT_ACTIVE).any(axis=1)).tolist():
                rows[transfer.statement][wave][table[wave].tobytes()] = table[wave]
    code, labelled, lines = study.plan.code, [], defaultdict[str, list[int]](list)
    for statement, by_wave in sorted(rows.items()):
        name = code.instructions[statement].name
        tables = np.full((max(map(len, by_wave.values())), study.group.waves, study.group.lanes), NOT_ACTIVE)
        for wave, own in by_wave.items():
            tables[: len(own), wave] = sorted(row.tolist() for row in own.values())
        labelled.append((name, np.where(tables == NOT_ACTIVE, IDLE, tables).reshape(len(tables), 1, -1)))
        lines[name] += [code.program.place(code.statements[statement].line).line or 0] * len(tables)
    return gather(labelled), lines


def _kind(result: Result) -> str:
    """Bounds in global memory often stay unknown, and must not hide the verdict on those in LDS."""
    return "global bounds" if result.kind == "bounds" and "global memory" in result.name else result.kind


def _status(result: Result) -> Status:
    return Status.PASSED if result.decided_by == BY_AUDITS else result.status


def _findings(examined: Examined) -> Iterator[str]:
    """A claim has one witness. So that a second fault cannot hide behind it, every suspect is counted."""
    study, unproved = examined.study, {result.name for result in examined.report.failures}
    for claim in study.claims() if unproved and not study.gap else ():
        if claim.kind in _COUNTED and claim.name in unproved:
            for statements in {doubt.statements for doubt in islice(claim.doubts(), _MOST_DOUBTS)} - {()}:
                yield f"{claim.kind} of {study.plan.code.instructions[statements[-1]].name}"
    for kind, name, *_ in {(f.kind, f.instruction, f.line, f.offset) for f in examined.findings}:
        yield f"audited {kind} of {name or 'the kernel'}"


def _line(results: list[Result]) -> int:
    places = (result.counterexample.values.get("line") for result in results if result.counterexample)
    return next(filter(None, places), 0)


def record_of(subject: Subject) -> Record:
    examined, request = subject.examine(), subject.request
    report, study, program = examined.report, examined.study, examined.study.plan.code.program
    by_kind = defaultdict(list)
    for result in report.results:
        by_kind[_kind(result)].append(result)
    verdicts = {kind: overall(map(_status, own)) for kind, own in by_kind.items()}
    status = overall(verdicts.values())
    open_ = Report(tuple(result for result in report.results if not _status(result).holds))
    reasons = {kind: failure_texts(Report(tuple(own))) for kind, own in by_kind.items()}
    is_cut_off = study.gap is not None and study.gap[0] is Status.UNKNOWN  # then the tables are not whole
    tables, lines = ({}, {}) if is_cut_off else _tables(study)
    mark, contract = fingerprint(tables), request.options.document
    return Record(
        status=Status.PASSED if status.holds and Status.PASSED in verdicts.values() else status,
        findings=tally(_findings(examined)),
        target=program.target,
        lds_bytes=study.group.launches.lds_bytes,
        ways=dict(sorted(report.ways.items())),
        conflict_cycles=report.conflict_cycles,
        misaligned=("an access",) * any(finds_slowness(r) for r in by_kind["alignment"]),
        counts=declared_registers(program),
        addresses={} if is_cut_off else {"LDS": mark},
        verdicts=verdicts,
        contract=digest(json.dumps(contract, sort_keys=True, default=str))[:16] if contract else "",
        code="" if may_include(request.file) else digest(request.data)[:16],
        reason="; ".join(failure_texts(open_)[:1]),
        reasons={kind: texts[0].partition(": ")[2] for kind, texts in reasons.items() if texts},
        line=_line(list(report.results)),
        lines=lines | {kind: [line] for kind, own in by_kind.items() if (line := _line(own))},
        tables={mark: pack_tables(tables)},
        claims=verdicts,
    )
