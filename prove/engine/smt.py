"""Formulas as SMT-LIB text.

Each term is a bit vector just wide enough for its interval, so it *is* the integer: nothing wraps
unless the formula says so. Sums, products and bit operations are computed modulo the width of their
result, which is exact because the result fits.
"""

from __future__ import annotations

from collections.abc import Sequence

from ldsproof.model.expr import Index, by_name
from ldsproof.model.expr.bounds import signed_bits

_MODULAR = {"add": "bvadd", "mul": "bvmul", "and": "bvand", "or": "bvor", "xor": "bvxor"}


def integer(value: int) -> str:
    """In integer arithmetic, as is `total`."""
    return str(value) if value >= 0 else f"(- {-value})"


def total(parts: Sequence[str]) -> str:
    return f"(+ {' '.join(parts)})" if parts[1:] else parts[0] if parts else "0"


def _width(node: Index) -> int:
    return signed_bits(node.lo, node.hi) if node.lo < 0 else max(node.hi.bit_length(), 1)


def _common_width(*nodes: Index) -> int:
    """A width at which all of them can be read as signed numbers."""
    return max(signed_bits(node.lo, node.hi) for node in nodes)


def _literal(value: int, width: int) -> str:
    return f"(_ bv{value % (1 << width)} {width})"


def _resize(term: str, width: int, to: int, signed: bool) -> str:
    if to < width:
        return f"((_ extract {to - 1} 0) {term})"
    return term if to == width else f"((_ {'sign' if signed else 'zero'}_extend {to - width}) {term})"


class Query:
    """Asks for values at which `given` holds and `claim` does not: unsatisfiable if the claim is true."""

    def __init__(self, given: Index, claim: Index) -> None:
        self.given, self.claim = given, claim
        self.variables = by_name(given.variables | claim.variables)
        # Users choose variable names, so only their letters and digits reach the solver.
        self.symbols = [
            "".join(c if c.isascii() and c.isalnum() else "_" for c in f"v{number}_{v.name}")
            for number, v in enumerate(self.variables)
        ]
        self._names = dict(zip(self.variables, self.symbols, strict=True))
        self._lines = [self._declare(v) for v in self.variables]
        self._lines.append(f"(assert {self._holds(given)})")
        self.premises = "\n".join(self._lines)
        self._lines.append(f"(assert (not {self._holds(claim)}))")
        self.text = "\n".join(self._lines)

    def point(self, raw_values: Sequence[int]) -> dict[Index, int]:
        """The assignment that the unsigned values of `symbols` stand for."""
        pairs = zip(self.variables, raw_values, strict=True)
        return {v: (raw - v.lo) % (1 << _width(v)) + v.lo for v, raw in pairs}

    def _declare(self, v: Index) -> str:
        name, width = self._names[v], _width(v)
        in_range = f"(bvule (bvsub {name} {_literal(v.lo, width)}) {_literal(v.hi - v.lo, width)})"
        return f"(declare-const {name} (_ BitVec {width}))\n(assert {in_range})"

    def _holds(self, node: Index) -> str:
        return f"(distinct {self._at(node, _width(node))} {_literal(0, _width(node))})"

    def _at(self, node: Index, width: int) -> str:
        """The node's value, modulo 2^width."""
        if node.op == "const":
            return _literal(node.lo, width)
        if node not in self._names:
            body = self._define(node, _width(node))
            self._names[node] = name = f"t{len(self._names)}"
            self._lines.append(f"(define-fun {name} () (_ BitVec {_width(node)}) {body})")
        return _resize(self._names[node], _width(node), width, node.lo < 0)

    def _define(self, node: Index, width: int) -> str:
        op, args = node.op, node.args
        if op in _MODULAR:
            return f"({_MODULAR[op]} {' '.join(self._at(arg, width) for arg in args)})"
        if op == "exp2":
            return f"(bvshl {_literal(1, width)} {self._at(args[0], width)})"
        if op == "select":
            return f"(ite {self._holds(args[0])} {self._at(args[1], width)} {self._at(args[2], width)})"
        if op in ("div", "rem"):
            return self._divide(node, width)
        common = _common_width(*args)
        a, b = (self._at(arg, common) for arg in args)
        if op in ("lt", "eq"):
            return f"(ite ({'bvslt' if op == 'lt' else '='} {a} {b}) #b1 #b0)"
        first, second = (self._at(arg, width) for arg in (args if op == "min" else args[::-1]))
        return f"(ite (bvslt {a} {b}) {first} {second})"

    def _divide(self, node: Index, width: int) -> str:
        value, divisor = node.args
        if divisor.op == "const" and divisor.lo.bit_count() == 1:
            shift = divisor.lo.bit_length() - 1
            if node.op == "rem":
                return self._at(value, width)
            return f"((_ extract {shift + width - 1} {shift}) {self._at(value, shift + width)})"
        if value.lo >= 0:
            common = max(_width(value), _width(divisor))
            term = f"(bvu{node.op} {self._at(value, common)} {self._at(divisor, common)})"
            return _resize(term, common, width, False)
        common = _common_width(value, divisor) + 1
        a, b = self._at(value, common), self._at(divisor, common)
        term = f"(bvsmod {a} {b})"  # takes the divisor's sign, as Python does
        return _resize(term if node.op == "rem" else f"(bvsdiv (bvsub {a} {term}) {b})", common, width, True)
