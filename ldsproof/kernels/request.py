"""What a user asks to have proved of a kernel. It is quick to import, and nothing is decoded yet."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ldsproof.asm.magic import KERNEL_SUFFIXES, is_kernel
from ldsproof.errors import InputError
from ldsproof.support.documents import load_document, parse_document, read_bytes
from ldsproof.support.files import File
from ldsproof.support.validation import Section, integer, list_of

if TYPE_CHECKING:
    from ldsproof.asm.program import Program

_MAPPING = "<mapping>"


def names_kernel(path: Path) -> bool:
    """For a file that the user has named. One with a kernel's suffix is then told what is wrong with it."""
    return is_kernel(path) or (path.suffix.lower() in KERNEL_SUFFIXES and path.is_file())


def describes_launches(path: Path) -> bool:
    """Whether a file that lies among kernels is a launch or a contract, and so no layout."""
    try:
        document = load_document(path)
    except InputError:
        return False
    return isinstance(document, Mapping) and "args" in document and "grid" in document


@dataclass(frozen=True)
class KernelOptions:
    launch: bytes | None = None
    launch_file: str = _MAPPING
    symbol: str | None = None
    target: str | None = None
    block: tuple[int, ...] | None = None
    lds_bytes: int | None = None
    in_folders: bool = False  # whether the kernels in a folder count

    @classmethod
    def of(
        cls,
        launch: File | Mapping[str, Any] | None,
        symbol: str | None,
        target: str | None,
        block: Sequence[int] | None,
        lds_bytes: int | None,
    ) -> KernelOptions:
        given = Section({"block": [block] if isinstance(block, int) else block, "lds_bytes": lds_bytes})
        sizes = given.get("block", list_of(integer(1), 1, 2, 3), None)
        data, file = None, _MAPPING
        if isinstance(launch, Mapping):
            data = json.dumps(dict(launch), default=str).encode()
        elif launch is not None:
            data, file = read_bytes(launch := os.fspath(launch)), launch
        return cls(
            data,
            file,
            symbol,
            target,
            tuple(sizes) if sizes else None,
            given.get("lds_bytes", integer(0), None),
        )

    def check_used(self, has_kernel: bool) -> None:
        for key in ("launch", "symbol", "block", "lds_bytes"):
            if not has_kernel and getattr(self, key) is not None:
                raise InputError(
                    "is for kernels, and no input is one; in a folder, they need --assembly",
                    f"--{key.replace('_', '-')}",
                )

    @property
    def scope(self) -> str:
        return f"the launches of {self.launch_file}" if self.launch else "every launch"

    @property
    def document(self) -> Mapping[str, Any] | None:
        from ldsproof.audit.launch_file import as_mapping

        if self.launch is None:
            return None
        return as_mapping(parse_document(self.launch, self.launch_file), self.launch_file)

    def requests(self, data: bytes, file: str) -> Iterator[KernelRequest]:
        from ldsproof.audit.choice import chosen_kernels

        names = chosen_kernels(file, data, self.symbol, self.target, self.document or {}, self.launch_file)
        has_targets = len({name.target for name in names}) > 1
        for name in names:
            suffix = f"#{name.symbol}" * (len(names) > 1) + f"@{name.target}" * has_targets
            yield KernelRequest(file + suffix, file, data, name.symbol, name.target, self)


@dataclass(frozen=True)
class KernelRequest:
    id: str
    file: str
    data: bytes
    symbol: str
    target: str
    options: KernelOptions

    def program(self) -> Program:
        from ldsproof.asm.source import read_kernels

        return read_kernels(self.file, self.symbol, self.target, data=self.data)[0]
