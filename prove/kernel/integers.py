"""Terms in integer arithmetic, with each wrap-around spelt out: good at counters, strides and divisions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ldsproof.prove.engine.smt import integer, total
from ldsproof.prove.kernel.encoding import Encoding, by_bits
from ldsproof.prove.lift.nodes import Table
from ldsproof.prove.lift.ranges import alignment, centred
from ldsproof.prove.lift.state import members
from ldsproof.prove.lift.terms import Term

_OPERATORS = {"div": "div", "rem": "mod", "ult": "<", "eq": "=", "ite": "ite"}
_MOST_BITS = 10  # that a bitwise operation on two unknowns is spelt out for
_MOST_WRAPS = 2  # that are told apart by comparisons


def _field(value: str, hi: int, first: int, count: int) -> str:
    value = f"(div {value} {1 << first})" if first else value
    return f"(mod {value} {1 << count})" if hi >> first + count else value


def _decisions(values: NDArray[np.int64], bits: list[tuple[str, int]], width: int) -> str:
    if (values == values[0]).all():
        return ("false", "true")[int(values[0])] if width == 1 else integer(int(values[0]))
    (low, high), (name, bit) = np.split(values, 2), bits[0]
    first, test = _decisions(low, bits[1:], width), f"{name}{bit}"
    if (low == high).all():
        return first
    if width > 1 and (high - low == high[0] - low[0]).all():
        return f"(+ {first} (* {integer(int(high[0] - low[0]))} {test}))"
    return f"(ite (= {test} 1) {_decisions(high, bits[1:], width)} {first})"


@lru_cache(maxsize=1 << 10)
def _table(table: Table, width: int) -> str:
    """In terms of w0, w1, ... and l0, l1, ..., the bits of its indices."""
    values, bits = by_bits(table)
    return _decisions(values.astype(object), bits, width)


@lru_cache(maxsize=1 << 10)
def fields_of(table: Table) -> list[tuple[int, int, int, int]] | None:
    """Axis, first bit, number of bits and weight, if the table is a weighted sum of its indices' fields."""
    array, fields = table.array.astype(object), list[tuple[int, int, int, int]]()
    indices, rest = np.indices(table.shape).astype(object), array - array[0, 0]
    for axis, size in enumerate(table.shape):
        for bit in range((size - 1).bit_length()):
            weight = array[(1 << bit, 0) if axis == 0 else (0, 1 << bit)] - array[0, 0]
            rest -= (indices[axis] >> bit & 1) * weight
            if fields and fields[-1][0] == axis and weight == fields[-1][3] << fields[-1][2]:
                fields[-1] = (axis, fields[-1][1], fields[-1][2] + 1, fields[-1][3])
            else:
                fields.append((axis, bit, 1, weight))
    return None if rest.any() else [field for field in fields if field[3]]


def wrapped(value: str, lo: int, hi: int, width: int) -> str:
    modulus, first, last = 1 << width, lo >> width, hi >> width
    if last - first > _MOST_WRAPS:
        return f"(mod {value} {modulus})"
    result = f"(- x {integer(last * modulus)})"
    for wraps in reversed(range(first, last)):
        result = f"(ite (< x {integer((wraps + 1) * modulus)}) (- x {integer(wraps * modulus)}) {result})"
    return f"(let ((x {value})) {result})" if first or last else value


def sum_range(node: Term) -> tuple[int, int]:
    """Before it wraps, with its constant read as signed."""
    ends = [
        (centred(arg.lo, node.width),) if arg.op == "const" else (weight * arg.lo, weight * arg.hi)
        for arg, weight in zip(node.args, node.value, strict=True)
    ]
    return sum(map(min, ends)), sum(map(max, ends))


