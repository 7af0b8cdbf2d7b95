"""What has changed between two locks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from ldsproof.batch.runner import Json
from ldsproof.gate.addresses import differences, kernel_differences, unpack_tables
from ldsproof.gate.family import is_by_spelling
from ldsproof.gate.lock import ONLY_LAYOUT, Lock, LockEntry
from ldsproof.gate.record import REGISTER_COUNTS, Record
from ldsproof.gate.upgrade import as_if_not_upgraded, comparable, unlocked_keys
from ldsproof.status import Status
from ldsproof.support.text import counted, listed

_KEYS_NAMED = 5
_BAD = (Status.REFUTED, Status.UNSUPPORTED)
_COUNT_NAMES = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "address_instructions": "address instructions",
    "setup_valu": "vector instructions of the set-up",
    "read_setup_valu": "vector instructions of the read set-up",
}


@dataclass(frozen=True)
class Change:
    kind: str  # docs/gate.md lists them
    message: str
    is_better: bool = False  # an improvement is told, and does not fail
    values: Mapping[str, Any] = field(default_factory=dict)
    line: int | None = None  # where it is known more exactly than the layout's


@dataclass(frozen=True)
class Compared:
    """One layout, and all that has changed in it. `notes` are the changes that came with an upgrade.

    As an item of a list of failures it is always true, so that `any(check(...))` finds it.
    """

    id: str
    file: str
    line: int
    changes: tuple[Change, ...]
    notes: tuple[Change, ...] = ()

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if not change.is_better]

    @property
    def status(self) -> Status:
        kinds = {change.kind for change in self.failures}
        return Status.FAILED if kinds - {"undecided"} else Status.UNKNOWN if kinds else Status.PASSED

    def change_document(self, change: Change) -> Json:
        place = {"id": self.id, "file": self.file, "line": change.line or self.line}
        return {"kind": change.kind, **place, "message": change.message, **change.values}


def _grown(kind: str, what: str, was: int, now: int, unit: str = "") -> Iterator[Change]:
    if was != now:
        message = f"{what} {'rose' if now > was else 'fell'} from {was}{unit} to {now}{unit}"
        yield Change(kind, message, now < was, {"was": was, "now": now})


def _because(record: Record) -> str:
    return f": {record.reason}" if record.reason else ""


def _verdict_changes(old: LockEntry, new: Record) -> Iterator[Change]:
    """A kind that a kernel's lock has as unknown may stay so."""
    for kind in {**new.verdicts, **old.verdicts}:
        was, now = old.verdicts.get(kind), new.verdicts.get(kind)
        values = {"claim": kind, "was": was and str(was), "now": now and str(now)}
        because = f": {new.reasons[kind]}" if kind in new.reasons else ""
        message = f"{kind} was {was or 'not judged'}, and is now {now or 'not judged'}{because}"
        if (now is Status.UNKNOWN or (now is None and new.is_undecided)) and was not in (None, now):
            yield Change("undecided", message, values=values)
        elif now != was and now is not Status.PROVED and ((was and was.holds) or now in _BAD):
            yield Change("proof", message, values=values, line=new.lines.get(kind, [None])[0])
        elif was not in (None, now):
            yield Change("proof", message, bool(now and now.holds), values)
    if old.contract != new.contract:
        state = "is gone" if not new.contract else "has changed" if old.contract else "is new"
        yield Change("proof", f"its contract {state}, so the proof is about other launches")


def _further_findings(old: LockEntry, new: Record) -> Iterator[Change]:
    for sort, count in new.findings.items():
        if count > (accepted := old.findings.get(sort, 0)):
            locked = f"accepts {accepted}" if old.findings or old.verdicts else "has not counted them"
            message = f"{sort}: {counted(count, 'finding')}, where the lock {locked}"
            yield Change("proof", message, values={"was": str(old.status), "now": str(new.status)})


def _proof_changes(old: LockEntry, new: Record) -> Iterator[Change]:
    was, now = old.status, new.status
    values = {"was": str(was), "now": str(now)}
    if old.verdicts and new.verdicts:
        changes = list(_verdict_changes(old, new))
        yield from changes
        yield from _further_findings(old, new) if all(change.is_better for change in changes) else ()
    elif now is Status.UNKNOWN and not (new.verdicts and new.addresses):
        yield Change("undecided", f"was {was}, and could not be decided{_because(new)}", values=values)
    elif now != was:
        lost = "the proof is lost: " if was is Status.PROVED else ""
        yield Change("proof", f"{lost}was {was}, and is now {now}{_because(new)}", now.holds, values)
    elif further := sorted(set(new.wrong) - set(old.wrong)):
        yield Change("proof", f"now also fails on {', '.join(further)}{_because(new)}", values=values)
    else:
        yield from _further_findings(old, new)


