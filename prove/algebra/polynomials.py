"""Polynomials over the integers, and conditions on them. A coefficient may differ from thread to thread.

| kind of Atom | args            | meaning                                             |
|--------------|-----------------|-----------------------------------------------------|
| free         | any key         | a number of which only the range is known           |
| below        | any key, P, Q   | a number from 0 to the lesser of P and Q            |
| floor        | P, c            | P // c                                              |
| quotient     | P, Q            | P // Q where Q is positive                          |
| choice       | test, P, Q      | P if the test holds, and else Q                     |
| within       | P               | P, which is known to lie in the atom's range        |
| ge, eq       | P               | the tests P >= 0 and P == 0                         |
| if           | three tests     | the second if the first holds, and else the third   |
| flag         | any key         | a test of which nothing is known                    |
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import count, repeat
from math import gcd
from typing import Any, TypeAlias
from weakref import WeakValueDictionary
from zlib import crc32

_SERIALS = count()
_MADE: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class Column:
    """A number for each thread. Equal columns are one object, as are equal atoms and polynomials."""

    def __init__(self, values: tuple[int, ...]) -> None:
        self.values, self.lo, self.hi, self.gcd = values, min(values), max(values), gcd(*values)


Coefficient: TypeAlias = "int | Column"


def _once(key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
    if (found := _MADE.get(key)) is None:
        found = _MADE[key] = make()
    return found


def column(values: Iterable[int]) -> Coefficient:
    found: Column = _once(("column", known := tuple(values)), lambda: Column(known))
    return found.lo if found.lo == found.hi else found


def combined(function: Callable[[int, int], int], a: Coefficient, b: Coefficient) -> Coefficient:
    return function(a, b) if isinstance(a, int) and isinstance(b, int) else _by_thread(function, a, b)


@lru_cache(maxsize=1 << 14)
def _by_thread(function: Callable[[int, int], int], a: Coefficient, b: Coefficient) -> Coefficient:
    return column(map(function, *(repeat(c) if isinstance(c, int) else c.values for c in (a, b))))


def divisor(coefficient: Coefficient) -> int:
    return abs(coefficient) if isinstance(coefficient, int) else coefficient.gcd


def _rank(part: Any) -> int:
    """Orders atoms in the same way in every run, whatever their columns hold."""
    return part if isinstance(part, int) else getattr(part, "rank", 0)


class Atom:
    def __init__(self, kind: str, args: tuple[Any, ...], lo: int, hi: int, varies: bool) -> None:
        self.kind, self.args, self.lo, self.hi = kind, args, lo, hi
        self.rank = hash((crc32(kind.encode()), *map(_rank, args)))
        self.order = self.rank, next(_SERIALS)
        self.parts = [arg for arg in args if isinstance(arg, Atom | Poly)]
        self.varies: bool = varies or any(part.varies for part in self.parts)

    @cached_property
    def unknowns(self) -> frozenset[Atom]:
        own = [self] if self.kind in ("free", "flag") and self.lo < self.hi else []
        return frozenset(own).union(*(part.unknowns for part in self.parts))

    @cached_property
    def has_products(self) -> bool:
        return self.kind == "quotient" or any(part.has_products for part in self.parts)


def atom(kind: str, *args: Any, lo: int = 0, hi: int = 1, varies: bool = False) -> Atom:
    made: Atom = _once((kind, args, lo, hi), lambda: Atom(kind, args, lo, hi, varies))
    return made


Monomial: TypeAlias = tuple[Atom, ...]
_ORDER = operator.attrgetter("order")


def product(a: Monomial, b: Monomial) -> Monomial:
    return tuple(sorted(a + b, key=_ORDER)) if a and b else a or b


def span(factors: Iterable[Atom | Coefficient]) -> tuple[int, int]:
    """The least and the greatest product."""
    lo = hi = 1
    for factor in factors:
        ends = (factor,) if isinstance(factor, int) else (factor.lo, factor.hi)
        corners = [a * b for a in (lo, hi) for b in ends]
        lo, hi = min(corners), max(corners)
    return lo, hi


class Poly:
    def __init__(self, terms: dict[Monomial, Coefficient]) -> None:
        self.terms, self.constant = terms, terms.get((), 0)
        spans = [span((coefficient, *monomial)) for monomial, coefficient in terms.items()]
        self.lo, self.hi = sum(lo for lo, _ in spans), sum(hi for _, hi in spans)

    @cached_property
    def rank(self) -> int:
        return hash(frozenset((_rank(c), *map(_rank, monomial)) for monomial, c in self.terms.items()))

    @cached_property
    def atoms(self) -> list[Atom]:
        return sorted({factor for monomial in self.terms for factor in monomial}, key=_ORDER)

    @cached_property
    def varies(self) -> bool:
        return any(isinstance(c, Column) for c in self.terms.values()) or any(a.varies for a in self.atoms)

    @cached_property
    def unknowns(self) -> frozenset[Atom]:
        return frozenset[Atom]().union(*(factor.unknowns for factor in self.atoms))

    @cached_property
    def has_products(self) -> bool:
        return any(len(m) + isinstance(c, Column) > 1 for m, c in self.terms.items()) or any(
            factor.has_products for factor in self.atoms
        )

    @property
    def content(self) -> int:
        """What divides all coefficients but the constant."""
        return gcd(*(divisor(coefficient) for monomial, coefficient in self.terms.items() if monomial))

    def __add__(self, other: Poly | int) -> Poly:
        return poly([*self.terms.items(), *as_poly(other).terms.items()])

    def __sub__(self, other: Poly | int) -> Poly:
        return self + other * -1

    def __mul__(self, other: Poly | int) -> Poly:
        return _product(self, as_poly(other))

    def mapped(self, function: Callable[[int, int], int], number: int) -> Poly:
        return poly((monomial, combined(function, c, number)) for monomial, c in self.terms.items())

    def cofactor(self, factor: Atom) -> Poly:
        """What the atom is multiplied with."""
        return poly(
            (without(monomial, factor), c) for monomial, c in self.terms.items() if factor in monomial
        )

    def replaced(self, factor: Atom, value: Poly) -> Poly:
        if factor not in self.atoms:
            return self
        rest = poly((monomial, c) for monomial, c in self.terms.items() if factor not in monomial)
        return rest + self.cofactor(factor).replaced(factor, value) * value


YES, NO = atom("flag", True, lo=1), atom("flag", False, hi=0)


def without(monomial: Monomial, factor: Atom) -> Monomial:
    at = monomial.index(factor)
    return monomial[:at] + monomial[at + 1 :]


def poly(pairs: Iterable[tuple[Monomial, Coefficient]]) -> Poly:
    sums: dict[Monomial, Coefficient] = {}
    for monomial, coefficient in pairs:
        sums[monomial] = (
            combined(operator.add, sums[monomial], coefficient) if monomial in sums else coefficient
        )
    terms = {monomial: coefficient for monomial, coefficient in sums.items() if coefficient != 0}
    made: Poly = _once(("poly", frozenset(terms.items())), lambda: Poly(terms))
    return made


def as_poly(value: Poly | Atom | Coefficient) -> Poly:
    if isinstance(value, Poly):
        return value
    if isinstance(value, Atom):
        return poly([((), value.lo) if value.lo == value.hi else ((value,), 1)])
    return poly([((), value)])


@lru_cache(maxsize=1 << 14)
def _product(a: Poly, b: Poly) -> Poly:
    def pairs() -> Iterator[tuple[Monomial, Coefficient]]:
        for left, first in a.terms.items():
            for right, second in b.terms.items():
                yield product(left, right), first if second == 1 else combined(operator.mul, first, second)

    return poly(pairs())