class Integers(Encoding):
    def __init__(self, shallow: bool = False) -> None:
        super().__init__(shallow)
        self._is_linear = True
        self._digits: dict[tuple[str, int], list[str]] = {}

    def sort(self, width: int) -> str:
        return "Bool" if width == 1 else "Int"

    def number(self, value: int, width: int) -> str:
        return str(value)

    def arguments(self, node: Term) -> Sequence[Term]:
        return () if node.op == "ballot" else node.args

    def in_range(self, node: Term, value: str) -> Iterator[str]:
        yield f"(<= {node.lo} {value} {node.hi})"
        if (step := alignment(node.ones)) > 1:
            yield f"(= (mod {value} {step}) 0)"

    def _bits_of(self, value: str, count: int) -> list[str]:
        if (value, count) not in self._digits:
            bits = self._digits[value, count] = [f"b{len(self._digits)}_{n}" for n in range(count)]
            self._lines += (f"(declare-const {bit} Int) (assert (<= 0 {bit} 1))" for bit in bits)
            weighted = total([f"(* {1 << n} {bit})" for n, bit in enumerate(bits)])
            self._lines.append(f"(assert (= {value} {weighted}))")
        return self._digits[value, count]

    def _lookup(self, node: Term, args: list[str]) -> str:
        if node.width > 1 and (fields := fields_of(node.value)) is not None:
            parts = (
                f"(* {integer(w)} {_field(args[axis], node.args[axis].hi, first, count)})"
                for axis, first, count, w in fields
            )
            return total([str(node.value.array[0, 0]), *parts])
        bits = {
            f"{name}{n}": bit
            for name, index, value, size in zip("wl", node.args, args, node.value.shape, strict=True)
            for n, bit in enumerate(
                self._bits_of(value, max(index.hi, size - 1).bit_length()) if size > 1 else ()
            )
        }
        bindings = " ".join(f"({name} {bit})" for name, bit in bits.items())
        return f"(let ({bindings}) {_table(node.value, node.width)})"

    def _common_bits(self, node: Term, args: list[str]) -> str | None:
        """a & b."""
        a, b = node.args
        if b.op == "const":
            runs = [(run.start(), len(run[0])) for run in re.finditer("1+", f"{b.lo:b}"[::-1])]
            return total([f"(* {1 << first} {_field(args[0], a.hi, first, count)})" for first, count in runs])
        if (both := a.ones & b.ones).bit_count() > _MOST_BITS:
            return None
        sums = {
            bit: f"(+ {_field(args[0], a.hi, bit, 1)} {_field(args[1], b.hi, bit, 1)})"
            for bit in members(both)
        }
        return total([f"(ite (= {total} 2) {1 << bit} 0)" for bit, total in sums.items()])

    def _bitwise(self, node: Term, args: list[str]) -> str:
        if (common := self._common_bits(node, args)) is not None:
            return (
                common
                if node.op == "and"
                else f"(- (+ {args[0]} {args[1]}) (* {1 + (node.op == 'xor')} {common}))"
            )
        value = self.unknown(node, args)
        limits = args if node.op == "and" else [f"(+ {args[0]} {args[1]})"]
        self._lines += (f"(assert (<= {value} {limit}))" for limit in limits)
        return value

    def _shifted(self, node: Term, args: list[str]) -> str:
        value, count = node.args
        shifts = [
            _field(args[0], value.hi, n, node.width)
            if node.op == "shr"
            else wrapped(f"(* {1 << n} {args[0]})", value.lo << n, value.hi << n, node.width)
            for n in range(count.lo, count.hi + 1)
        ]
        result = shifts.pop()
        for n, shift in enumerate(shifts, count.lo):
            result = f"(ite (= {args[1]} {n}) {shift} {result})"
        return result

    def body(self, node: Term, args: list[str]) -> str:
        a, b, width = node.args[0], node.args[-1], node.width
        self._is_linear &= node.op not in ("mul", "div", "rem") or b.op == "const"
        match node.op:
            case "sum":
                return self._sum(node, args)
            case "mul":
                return wrapped(f"(* {args[0]} {args[1]})", a.lo * b.lo, a.hi * b.hi, width)
            case "and" | "or" | "xor":
                return self._bitwise(node, args)
            case "shl" | "shr":
                return self._shifted(node, args)
            case "lookup":
                return self._lookup(node, args)
            case "resize":
                return _field(args[0], a.hi, 0, width)
            case "join":
                return f"(+ {args[0]} (* {1 << 32} {args[1]}))"
            case "ballot":
                return self.unknown(node, [])
        return f"({_OPERATORS[node.op]} {' '.join(args)})"

    def _sum(self, node: Term, args: list[str]) -> str:
        parts = [
            integer(centred(arg.lo, node.width)) if arg.op == "const" else f"(* {integer(weight)} {name})"
            for arg, name, weight in zip(node.args, args, node.value, strict=True)
        ]
        return wrapped(total(parts), *sum_range(node), node.width)
