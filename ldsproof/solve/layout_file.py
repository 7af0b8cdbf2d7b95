"""`solve` for layout files: every tensor that fails, or wastes bytes, is laid out afresh."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ldsproof.inputs import Problem
from ldsproof.inputs.layout_file import LayoutFile
from ldsproof.model.hardware.banks import BANK_PERIOD
from ldsproof.model.hardware.targets import TDM_PAD_INTERVALS
from ldsproof.model.layout import Layout
from ldsproof.model.rounding import round_up
from ldsproof.pipeline import Verdict
from ldsproof.solve.answer import Answer, checked, failing_tensors, is_right, restated
from ldsproof.solve.arrangements import Arrangement, arranged_bytes
from ldsproof.solve.images import Image, Placed, plain_images
from ldsproof.solve.obstacles import obstacles
from ldsproof.solve.rewrite import move_tensor, rewrite_tensor
from ldsproof.solve.search import SHORTEST_PERIOD, Space, bits_between, cheapest
from ldsproof.solve.xor import XorSpace

_ALIGNMENT = 16  # suits every instruction
_POWERS = tuple(1 << bits for bits in range(5, 13))
_LINES_PER_PAD = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class _Choice:
    image: Image
    arrangement: Arrangement

    @property
    def size(self) -> int:
        return arranged_bytes(self.arrangement, self.image.size)


def solve_layout_file(problem: Problem, spec: LayoutFile, before: Verdict) -> Answer:
    layout = spec.build()
    tensors = {tensor.name: Placed(layout, tensor) for tensor in layout.tensors}
    failing, searched = failing_tensors(before), dict[str, str]()
    options = {name: _choices(placed, tensors, name in failing, searched) for name, placed in tensors.items()}
    chosen = {name: choice for name in tensors if (choice := next(options[name], None))}
    used = _used_bytes(layout)
    while chosen:
        document = _document(spec, tensors, chosen)
        candidate = restated(problem, document)
        after = checked(candidate, problem)
        rejected = failing_tensors(after) & chosen.keys()
        if is_right(after) and not rejected:
            assert isinstance(candidate.spec, LayoutFile)
            sizes = used, _used_bytes(candidate.spec.build())
            changes = {name: str(choice.arrangement) for name, choice in chosen.items()}
            return Answer(
                before, after, sizes, changes, _of_failing(searched, failing_tensors(after)), document
            )
        for name in sorted(map(str, rejected)) or list(chosen):
            del chosen[name]
            if choice := next(options[name], None):
                chosen[name] = choice
    # Only now: the search may have mended a direct load, whose swizzle decides which elements it supplies.
    if obstacle := next(obstacles(tensors.values(), before), None):
        return Answer(before, before, (used, used), obstacle=obstacle)
    if failing:
        return Answer(before, before, (used, used), searched=_of_failing(searched, failing))
    return Answer(before, checked(problem, problem), (used, used), document=_tidied(spec.document))


def _of_failing(searched: Mapping[str, str], failing: set[str | None]) -> dict[str, str]:
    return {name: space for name, space in searched.items() if name in failing}


def _used_bytes(layout: Layout) -> int:
    tensors = (Placed(layout, tensor) for tensor in layout.tensors)
    end = max(_origin(placed) + _extent(placed).stop for placed in tensors)
    return end + layout.buffers.last_start


def _choices(
    placed: Placed, tensors: Mapping[str, Placed], is_failing: bool, searched: dict[str, str]
) -> Iterator[_Choice]:
    """The best arrangement of each image, cheapest first. A tensor that holds has only smaller ones."""
    layout, name = placed.layout, placed.tensor.name
    others = _bytes_beside(placed, tensors)
    room = layout.lds_bytes // layout.buffers.count - others if is_failing else len(placed.span) - 1
    padded = []
    for image in plain_images(placed):
        if image.size > room and not is_failing:
            continue
        traffic = image.traffic()
        space = _space(image, traffic.alignment, room)
        searched.setdefault(name, space.describe(traffic))
        if arrangement := cheapest(traffic, space):
            choice = _Choice(image, arrangement)
            if choice.size == image.size:
                yield choice
            else:
                padded.append(choice)
    yield from sorted(padded, key=lambda choice: choice.size)


def _bytes_beside(placed: Placed, tensors: Mapping[str, Placed]) -> int:
    """What the other tensors take. Of those that use the same bytes in turn, the largest counts."""
    counted = [placed]
    for other in sorted(tensors.values(), key=lambda other: -len(_extent(other))):
        if other is not placed and not any(_in_turn(other, taken) for taken in counted):
            counted.append(other)
    return sum(len(_extent(other)) for other in counted[1:])


def _in_turn(first: Placed, second: Placed) -> bool:
    return first.layout.may_overlap(first.tensor.name, second.tensor.name)


def _space(image: Image, unit: int, room: int) -> Space:
    placed, size, line = image.placed, image.size, image.line_bytes
    writes, wave_size = placed.tensor.writes, placed.layout.threads.wave_size
    direct = [w.instruction.lane_bytes * wave_size for w in writes if w.instruction.path == "direct"]
    intervals = {*_POWERS, *(line * lines for lines in _LINES_PER_PAD if line)}
    if boxes := [placed.values(write, image.offsets[write]) for write in writes if write.box]:
        # The mover counts afresh in each box.
        usable = (n for n in TDM_PAD_INTERVALS if n < size and not any((start % n).any() for start in boxes))
        return Space(
            plain_bytes=size, max_bytes=room, pad_intervals=(*usable,), limitation="TDM can only pad"
        )
    is_direct = bool(direct)
    xors = [XorSpace(1, bits_between(SHORTEST_PERIOD, size), _bank_bits(unit, size), is_direct)]
    if line and line.bit_count() > 1:
        xors.append(XorSpace(line, bits_between(1, size // line), _bank_bits(unit, line), is_direct))
    lines = dict.fromkeys((line, SHORTEST_PERIOD, BANK_PERIOD))
    return Space(
        plain_bytes=size,
        max_bytes=room,
        xors=tuple(xors),
        rotated_lines=tuple(length for length in lines if length and size % length == 0),
        pad_intervals=tuple(
            n for n in sorted(intervals) if n < size and not any(n % wave for wave in direct)
        ),
        limitation="a direct load cannot pad between its lanes" if is_direct else "",
    )


def _bank_bits(unit: int, block_bytes: int) -> int:
    """The bank bits that can be flipped without splitting a payload or leaving a block."""
    return bits_between(unit, min(block_bytes & -block_bytes, BANK_PERIOD))


def _origin(placed: Placed) -> int:
    return placed.origin.subs(placed.members[-1]).lo


def _extent(placed: Placed) -> range:
    """The bytes that are set aside for the tensor, counted from its origin."""
    is_fixed = placed.tensor.regions and placed.origin.is_fixed
    return placed.tensor.regions[0] if is_fixed else placed.span


def _document(
    spec: LayoutFile, tensors: Mapping[str, Placed], chosen: Mapping[str, _Choice]
) -> dict[str, Any]:
    """The file with the choices made. A tensor that grows or shrinks moves those after it."""
    document, layout = spec.document, spec.build()
    order = sorted(tensors.values(), key=lambda placed: _origin(placed) + _extent(placed).start)
    first = max(0, _origin(order[0]) + _extent(order[0]).start)
    saved, has_grown, ends = 0, False, list[tuple[Placed, int]]()
    for placed in order:
        end = max((stop for before, stop in ends if not _in_turn(before, placed)), default=first)
        entry, choice, old = (
            document["tensors"][placed.tensor.name],
            chosen.get(placed.tensor.name),
            _extent(placed),
        )
        start, size = max(old.start - saved, end - _origin(placed)), len(old)
        if choice:
            start, size = round_up(start, _ALIGNMENT), max(choice.size, len(old) if "region" in entry else 0)
            rewrite_tensor(entry, choice.image, choice.arrangement, start, _outer_names(document, entry))
        else:
            start = old.start + round_up(start - old.start, _ALIGNMENT)
            move_tensor(entry, start - old.start)
        if "region" in entry:
            region = placed.tensor.regions[0]
            entry["region"] = {
                "start": region.start + start - old.start,
                "bytes": len(region) + size - len(old),
            }
        ends.append((placed, _origin(placed) + start + size))
        has_grown |= start + size > old.stop
        saved = 0 if layout.parameters or layout.reuses else max(0, old.stop - start - size)
    for later, entry in document["tensors"].items():  # what was only implied may no longer be
        if earlier := [name for reuser, name in layout.reuses if reuser == later]:
            entry.setdefault("reuses", earlier)
    if "buffers" in document and has_grown:
        end = max(stop for _, stop in ends)
        _widen_buffers(document["buffers"], max(layout.buffers.stride, round_up(end - first, _ALIGNMENT)))
    return _tidied(document)


def _outer_names(document: Mapping[str, Any], tensor: Mapping[str, Any]) -> set[str]:
    return {*document.get("parameters", ()), *document.get("let", ()), *tensor.get("let", ())}


def _widen_buffers(buffers: dict[str, Any], stride: int) -> None:
    buffers["stride"] = stride
    if "mask" in buffers:
        buffers["mask"] = f"address ^ (address + {stride})"


def _tidied(document: dict[str, Any]) -> dict[str, Any]:
    """A single access needs no list, and the tensors read best at the end."""
    tensors = document.pop("tensors")
    for tensor in tensors.values():
        tensor.update({role: tensor[role][0] for role in ("write", "read") if len(tensor[role]) == 1})
    return {**document, "tensors": tensors}
