"""A guard is a set of conditions that all hold on a path. They are the same for all threads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ldsproof.prove.lift.rewrite import all_of
from ldsproof.prove.lift.terms import FALSE, TRUE, Term, apply, ite, linear

Guard = frozenset[Term]
_MAX_DEPTH = 12


@lru_cache(maxsize=1 << 8)
def _equalities(guard: Guard) -> dict[Term, Term]:
    return {
        literal.args[0]: literal.args[1]
        for literal in guard
        if literal.op == "eq" and literal.args[1].op == "const"
    }


def _with_numbers(comparison: Term, known: dict[Term, Term]) -> Term:
    sides = [linear(arg) for arg in comparison.args]
    if not all(part in known for parts, _ in sides for part in parts):
        return comparison
    a, b = (
        sum((known[part] * weight for part, weight in parts.items()), constant) for parts, constant in sides
    )
    return apply(comparison.op, a, b)


@lru_cache(maxsize=1 << 14)
def simplified(term: Term, guard: Guard, depth: int = _MAX_DEPTH) -> Term:
    """Without the choices that the guard settles."""
    if term.op == "const":
        return term
    if term.width == 1 and (term in guard or ~term in guard):
        return TRUE if term in guard else FALSE
    if term.op in ("eq", "ult") and (known := _equalities(guard)):
        return _with_numbers(term, known)
    if term.op != "ite" or not depth:
        return term
    condition = simplified(term.args[0], guard, depth // 2)
    if condition.number is not None:
        return simplified(term.args[2 - condition.lo], guard, depth)
    depth = depth if term.leaves else depth // 2
    return ite(condition, simplified(term.args[1], guard, depth), simplified(term.args[2], guard, depth))


def reachable(choice: Term, when: Term) -> Term:
    """A choice among constants, without those that it cannot make under a condition."""
    if choice.leaves < 2 or choice.width == 1:
        return choice
    test, sides = choice.args[0], choice.args[1:]
    conditions = when & test, when & ~test
    if FALSE in conditions:
        return reachable(sides[conditions[0] is FALSE], when)
    return ite(test, *map(reachable, sides, conditions))


def _conjuncts(condition: Term) -> Iterator[Term]:
    if condition is TRUE:
        return
    if condition.op != "ite" or FALSE not in condition.args[1:]:
        yield from _implied_atoms(condition)
        return
    test, then, otherwise = condition.args
    if otherwise is FALSE:
        yield from (*_conjuncts(test), *_conjuncts(then))
        return
    if test.op == "ite" and test.args[1] is TRUE:  # neither of two
        yield from (*_conjuncts(~test.args[0]), *_conjuncts(~test.args[2]))
    else:
        yield ~test
    yield from _conjuncts(otherwise)


def _implied_atoms(condition: Term) -> Iterator[Term]:
    """A decision diagram may fix an atom that is not at its top."""
    for atom in sorted(condition.atoms or (), key=lambda atom: atom.rank):
        for literal in (atom, ~atom):
            if condition & ~literal is FALSE:
                yield literal
                yield from _conjuncts(simplified(condition, frozenset([literal])))
                return
    yield condition


def assuming(guard: Guard, condition: Term) -> Guard | None:
    """The guard with a further condition; None if the two plainly contradict each other."""
    condition = simplified(condition, guard)
    if condition.number is not None:
        return guard if condition is TRUE else None
    added = frozenset(_conjuncts(condition))
    result: Guard | None = guard | added
    for old in sorted((old for old in guard if old.op == "ite" and old.args[1:] != (FALSE, TRUE)), key=_rank):
        if result and (new := simplified(old, added)) is not old:
            result = assuming(result - {old}, new)
    return result


def _rank(term: Term) -> int:
    return term.rank


def in_order(conditions: Iterable[Term]) -> list[Term]:
    return sorted(conditions, key=_rank)


def either(first: Guard, second: Guard, flag: Term | None = None) -> tuple[Guard, Term]:
    """The guard of two paths together, and a condition that tells the first from the second.
    The paths have parted at some branch, so their guards exclude each other. Where a guard may have
    lost conditions, that is not relied on, and a new `flag` serves in want of anything better."""
    mine, theirs = first - second, second - first
    selector = min((literal for literal in mine if ~literal in theirs), key=_rank, default=None)
    if flag and not selector:
        return first & second, flag
    selector = selector or (all_of(mine) if len(mine) <= len(theirs) else ~all_of(theirs))
    joint = ite(selector, all_of(mine - {selector}), all_of(theirs - {~selector}))
    return (first & second).union(_conjuncts(joint)), selector
