"""Splits an offset into a tensor's indices. The split is a guess, which whoever uses it must prove."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from ldsproof.prove.kernel.integers import sum_range
from ldsproof.prove.lift.terms import Term, apply, const, ite, linear, resize, weighted


def in_parameters(term: Term) -> tuple[dict[Term, int], int] | None:
    """A term as a weighted sum of parameters, and a constant, if it is one that cannot wrap."""
    if term.op == "const":
        return None if term.varies else ({}, term.lo)
    if term.op == "call":
        return ({term: 1}, 0) if term.value.name == "parameter" else None
    if term.op == "resize" and not term.args[0].hi >> term.width:
        return in_parameters(term.args[0])
    if (
        term.op != "sum"
        or (term.args[-1].op == "const" and term.args[-1].varies)
        or (span := sum_range(term))[0] >> term.width != span[1] >> term.width
    ):
        return None
    weights: dict[Term, int] = {}
    for arg, weight in zip(term.args, term.value, strict=True):
        if (inner := in_parameters(arg)) is None:
            return None
        for symbol, factor in inner[0].items():
            weights[symbol] = weights.get(symbol, 0) + weight * factor
    return weights, _at_zero(term)


def _at_zero(term: Term) -> int:
    if term.op == "sum":
        return sum(_at_zero(arg) * weight for arg, weight in zip(term.args, term.value, strict=True)) % (
            1 << term.width
        )
    return _at_zero(term.args[0]) if term.op == "resize" else term.lo if term.op == "const" else 0


def _is_edge(test: Term, then: Term, otherwise: Term) -> bool:
    """Whether a choice parks a lane or clamps a value at 0, rather than tells which path was taken."""
    if test.varies or then.number or otherwise.number:
        return True
    tested = [linear(arg)[0].keys() for arg in test.args]
    sides = (then, otherwise), (otherwise, then)
    return any(limit.number == 0 and linear(value)[0].keys() in tested for value, limit in sides)


@lru_cache(maxsize=1 << 12)
def _coefficient(term: Term, factor: Term) -> Term:
    """What the factor is multiplied with, in 64 bits, as if nothing wrapped."""
    args = term.args
    if term is factor:
        return const(1, 64)
    match term.op:
        case "sum":
            return weighted(
                [(_coefficient(arg, factor), weight) for arg, weight in zip(args, term.value, strict=True)],
                64,
            )
        case "mul":
            forms = ((in_parameters(one), other) for one, other in (args, args[::-1]))
            parts = [
                (resize(other, 64), form[0][factor]) for form, other in forms if form and factor in form[0]
            ]
            if parts:
                return weighted(parts[:1], 64)
        case "ite":
            then, otherwise = (_coefficient(arg, factor) for arg in args[1:])
            if _is_edge(*args) and not (then.hi and otherwise.hi):
                return then if then.hi else otherwise
            return ite(args[0], then, otherwise)
        case "resize" | "join":
            return _coefficient(args[0], factor)
        case "and" if args[1].number and not args[1].lo & args[1].lo + 1:
            return _coefficient(args[0], factor)
    return const(0, 64)


def index_along(offset: Term, stride: Term) -> Term | None:
    """How many whole strides the offset seems to be, if the stride is made of parameters."""
    form = in_parameters(stride)
    if not form or not form[0]:
        return None
    factor, weight = min(form[0].items(), key=lambda item: item[0].rank)
    return apply("div", _coefficient(offset, factor), weight) if weight > 0 else None


def coordinates(offset: Term, strides: Sequence[Term]) -> tuple[list[Term], Term, int]:
    """An index for each stride, the bytes that are left, and which stride seems to be the least."""
    indices: dict[int, Term] = {}
    for n, stride in sorted(enumerate(strides), key=lambda item: (item[1].op == "const", -item[1].hi)):
        if stride.op == "const":
            indices[n] = apply("div", offset, stride) if stride.hi else const(0, 64)
        else:
            indices[n] = index_along(offset, stride) or const(0, 64)
        offset -= indices[n] * stride
    inner = min(range(len(strides)), key=lambda n: (not strides[n].hi, strides[n].hi))
    still = [n for n, stride in enumerate(strides) if stride.lo and not indices[n].varies]
    if still and all(
        stride.op != "const" for stride in strides
    ):  # on a path that has found its stride to be 1
        more = apply("div", offset, strides[inner := still[-1]].lo)
        indices[inner], offset = indices[inner] + more, offset - more * strides[inner]
    return [indices[n] for n in range(len(strides))], offset, inner
