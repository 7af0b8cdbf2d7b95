"""Layout files: a user's own formulas, from any stack. docs/layout-files.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ldsproof.inputs.formula import truth
from ldsproof.inputs.layout_file_access import READ_KEYS, WRITE_KEYS, AccessReader, Context
from ldsproof.inputs.layout_file_reuse import with_reuses
from ldsproof.inputs.layout_file_section import Section, with_lets
from ldsproof.inputs.parameters import read_parameters
from ldsproof.model.hardware import dtypes, targets
from ldsproof.model.layout import REGISTER, Buffers, Layout, Tensor
from ldsproof.model.product import Threads
from ldsproof.model.rounding import ceil_div
from ldsproof.support.validation import choice, in_file, wrong

MAX_TENSORS = 16
MAX_ACCESSES = 32  # writes, or reads, of one tensor
MAX_PARAMETERS = 8
MAX_BUFFERS = 16
MAX_BYTES = 1 << 24  # no LDS is this large, but a smaller excess is for the prover to refute

_FILE_KEYS = ("target", "threads", "lds_bytes", "parameters", "assume", "let", "buffers", "output", "tensors")
_TENSOR_KEYS = ("dtype", "region", "reuses", "let", "write", "read")


@dataclass(frozen=True)
class LayoutFile:
    """A checked layout file, as JSON in one spelling: keys in lower case, and lists of accesses."""

    text: str

    @property
    def document(self) -> dict[str, Any]:
        """A copy that may be changed."""
        return dict(json.loads(self.text))

    def build(self) -> Layout:
        return _built(self.text)


@lru_cache(maxsize=64)
def _built(text: str) -> Layout:
    return _layout(json.loads(text), None)[0]


def read_layout(document: object, file: str, target: str | None = None) -> LayoutFile:
    """Check a loaded layout file. `target` is used if it names none."""
    with in_file(file):
        return LayoutFile(json.dumps(_layout(document, target)[1], default=_plain))


def _plain(value: Any) -> object:
    """What JSON has no form for, of the things that pass the checks."""
    return dict(value) if isinstance(value, Mapping) else int(value)


def _layout(document: object, default_target: str | None) -> tuple[Layout, dict[str, Any]]:
    """The layout, and the document in its one spelling."""
    file = Section(document, "", _FILE_KEYS)
    if default_target is not None:
        file.entries.setdefault("target", default_target)
    gpu = targets.target(file.word("target")[:64])
    thread_count = file.number("threads", 1, targets.MAX_THREADS)
    threads = Threads(ceil_div(thread_count, gpu.wave_size), gpu.wave_size)
    parameters, given = read_parameters(file.section("parameters"), threads.names, MAX_PARAMETERS, MAX_BYTES)
    given_names = threads.names | parameters
    names = with_lets(file, given_names)
    if "assume" in file:
        given &= truth(file.formula("assume", parameters))

    tensors, spelt, sections = [], {}, dict(_tensor_sections(file))
    for name, section in sections.items():
        spelling = section.word("dtype")[:64]
        with section.blaming("dtype"):
            dtype = dtypes.dtype(spelling)
        own = with_lets(section, names)
        tensor, spelt[name] = _tensor(section, Context(gpu, threads, thread_count, name, dtype, own))
        lets = {key: formula for key, formula in own.items() if key not in given_names}
        tensor = replace(tensor, formulas={**lets, **tensor.formulas})
        tensors.append(tensor)
    idle = threads.count - thread_count
    layout = Layout(
        target=gpu,
        threads=threads,
        tensors=tuple(tensors),
        lds_bytes=file.number("lds_bytes", 1, MAX_BYTES, default=gpu.lds_bytes),
        is_sized="lds_bytes" in file,
        buffers=_buffers(file),
        given=given,
        parameters=tuple(parameters.items()),
        notes=(f"{thread_count} threads leave {idle} lanes of the last wave idle",) if idle else (),
        output=dtypes.dtype(file.read("output", choice(dtypes.RESULT_TYPES, dtypes.canonical)))
        if "output" in file
        else None,
        idle_lanes=idle,
    )
    return with_reuses(layout, sections), {**file.entries, "tensors": spelt}


def _buffers(file: Section) -> Buffers:
    if "buffers" not in file:
        return Buffers()
    section = file.section("buffers", ("count", "stride", "mask"))
    count, stride = section.number("count", 1, MAX_BUFFERS, 2), section.number("stride", 1, MAX_BYTES)
    file.entries["buffers"] = section.entries
    if "mask" not in section:
        return Buffers(count, stride)
    if count != 2:
        raise section.error("mask", f"XOR changes between two buffers, not {count}")
    return Buffers(count, stride, section.formula("mask", {"address": REGISTER}))


def _tensor_sections(file: Section) -> Iterator[tuple[str, Section]]:
    tensors = Section(file["tensors"], "tensors")
    if not 1 <= len(tensors.entries) <= MAX_TENSORS:
        raise file.error("tensors", f"has {len(tensors.entries)} tensors; expected 1 to {MAX_TENSORS}")
    for name in tensors.entries:
        if not (name.isprintable() and 1 <= len(name) <= 64):
            raise file.error("tensors", wrong("a name of 1 to 64 printable characters", name).cause)
        yield name, tensors.section(name, _TENSOR_KEYS)


def _access_sections(tensor: Section, key: str, allowed: tuple[str, ...]) -> list[Section]:
    value, path = tensor[key], tensor.path_of(key)
    if not isinstance(value, list | tuple):
        return [Section(value, path, allowed)]
    if not 1 <= len(value) <= MAX_ACCESSES:
        raise tensor.error(key, f"lists {len(value)} accesses; expected 1 to {MAX_ACCESSES}")
    return tensor.sections(key, allowed)


def _regions(section: Section) -> tuple[range, ...]:
    if "region" not in section:
        return ()
    region = section.section("region", ("start", "bytes"))
    start = region.number("start", 0, MAX_BYTES, 0)
    return (range(start, start + region.number("bytes", 1, MAX_BYTES)),)


def _tensor(section: Section, context: Context) -> tuple[Tensor, dict[str, Any]]:
    sections = {
        "write": _access_sections(section, "write", WRITE_KEYS),
        "read": _access_sections(section, "read", READ_KEYS),
    }
    readers = {
        role: [AccessReader(access, context, is_write=role == "write") for access in accesses]
        for role, accesses in sections.items()
    }
    tensor = Tensor(
        name=context.tensor,
        dtype=context.dtype,
        writes=tuple(reader.write() for reader in readers["write"]),
        reads=tuple(reader.read() for reader in readers["read"]),
        regions=_regions(section),
        formulas={
            f"{role}{f'[{number}]' if len(group) > 1 else ''}.{name}": formula
            for role, group in readers.items()
            for number, reader in enumerate(group)
            for name, formula in reader.formulas.items()
        },
    )
    lists = {role: [access.entries for access in accesses] for role, accesses in sections.items()}
    return tensor, {**section.entries, **lists}
