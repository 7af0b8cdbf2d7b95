"""Writes files so that no input is lost, and no reader or interrupted run meets half of one."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ldsproof.errors import InputError
from ldsproof.support.documents import read_bytes
from ldsproof.support.text import decode_text

File: TypeAlias = str | os.PathLike[str]

DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")
_INCLUDE = re.compile(r'\.(?:include|incbin)\s*"([^"\n\0]+)"', re.IGNORECASE)


def _identity(path: File) -> tuple[int, int] | None:
    """The same for every name of a regular file. A device or a pipe has none, since it holds nothing."""
    if not os.path.isfile(path):
        return None
    found = os.stat(path)
    return found.st_dev, found.st_ino


def included_files(file: File) -> Iterator[Path]:
    """If the file is assembly, each place where a file that it includes, at any depth, may lie."""
    waiting, seen = [Path(file)] if Path(file).suffix.lower() not in DOCUMENT_SUFFIXES else [], set()
    while waiting:
        path = waiting.pop()
        if (identity := _identity(path)) and identity not in seen:
            seen.add(identity)
            with suppress(InputError):  # whoever reads it as an input tells of that
                names = _INCLUDE.findall(decode_text(read_bytes(path)))
                places = [folder / name for name in names for folder in (Path(file).parent, path.parent)]
                yield from places
                waiting += places


def may_include(assembly: File) -> bool:
    """Also where the file cannot be read, or a macro makes the name of what is included."""
    try:
        return (
            re.search(r"\.inc(?:lude|bin)", decode_text(read_bytes(Path(assembly))), re.IGNORECASE)
            is not None
        )
    except InputError:
        return True


def protect_inputs(
    inputs: Iterable[File | None], outputs: Iterable[File | None], key: str = "--output"
) -> None:
    """Raises InputError if an output is one of the input files, or a file that one of them includes, under
    any name. Call it before anything is written, with the files that were found in place of a folder."""
    existing = {identity: output for output in outputs if output and (identity := _identity(output))}
    if not existing:
        return
    for path in (path for file in inputs if file for path in (Path(file), *included_files(file))):
        if (identity := _identity(path)) in existing:
            output = existing[identity]
            what = "an input" if Path(output) == path else f"the same file as the input {path}"
            raise InputError(f"is {what}, and would be overwritten", key, os.fspath(output))


def _encoded(content: str | bytes) -> bytes:
    return content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content


def _draft_in(folder: Path) -> Path:
    """Hidden, so that it is never taken for an input."""
    return folder / f".ldsproof-{os.urandom(16).hex()}.tmp"


@contextmanager
def _blaming(path: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", file=os.fspath(path)) from None


@contextmanager
def replacing(path: File) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path`, once the block has ended without an error."""
    with _blaming(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must stay what it is
            with open(path, "wb") as stream:
                yield stream
            return
        final = Path(os.path.realpath(path))
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft_in(final.parent)
        try:
            with open(draft, "xb") as stream:
                yield stream
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def write_file(path: File, content: str | bytes) -> None:
    with replacing(path) as stream:
        stream.write(_encoded(content))


def write_folder(path: File, files: Mapping[str, str | bytes], stale: Iterable[str] = ()) -> None:
    """A new folder appears whole. In one that exists, nothing is replaced until every file has been
    written; then the files named `stale` are removed, and all others are left alone."""
    folder = Path(os.path.realpath(path))
    with _blaming(path):
        exists = folder.exists()
        draft = _draft_in(folder if exists else folder.parent)
        draft.mkdir(parents=True)
        try:
            for name, content in files.items():
                (draft / name).write_bytes(_encoded(content))
            if not exists:
                draft.rename(folder)
                return
            # The old files go first: an interruption may leave too few, but never old beside new.
            for name in dict.fromkeys((*reversed(list(files)), *stale)):
                (folder / name).unlink(missing_ok=True)
            for name in files:
                (draft / name).replace(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
