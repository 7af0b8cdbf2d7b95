"""The claim of kind `bounds` in global memory: each access stays within what an argument points at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import product

from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.doubts import Claim, Doubt, Evidence
from ldsproof.prove.kernel.strides import coordinates, in_parameters, index_along
from ldsproof.prove.lift.arithmetic import smaller, wide
from ldsproof.prove.lift.choices import each_path, path_test
from ldsproof.prove.lift.launches import Launches, Region
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.reach import Reach
from ldsproof.prove.lift.records import Touch
from ldsproof.prove.lift.rewrite import all_of, substituted
from ldsproof.prove.lift.terms import FALSE, TRUE, ZERO, Term, call, eq, linear, resize, ult

TOPIC = "global"


def claims(evidence: Evidence, regions: Sequence[Region]) -> list[Claim]:
    name = "every access to global memory stays in its tensor, or is cut off by its descriptor"
    return [Claim("bounds", TOPIC, name, partial(_strays, evidence, regions))]


def _size(reach: Reach) -> Term:
    """A range check cuts an access to whole units."""
    return smaller(False, reach.size, reach.room & -reach.unit) if reach.room else reach.size


def _dense_batch(region: Region, launches: Launches) -> Term | None:
    """The coordinate that seems to count its matrices, if their distance is a product of parameters."""
    if len(region.shape) < 3 or not region.is_plain or region.per_byte > 1:
        return None
    count, stride = region.dimensions[0]
    axes = (axis.number for axis in launches.coordinates if axis.total is resize(count, 32))
    return None if in_parameters(stride) else next(axes, None)


def _strays_from(reach: Reach, region: Region, launches: Launches, loads: bool) -> tuple[Term, list[Term]]:
    """When an access strays, and hints. Within a dense batch it is enough, and easier, to show that it does
    what it would in the first matrix, so many strides on. The tensor has room for whole strides."""
    elsewhere = FALSE
    if batch := _dense_batch(region, launches):
        (count, stride), first = region.dimensions[0], substituted(reach.address, {batch: ZERO})
        elsewhere = ~ult(wide(batch), count) | ~eq(reach.address - first - wide(batch) * stride, 0)
        reach = reach._replace(address=first)
        region = region._replace(size=stride, dimensions=region.dimensions[1:])
    fault = _enters_gap(reach, region) if region.element_bytes and not loads else _leaves(reach, region)
    return elsewhere | fault, [*_hints(reach, loads, region)]


def _leaves(reach: Reach, region: Region) -> Term:
    offset = reach.address - region.start
    return ~ult(offset, region.size) | ult(region.size, offset + _size(reach))


def _enters_gap(reach: Reach, region: Region) -> Term:
    """Whether a store may touch what lies between a tensor's rows."""
    extents, strides = zip(*region.dimensions, strict=True)
    indices, rest, inner = coordinates(reach.address - region.start, strides)
    element = region.element_bytes
    fits = eq(rest, 0) if reach.size.lo >= element else ult(rest, element - reach.size.lo + 1)
    if reach.size.hi > element:
        end = indices[inner] * element + _size(reach)
        fits &= eq(strides[inner], element) & ~ult(extents[inner] * element, end) & eq(rest, 0)
    return ~all_of([fits, *map(ult, indices, extents)])


def _hints(reach: Reach, loads: bool, region: Region) -> Iterator[Term]:
    """Comparisons of each index with its extent, which the solver does well to look at."""
    ends = [reach.address, *([reach.address + reach.room] if reach.room and loads else [])]
    for end, (extent, stride) in product(ends, region.dimensions):
        if index := index_along((end - region.start) * region.per_byte, stride):
            yield ult(index, extent)
            if region.shape and not region.is_plain:  # the index is -1 if no tile is left
                yield ult(extent, resize(resize(index, 32) + 1, 64))


def _named(tests: Iterable[Term]) -> tuple[Term, ...]:
    """Conditions that always hold: each gives a test a new name."""
    return tuple(
        eq(resize(test, 32), call(Symbol("hint", key=(n,)))) for n, test in enumerate(dict.fromkeys(tests))
    )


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
        ins, threads = evidence.code.instructions[at], evidence.group.among(waves)
        loads = "load" in ins.name
        acts = TRUE if ins.unit == "tensor" else reach.active  # where TDM reads nothing, it fills with zeros
        demands.never(
            guard, reach.is_other & acts, at, "may have a kind of descriptor that is not modelled", threads
        )
        near = [r for r in regions if (loads or r.is_writable) and r.is_named_in(reach.address)]
        ways = [_strays_from(reach, region, launches, loads) for region in near]
        strays = reduce(Term.__and__, (fault for fault, _ in ways), reach.has(reach.unit))
        hints = _named(hint for _, hints in ways for hint in hints)
        demands.never(guard, strays, at, "may leave its tensor", threads, hints)
    return demands.doubts()
