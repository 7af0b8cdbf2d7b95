"""How formulas are built: constants are folded, like terms collected, and a few rules applied.

Every rule holds for all values in the ranges of the variables. Nothing else rewrites a formula.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from math import gcd, prod
from typing import Any

from ldsproof.errors import InputError
from ldsproof.model.expr.core import Formula, Index, constant_node, node_of, variable_node

MAX_SHIFT = 64

# What each operation means on plain integers.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "mul": lambda *factors: reduce(operator.mul, factors),
    "div": operator.floordiv,
    "rem": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exp2": lambda exponent: 1 << exponent,
    "lt": lambda a, b: int(a < b),
    "eq": lambda a, b: int(a == b),
    "select": lambda condition, a, b: a if condition else b,
    "min": min,
    "max": max,
}
_COMMUTATIVE = ("and", "or", "xor", "eq", "min", "max")


def _factors(term: Index) -> tuple[Index, ...]:
    return term.args if term.op == "mul" else (term,)


def weighted_sum(terms: Iterable[tuple[int, Index]], constant: int = 0) -> Index:
    """The sum of (coefficient, formula) pairs, with like terms collected."""
    weights: dict[Index, int] = {}
    for scale, formula in terms:
        inner, offset = ((), formula.lo) if formula.lo == formula.hi else formula.linear()
        constant += scale * offset
        for factor, term in inner:
            weights[term] = weights.get(term, 0) + scale * factor
    parts = _parts(tuple(weights.items()))
    if constant or not parts:
        parts += (constant_node(constant),)
    return parts[0] if len(parts) == 1 else node_of("add", *parts)


@lru_cache(maxsize=1 << 13)  # many sums differ only in their constant
def _parts(weights: tuple[tuple[Index, int], ...]) -> tuple[Index, ...]:
    ordered = sorted(weights, key=lambda item: (-item[1], item[0].rank))
    return tuple(
        term if c == 1 else node_of("mul", constant_node(c), *_factors(term)) for term, c in ordered if c
    )


def _shifted(formula: Index, constant: int) -> Index:
    """The commonest sum. Its terms are in order already."""
    parts = formula.args if formula.op == "add" else (formula,)
    if parts[-1].op == "const":
        parts, constant = parts[:-1], constant + parts[-1].lo
    parts += (constant_node(constant),) if constant else ()
    return parts[0] if len(parts) == 1 else node_of("add", *parts)


def _product(args: list[Index]) -> Index:
    """Constants are multiplied into a sum; other factors are left beside it."""
    if len(args) == 2 and args[1].op == "const":
        return weighted_sum([(args[1].lo, args[0])])
    factors = [factor for arg in args for factor in _factors(arg)]
    scale = prod(factor.lo for factor in factors if factor.op == "const")
    rest = sorted((factor for factor in factors if factor.op != "const"), key=lambda factor: factor.rank)
    return weighted_sum([(scale, rest[0] if len(rest) == 1 else node_of("mul", *rest))])


def index(value: Formula) -> Index:
    """An Index for a formula or an integer."""
    return value if isinstance(value, Index) else constant_node(operator.index(value))


@lru_cache(maxsize=4096)
def variable(name: str, count: int, start: int = 0) -> Index:
    """An integer that takes `count` consecutive values from `start`."""
    if count < 1:
        raise InputError(f"{name} would take {count} values")
    return variable_node(name, start, start + count - 1)


@lru_cache(maxsize=1 << 15)
def apply(op: str, *operands: Formula) -> Index:
    """The one way to build a node: it folds constants and applies the rules below."""
    args = _ranged(operands)
    if args is None:
        return _mixed(op, operands)
    if op in ("div", "rem") and args[1].lo < 1:
        raise InputError(f"a divisor must be positive, but `{args[1]}` can be {args[1].lo}")
    if op == "exp2" and not 0 <= args[0].lo <= args[0].hi <= MAX_SHIFT:
        raise InputError(f"a shift count must be 0 to {MAX_SHIFT}, but `{args[0]}` can leave that range")
    if all(arg.op == "const" for arg in args):
        return constant_node(OPERATIONS[op](*(arg.lo for arg in args)))
    if op == "add" and len(args) == 2 and args[1].op == "const":
        return _shifted(args[0], args[1].lo)
    if op in ("add", "mul"):
        return weighted_sum((1, arg) for arg in args) if op == "add" else _product(args)
    if op in _COMMUTATIVE:
        args.sort(key=lambda arg: (arg.op == "const", arg.rank))
    simpler = _simplify(op, args)
    return simpler if simpler is not None else _settled(node_of(op, *args))


def _ranged(operands: Iterable[Any]) -> list[Index] | None:
    """The operands as nodes, unless one of them has no range."""
    args = []
    for operand in operands:
        if isinstance(operand, Index):
            if not operand.is_ranged:
                return None
            args.append(operand if operand.lo != operand.hi else constant_node(operand.lo))
        elif hasattr(operand, "__index__"):
            args.append(constant_node(operator.index(operand)))
        else:
            return None
    return args


def _mixed(op: str, operands: tuple[Any, ...]) -> Index:
    from ldsproof.model.expr.convert import combined  # only a user's own SymPy expressions come here

    result: Index = combined(op, operands)
    return result


def _settled(node: Index) -> Index:
    return constant_node(node.lo) if node.lo == node.hi else node


def _simplify(op: str, args: list[Index]) -> Index | None:
    if op == "exp2":
        return None
    a, b = args[-2:]
    if op in ("div", "rem") and b.op == "const":
        return _divide(op, a, b.lo)
    if op in ("or", "xor") and (a is ZERO or b is ZERO):
        return a + b
    if op == "and" and (a is ONE or b is ONE) and 0 <= min(a.lo, b.lo) <= max(a.hi, b.hi) <= 1:
        return a * b
    if op == "select" and (args[0].op == "const" or a is b):
        return a if args[0].lo else b
    if op in ("min", "max") and (a.hi <= b.lo or b.hi <= a.lo):
        return a if (a.hi <= b.lo) == (op == "min") else b
    return ONE if op == "eq" and a is b else None


def _divide(op: str, value: Index, divisor: int) -> Index | None:
    """Take out of a division what does not need to be in it, so that `thread // 64` is `wave`."""
    if value.lo // divisor == value.hi // divisor:  # the quotient is known
        return index(value.lo // divisor) if op == "div" else value - value.lo // divisor * divisor
    if value.op == op and value.args[1].op == "const":
        inner, first = value.args
        if op == "div":  # x // a // b = x // ab
            return inner // (first.lo * divisor)
        if first.lo % divisor == 0:  # x % ab % b = x % b
            return inner % divisor
    terms, constant = value.linear()
    for unit in sorted({gcd(factor, divisor) for factor, _ in terms} | {divisor}, reverse=True):
        # value = unit * whole + rest
        whole = weighted_sum(((c // unit, term) for c, term in terms if c % unit == 0), constant // unit)
        rest = weighted_sum(((c, term) for c, term in terms if c % unit), constant % unit)
        if unit == divisor and whole is not ZERO and rest.lo >= 0:
            return whole + rest // divisor if op == "div" else rest % divisor
        if 1 < unit < divisor and rest.lo >= 0 and rest.hi < unit:
            return whole // (divisor // unit) if op == "div" else whole % (divisor // unit) * unit + rest
    return None


def substitute(node: Index, values: Mapping[Index, Formula]) -> Index:
    """The formula with some of its variables replaced, all at once."""
    used = frozenset([(v, values[v]) for v in node.variables if v in values])
    return _substitute(node, used) if used else node


@lru_cache(maxsize=1 << 15)
def _substitute(node: Index, values: frozenset[tuple[Index, Formula]]) -> Index:
    if node.op == "var":
        value = next(iter(values))[1]
        return value if isinstance(value, Index) else apply("add", value, 0)
    mapping = dict(values)
    return apply(node.op, *[substitute(arg, mapping) for arg in node.args])


ZERO, ONE = index(0), index(1)


def total(terms: Iterable[Formula]) -> Index:
    return apply("add", 0, *terms)


def equal(a: Formula, b: Formula) -> Index:
    return apply("eq", a, b)


def select(condition: Formula, a: Formula, b: Formula) -> Index:
    """`a if condition else b`."""
    return apply("select", condition, a, b)


def minimum(a: Formula, b: Formula) -> Index:
    return apply("min", a, b)


def maximum(a: Formula, b: Formula) -> Index:
    return apply("max", a, b)


def all_of(*conditions: Formula) -> Index:
    """Conjunction of conditions that are each 0 or 1."""
    return reduce(operator.and_, conditions, ONE)


def by_name(variables: Iterable[Index]) -> tuple[Index, ...]:
    """Variables in an order that does not change from run to run."""
    return tuple(sorted(variables, key=lambda v: (v.name, v.lo, v.hi)))
