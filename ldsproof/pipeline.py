"""From an input to its verdict.

    file --reader--> entries --ProofSettings.job--> jobs --run--> outcomes --> verdicts

`judge` takes one problem along that way in this process. `judge_sources` takes many files, on workers and
through the cache. A new kind of input needs a reader whose jobs return an `Outcome`, and a place in
`find_sources`; everything after that is shared.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ldsproof import inputs, prove
from ldsproof.asm.magic import KERNEL_SUFFIXES, is_kernel
from ldsproof.batch.runner import (
    Entry,
    Finished,
    JobFile,
    Json,
    OnError,
    OnProgress,
    RunOptions,
    file_source,
    run_sources,
)
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import Declined, Problem, Spec
from ldsproof.inputs.files import builds_in, is_built
from ldsproof.kernels.request import KernelOptions, KernelRequest, describes_launches, names_kernel
from ldsproof.model.layout import Layout
from ldsproof.prove import Options, Report, Result, Status, prove_layout
from ldsproof.prove.layout.obligations import prove_derived
from ldsproof.prove.verdict import Engine
from ldsproof.status import TrueIfItHolds
from ldsproof.support.files import DOCUMENT_SUFFIXES
from ldsproof.support.validation import in_file

if TYPE_CHECKING:
    from ldsproof.built.jobs import Subject, Subjects
    from ldsproof.emit import Kernel


@dataclass(frozen=True)
class Outcome(TrueIfItHolds):
    """What a job finds. Without a proof, `report` is empty and `reason` says why."""

    status: Status
    reason: str = ""
    report: Report = field(default_factory=lambda: Report(()))

    @classmethod
    def of(cls, report: Report) -> Outcome:
        return cls(report.status, report=report)


class Proof(NamedTuple):
    """A layout, the kernel if one was emitted, and the verdicts on both."""

    layout: Layout
    kernel: Kernel | None
    report: Report


@dataclass(frozen=True)
class ProofJob:
    spec: Spec
    options: Options
    with_kernel: bool

    def prove(self) -> Proof:
        layout = self.spec.build()
        report = prove_layout(layout, self.options)
        if not self.with_kernel or report.wrong:
            return Proof(layout, None, report)
        from ldsproof.emit import emit_kernel

        try:
            kernel = emit_kernel(layout)
        except Unsupported as reason:
            declined = Result(
                "lowering",
                None,
                "a kernel can be emitted",
                Status.UNSUPPORTED,
                decided_by="none",
                note=str(reason),
            )
            return Proof(layout, None, replace(report, results=(*report.results, declined)))
        if layout.product is None or layout.buffers != kernel.gemm.layout.buffers:
            report = self._with_derived(report, kernel.gemm.layout)
        judged = self._of_kernel(kernel)
        results = (*report.results, *judged.results)
        notes = (*report.notes, *kernel.gemm.notes, *judged.notes)
        return Proof(layout, kernel, replace(report, results=results, covers_kernel=True, notes=notes))

    def _of_kernel(self, kernel: Kernel) -> Report:
        """The emitter's hints make the proof quick. Where they leave it open, the bare text is proved as
        anybody's, under its contract."""
        hinted = Report(prove.prove_kernel(kernel, self.options))
        if hinted.status.holds or hinted.wrong:
            return hinted
        from ldsproof.built.emitted import prove_bare

        bare = prove_bare(kernel, self.options)
        return bare if bare is not None and (bare.status.holds or bare.wrong) else hinted

    def _with_derived(self, report: Report, derived: Layout) -> Report:
        """A kernel has a layout of its own to prove if it takes other buffers, or if a layout file has said
        nothing of global memory."""
        limits = {tensor.name: tensor.memory.stride.hi for tensor in derived.tensors if tensor.memory}
        results = (*report.results, *prove_derived(derived, self.options))
        return replace(report, results=results, stride_limits=limits)

    def run(self) -> Outcome:
        return Outcome.of(self.prove().report)


@dataclass(frozen=True)
class ProofSettings:
    """What to prove. Where a value is None, the kind of input decides, except for `max_ways`."""

    max_ways: int | None = 1  # None allows any bank conflict, and slow alignment
    engine: Engine | None = None
    budget: int = Options.budget
    kernel: bool | None = None  # whether the kernel that `emit` would write is proved too
    keep_queries: bool = False
    against: Spec | None = None  # the layout whose addresses each kernel should have

    def job(self, problem: Problem) -> ProofJob | Declined:
        if isinstance(problem.spec, Declined):
            return problem.spec
        in_bulk = problem.is_one_of_many and not self.keep_queries
        engine = self.engine or ("enumerate" if in_bulk else "both")
        by_default = problem.origin == "configuration" and not problem.upstream
        options = Options(self.max_ways, engine, self.budget, self.keep_queries)
        return ProofJob(problem.spec, options, by_default if self.kernel is None else self.kernel)

    def subjects(self, kernels: KernelOptions) -> Subjects:
        from ldsproof.built.jobs import Subjects

        return Subjects(kernels, Options(self.max_ways, "z3", self.budget, self.keep_queries), self.against)


