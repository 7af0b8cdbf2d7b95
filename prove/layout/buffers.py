"""`bounds` and `swap`: every access stays where it belongs, in every buffer. Also the part of
`lowering` that needs no kernel: immediates and descriptor fields fit their encodings."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import combinations, product

from ldsproof.model.expr import ZERO, Index, equal, index, maximum, variable
from ldsproof.model.hardware.targets import (
    OUT_OF_RANGE,
    TDM_EXTENT_LIMIT,
    TDM_PAD_AMOUNTS,
    TDM_PAD_INTERVALS,
)
from ldsproof.model.layout import Access, Box, Buffers, Layout, Write
from ldsproof.model.memory import Memory
from ldsproof.model.placement import address, footprint_bytes
from ldsproof.prove.engine.claims import Always, other
from ldsproof.prove.engine.decide import Obligation, Part, Witness
from ldsproof.prove.layout.agreement import at_given_stride, collision
from ldsproof.prove.layout.subject import Subject
from ldsproof.prove.verdict import Counterexample

IMMEDIATES_FIT = "immediates fit their fields"


def fact(holds: bool, otherwise: str) -> Part:
    """A claim about constants."""
    return Part(Always(index(int(holds))), lambda _: Counterexample(otherwise))


def _span(region: range) -> str:
    return f"bytes {region.start} to {region.stop - 1}"


def _inside(subject: Subject, access: Access, regions: tuple[range, ...]) -> Part:
    start, size = address(access, subject.threads), footprint_bytes(access)
    inside = reduce(
        maximum, ((start >= region.start) & (start + size <= region.stop) for region in regions), ZERO
    )

    def explain(at: Witness) -> Counterexample:
        site, room = subject.site(access, at), " and ".join(map(_span, regions))
        message = f"{site} touches LDS {_span(range(at(start), at(start) + size))}, outside {room}"
        return subject.failure(message, at, site, address=at(start))

    return Part(Always(inside, access.active & subject.given), explain)


def _reachable(subject: Subject, memory: Memory, access: Access, source: Index) -> Part:
    """A global offset is neither negative nor past what a buffer descriptor can cover."""
    offset = at_given_stride(source, memory)

    def explain(at: Witness) -> Counterexample:
        site, stride = subject.site(access, at), memory.given_stride or at(memory.stride)
        message = (
            f"{site} has the global offset {at(offset)} at stride {stride}, outside 0 to {OUT_OF_RANGE - 1}"
        )
        return subject.failure(message, at, site, stride=stride)

    return Part(Always((offset >= 0) & (offset < OUT_OF_RANGE), access.active & subject.given), explain)


def bounds(subject: Subject, room: range) -> Iterator[Obligation]:
    """`room` is where a tensor without regions of its own may lie."""
    tensor, memory = subject.tensor, subject.tensor.memory
    if parts := tuple(
        _inside(subject, access, tensor.regions or (room,)) for access in subject.tensor.lds_accesses
    ):
        yield Obligation("bounds", tensor.name, "every access stays inside its region", parts)
    loads: list[tuple[Access, Index]] = [(w, w.source) for w in tensor.writes if w.source is not None]
    loads += [(read, read.base + read.offset) for read in tensor.reads if read.instruction.path == "global"]
    if memory and loads:
        too_large = (
            f"{tensor.name}: offsets are exact up to stride {memory.stride.hi}, not {memory.given_stride}"
        )
        parts = tuple(_reachable(subject, memory, *load) for load in loads)
        parts += (fact((memory.given_stride or 0) <= memory.stride.hi, too_large),)
        yield Obligation("bounds", tensor.name, "no global offset wraps", parts)


def _region_faults(layout: Layout) -> Iterator[str]:
    target, buffers = layout.target, layout.buffers
    if layout.lds_bytes > target.lds_bytes:
        yield f"{layout.lds_bytes} bytes of LDS are needed; {target.name} has {target.lds_bytes}"
    regions = [
        (tensor.name, n, range(region.start + n * buffers.stride, region.stop + n * buffers.stride))
        for n in range(buffers.count)
        for tensor in layout.tensors
        for region in tensor.regions
        if region
    ]
    for name, n, region in regions:
        if region.start < 0 or region.stop > layout.lds_bytes:
            allocated = f"the {layout.lds_bytes} bytes of LDS that are allocated"
            yield f"{name} in buffer {n} ({_span(region)}) is outside {allocated}"
    for (first, m, a), (second, n, b) in combinations(regions, 2):
        if a.start < b.stop and b.start < a.stop and not layout.may_overlap(first, second):
            yield f"{first} in buffer {m} ({_span(a)}) overlaps {second} in buffer {n} ({_span(b)})"


def _collisions(layout: Layout) -> Iterator[Part]:
    """Without declared regions, the bytes that are written are compared."""
    writes = [(subject, write) for subject in Subject.all_of(layout) for write in subject.tensor.writes]
    if all(subject.tensor.regions for subject, _ in writes):
        return
    pairs = [(a, b, 0) for a, b in combinations(writes, 2) if a[0] is not b[0]]
    pairs += product(writes, writes, range(1, layout.buffers.count))
    for a, b, buffer in pairs:
        if not layout.may_overlap(a[0].tensor.name, b[0].tensor.name):
            yield collision(a, b, buffer * layout.buffers.stride)


def placement(layout: Layout) -> Iterator[Obligation]:
    """All regions of all buffers fit in LDS, apart from each other."""
    fault = next(_region_faults(layout), "")
    parts = (fact(not fault, fault), *_collisions(layout))
    yield Obligation("bounds", None, "regions and buffers are disjoint and fit in LDS", parts)


def _swaps(subject: Subject, access: Access, buffers: Buffers) -> Part:
    """The induction step: a register that is right for one buffer becomes right for the next."""
    buffer = variable("buffer", buffers.count)
    if access.second_offset is None:
        now = access.base + buffer * buffers.stride
        reached = buffers.advance(now, access.base, buffer)
    else:
        now = access.base + access.offset + buffer * (access.second_offset - access.offset)
        reached = access.base + access.second_offset + buffer * (access.offset - access.second_offset)
    first = now.subs({buffer: 0})
    wanted = first + (buffer + 1) % buffers.count * buffers.stride

    def explain(at: Witness) -> Counterexample:
        site = subject.site(access, at)
        message = f"{site} goes from {at(now)} in buffer {at(buffer)} to {at(reached)}, not to {at(wanted)}"
        return subject.failure(message, at, site, address=at(now), expected=at(wanted), found=at(reached))

    return Part(Always(equal(reached, wanted), access.active & subject.given), explain)


def swap(subject: Subject, buffers: Buffers) -> Iterator[Obligation]:
    if buffers.count > 1 and (
        parts := tuple(_swaps(subject, a, buffers) for a in subject.tensor.lds_accesses)
    ):
        yield Obligation("swap", subject.tensor.name, "each swap reaches the next buffer", parts)


def _immediate(subject: Subject, access: Access, offset: Index) -> Part:
    field = access.instruction.offsets
    limit = f"the field holds {field[0]} to {field[-1]}" if len(field) > 1 else "it has no immediate"
    limit += f" in steps of {field.step}" if field.step > 1 else ""

    def explain(at: Witness) -> Counterexample:
        site = subject.site(access, at)
        return subject.failure(f"{site} needs offset:{at(offset)}, but {limit}", at, site, offset=at(offset))

    fits = (offset >= field.start) & (offset < field.stop) & equal(offset % field.step, 0)
    return Part(Always(fits, access.active & subject.given), explain)


def _lane_contiguous(subject: Subject, write: Access) -> Part:
    """A direct load has one M0 for its wave, and the hardware puts the lanes side by side from there."""
    lane, start = subject.threads.lane, address(write, subject.threads)
    rival = {lane: other(lane)}

    def explain(at: Witness) -> Counterexample:
        site, step = subject.site(write, at), write.instruction.lane_bytes
        message = (
            f"{site} is to write LDS byte {at(start)} "
            f"and lane {at(other(lane))} byte {at(start.subs(rival))}, "
            f"but a direct load puts its lanes {step} bytes apart, in order; permute what they load instead"
        )
        return subject.failure(message, at, site, address=at(start))

    both = write.active & write.active.subs(rival) & subject.given
    return Part(Always(equal(write.base, write.base.subs(rival)), both), explain)


def _descriptor(name: str, box: Box) -> Iterator[Part]:
    start = f"{name}: a TDM descriptor cannot hold"
    yield fact(
        max(box.lines, box.line_bytes) < TDM_EXTENT_LIMIT,
        f"{start} {box.lines} lines of {box.line_bytes} bytes",
    )
    yield fact(
        box.line_bytes % 4 == 0,
        f"{start} a line of {box.line_bytes} bytes, which is no whole number of dwords",
    )
    if box.pad_bytes:
        interval = f"{start} a pad interval of {box.pad_interval} bytes, only a power of two from 8 to 1024"
        yield fact(box.pad_interval in TDM_PAD_INTERVALS, interval)
        yield fact(
            box.pad_bytes in TDM_PAD_AMOUNTS,
            f"{start} a pad of {box.pad_bytes} bytes, only 4 to 512 in steps of 4",
        )


def encodings(subject: Subject) -> Iterator[Obligation]:
    parts: list[Part] = []
    for access in subject.tensor.lds_accesses:
        if access.instruction.path in ("read", "store") or (
            isinstance(access, Write) and access.offset_is_immediate
        ):
            offsets = (access.offset, access.second_offset)
            parts += [_immediate(subject, access, o) for o in offsets if o is not None and o is not ZERO]
        if isinstance(access, Write) and access.box:
            parts += _descriptor(subject.tensor.name, access.box)
    if parts:
        yield Obligation("lowering", subject.tensor.name, IMMEDIATES_FIT, tuple(parts))
    for write in subject.tensor.writes:
        if write.instruction.path == "direct" and subject.threads.lane in write.base.variables:
            parts = [_lane_contiguous(subject, write)]
            yield Obligation("lowering", subject.tensor.name, "a direct load is lane-contiguous", (*parts,))
