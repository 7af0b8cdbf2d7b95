"""Kernels choose a workgroup's tile by division, to keep the cache warm. If that takes each tile once, the
tile's row and column can stand for the workgroup's number, and no other proof meets the division."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import gcd

from ldsproof.prove.kernel.doubts import Evidence
from ldsproof.prove.kernel.matrices import Matrix
from ldsproof.prove.kernel.oracle import Oracle
from ldsproof.prove.kernel.origins import Unfollowed
from ldsproof.prove.kernel.shares import share_of
from ldsproof.prove.lift.arithmetic import wide
from ldsproof.prove.lift.launches import Coordinate, Launches, Workgroup
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.records import Touch
from ldsproof.prove.lift.rewrite import all_of, substituted, symbols_in
from ldsproof.prove.lift.terms import ZERO, Term, apply, call, const, eq, linear, resize, ult, weighted


def by_tiles(evidence: Evidence) -> Launches | None:
    """The same launches with coordinates that are closer to the tile's. None unless that is needed, and
    proved. A kernel may take several such steps."""
    result = next((region for region in evidence.group.launches.regions if region.role == "D"), None)
    addresses = (touch.reach.address for touch in evidence.all(Touch))
    if not result or not (address := next((each for each in addresses if result.is_named_in(each)), None)):
        return None
    try:
        if (split := _split(evidence, address)) or not result.is_plain:
            return split
        return _permuted(
            evidence, Matrix(evidence.group, result, share_of(evidence.group, result).batch), address
        )
    except Unfollowed:
        return None


def _fresh(launches: Launches, n: int, total: Term) -> Coordinate:
    return Coordinate(call(Symbol("tile", key=(len(launches.aliases), n), hi=max(total.hi, 1) - 1)), total)


def _with(
    launches: Launches, old: list[Coordinate], new: list[Coordinate], names: dict[Term, Term]
) -> Launches:
    others = (each for each in launches.coordinates if each not in old)
    return replace(launches, tiles=(*new, *others), aliases={**launches.aliases, **names})


def _factors(term: Term) -> list[Term]:
    if term.op == "mul":
        return [factor for arg in term.args for factor in _factors(arg)]
    is_multiple = term.op == "sum" and len(term.args) == 1
    return [const(term.value[0]), *_factors(term.args[0])] if is_multiple else [term]


def _halves(total: Term) -> Iterator[tuple[Term, Term]]:
    factors = _factors(total)
    for size in range(1, len(factors)):
        for chosen in combinations(range(len(factors)), size):
            first, second = (
                reduce(Term.__mul__, (f for n, f in enumerate(factors) if (n in chosen) == side))
                for side in (True, False)
            )
            yield first, second


def _split(evidence: Evidence, address: Term) -> Launches | None:
    """A number below a * b is a remainder and a quotient by a."""
    launches, never = evidence.group.launches, evidence.oracle.rules_out
    wholes = {each.number: each for each in launches.coordinates}
    for node in postorder([address]):
        if node.op == "div" and (whole := wholes.get(node.args[0])):
            for size, count in _halves(whole.total):
                by = node.args[1]
                if never([~eq(by, size)]) and never([~eq(wide(size) * wide(count), wide(whole.total))]):
                    rest, quotient = _fresh(launches, 0, size), _fresh(launches, 1, count)
                    rests = apply("rem", whole.number, by), whole.number - quotient.number * by
                    names = {node: quotient.number, **dict.fromkeys(rests, rest.number)}
                    return _with(launches, [whole], [rest, quotient], names)
    return None


def _permuted(evidence: Evidence, result: Matrix, address: Term) -> Launches | None:
    launches, numbers, tiles, names = evidence.group.launches, [], [], dict[Term, Term]()
    for n, ((origin, table), extent) in enumerate(zip(result.place_of(address), result.extents, strict=True)):
        size = gcd(*linear(origin)[0].values()) or 1
        numbers.append(
            weighted([(part, weight // size) for part, weight in linear(origin)[0].items()], 32)
            + int(table.min()) // size
        )
        kept = next((each for each in launches.coordinates if each.number is numbers[n]), None)
        tiles.append(kept or _fresh(launches, n, resize(apply("div", extent + size - 1, size), 32)))
        names |= {numbers[n]: tiles[n].number, numbers[n] * size: tiles[n].number * size}
    if {*numbers} <= {ZERO, *(each.number for each in launches.coordinates)}:
        return None
    for number, tile in zip(numbers, tiles, strict=True):  # one may be worked out from the other
        names |= {substituted(term, {number: tile.number}): name for term, name in names.items()}
    named = symbols_in(numbers)
    used = [each for each in launches.coordinates if each.number in named]
    fixed = (s for s in named if s.value.name in ("parameter", "by_zero"))
    if used and {*named} == {*fixed, *(each.number for each in used)}:
        if _is_one_to_one(evidence, used, numbers, tiles):
            return _with(launches, used, tiles, names)
        return _first_step(evidence, used, numbers)
    return None


def _first_step(evidence: Evidence, used: list[Coordinate], numbers: list[Term]) -> Launches | None:
    """Where a coordinate bears on the tile only through one choice, that may be a permutation by itself."""
    launches = evidence.group.launches
    choices = [node for node in postorder(numbers) if node.op == "ite" and node.width == 32]
    for n, old in enumerate(used):
        new = _fresh(launches, n, old.total)
        for node in choices:
            if old.number not in symbols_in([substituted(number, {node: new.number}) for number in numbers]):
                tiles = [new if each is old else each for each in used]
                inner = [node if each is old else each.number for each in used]
                if _is_one_to_one(evidence, used, inner, tiles):
                    return _with(launches, used, tiles, {node: new.number})
                break
    return None


def _is_one_to_one(
    evidence: Evidence, used: list[Coordinate], numbers: list[Term], tiles: list[Coordinate]
) -> bool:
    """As many workgroups as tiles, each with a tile, and no two with the same."""
    twins = {each.number: call(each.number.value._replace(name="twin")) for each in used}
    counts = [reduce(Term.__mul__, (resize(each.total, 64) for each in side)) for side in (used, tiles)]
    clash = [
        ~all_of(eq(*pair) for pair in twins.items()),
        *(eq(number, substituted(number, twins)) for number in numbers),
    ]
    strays = [[~ult(number, tile.total)] for number, tile in zip(numbers, tiles, strict=True)]
    if len(used) > 2:  # their product might wrap
        return False
    launches = evidence.group.launches
    facts = (*launches.facts, *(ult(twins[each.number], each.total) for each in used))
    oracle = Oracle(
        Workgroup(evidence.group.program, replace(launches, facts=facts)), {}, evidence.oracle.budget
    )
    return next(oracle.staying([[~eq(*counts)], *strays, clash]), None) is None
