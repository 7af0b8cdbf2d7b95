"""Finds the gate's inputs, and what goes with each: a kernel's launch or contract, a solution's kernels."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ldsproof.asm.magic import KERNEL_SUFFIXES, TEXT_SUFFIXES, is_kernel
from ldsproof.built.folders import Paired, paired_kernels
from ldsproof.errors import InputError
from ldsproof.gate.lock import GateOptions, is_lock
from ldsproof.inputs import ReadOptions, find_files
from ldsproof.inputs.files import builds_in, is_built
from ldsproof.kernels.request import names_kernel
from ldsproof.launcher.folder import CONTRACT, LAUNCH, PROOF
from ldsproof.support.documents import load_document
from ldsproof.support.files import DOCUMENT_SUFFIXES


@dataclass(frozen=True)
class Input:
    """`name` is the path as the user knows it; `path` is where its content lies."""

    name: str
    path: Path
    launch: Path | None = None  # a kernel's launch or contract
    is_proved: bool = False  # a kernel that is proved, and not audited
    paired: tuple[Paired, ...] | None = None  # of a kernel in a build
    kernels: tuple[Input, ...] = ()  # those that were built from its solutions


def paths_of(files: Mapping[str, Input]) -> list[Path]:
    """Every file that is read for these inputs."""
    every = (each for file in files.values() for each in (file, *file.kernels))
    return [path for file in every for path in (file.path, file.launch) if path]


def launch_candidates(kernel: Path) -> list[Path]:
    shared = map(kernel.with_name, (LAUNCH, CONTRACT))
    return [*map(kernel.with_suffix, reversed(DOCUMENT_SUFFIXES)), *shared]


def _document(path: Path) -> Mapping[object, object] | None:
    try:
        document = load_document(path)
    except InputError:
        return None
    return document if isinstance(document, Mapping) else {}


def _launch_of(kernel: Path) -> Path | None:
    """A file of the same name may be the configuration that the kernel came from. Beside `.s` it never is."""
    for path in filter(Path.is_file, launch_candidates(kernel)):
        if kernel.suffix == ".s" or (keys := _document(path)) is None or {"args", "grid"} & keys.keys():
            return path
    return None


def _kernel(name: str, path: Path) -> Input:
    launch = _launch_of(path)
    is_contract = launch and (launch.name == CONTRACT or "parameters" in (_document(launch) or ()))
    return Input(name, path, launch, is_proved=bool(is_contract) or not launch or path.suffix != ".s")


def _counts(path: Path) -> bool:
    """For a file in a folder. A code object beside its own assembly adds nothing."""
    if path.suffix.lower() not in TEXT_SUFFIXES and any(path.with_suffix(s).is_file() for s in TEXT_SUFFIXES):
        return False
    return (path.suffix == ".s" and _launch_of(path) is not None) or is_kernel(path)


def _found_in(given: Path, place: Path, builds: Sequence[Path]) -> Iterator[Input]:
    for path in find_files([place], DOCUMENT_SUFFIXES + KERNEL_SUFFIXES):
        name = str(given / path.relative_to(place))
        if path == place:
            yield _kernel(name, path) if names_kernel(path) else Input(name, path)
        elif any(is_built(path, build) for build in builds):
            continue
        elif path.name.lower().endswith(DOCUMENT_SUFFIXES):
            yield Input(name, path)
        elif _counts(path):
            yield _kernel(name, path)


def _key(file: Input, root: Path) -> str:
    name = Path(file.name)
    return Path(os.path.relpath(name.parent.resolve() / name.name, root.resolve())).as_posix()


def _with_builds(
    files: list[Input], builds: Mapping[Path, tuple[Path, Path]], options: GateOptions
) -> list[Input]:
    """A kernel goes with the file of its solution, if that is an input too."""
    documents = {file.path: list[Input]() for file in files if not (file.is_proved or file.launch)}
    alone: list[Input] = []
    found = paired_kernels(list(builds), list(documents), ReadOptions(options.target, options.upstream))
    for path, paired in found.items():
        given, place = next(places for build, places in builds.items() if is_built(path, build))
        kernel = Input(str(given / path.relative_to(place)), path, None, True, tuple(paired))
        owner = next((each.file for each in paired if each.file), None)
        (documents.get(owner, alone) if owner else alone).append(kernel)
    return [*(replace(file, kernels=tuple(documents.get(file.path, ()))) for file in files), *alone]


def find_inputs(
    places: Mapping[Path, Path], root: Path, options: GateOptions, lock: Path | None = None
) -> dict[str, Input]:
    """The files by their path from `root`, without the lock itself. `places` says where each path that the
    user gave lies."""
    builds = {build: (given, place) for given, place in places.items() for build in builds_in(place)}
    files = []
    for given, place in places.items():
        if not (found := list(_found_in(given, place, list(builds)))) and not builds:
            raise InputError("holds no layout and no kernel", file=str(given))
        files += found
    companions = {lock.resolve()} if lock and is_lock(lock) else set()
    for file in files:
        if file.launch:
            companions |= {
                file.launch.resolve(),
                *(file.path.with_name(n).resolve() for n in (LAUNCH, CONTRACT, PROOF)),
            }
    files = [file for file in files if file.path.resolve() not in companions]
    keyed = {_key(file, root): file for file in (_with_builds(files, builds, options) if builds else files)}
    return dict(sorted(keyed.items()))
