"""Term: what a register holds, for every launch at once, with the hardware's wrap-around.

Building a term folds what is known. With `thread` the table of thread ids and `n` an argument:

    (thread ^ 128) << 2            a table again
    (256 * n + thread) & 255       the table `thread`
    (n + 64) - n                   the constant 64
    (p & q) | (p & ~q)             p, since small conditions are ordered decision diagrams
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np

from ldsproof.model.rounding import ceil_div
from ldsproof.prove.lift.nodes import BY_LANE, Node, Symbol, intern, packed
from ldsproof.prove.lift.ranges import alignment, centred

Operand: TypeAlias = "Term | int"

# What each operation does to numbers and to arrays of them, before the result is cut to its width.
FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "div": operator.floordiv,
    "rem": operator.mod,
    "ult": operator.lt,
    "eq": operator.eq,
    "join": lambda low, high: low | high << 32,
}
_MAX_ATOMS = 7  # a condition on more is left as it is written
_MAX_PAIRS = 16  # of constants, when an operation is carried into two choices


class Term(Node):
    __slots__ = ()
    args: tuple[Term, ...]

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply("add", self, other * -1)

    def __mul__(self, other: Operand) -> Term:
        return apply("mul", self, other)

    def __and__(self, other: Operand) -> Term:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Term:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Term:
        return apply("xor", self, other)

    def __lshift__(self, other: Operand) -> Term:
        return apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Term:
        return apply("shr", self, other)

    def __invert__(self) -> Term:
        return apply("xor", self, -1)


def const(value: Any, width: int = 32) -> Term:
    """A number, or an array of them by [wave, lane]."""
    if isinstance(value, np.ndarray):
        return _table(value.astype(np.uint64).tobytes(), value.shape, width)
    return _number(int(value), width)


@lru_cache(maxsize=1 << 12)
def _number(value: int, width: int) -> Term:
    return intern(Term, "const", width, (), value & (1 << width) - 1)


@lru_cache(maxsize=1 << 14)
def _table(raw: bytes, shape: tuple[int, ...], width: int) -> Term:
    return intern(Term, "const", width, (), packed(np.frombuffer(raw, np.uint64).reshape(shape), width))


TRUE, FALSE, ZERO = const(1, 1), const(0, 1), const(0)


def call(symbol: Symbol, *args: Term, width: int = 32) -> Term:
    return intern(Term, "call", width, args, symbol)


def ult(a: Term, b: Operand) -> Term:
    return apply("ult", a, b)


def eq(a: Term, b: Operand) -> Term:
    return apply("eq", a, b)


def join(low: Term, high: Term) -> Term:
    return apply("join", low, high)


@lru_cache(maxsize=1 << 16)
def apply(op: str, a: Term, other: Operand) -> Term:
    b = other if isinstance(other, Term) else const(other, a.width)
    width = 1 if op in ("ult", "eq") else 64 if op == "join" else a.width
    if a.op == b.op == "const":
        return const(FOLDS[op](a.data, b.data), width)
    if a.width == 1:
        return _logic(op, a, b)
    if 0 < a.leaves * b.leaves <= (_MAX_PAIRS if a.op == b.op else 2 * _MAX_PAIRS):
        if a.op == "ite":
            condition = a.args[0]
            return ite(condition, *(apply(op, a.args[n], _branch(b, condition, n)) for n in (1, 2)))
        return ite(b.args[0], apply(op, a, b.args[1]), apply(op, a, b.args[2]))
    if op in ("mul", "and", "or", "xor", "eq") and (a.op == "const", a.rank) > (b.op == "const", b.rank):
        a, b = b, a
    return _RULES[op](a, b) or intern(Term, op, width, (a, b))


def linear(term: Term) -> tuple[dict[Term, int], Term]:
    """The weight of each part of a sum, and its constant."""
    if term.op == "const":
        return {}, term
    parts = dict(zip(term.args, term.value, strict=True)) if term.op == "sum" else {term: 1}
    if term.op == "sum" and term.args[-1].op == "const":
        del parts[term.args[-1]]
        return parts, term.args[-1]
    return parts, const(0, term.width)


def weighted(pairs: Iterable[tuple[Term, int]], width: int) -> Term:
    """The sum of terms times weights, with like terms collected."""
    weights: dict[Term, int] = {}
    constant = const(0, width)
    for term, weight in pairs:
        parts, offset = linear(term)
        if offset.hi:
            constant += offset * weight
        for part, inner in parts.items():
            weights[part] = centred(weights.get(part, 0) + weight * inner, width)
    for part, weight in [pair for pair in weights.items() if pair[0].op == "div" and pair[1]]:
        if rest := _with_remainder(part, weight, weights):
            others = [(other, factor) for other, factor in weights.items() if other is not part]
            return weighted([*others, (constant, 1), *rest], width)
    kept = sorted(((part, weight) for part, weight in weights.items() if weight), key=lambda p: p[0].rank)
    if len(kept) == 1 and kept[0][0].leaves:
        return kept[0][0] * kept[0][1] + constant
    kept += [(constant, 1)] if constant.hi or not kept else []
    if len(kept) == 1 and kept[0][1] == 1:
        return kept[0][0]
    parts_in_order, in_order = zip(*kept, strict=True)
    return intern(Term, "sum", width, parts_in_order, in_order)


def _with_remainder(quotient: Term, weight: int, weights: dict[Term, int]) -> list[tuple[Term, int]] | None:
    """What stands for a weighted quotient, if the sum holds x - d * (x / d)."""
    dividend, divisor = quotient.args
    if divisor.number is None or weight % divisor.lo:
        return None
    factor = weight // divisor.lo
    if any(
        centred(weights.get(part, 0) + factor * own, quotient.width)
        for part, own in linear(dividend)[0].items()
    ):
        return None
    return [(dividend, factor), (apply("rem", dividend, divisor), -factor)]


def _by_reciprocal(product: Term, shift: int) -> Term | None:
    """Compilers divide by a constant by multiplying with its reciprocal, rounded up."""
    if product.op == "resize" and product.args[0].op == "shr" and (more := product.args[0].args[1].number):
        inner = product.args[0]
        quotient = None if inner.hi >> product.width else _by_reciprocal(inner.args[0], shift + more)
        return quotient and resize(quotient, product.width)
    if product.op != "sum" or len(product.args) > 1 or product.value[0] < 2:
        return None
    [value], [factor] = product.args, product.value
    divisor = ceil_div(1 << shift, factor)
    if (
        divisor < 3
        or value.hi * factor >> product.width
        or (divisor * factor - (1 << shift)) * value.hi >> shift
    ):
        return None
    narrow = value.args[0] if value.op == "resize" and value.args[0].width < value.width else value
    return None if divisor >> narrow.width else resize(apply("div", narrow, divisor), product.width)


def _mask_logic(op: str, a: Term, b: Term) -> Term | None:
    if "ballot" not in (a.op, b.op):
        return None
    return ballot(apply(op, lane_bit(a), lane_bit(b)), a.width)


def fields_of(term: Term) -> list[Term]:
    """The parts of a sum if no two have a bit in common, so that nothing is carried; otherwise none."""
    if term.op != "sum" or len(term.args) < 2:
        return []
    parts = [arg * weight for arg, weight in zip(term.args, term.value, strict=True)]
    ones = [part.ones for part in parts]
    return parts if sum(ones) == reduce(operator.or_, ones) else []


def _on_fields(op: str, a: Term, b: Term) -> Term | None:
    """The fields that a constant has no bit in are set aside."""
    fields = fields_of(a) if b.op == "const" else []
    apart = [
        (field, 1) for field in fields if (op == "and" or field.op != "const") and not field.ones & b.ones
    ]
    if not apart and op != "and" and b.op == "const":  # so are the parts that lie above it
        apart = [(p, w) for p, w in linear(a)[0].items() if alignment(w) * alignment(p.ones) > b.ones]
    if not apart:
        return _mask_logic(op, a, b)
    aside = weighted(apart, a.width)
    return apply(op, a - aside, b) + (0 if op == "and" else aside)


def _and(a: Term, b: Term) -> Term | None:
    if a is b or (b.op == "const" and not a.ones & ~int(np.bitwise_and.reduce(np.uint64(b.data), axis=None))):
        return a
    if a.op == "sum":  # a part that lies above the mask cannot reach it
        parts, constant = linear(a)
        low = {p: w for p, w in parts.items() if alignment(w) * alignment(p.ones) <= b.ones}
        if len(low) < len(parts):
            return weighted([*low.items(), (constant, 1)], a.width) & b
    if a.op == "and" and a.args[1].op == b.op == "const":
        return a.args[0] & (a.args[1] & b)
    if a.op in ("xor", "or") and a.args[1].op == b.op == "const" and (kept := a.args[0] & b).op == "const":
        return apply(a.op, kept, a.args[1] & b)
    return _on_fields("and", a, b)


def _or(a: Term, b: Term) -> Term | None:
    if a is b or not a.ones & b.ones:
        return a if a is b else a + b
    return b if b.number is not None and not a.ones & ~b.lo else _on_fields("or", a, b)


def _xor(a: Term, b: Term) -> Term | None:
    if a is b or not a.ones & b.ones:
        return const(0, a.width) if a is b else a + b
    for pair, other in ((a, b), (b, a)):
        if pair.op == "xor" and other in pair.args:
            return pair.args[pair.args[0] is other]
    if a.op == "xor" and a.args[1].op == b.op == "const":
        return a.args[0] ^ (a.args[1] ^ b)
    return _on_fields("xor", a, b)


def _shr(a: Term, b: Term) -> Term | None:
    if b.number is None or not b.hi:
        return None if b.hi else a
    if quotient := _by_reciprocal(a, b.lo):
        return quotient
    if a.op == "shr" and a.args[1].number is not None and a.args[1].lo + b.lo < a.width:
        return a.args[0] >> a.args[1].lo + b.lo
    if fields := fields_of(a):
        return weighted([(field >> b, 1) for field in fields], a.width)
    if (
        a.op == "sum"
        and min(a.value) > 0
        and not sum(w * p.hi for p, w in zip(a.args, a.value, strict=True)) >> a.width
    ):
        whole = {part: weight for part, weight in linear(a)[0].items() if not weight % (1 << b.lo)}
        if whole:  # nothing wraps, and these parts lose no bit
            rest = a - weighted(whole.items(), a.width)
            return weighted(
                [(rest >> b, 1), *((part, weight >> b.lo) for part, weight in whole.items())], a.width
            )
    if a.op == "join" and b.lo >= 32:
        return resize(a.args[1] >> b.lo - 32, 64)
    if a.op == "ite" and a.width == 64:
        return ite(a.args[0], a.args[1] >> b, a.args[2] >> b)
    return None


def _eq(a: Term, b: Term) -> Term | None:
    if a.op == "ballot" and b.number == 0 and not a.args[0].varies & BY_LANE:
        return ~a.args[0]
    if a.op == "resize" and b.op == "const" and a.args[0].width < a.width and b.hi >> a.args[0].width == 0:
        return eq(a.args[0], resize(b, a.args[0].width))
    if a.op == "join" and b.op in ("join", "const"):
        return eq(a.args[0], resize(b, 32)) & eq(a.args[1], resize(b >> 32, 32))
    if a.op == "sum" or b.op == "sum" or a is b:
        parts, constant = linear(a - b)
        if not parts:
            return eq(constant, 0)
        [(part, weight), *others] = parts.items()
        if not others and abs(weight) == 1:
            return eq(part, constant * -weight)
    return None


def _ult(a: Term, b: Term) -> Term | None:
    if a.number == 0 or b.number == 1:
        return ~eq(b, 0) if a.number == 0 else eq(a, 0)
    if a.op == "const" and a.hi < (1 << a.width) - 1:  # one spelling for x > 4 and x >= 5
        return ~ult(b, a + 1)
    return FALSE if a is b else None


def _join(low: Term, high: Term) -> Term | None:
    if low.op == "resize" and low.args[0].width == 64 and resize(low.args[0] >> 32, 32) is high:
        return low.args[0]
    if high.op == "resize" and high.args[0].op == "shr" and high.args[0].args[1].number:
        shifted, count = high.args[0].args
        if count.lo <= 32 and resize(whole := shifted << 32 - count.lo, 32) is low:
            return whole
    elif high.op == "and" and high.args[1].number and (whole := join(low, high.args[0])).op != "join":
        return whole & (high.args[1].lo << 32 | 0xFFFF_FFFF)
    if low.op == high.op == "ite" and low.args[0] is high.args[0]:
        return ite(low.args[0], join(low.args[1], high.args[1]), join(low.args[2], high.args[2]))
    return None if high.hi else resize(low, 64)


def _add(a: Term, b: Term) -> Term:
    for pair, other in ((a, b), (b, a)):
        if pair.op == "join" and pair.args[0].hi + other.hi < 1 << 32:  # nothing is carried
            return join(pair.args[0] + resize(other, 32), pair.args[1])
    return weighted([(a, 1), (b, 1)], a.width)


_RULES: dict[str, Callable[[Term, Term], Term | None]] = {
    "add": _add,
    "mul": lambda a, b: None if b.number is None else weighted([(a, b.lo)], a.width),
    "shl": lambda a, b: a * (const(1, a.width) << b) if b.op == "const" else None,
    "div": lambda a, b: a >> b.lo.bit_length() - 1 if b.number and b.lo.bit_count() == 1 else None,
    "rem": lambda a, b: a & b.lo - 1 if b.number and b.lo.bit_count() == 1 else a if a.hi < b.lo else None,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "shr": _shr,
    "eq": _eq,
    "ult": _ult,
    "join": _join,
}


@lru_cache(maxsize=1 << 14)
def resize(term: Term, width: int) -> Term:
    if term.width == width or term.op == "const":
        return term if term.width == width else const(term.data, width)
    if term.width == 1:
        return ite(term, const(1, width), const(0, width))
    if term.leaves or (term.op == "ite" and width < term.width):
        return ite(term.args[0], resize(term.args[1], width), resize(term.args[2], width))
    if width == 1:
        return eq(term & 1, 1)
    if term.op in ("resize", "join") and term.args[0].width == width and not term.args[0].hi >> term.width:
        return term.args[0]
    if width < term.width and term.op == "sum":
        return weighted(zip((resize(arg, width) for arg in term.args), term.value, strict=True), width)
    if width < term.width and term.op in ("mul", "and"):
        return apply(term.op, resize(term.args[0], width), resize(term.args[1], width))
    return intern(Term, "resize", width, (term,))


def _logic(op: str, a: Term, b: Term) -> Term:
    if op in ("and", "or"):
        return ite(a, b, FALSE) if op == "and" else ite(a, TRUE, b)
    negated = ite(b, FALSE, TRUE)
    return ite(a, negated, b) if op == "xor" else ite(a, b, negated)


def _atoms(condition: Term) -> frozenset[Term]:
    return condition.atoms or frozenset(() if condition.op == "const" else (condition,))


def _branch(term: Term, condition: Term, side: int) -> Term:
    return term.args[side] if term.op == "ite" and term.args[0] is condition else term


def _cofactor(condition: Term, atom: Term, side: int) -> Term:
    if condition is atom:
        return TRUE if side == 1 else FALSE
    return _branch(condition, atom, side) if condition.atoms else condition


@lru_cache(maxsize=1 << 16)
def ite(condition: Term, a: Term, b: Term) -> Term:
    if condition.number is not None or a is b:
        return a if condition.hi else b
    if condition.op == a.op == b.op == "const":
        return const(np.where(condition.data, np.uint64(a.data), np.uint64(b.data)), a.width)
    if a.width == 1 and len(atoms := _atoms(condition) | _atoms(a) | _atoms(b)) <= _MAX_ATOMS:
        top = min(atoms, key=lambda atom: atom.rank)
        a, b = (ite(*(_cofactor(part, top, side) for part in (condition, a, b))) for side in (1, 2))
        if a is b or (a, b) == (TRUE, FALSE):
            return a if a is b else top
        node = intern(Term, "ite", 1, (top, a, b), 1)  # the value keeps it apart from an unordered one
        node.atoms = _atoms(a) | _atoms(b) | {top}
        return node
    if condition.op == "ite" and condition.args[1:] == (FALSE, TRUE):
        return ite(condition.args[0], b, a)
    a, b = _branch(a, condition, 1), _branch(b, condition, 2)
    return a if a is b else intern(Term, "ite", a.width, (condition, a, b))


def ballot(condition: Term, lanes: int) -> Term:
    """The mask of the lanes in which a condition holds."""
    if not condition.varies & BY_LANE:
        return ite(condition, const(-1, lanes), const(0, lanes))
    if condition.op == "const":
        return const((condition.data << np.arange(lanes, dtype=np.uint64)).sum(axis=1, keepdims=True), lanes)
    return intern(Term, "ballot", lanes, (condition,))


@lru_cache(maxsize=1 << 12)
def lane_bit(mask: Term) -> Term:
    """Each lane's own bit of a mask, which is as wide as a wave."""
    if mask.op == "ballot":
        return mask.args[0]
    if mask.op == "ite":
        return ite(mask.args[0], lane_bit(mask.args[1]), lane_bit(mask.args[2]))
    if mask.op in ("and", "or", "xor"):
        return apply(mask.op, lane_bit(mask.args[0]), lane_bit(mask.args[1]))
    return resize(mask >> const(np.arange(mask.width), mask.width), 1)
