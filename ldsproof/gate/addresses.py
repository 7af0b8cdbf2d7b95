"""What the addresses of a tensor are, as numbers: their fingerprint, a packed form, and how two differ.

Nothing here sees how a formula is spelt. The order of the instructions does not count either, so
renaming or reordering counters is no change. A write also has the element that it carries: a direct
load swizzles its global address and never its LDS address.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ldsproof.model.expr.evaluate import Array
from ldsproof.model.layout import Access, Layout, Write
from ldsproof.model.placement import address, footprint_bytes
from ldsproof.offsets import Issued, at_stride, family_members
from ldsproof.support.text import counted

IDLE = np.iinfo(np.int32).min
_WORD = "<i4"
_MAX_UNPACKED = 1 << 27  # bytes of text, or numbers

# By instruction, an array [instance, field, thread]. The fields are the address and, for a write, row and k.
Tables = Mapping[str, Array]


def label_of(access: Access) -> str:
    box = access.box if isinstance(access, Write) else None
    shape = f" of {box.lines} x {box.line_bytes} bytes" if box else ""
    pad = f", padded by {box.pad_bytes} every {box.pad_interval}" if box and box.pad_bytes else ""
    return access.instruction.name + shape + pad


def _tables(layout: Layout) -> Iterator[tuple[Access, Array]]:
    """The members of a family follow one another, as further instances."""
    for member, tensor in product(family_members(layout), layout.tensors):
        for access in (*tensor.reads, *tensor.writes):
            issued = Issued(access, layout.threads, member)
            formulas = [at_stride(address(access, layout.threads), layout, tensor)]
            formulas += [access.row, access.k] if isinstance(access, Write) else []
            values = np.stack([issued.table(formula) for formula in formulas], axis=1)
            yield access, np.where(issued.table(access.active)[:, None], values, IDLE)


def gather(labelled: Iterable[tuple[str, Array]]) -> Tables:
    groups = defaultdict(list)
    for label, table in labelled:
        groups[label].append(table)
    return {label: np.concatenate(groups[label]).astype(_WORD) for label in sorted(groups)}


def layout_tables(layout: Layout) -> Tables:
    return gather((label_of(access), table) for access, table in _tables(layout))


def bytes_used(layout: Layout) -> int:
    """One past the highest LDS byte that is touched."""
    ends = (int(table[:, 0].max(initial=0)) + footprint_bytes(access) for access, table in _tables(layout))
    return max(ends) + layout.buffers.last_start


def fingerprint(tables: Tables) -> str:
    hashed = hashlib.sha256()
    for label, table in tables.items():
        hashed.update(f"{label}{table.shape}".encode() + b"".join(sorted(row.tobytes() for row in table)))
    return hashed.hexdigest()[:16]


def _across_bits(table: Array, operation: np.ufunc) -> Array:
    """For each bit of the thread number, take from the threads that have it (or give back) the value of
    those that lack it. An address is nearly a sum of one term for each bit, so nearly all becomes 0."""
    threads = table.shape[2]
    bits = (threads - 1).bit_length()
    result = np.zeros((*table.shape[:2], 1 << bits), _WORD)
    result[..., :threads] = table
    for bit in range(bits):
        halves = result.reshape(-1, 2, 1 << bit)
        operation(halves[:, 1], halves[:, 0], out=halves[:, 1])
    return result[..., :threads]


def pack_tables(tables: Tables) -> str:
    """What is left of each table, after differences between instances and across bits, compressed."""
    sparse = {}
    for label, table in tables.items():
        rest = _across_bits(np.diff(table, axis=0, prepend=0), np.subtract).ravel()
        places = np.flatnonzero(rest)
        sparse[label] = table.shape, np.diff(places, prepend=0).tolist(), rest[places].tolist()
    return base64.b64encode(zlib.compress(json.dumps(sparse, separators=(",", ":")).encode())).decode()


def unpack_tables(text: str) -> Tables:
    """Raises ValueError if the text is damaged."""
    tables = {}
    try:
        sparse = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), _MAX_UNPACKED))
        for label, (shape, gaps, values) in sparse.items():
            if prod(map(int, shape)) > _MAX_UNPACKED:
                raise ValueError("the table is too large")
            rest = np.zeros(shape, _WORD)
            rest.flat[np.cumsum(gaps, dtype=int)] = values
            tables[label] = _across_bits(rest, np.add).cumsum(axis=0).astype(_WORD)
    except (zlib.error, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(error) from None
    return tables


@dataclass(frozen=True)
class Movement:
    message: str
    values: Mapping[str, Any]


def _absent(table: Array, other: Array) -> list[int]:
    """The instances of `table` that `other` does not have."""
    left = Counter(row.tobytes() for row in other)
    absent = []
    for number, row in enumerate(table):
        left[row.tobytes()] -= 1
        if left[row.tobytes()] < 0:
            absent.append(number)
    return absent


def _told(fields: list[int]) -> str:
    if fields[0] == IDLE:
        return "idle"
    return f"byte {fields[0]}" + (f" for element (row {fields[1]}, k {fields[2]})" if fields[1:] else "")


def _moved(label: str, old: Array, new: Array) -> Iterator[Movement]:
    gone, come = _absent(old, new), _absent(new, old)
    if not gone or not come:
        return
    # The instruction at the same place in the issue order is the natural one to compare with.
    first = int((old != new).any(axis=(1, 2)).argmax()) if old.shape == new.shape else -1
    before, number = (first, first) if first in come else (gone[0], come[0])
    thread = int((old[before] != new[number]).any(axis=0).argmax())
    was, now = old[before, :, thread].tolist(), new[number, :, thread].tolist()
    place = {"instruction": label.split()[0], "instance": number, "thread": thread}
    addresses = {
        name: None if fields[0] == IDLE else fields[0] for name, fields in (("was", was), ("now", now))
    }
    yield Movement(
        f"thread {thread} of {label} number {number} was {_told(was)}, and is now {_told(now)}",
        place | addresses,
    )


def _came_or_went(label: str, old: Array, new: Array) -> Iterator[Movement]:
    """Many instructions of a kernel have the same addresses, so it takes their order to say which one."""
    has_more = len(new) > len(old)
    short, long = (old, new) if has_more else (new, old)
    extra = {long[n].tobytes() for n in _absent(long, short)}
    first = next((n for n, row in enumerate(short) if (row != long[n]).any()), len(short))
    number = next((n for n in range(first, len(long)) if long[n].tobytes() in extra), first)
    lanes = long[number, 0]
    thread = int((lanes != IDLE).argmax())
    sets, byte = counted(len(long) - len(short), "set"), int(lanes[thread])
    verbs = ("gained", "has") if has_more else ("lost", "had")
    place = {"instruction": label, "instance": number} if has_more else {}
    yield Movement(
        f"{label} has {verbs[0]} {sets} of addresses; in the first, thread {thread} {verbs[1]} byte {byte}",
        place | {"thread": thread, "was": None if has_more else byte, "now": byte if has_more else None},
    )


def kernel_differences(old: Tables, new: Tables) -> Iterator[Movement]:
    """The same as `differences`, where each row is one set of addresses that an instruction can have."""
    if len({table.shape[1:] for table in (*old.values(), *new.values())}) > 1:
        yield from differences(old, new)
        return
    for label, table in {**old, **new}.items():
        before, after = old.get(label, table[:0]), new.get(label, table[:0])
        moved = list(_moved(label, before, after))
        yield from moved if moved or len(before) == len(after) else _came_or_went(label, before, after)


def _census(tables: Tables) -> str:
    counts = ", ".join(f"{len(table)} x {label}" for label, table in tables.items())
    return f"{counts} in {max((table.shape[2] for table in tables.values()), default=0)} threads"


def differences(old: Tables, new: Tables) -> Iterator[Movement]:
    """For each instruction, the first instance and thread that differ; and any change in their number."""
    for label in sorted(old.keys() & new.keys(), key=lambda label: (new[label].shape[1], label)):
        threads = min(old[label].shape[2], new[label].shape[2])
        yield from _moved(label, old[label][..., :threads], new[label][..., :threads])
    if _census(old) != _census(new):
        yield Movement(f"the instructions were {_census(old)}, and are now {_census(new)}", {})