@dataclass(frozen=True)
class Verdict(TrueIfItHolds):
    """The outcome for one problem. Without a proof, `report` is empty and `reason` says why."""

    id: str
    file: str
    line: int
    status: Status
    report: Report = field(default_factory=lambda: Report(()))
    reason: str = ""
    origin: str | None = None
    upstream: bool = False
    derived: Mapping[str, Any] = field(default_factory=dict)
    input_notes: Iterable[str] = ()

    @classmethod
    def of(cls, problem: Problem, report: Report) -> Verdict:
        return cls(problem.id, problem.file, problem.line, report.status, report, **_details(problem))

    @property
    def notes(self) -> list[str]:
        return [*self.input_notes, *self.report.notes]

    @property
    def failures(self) -> list[str]:
        """Why it is not proved."""
        return [self.reason] if self.reason else failure_texts(self.report)

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "file": self.file,
            "line": self.line,
            "origin": self.origin,
            "upstream": self.upstream,
            **self.report.to_json(),
            "status": str(self.status),
            **({"reason": self.reason, "covers": "nothing"} if self.reason else {}),
            "derived": dict(self.derived),
            "notes": self.notes,
        }


def finds_slowness(result: Result) -> bool:
    """Whether it found a conflict or a slow alignment, allowed or not."""
    return result.slow and (result.status is Status.REFUTED or result.note.startswith("allowed"))


def category(outcome: Outcome | Verdict) -> str:
    """`wrong`, `slow`, or else a status. A layout is slow even where `--max-ways` allows that."""
    report = outcome.report
    if report.wrong:
        return "wrong"
    if undecided := [result.status for result in report.failures if result.status is not Status.REFUTED]:
        return str(undecided[0])
    return "slow" if any(map(finds_slowness, report.results)) else str(outcome.status)


def failure_texts(report: Report) -> list[str]:
    """What is wrong comes before what is only slow."""
    ordered = sorted(report.failures, key=lambda result: (result.status is not Status.REFUTED, result.slow))
    return [_failure_text(result) for result in ordered]


def _failure_text(result: Result) -> str:
    if result.counterexample:
        return f"{result.kind}: {result.counterexample.message}"
    parts = (result.kind, result.tensor, f"not shown that {result.name} ({result.status})", result.note)
    return ": ".join(part for part in parts if part)


def _details(problem: Problem) -> Json:
    return {
        "origin": problem.origin,
        "upstream": problem.upstream,
        "derived": dict(problem.derived),
        "input_notes": problem.notes,
    }


def refusal(problem: Problem, declined: Declined) -> Exception:
    """The error for a command that cannot go on without the problem's layout."""
    if declined.status is Status.INVALID:
        return InputError(declined.reason, file=problem.id)
    return Unsupported(f"{problem.id}: {declined.reason}")


def build_layout(problem: Problem) -> Layout:
    """The problem's layout. Raises InputError or Unsupported if it has none."""
    if isinstance(problem.spec, Declined):
        raise refusal(problem, problem.spec)
    with in_file(problem.id):
        return problem.spec.build()


def _invalid_fork(error: InputError, origin: str | None) -> Declined | None:
    """A benchmark's fork that is at fault is only invalid; anywhere else, that is bad input."""
    return Declined(Status.INVALID, str(error)) if origin == "benchmark" else None


def judge(problem: Problem, settings: ProofSettings | None = None) -> Verdict:
    """Prove one problem, in this process and without the cache. Bad input raises InputError."""
    job = (settings or ProofSettings()).job(problem)
    if not isinstance(job, Declined):
        try:
            return Verdict.of(problem, job.prove().report)
        except Unsupported as reason:
            job = Declined(Status.UNSUPPORTED, str(reason))
        except InputError as error:
            if (invalid := _invalid_fork(error, problem.origin)) is None:
                raise error.within(problem.id) from None
            job = invalid
    return Verdict(problem.id, problem.file, problem.line, job.status, reason=job.reason, **_details(problem))


