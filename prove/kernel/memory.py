"""The claim of kind `bounds` in global memory: each access stays within what an argument points at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.doubts import Claim, Doubt, Evidence
from ldsproof.prove.kernel.strides import coordinates, in_parameters, index_along
from ldsproof.prove.lift.arithmetic import smaller
from ldsproof.prove.lift.choices import each_path, path_test
from ldsproof.prove.lift.launches import Launches, Region
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.reach import Reach
from ldsproof.prove.lift.records import Touch
from ldsproof.prove.lift.rewrite import all_of, symbols_in
from ldsproof.prove.lift.terms import FALSE, ZERO, Term, call, eq, linear, resize, ult

TOPIC = "global"


def claims(evidence: Evidence, regions: Sequence[Region]) -> list[Claim]:
    name = "every access to global memory stays in its tensor, or is cut off by its descriptor"
    return [Claim("bounds", TOPIC, name, partial(_strays, evidence, regions))]


def _size(reach: Reach) -> Term:
    """A range check cuts an access to whole units."""
    return smaller(False, reach.size, reach.room & -reach.unit) if reach.room else reach.size


def _batch(region: Region, launches: Launches) -> Term:
    """A guess at the first index."""
    count = resize(region.dimensions[0][0], 32)
    return resize(next((axis.number for axis in launches.coordinates if axis.total is count), ZERO), 64)


def _leaves(reach: Reach, region: Region, launches: Launches) -> Term:
    """A tensor has room for whole steps of its first index. Where such a step is a product of parameters, it
    is enough to stay within one, which is easier to show."""
    offset = reach.address - region.start
    if len(region.shape) == 3 and region.is_plain and region.per_byte == 1:
        (count, stride), batch = region.dimensions[0], _batch(region, launches)
        if not in_parameters(stride) and batch.hi:
            return ~ult(batch, count) | _is_outside(offset - batch * stride, _size(reach), stride)
    return _is_outside(offset, _size(reach), region.size)


def _is_outside(offset: Term, length: Term, size: Term) -> Term:
    return ~ult(offset, size) | ult(size, offset + length)


def _enters_gap(reach: Reach, region: Region, launches: Launches) -> Term:
    """Whether a store may touch what lies between a tensor's rows."""
    extents, strides = zip(*region.dimensions, strict=True)
    indices, rest, inner = coordinates(reach.address - region.start, strides, _batch(region, launches))
    element = region.element_bytes
    fits = eq(rest, 0) if reach.size.lo >= element else ult(rest, element - reach.size.lo + 1)
    if reach.size.hi > element:
        end = indices[inner] * element + _size(reach)
        fits &= eq(strides[inner], element) & ~ult(extents[inner] * element, end) & eq(rest, 0)
    return ~all_of([fits, *map(ult, indices, extents)])


def _hints(reach: Reach, loads: bool, regions: Sequence[Region]) -> Iterator[Term]:
    """Conditions that always hold, and have the solver compare each index with its extent."""
    ends = [reach.address, *([reach.address + reach.room] if reach.room and loads else [])]
    indices = dict.fromkeys(
        (index_along((end - r.start) * r.per_byte, stride), extent)
        for end in ends
        for r in regions
        for extent, stride in r.dimensions
    )
    for n, (index, extent) in enumerate(indices):
        if index:
            yield eq(resize(ult(index, extent), 32), call(Symbol("hint", key=(n,))))
        if index and any(region.shape and not region.is_plain for region in regions):  # -1 if no tile is left
            count = resize(resize(index, 32) + 1, 64)
            yield eq(resize(ult(extent, count), 32), call(Symbol("hint", key=(n, 1))))


def _test_in(regions: Sequence[Region], address: Term) -> Term | None:
    """One that chooses among addresses, or by which all threads add one of a few constants to an index."""
    indices = (index_along(address, stride) for region in regions for _, stride in region.dimensions)
    sums = (each.args[0] if each.op in ("div", "shr") else each for each in indices if each and each.varies)
    tests = (part.args[0] for total in sums for part in linear(total)[0] if part.leaves)
    return path_test(address) or next((test for test in tests if not test.varies), None)


def _touches(evidence: Evidence, regions: Sequence[Region]) -> Iterator[Touch]:
    for touch in evidence.all(Touch):
        reach = touch.reach
        terms = reach.address, reach.room or ZERO
        for guard, (address, room) in each_path(touch.guard, terms, partial(_test_in, regions)):
            yield touch._replace(guard=guard, reach=reach._replace(address=address, room=reach.room and room))


def _strays(evidence: Evidence, regions: Sequence[Region]) -> Iterator[Doubt]:
    demands, launches = Demands(evidence), evidence.group.launches
    for guard, at, waves, reach in _touches(evidence, regions):
        loads, threads = "load" in evidence.code.instructions[at].name, evidence.group.among(waves)
        demands.never(
            guard,
            reach.is_other & reach.active,
            at,
            "may have a kind of descriptor that is not modelled",
            threads,
        )
        named = set(symbols_in([reach.address]))
        near = [r for r in regions if (loads or r.is_writable) and named.issuperset(symbols_in([r.start]))]
        outside = (
            _enters_gap(reach, r, launches) if r.element_bytes and not loads else _leaves(reach, r, launches)
            for r in near
        )
        strays = reduce(Term.__and__, outside, reach.has(reach.unit))
        if strays is not FALSE:
            demands.never(
                guard, strays, at, "may leave its tensor", threads, tuple(_hints(reach, loads, near))
            )
    return demands.doubts()
