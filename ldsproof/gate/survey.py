"""Records every layout and kernel of the gate's inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ldsproof import inputs
from ldsproof.asm import llvm
from ldsproof.batch.cache import source_digest
from ldsproof.batch.runner import JobFile, OnProgress, RunOptions, file_source, run_sources
from ldsproof.built.jobs import without_random_labels
from ldsproof.errors import InputError
from ldsproof.gate.audit_record import AssemblyJob, AssemblyReader
from ldsproof.gate.files import Input
from ldsproof.gate.kernel_jobs import KernelRecordReader
from ldsproof.gate.lock import ONLY_LAYOUT, REVISION, GateOptions, Lock, Writer
from ldsproof.gate.record import LayoutReader, Record
from ldsproof.kernels.request import KernelOptions
from ldsproof.pipeline import ProofSettings, sound_outcomes
from ldsproof.support.documents import read_bytes


@dataclass
class Survey:
    """The records of some files, by path and by solution, as a lock holds them."""

    options: GateOptions
    files: dict[str, dict[str, Record]] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)
    without_solution: list[str] = field(default_factory=list)

    def records(self) -> list[Record]:
        return [record for records in self.files.values() for record in records.values()]

    @property
    def is_complete(self) -> bool:
        """Only then is a lock written: what is undecided would guard nothing."""
        return not self.errors and not any(record.is_undecided for record in self.records())

    def lock(self) -> Lock:
        claims = sorted({kind for record in self.records() for kind in record.claims})
        return Lock(self.options, self.files, self.tables, Writer(source_digest(), tuple(claims), REVISION))


def _audited(file: Input, launch: Path, options: GateOptions) -> JobFile:
    job = AssemblyJob("", str(file.path), read_bytes(launch), str(launch), options.max_ways, llvm.identity())
    return file_source(file.path, AssemblyReader(job), file.name)


def _proved(file: Input, options: GateOptions, settings: ProofSettings) -> JobFile:
    subjects = settings.subjects(KernelOptions.of(file.launch, None, None, None, None))
    subjects = subjects if file.paired is None else subjects.built(file.paired)
    reader = KernelRecordReader(subjects, str(file.path), options.target)
    source = file_source(file.path, reader, file.name)
    return replace(source, load=partial(without_random_labels, file.path))


def _source(file: Input, options: GateOptions, settings: ProofSettings) -> JobFile:
    settings = replace(settings, max_ways=options.max_ways, kernel=options.kernel)
    if file.is_proved:
        return _proved(file, options, settings)
    if file.launch:
        return _audited(file, file.launch, options)
    reader = LayoutReader(inputs.ReadOptions(options.target, options.upstream), settings)
    return file_source(file.path, reader, file.name)


def _kernel_name(file: Input, symbol: str, taken: Collection[str]) -> str:
    """A kernel of a build is locked with its solution, since its name changes with that solution's keys."""
    paired = file.paired or ()
    index = next((each.index for each in paired if len(paired) == 1 or each.symbol == symbol), "")
    return f"{index}.kernel" if index and f"{index}.kernel" not in taken else f"{file.path.name}#{symbol}"


@dataclass(frozen=True)
class Surveyor:
    """How the layouts are proved. With `keep_going`, bad input is listed and not raised."""

    settings: ProofSettings
    run_options: RunOptions
    keep_going: bool = False
    on_progress: OnProgress | None = None

    def survey(self, files: Mapping[str, Input], options: GateOptions) -> Survey:
        found = Survey(options)
        keys = {each.name: key for key, file in files.items() for each in (file, *file.kernels)}
        every = {each.name: each for file in files.values() for each in (file, *file.kernels)}
        sources = [_source(file, options, self.settings) for file in every.values()]
        outcomes = run_sources(sources, self.run_options, self.on_progress)
        for item in sound_outcomes(outcomes, found.errors.append if self.keep_going else None):
            record = item.outcome_as(Record)
            for mark, packed in record.tables.items():
                found.tables.setdefault(mark, packed)
            name = item.id.removeprefix(item.file).removeprefix("#") or ONLY_LAYOUT
            if item.file != files[keys[item.file]].name:
                name = _kernel_name(every[item.file], name, found.files.get(keys[item.file], {}))
            if every[item.file].paired and record.verdicts and "against" not in record.verdicts:
                found.without_solution.append(item.id)
            line, unread = record.line or item.line, item.details.get("unread", {})
            placed = replace(record, id=item.id, file=item.file, line=line, tables={}, unread=unread)
            found.files.setdefault(keys[item.file], {})[name] = placed
        return found