def read_problems(data: bytes, file: str, options: inputs.ReadOptions) -> Iterator[Problem]:
    """An invalid fork does not fail its file. But if all are invalid, the file itself is undecided."""
    has_valid = False
    for problem in inputs.parse_problems(data, file, options):
        has_valid |= not isinstance(problem.spec, Declined) or problem.spec.status is not Status.INVALID
        yield problem
    if not has_valid:
        yield Problem(
            file, file, 1, "benchmark", Declined(Status.VACUOUS, "no fork is valid, so nothing was proved")
        )


@dataclass(frozen=True)
class ProblemReader:
    options: inputs.ReadOptions
    settings: ProofSettings

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        shared: dict[object, tuple[Problem, Json]] = {}  # holding the problem keeps its `derived` alive
        for problem in read_problems(data, file, self.options):
            alike = (id(problem.derived) if problem.derived else None, problem.notes, problem.upstream)
            if alike not in shared:
                shared[alike] = replace(problem, solution={}), _details(problem)
            yield Entry(problem.id, problem.line, shared[alike][1], self.settings.job(problem))


def sound_outcomes(items: Iterable[Finished | InputError], on_error: OnError | None) -> Iterator[Finished]:
    """Bad input goes to `on_error`, or is raised."""
    for item in items:
        if isinstance(item, Finished) and item.error:
            invalid = _invalid_fork(item.error, item.details.get("origin"))
            item = (
                item.error.within(item.id)
                if invalid is None
                else replace(item, outcome=vars(invalid), error=None)
            )
        if isinstance(item, Finished):
            yield item
        elif on_error:
            on_error(item)
        else:
            raise item


@dataclass(frozen=True)
class KernelJob:
    subject: Subject

    def run(self) -> Outcome:
        return Outcome.of(self.subject.report())


@dataclass(frozen=True)
class KernelReader:
    subjects: Subjects

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        details = {"origin": "kernel"}
        for subject in self.subjects.of(data, file):
            yield Entry(subject.request.id, 1, details, KernelJob(subject))


def judge_kernel(request: KernelRequest, settings: ProofSettings) -> Verdict:
    """Prove one kernel, in this process and without the cache."""
    try:
        found = KernelJob(settings.subjects(request.options).subject(request)).run()
    except Unsupported as reason:
        found = Outcome(Status.UNSUPPORTED, str(reason))
    return Verdict(request.id, request.file, 1, found.status, found.report, found.reason, "kernel")


def find_sources(
    paths: Sequence[Path], options: inputs.ReadOptions, settings: ProofSettings, kernels: KernelOptions
) -> list[JobFile]:
    """The files that some paths name, each with the reader for its kind."""

    def kernel_source(path: Path) -> JobFile:
        return file_source(path, KernelReader(settings.subjects(kernels)))

    named, builds = {p for p in paths if not p.is_dir()}, [build for p in paths for build in builds_in(p)]
    suffixes = DOCUMENT_SUFFIXES + KERNEL_SUFFIXES * (kernels.in_folders or bool(builds))
    problems, sources = ProblemReader(options, settings), []
    for path in inputs.find_files(paths, suffixes):
        if path in named:
            sources.append(kernel_source(path) if names_kernel(path) else file_source(path, problems))
        elif any(is_built(path, build) for build in builds):
            continue
        elif not path.name.lower().endswith(DOCUMENT_SUFFIXES):
            sources += [kernel_source(path)] if kernels.in_folders and is_kernel(path) else []
        elif not (kernels.in_folders and describes_launches(path)):
            sources.append(file_source(path, problems))
    documents = [source.paths[0] for source in sources if source.reader is problems]
    if builds:
        from ldsproof.built.folders import paired_kernels

        for path, paired in paired_kernels(builds, documents, options).items():
            sources.append(file_source(path, KernelReader(settings.subjects(kernels).built(paired))))
    has_kernel = any(source.reader is not problems for source in sources)
    kernels.check_used(has_kernel)
    check_against(settings, has_kernel)
    return sources


def check_against(settings: ProofSettings, has_kernel: bool) -> None:
    if settings.against is not None and not has_kernel:
        raise InputError("is for kernels, and no input is one; in a folder, they need --assembly", "against")


def judge_sources(
    sources: Sequence[JobFile],
    run_options: RunOptions,
    on_error: OnError | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[Verdict]:
    """The verdict on every entry, in order; each distinct job is run once. An entry's details are further
    fields of its verdict. A bad file raises InputError, or is told to `on_error` while the run goes on."""
    for item in sound_outcomes(run_sources(sources, run_options, on_progress), on_error):
        found = item.outcome_as(Outcome)
        yield Verdict(item.id, item.file, item.line, found.status, found.report, found.reason, **item.details)
