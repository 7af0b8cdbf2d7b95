"""What the gate records about one layout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from ldsproof import inputs
from ldsproof.batch.runner import Entry, Json
from ldsproof.gate.addresses import Tables, bytes_used, fingerprint, layout_tables, pack_tables
from ldsproof.gate.family import Family
from ldsproof.gate.lock import LockEntry
from ldsproof.model.layout import Buffers, Layout
from ldsproof.pipeline import ProofJob, ProofSettings, failure_texts, finds_slowness, read_problems
from ldsproof.prove import Report, Result
from ldsproof.prove.layout.buffers import IMMEDIATES_FIT
from ldsproof.prove.layout.k_order import SAME_ORDER
from ldsproof.status import Declined, Status, overall

if TYPE_CHECKING:
    from ldsproof.asm.program import Program

REGISTER_COUNTS = ("vgprs", "agprs", "sgprs")
ADDRESS_COUNTS = ("address_instructions", "setup_valu", "read_setup_valu")
_IRRELEVANT: Json = {"lds_bytes": 0, "buffers": Buffers(), "tail": None, "notes": ()}


@dataclass(frozen=True)
class Record(LockEntry):
    """A lock's entry as a job finds it, with what only the present run needs."""

    reason: str = ""
    id: str = ""
    file: str = ""
    line: int = 0  # of the first failure, if the job knows it; later, at least that of the layout
    lines: Mapping[str, list[int]] = field(default_factory=dict)  # of each instance of each instruction
    tables: Mapping[str, str] = field(default_factory=dict)  # the packed addresses, by fingerprint
    claims: Mapping[str, Status] = field(default_factory=dict)  # by kind, of all that were judged
    is_emitted: bool = False  # whether `counts` are those of ldsproof's own emitter
    reasons: Mapping[str, str] = field(default_factory=dict)  # of a kernel: why each kind is not proved
    sampled_lds_bytes: int = 0  # of a layout file: what a lock of revision 0 has for `lds_bytes`

    @property
    def is_undecided(self) -> bool:
        """The next run might decide otherwise, or nothing was proved."""
        if self.verdicts:
            return not self.addresses
        return self.status is Status.UNKNOWN or (self.status is Status.VACUOUS and not self.addresses)


def _claim(result: Result) -> str:
    """Its kind, unless it came later than the others of its kind: a lock may have them, and not this one."""
    return {SAME_ORDER: "k order", IMMEDIATES_FIT: "immediates"}.get(result.name, result.kind)


def claims_of(report: Report) -> dict[str, Status]:
    claims = sorted(set(map(_claim, report.results)))
    return {claim: overall(r.status for r in report.results if _claim(r) == claim) for claim in claims}


def stored(tables: Tables) -> tuple[str, str]:
    return fingerprint(tables), pack_tables(tables)


@lru_cache(maxsize=1 << 10)
def _stored_tensor(alone: Layout) -> tuple[str, str]:
    return stored(layout_tables(alone))


def _layout_addresses(layout: Layout, suffix: str = "") -> Iterator[tuple[str, tuple[str, str]]]:
    for tensor in layout.tensors:
        # Stripped of all that its addresses do not depend on, a tensor is shared by many layouts.
        product = None if tensor.regions else layout.product
        alone = replace(layout, tensors=(tensor,), product=product, **_IRRELEVANT)
        yield tensor.name + suffix, _stored_tensor(alone)
    if layout.tail:
        yield from _layout_addresses(layout.tail, " in the tail loop")


def worst(ways: Iterable[tuple[str, int]]) -> dict[str, int]:
    return dict(sorted(ways))  # of equal names, the largest comes last


def tally(sorts: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(sorts).items()))


def declared_registers(program: Program) -> dict[str, int]:
    return {"vgprs": program.setting("next_free_vgpr"), "sgprs": program.setting("next_free_sgpr")}


def _misaligned(report: Report) -> list[str]:
    """The tensors with a slow alignment, whether that is allowed or not."""
    slow = filter(finds_slowness, report.results)
    return sorted({f"an access of {result.tensor}" for result in slow if result.kind == "alignment"})


@dataclass(frozen=True)
class LayoutJob:
    proof: ProofJob

    def run(self) -> Record:
        proof = self.proof.prove()
        layout, report = proof.layout, proof.report
        may_take_all = layout.product is None and layout.lds_bytes == layout.target.lds_bytes
        sampled = bytes_used(layout) if may_take_all else layout.lds_bytes
        family = Family.of(layout)
        failures = tally(f"{_claim(r)} of {r.tensor or 'all'}" for r in report.failures if not r.slow)
        counts = asdict(proof.kernel.counts) if proof.kernel else {}
        banks = [
            (f"{result.tensor} {result.banks.instruction}", result.banks)
            for result in report.results
            if result.banks
        ]
        packed = dict(_layout_addresses(layout))
        return Record(
            status=report.status,
            wrong=tuple(failures),
            findings=failures,
            target=layout.target.name,
            lds_bytes=layout.lds_bytes if layout.is_sized else max(sampled, family.bytes_used),
            sampled_lds_bytes=sampled,
            members=family.fingerprint,
            buffers=(layout.buffers.count, layout.buffers.stride) if layout.buffers.count > 1 else (),
            ways=worst((name, count.ways) for name, count in banks),
            conflict_cycles=report.conflict_cycles,
            misaligned=tuple(_misaligned(report)),
            counts={name: counts[name] for name in (*REGISTER_COUNTS, *ADDRESS_COUNTS) if name in counts},
            addresses={name: mark for name, (mark, _) in packed.items()},
            reason="; ".join(failure_texts(report)[:3]),
            tables=dict(packed.values()),
            claims=claims_of(report),
            is_emitted=True,
        )


@dataclass(frozen=True)
class LayoutReader:
    options: inputs.ReadOptions
    settings: ProofSettings

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        shared: dict[object, Json] = {}
        for problem in read_problems(data, file, self.options):
            job = self.settings.job(problem)
            recorded = job if isinstance(job, Declined) else LayoutJob(job)
            unread = sorted(problem.unread.items())
            details = shared.setdefault(tuple(unread), {"origin": problem.origin, "unread": dict(unread)})
            yield Entry(problem.id, problem.line, details, recorded)
