"""Makes the gate's job for each kernel that is proved. It is quick to import."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ldsproof.asm.source import lacks_target
from ldsproof.batch.runner import Entry
from ldsproof.built.jobs import Subject, Subjects
from ldsproof.errors import InputError
from ldsproof.gate.record import Record


@dataclass(frozen=True)
class KernelRecordJob:
    subject: Subject

    def run(self) -> Record:
        from ldsproof.gate.kernel_record import record_of

        try:
            return record_of(self.subject)
        except InputError as error:  # the gate has no such option
            beside = Path(self.subject.request.file).with_suffix(".json").name
            cause = error.cause.replace("with --block", f"in a launch or contract beside it, {beside}")
            raise InputError(cause, error.key, error.file) from None


@dataclass(frozen=True)
class KernelRecordReader:
    subjects: Subjects
    path: str  # where the file lies, and so those that it includes
    target: str | None  # for a kernel that names none

    def entries(self, data: bytes, file: str) -> Iterator[Entry]:
        kernels = replace(
            self.subjects.kernels, target=self.target if self.target and lacks_target(data) else None
        )
        for subject in replace(self.subjects, kernels=kernels).of(data, self.path):
            name = file + subject.request.id.removeprefix(self.path)
            yield Entry(name, 1, {"origin": "kernel"}, KernelRecordJob(subject))
