"""Reads a folder that `emit` wrote, if its files are still those that the proof is about."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ldsproof.errors import InputError
from ldsproof.status import Status
from ldsproof.support.documents import load_document, parse_document, read_bytes
from ldsproof.support.validation import Section, in_file, text

if TYPE_CHECKING:
    from ldsproof.launcher.terms import Terms

ASSEMBLY, CODE_OBJECT = "kernel.s", "kernel.hsaco"
LAUNCH, CONTRACT, PROOF = "launch.json", "contract.json", "proof.json"


def checksum(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def checksums(files: Mapping[str, str | bytes]) -> dict[str, str]:
    """Of the files that a launch rests on."""
    return {name: checksum(files[name]) for name in (CODE_OBJECT, CONTRACT) if name in files}


def read_folder(folder: Path) -> tuple[bytes, Terms]:
    """The code object and its contract."""
    from ldsproof.launcher.terms import Terms  # it loads the emulator, which `emit` does without

    with in_file(str(folder / PROOF)):
        proof = Section(load_document(folder / PROOF))
        if (status := proof.read("status", text)) != Status.PROVED:
            raise proof.error("status", f"is {status!r}, so the kernel is not proved")
        recorded = proof.section("checksums")
        if CODE_OBJECT not in recorded:
            raise proof.error(
                "checksums", f"has none of {CODE_OBJECT}; run `emit` again, with LLVM installed"
            )
        expected = {name: recorded.read(name, text) for name in (CODE_OBJECT, CONTRACT)}
        if (folder / ASSEMBLY).exists():
            expected[ASSEMBLY] = proof.read("sha256", text)
    contents = {name: read_bytes(folder / name) for name in expected}
    for name, content in contents.items():
        if checksum(content) != expected[name]:
            cause = f"is not the file that was proved: its SHA-256 differs from that in {PROOF}"
            raise InputError(cause, file=str(folder / name))
    file = str(folder / CONTRACT)
    with in_file(file):
        document = Section(parse_document(contents[CONTRACT], file)).entries
        try:
            return contents[CODE_OBJECT], Terms(document)
        except (KeyError, TypeError, ValueError, AttributeError, SyntaxError):
            raise InputError("is no contract that this version of `emit` writes") from None
