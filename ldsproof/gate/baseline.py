"""What a check compares with, a lock file or a git revision, and which files go together."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ldsproof.gate.compare import Change, Compared, compare_file, earlier_paths
from ldsproof.gate.files import Input
from ldsproof.gate.lock import GateOptions, Lock
from ldsproof.gate.revision import inputs_at
from ldsproof.gate.survey import Survey, Surveyor


@dataclass(frozen=True)
class Pairing:
    """The files to prove, where each was before, and the old files that are gone."""

    files: dict[str, Input]
    earlier: dict[str, str]
    gone: list[str]
    passed_over: tuple[Input, ...] = ()


@dataclass(frozen=True)
class Scope:
    """The files of a check, by their path from `root`, and how much of the baseline it answers for."""

    files: Mapping[str, Input]
    root: Path
    is_partial: bool
    shard: tuple[int, int]

    def pair(self, old_paths: Collection[str]) -> Pairing:
        """Shards take whole files, since a solution may have changed places with any other of its file."""
        if self.is_partial:
            earlier, gone = {path: path for path in self.files if path in old_paths}, []
        else:
            earlier = earlier_paths(old_paths, self.files)
            gone = sorted(set(old_paths) - set(earlier.values()))
        part, parts = self.shard
        return Pairing(dict(list(self.files.items())[part - 1 :: parts]), earlier, gone[part - 1 :: parts])


@dataclass(frozen=True)
class Baseline:
    lock: Lock
    pairing: Pairing
    root: Path

    @classmethod
    def of_lock(cls, lock: Lock, scope: Scope, update: bool) -> Baseline:
        """The writer of an old lock passed over the kernels that are now proved; an update takes them in."""
        pairing = scope.pair(lock.files)
        if lock.writer.revision < 2 and not update:
            new = {p: f for p, f in pairing.files.items() if f.is_proved and p not in pairing.earlier}
            files = {p: replace(f, kernels=()) for p, f in pairing.files.items() if p not in new}
            built = (kernel for file in pairing.files.values() for kernel in file.kernels)
            if not any(entry.verdicts for entries in lock.files.values() for entry in entries.values()):
                pairing = replace(pairing, files=files, passed_over=(*new.values(), *built))
        return cls(lock, pairing, scope.root)

    @classmethod
    def of_revision(
        cls, revision: str, paths: Sequence[Path], scope: Scope, options: GateOptions, surveyor: Surveyor
    ) -> Baseline:
        with inputs_at(revision, paths, scope.root, options) as before:
            pairing = scope.pair(before)
            wanted = {*pairing.gone, *(pairing.earlier.get(path) for path in pairing.files)}
            files = {path: file for path, file in before.items() if path in wanted}
            # A file that the revision had broken has no layouts to compare with: they count as added.
            found = replace(surveyor, keep_going=True).survey(files, options)
        return cls(found.lock(), pairing, scope.root)

    def compare(self, new: Survey) -> Iterator[Compared]:
        old, locks = self.lock.files, (self.lock, new.lock())
        for path, file in self.pairing.files.items():
            names = tuple(each.name for each in (file, *file.kernels))
            is_unread = any((error.file or "").startswith(names) for error in new.errors)
            before = old.get(self.pairing.earlier.get(path, ""), {})
            for layout in compare_file(file.name, before, new.files.get(path, {}), locks):
                if not (is_unread and layout.failures and layout.failures[0].kind == "removed"):
                    yield layout
        for file in self.pairing.passed_over:
            note = Change("added", "the lock is older than proofs of kernels, so this one was passed over")
            yield Compared(file.name, file.name, 1, (), (note,))
        for path in self.pairing.gone:
            yield from compare_file(os.path.normpath(self.root / path), old.get(path, {}), {}, locks)

    def updated(self, new: Survey) -> Lock:
        old, fresh = self.lock, new.lock()
        replaced = {*self.pairing.gone, *self.pairing.earlier.values()}
        kept = {path: entries for path, entries in old.files.items() if path not in replaced}
        writer = fresh.writer
        if kept and old.writer.source != writer.source:
            writer = old.writer  # the entries that stay are still its work
        elif kept:
            writer = replace(writer, claims=tuple(sorted({*old.writer.claims, *writer.claims})))
        return Lock(new.options, {**kept, **fresh.files}, {**old.tables, **fresh.tables}, writer)