def _key_changes(old: LockEntry, new: Record) -> Iterator[Change]:
    for key in {**new.unread, **old.unread}:
        was, now = old.unread.get(key), new.unread.get(key)
        if was != now:
            message = f"{key}, which ldsproof ignores, was {was or 'not set'}, and is now {now or 'not set'}"
            yield Change("key", message, values={"key": key, "was": was, "now": now})


def _conflict_changes(old: LockEntry, new: Record) -> Iterator[Change]:
    before, changes = old.ways, list[Change]()
    for name, ways in new.ways.items():
        # An instruction that takes the place of another inherits what was accepted for that one.
        replaced = [w for n, w in before.items() if n not in new.ways and _side(n) == _side(name)]
        changes += _grown(
            "conflict", f"bank conflicts of {name}", before.get(name, max(replaced, default=1)), ways, "-way"
        )
    if all(change.is_better for change in changes):
        changes += _grown("conflict", "conflict cycles", old.conflict_cycles, new.conflict_cycles)
    yield from changes
    for name in sorted(set(new.misaligned) - set(old.misaligned)):
        yield Change("conflict", f"{name} is now misaligned, which is slow")


def _side(name: str) -> tuple[str, bool]:
    """The tensor of a key of `ways`, and whether the instruction reads."""
    tensor, _, instruction = name.rpartition(" ")
    return tensor, instruction.startswith(("ds_read", "ds_load"))


def _moved(name: str, packed: tuple[str, str], new: Record) -> Iterator[Change]:
    lines, compare = new.lines, kernel_differences if new.verdicts else differences
    try:
        found = list(compare(*map(unpack_tables, packed)))
    except ValueError:
        found = []
    for difference in found:
        values = difference.values
        line = (
            lines[values["instruction"]][values["instance"]] if values.get("instruction") in lines else None
        )
        yield Change(
            "address", f"{name} moved: {difference.message}", False, {"tensor": name, **values}, line
        )
    if not found:
        yield Change("address", f"{name} moved, but its table in the lock is damaged and cannot say where")


def _table_changes(old: LockEntry, new: Record, tables: tuple[Mapping[str, str], ...]) -> Iterator[Change]:
    before, after = old.addresses, new.addresses
    for name in {**after, **before}:
        if name not in before or name not in after:
            yield Change(
                "address", f"{name} is {'new' if name in after else 'gone'}", values={"tensor": name}
            )
        elif before[name] != after[name]:
            packed = tables[0].get(before[name], ""), tables[1][after[name]]
            yield from _moved(name, packed, new)


def _family_change(old: LockEntry, new: Record) -> Change:
    if not (old.members and new.members):
        return Change("address", f"it is {'now' if new.members else 'no longer'} a family of layouts")
    if is_by_spelling(old.members) or is_by_spelling(new.members):
        return Change(
            "undecided", "the formulas changed, and the family is too large to compare every member"
        )
    return Change("address", "members of the family moved, exchanged their addresses, or came or went")


def _address_changes(old: LockEntry, new: Record, tables: tuple[Mapping[str, str], ...]) -> Iterator[Change]:
    """The tables of a family hold only some members, and which ones depends on the parameters' names."""
    if not new.members or old.members != new.members:
        moved = list(_table_changes(old, new, tables))
        yield from moved or ([_family_change(old, new)] if old.members != new.members else [])
    if old.buffers != new.buffers:
        was, now = (
            " buffers, ".join(map(str, b)) + " bytes apart" if b else "one buffer"
            for b in (old.buffers, new.buffers)
        )
        yield Change("address", f"the buffers moved: was {was}, and is now {now}")


def _changes(old: LockEntry, new: Record, tables: tuple[Mapping[str, str], ...]) -> Iterator[Change]:
    yield from _proof_changes(old, new)
    yield from _key_changes(old, new)
    if not new.addresses:
        return
    if not old.addresses:
        yield Change("added", f"now has a layout: {_summary(new)}")
        return
    if old.target != new.target:
        yield Change("target", f"the target was {old.target}, and is now {new.target}")
    yield from _address_changes(old, new, tables)
    yield from _conflict_changes(old, new)
    yield from _grown("lds", "LDS", old.lds_bytes, new.lds_bytes, " bytes")
    for name, was in old.counts.items():
        kind = "registers" if name in REGISTER_COUNTS else "instructions"
        yield from _grown(kind, _COUNT_NAMES.get(name, name), was, new.counts.get(name, was))
    if old.counts and not new.counts and new.status.holds:
        yield Change("proof", "the proof no longer covers the kernel")


