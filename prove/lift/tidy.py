"""Finds a short name for a pointer that many paths have moved, each in its own way, to the same place.

The guess is what one path gives, as if nothing wrapped. The solver must confirm it for all.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache, reduce
from itertools import islice, product

from ldsproof.prove.lift.arithmetic import wide
from ldsproof.prove.lift.choices import sides_of
from ldsproof.prove.lift.division import has_estimate
from ldsproof.prove.lift.guards import Guard, in_order
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.ranges import centred
from ldsproof.prove.lift.terms import Term, const, eq, resize, weighted

_MOST_PATHS, _MOST_PRODUCTS, _MOST_GUESSES = 64, 64, 8
_Products = dict[tuple[Term, ...], int]


@lru_cache(maxsize=1 << 10)
def _multiplied_out(word: Term) -> _Products:
    found = Counter[tuple[Term, ...]]()
    if word.op == "const":
        found[()] = word.lo
    elif word.op == "sum":
        for part, weight in zip(word.args, word.value, strict=True):
            found.update({factors: own * weight for factors, own in _multiplied_out(part).items()})
    elif word.op == "mul":
        for (left, a), (right, b) in product(*(_multiplied_out(arg).items() for arg in word.args)):
            found[(*in_order(left + right),)] += a * b
    if not found or len(found) > _MOST_PRODUCTS:
        return {(word,): 1}
    return {factors: weight for factors, own in found.items() if (weight := centred(own, 32))}


def _widened(products: _Products, starts: dict[Term, Term]) -> Term:
    parts = [
        (reduce(Term.__mul__, (starts.get(factor) or wide(factor) for factor in factors), const(1, 64)), n)
        for factors, n in products.items()
    ]
    return weighted(parts, 64)


def tidied(group: Workgroup, pair: Term, guard: Guard, at: int) -> Term:
    """`pair` has 64 bits, and is the same in all threads."""
    if has_estimate([pair]) or any(n.op == "div" and n.args[1].op != "const" for n in postorder([pair])):
        return pair  # too hard, until the tile has a name of its own
    paths = [*dict.fromkeys(islice(sides_of(resize(pair, 32)), _MOST_PATHS))]
    starts = {resize(region.start, 32): region.start for region in group.launches.regions}
    forms = [*map(_multiplied_out, paths)] if paths[2:] else []
    fewest = sorted(forms, key=lambda products: sum(map(len, products)))
    earlier = [known] if forms and (known := group.launches.hints.get(at)) else []
    guesses = dict.fromkeys([*earlier, *(_widened(products, starts) for products in fewest)])
    for guess in islice(guesses, _MOST_GUESSES):
        if group.never(*in_order(guard), ~eq(pair - guess, 0)):
            group.launches.hints[at] = guess
            return guess
    return pair
