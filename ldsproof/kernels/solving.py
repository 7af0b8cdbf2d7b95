"""Has Z3 find a launch that meets some conditions, and makes it small enough to replay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ldsproof.kernels.breeding import ZERO_ON_THE_EMULATOR
from ldsproof.kernels.family import Family, Values
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.kernel.encoding import is_hard
from ldsproof.prove.kernel.oracle import Conditions, Oracle
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.terms import Term, const, eq, ult

_COSTLY_FIRST = ("turn", "parameter", "argument", "memory", "workgroup", "tile", "grid")
_SPELLED_TURNS = 8
_MODEST = {"turn": 2, "workgroup": 0, "tile": 0, "grid": 1, "parameter": 64, "argument": 256, "memory": 256}
_STEPS = (0, 2, 16, 1 << 8, 1 << 12, 1 << 16, 1 << 24)
_MOST_QUERIES = 40


def smallest_solution(oracle: Oracle, family: Family, conditions: Conditions, roughly: bool) -> Values | None:
    known = oracle.completed(conditions, family.unknowns())
    symbols = [s for s in symbols_in([*known, *family.unknowns()]) if not s.varies]
    loads = [s for s in symbols if s.value.name == "memory" and [arg.width for arg in s.args] == [64]]
    wanted = [*(s for s in symbols if not s.args), *loads, *(load.args[0] for load in loads)]
    pinned, _ = family.pointers(symbols)
    sized = [
        s
        for name in _COSTLY_FIRST
        for s in wanted
        if s.op == "call" and s.value.name == name and s not in pinned
    ]
    usual = [*conditions, *_as_on_the_emulator(oracle, symbols)]
    pointers = [eq(symbol, pointer >> 32 * half) for symbol, (pointer, half) in pinned.items()]
    modest = [_at_most(symbol, _MODEST[symbol.value.name]) for symbol in sized]

    def solve(needs: list[Term]) -> Values | None:
        found = oracle.example(needs, wanted, roughly)
        return None if found is None else dict(zip(wanted, found, strict=True))

    values, left = None, _MOST_QUERIES // (4 if is_hard(known) and not roughly else 1)
    with suppress(Undecided):
        if (values := solve([*usual, *pointers, *modest])) is not None:
            return values
        needs = [*usual, *pointers]
        if (values := solve(needs)) is None and (not pointers or (values := solve(needs := usual)) is None):
            return None
        for symbol in sized:
            for most in (step for step in _STEPS if symbol.lo <= step < values[symbol]):
                if (left := left - 1) > 0 and (
                    smaller := solve([*needs, _at_most(symbol, most)])
                ) is not None:
                    values = smaller
                    break
            needs.append(_at_most(symbol, values[symbol]))
    return values


def _at_most(symbol: Term, most: int) -> Term:
    return ~ult(const(max(most, symbol.lo), symbol.width), symbol)


def _as_on_the_emulator(oracle: Oracle, symbols: Sequence[Term]) -> Iterator[Term]:
    for symbol in symbols:
        if symbol.value.name in ZERO_ON_THE_EMULATOR:
            yield eq(symbol, 0)
        elif symbol in oracle.continued:
            yield from (oracle.went_on(symbol, symbol, const(n, 64)) for n in range(_SPELLED_TURNS))