def _summary(record: Record) -> str:
    ways = max(record.ways.values(), default=1)
    conflicts = f", with {ways}-way bank conflicts" if ways > 1 else ""
    return f"{record.status}{conflicts}{_because(record)}"


def _content(record: LockEntry) -> Hashable:
    sizes = record.lds_bytes, *record.buffers
    return (
        record.status,
        record.target,
        sizes,
        frozenset(record.addresses.items()),
        frozenset(record.verdicts.items()),
    )


# Solutions may be reordered and renumbered, so equal content counts for more than an equal number.
_LIKENESSES: tuple[Callable[[str, LockEntry], Hashable], ...] = (
    lambda name, record: (name, _content(record), frozenset(record.unread.items())),
    lambda name, record: (
        _content(record),
        frozenset(record.counts.items()),
        frozenset(record.unread.items()),
    ),
    lambda name, record: (name, _content(record)),
    lambda name, record: (_content(record), frozenset(record.counts.items())),
    lambda name, record: _content(record),
    lambda name, record: name,
)


def _partners(old: Mapping[str, LockEntry], new: Mapping[str, Record]) -> dict[str, str]:
    """For each new solution of a file, the old one that it continues."""
    partners: dict[str, str] = {}
    for likeness in _LIKENESSES:
        free, taken = defaultdict(list), set(partners.values())
        for name in reversed(list(old)):
            if name not in taken:
                free[likeness(name, old[name])].append(name)
        for name, record in new.items():
            if name not in partners and (alike := free.get(likeness(name, record))):
                partners[name] = alike.pop()
    return partners


def _common_ending(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return sum(a == b for a, b in pairs)


def earlier_paths(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    """For each file, its path in the old lock: the same, or that of a file of the same name that is gone."""
    earlier = {path: path for path in new if path in old}
    gone = defaultdict(list)
    for path in sorted(set(old) - set(new)):
        gone[PurePosixPath(path).name].append(path)
    for path in new:
        if path not in old and (candidates := gone[PurePosixPath(path).name]):
            earlier[path] = max(candidates, key=lambda other: _common_ending(other, path))
            candidates.remove(earlier[path])
    return earlier


def _changes_and_notes(
    old: LockEntry, new: Record, locks: tuple[Lock, Lock]
) -> tuple[list[Change], list[Change]]:
    tables = tuple(lock.tables for lock in locks)
    old, new = comparable(old, new, locks[0].writer)
    changes = list(_changes(old, new, tables))
    if locks[0].writer.source == locks[1].writer.source or all(change.is_better for change in changes):
        return changes, []
    if old.code and (old.code, old.contract) == (new.code, new.contract):  # the very same kernel
        return [c for c in changes if c.is_better], [c for c in changes if not c.is_better]
    own = as_if_not_upgraded(old, new, locks[0].writer)
    failures = [change for change in _changes(old, own, tables) if not change.is_better]
    notes = [change for change in changes if not change.is_better and change not in failures]
    return [*failures, *(change for change in changes if change.is_better)], notes


def compare_file(
    file: str, old: Mapping[str, LockEntry], new: Mapping[str, Record], locks: tuple[Lock, Lock]
) -> Iterator[Compared]:
    """Every layout that the file has or had. `locks` are the old one and the new one."""
    partners, of_file = _partners(old, new), []
    if unlocked := unlocked_keys(new.values(), locks[0].writer):
        names = listed(unlocked, _KEYS_NAMED)
        of_file = [Change("key", f"the lock does not record this file's ignored keys: {names}")]
    for name, record in new.items():
        if name in partners:
            changes, notes = _changes_and_notes(old[partners[name]], record, locks)
        elif record.is_undecided:
            changes, notes = [Change("undecided", f"could not be decided{_because(record)}")], []
            if (
                record.status is Status.VACUOUS
                and old
                and all(e.status is Status.INVALID for e in old.values())
            ):
                changes, notes = [], changes  # only an earlier ldsproof locks such a file
        else:
            changes, notes = [Change("added", f"a layout was added: {_summary(record)}")], []
        yield Compared(record.id, record.file, record.line, tuple(changes), (*notes, *of_file))
        of_file = []
    if any(record.status is Status.UNKNOWN and record.id == file for record in new.values()):
        return  # the file was not read to its end
    kept = set(partners.values())
    for name in (name for name in old if name not in kept):
        removed = file if name == ONLY_LAYOUT else f"{file}#{name}"
        yield Compared(removed, file, 1, (Change("removed", "a layout was removed"),))
