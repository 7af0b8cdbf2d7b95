"""What the gate records about a kernel that is audited at one launch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ldsproof.batch.runner import Entry
from ldsproof.gate.addresses import IDLE, Tables, gather
from ldsproof.gate.lock import AUDITED
from ldsproof.gate.record import Record, declared_registers, stored, tally, worst
from ldsproof.model.rounding import ceil_div
from ldsproof.status import Status
from ldsproof.support.documents import parse_document
from ldsproof.support.text import decode_text

if TYPE_CHECKING:
    from ldsproof.emulator.lds import Traffic


def _traffic_tables(traffic: Traffic, waves: int, lanes: int) -> tuple[Tables, dict[str, list[int]]]:
    """An instance for each different set of addresses that a DS instruction uses, and the line of each."""
    instances: dict[tuple[int, str, int], np.ndarray] = defaultdict(lambda: np.full((waves, lanes), IDLE))
    seen: Counter[tuple[int, str, int]] = Counter()
    for line, name, pattern in traffic.uses:
        for wave, addresses, active in zip(
            pattern.waves.tolist(), pattern.addresses, pattern.active, strict=True
        ):
            instances[line, name, seen[line, name, wave]][wave] = np.where(active, addresses, IDLE)
            seen[line, name, wave] += 1
    lines = defaultdict(list)
    for line, name, _ in sorted(instances):
        lines[name].append(line)
    return gather((key[1], instances[key].reshape(1, 1, -1)) for key in sorted(instances)), lines


@dataclass(frozen=True)
class AssemblyJob:
    """Says that the kernel passes one launch, which is not a proof."""

    assembly: str
    file: str  # where it lies, and so those that it includes
    launch: bytes
    launch_file: str
    max_ways: int | None
    toolchain: str  # which expands the macros, so the cache must tell one from another

    def run(self) -> Record:
        from ldsproof.audit import audit, parse_launch
        from ldsproof.audit.check import prepare
        from ldsproof.audit.findings import KINDS
        from ldsproof.emulator import run

        launch = parse_launch(parse_document(self.launch, self.launch_file), self.launch_file)
        result = audit(self.assembly, launch, max_ways=self.max_ways, file=self.file)
        program, dispatch, device = prepare(self.assembly, launch, self.file)
        traffic = run(program, replace(dispatch, grid=(1, 1, 1)), device.memory, device.origins).traffic
        tables, lines = _traffic_tables(traffic, ceil_div(prod(launch.block), program.lanes), program.lanes)
        findings, (mark, packed) = result.findings, stored(tables)
        failed = {finding.kind for finding in findings}
        misaligned = {note.message.split()[0] for note in result.notes if note.kind == "alignment"}
        unfailed = result.undecided or Status.PASSED
        return Record(
            status=result.status,
            wrong=tuple(sorted(failed - {"banks"})),
            findings=tally(
                f"{f.kind} of {f.instruction or 'the kernel'}" for f in findings if f.kind != "banks"
            ),
            target=result.target,
            lds_bytes=dispatch.lds_bytes,
            ways=worst((use.instruction, use.ways) for use in result.banks),
            conflict_cycles=sum(use.conflict_cycles for use in result.banks),
            misaligned=tuple(sorted(misaligned)),
            counts=declared_registers(program),
            addresses={"LDS": mark},
            reason="; ".join(f"{finding.kind}: {finding.message}" for finding in findings[:3])
            or result.reason,
            line=next((finding.line for finding in findings if finding.line), 0),
            lines=lines,
            tables={mark: packed},
            claims={f"{AUDITED}{kind}": Status.FAILED if kind in failed else unfailed for kind in KINDS},
        )


@dataclass(frozen=True)
class AssemblyReader:
    job: AssemblyJob  # without its assembly

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        yield Entry(file, 1, {"origin": "assembly"}, replace(self.job, assembly=decode_text(data)))
