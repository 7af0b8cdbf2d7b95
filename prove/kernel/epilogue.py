"""Reads the bits that are stored as a real formula of a sum, and of elements that were loaded."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import reduce

from ldsproof.model.hardware.dtypes import DTYPES
from ldsproof.model.reals import Real, clamped, of, real
from ldsproof.prove.kernel.doubles import double, opened
from ldsproof.prove.kernel.matrices import Matrix
from ldsproof.prove.kernel.origins import Unfollowed, is_call, item, written
from ldsproof.prove.lift.nodes import BY_LANE
from ldsproof.prove.lift.ranges import centred
from ldsproof.prove.lift.terms import TRUE, ZERO, Term, const, ite, linear

_SIGN, _QUIET = 1 << 31, 1 << 22
_OPERATIONS: dict[str, Callable[..., Real]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "subrev": lambda a, b: b - a,
    "mul": lambda a, b: a * b,
    **dict.fromkeys(("fma", "fmac", "mac", "fmamk", "fmaak"), lambda a, b, c: a * b + c),
    **dict.fromkeys(("max", "maximum", "max3", "maximum3"), lambda *all: _folded("max", all)),
    **dict.fromkeys(("min", "minimum", "min3", "minimum3"), lambda *all: _folded("min", all)),
    "med3": lambda a, b, c: clamped(a, of("min", b, c), of("max", b, c)),
    "maxmin": clamped,
    "minmax": lambda a, b, c: of("max", of("min", a, b), c),
    "exp": lambda a: of("exp2", a),
    "rcp": lambda a: of("rcp", a),
    "tanh": lambda a: real(1) - of("rcp", of("exp2", a * (2 * math.log2(math.e))) + 1) * 2,
}
# Whether the first operand is the one that may be above, and whether the test holds if it is.
_RELATIONS = {"gt": (True, True), "lt": (False, True), "le": (True, False), "ge": (False, False)}


def _folded(op: str, values: tuple[Real, ...]) -> Real:
    return reduce(lambda a, b: of(op, a, b), values)


class Depends(Exception):
    """The formula is not the same on both sides of a test, which is none of data."""

    def __init__(self, test: Term) -> None:
        self.test = test


def _choices(value: Term) -> Iterator[Term]:
    if value.op == "ite" or is_call(value, "moved"):
        for side in value.args[1 if value.op == "ite" else 2 :]:
            yield from _choices(side)
    elif value is not ZERO:
        yield value


def _is_sum(value: Term) -> bool:
    return any(is_call(value, name) for name in ("product", "added", "carried"))


def _is_comparison(test: Term) -> bool:
    """Of data, which differ among lanes."""
    if not test.varies & BY_LANE:
        return False
    if test.op == "ite":
        return any(map(_is_comparison, test.args))
    if test.op == "ult":
        return any(_is_sum(leaf) for arg in test.args for part in linear(arg)[0] for leaf in _choices(part))
    return test.op == "call" and test.value.name.startswith("v_cmp")


def _is_choice(value: Term) -> bool:
    """Whether only paths, lanes and edges decide among its values."""
    if value.op == "ite":
        return not _is_comparison(value.args[0]) and all(map(_is_choice, value.args[1:]))
    return _is_choice(value.args[2]) if is_call(value, "moved") else True


class Reader:
    """`leaves` gets the terms that each name of the formula stands for. `known` settles some tests."""

    def __init__(self, tensors: Mapping[str, Matrix], accumulator: str, known: Mapping[Term, bool]) -> None:
        self._tensors, self._accumulator, self._known = tensors, accumulator, known
        self.leaves: dict[str, Term] = {}
        self._read: dict[tuple[Term, str], Real] = {}

    def read(self, value: Term, kind: str) -> Real:
        """The number that these bits are, in this type."""
        if (value, kind) not in self._read:
            self._read[value, kind] = self._leaf(value, kind) or self._compound(value, kind)
        return self._read[value, kind]

    def _leaf(self, value: Term, kind: str) -> Real | None:
        if kind == "f64":
            return self._double(value)
        if value.number is not None:
            return real(_number(value.lo, kind))
        if not _is_choice(value):
            return None
        if kind == self._accumulator and any(sides := [*map(_is_sum, _choices(value))]) and all(sides):
            return self._named("sum", value)
        value = item(value, 0, DTYPES[kind].bits) if value.hi >> DTYPES[kind].bits == 0 else value
        elements = [*_choices(value)]
        if not any(is_call(each, "element") for each in elements) or not all(
            is_call(each, "element") or is_call(each, "unknown") for each in elements
        ):
            return None
        address = next(each.args[0] for each in elements if is_call(each, "element"))
        for role, tensor in self._tensors.items():
            if tensor.region.is_named_in(address) and tensor.region.dtype == kind:
                return self._named(role, value)
        raise Unfollowed(f"the epilogue reads as {kind} what is not seen to be a part of the result")

    def _double(self, value: Term) -> Real | None:
        name, args = value.name, value.args
        if found := re.fullmatch(r"v_(add|mul|fmac?)_f64", name):
            return _OPERATIONS[found[1]](*(self.read(arg, "f64") for arg in args))
        if name != "double":
            return None
        low, high = args
        if low.number is not None and high.number is not None:
            if low.lo and not high.lo << 1 & 0xFFFF_FFFF:
                raise Unfollowed("the epilogue has a literal of 32 bits for an f64")
            return real(struct.unpack("<d", struct.pack("<II", low.lo, high.lo))[0])
        leaves = [*_choices(low)]
        if self._accumulator == "f64" and leaves and all(map(_is_sum, leaves)):
            return self._named("sum", value)
        if (addend := self._tensors.get("C")) and addend.region.dtype == "f64":
            low, high = item(low, 0, 32), item(high, 0, 32)
            if any(is_call(leaf, "element") for leaf in _choices(low)):
                return self._named("C", double(low, high))
        inner = opened(*args)
        return self.read(inner, "f64") if inner else None

    def _named(self, name: str, value: Term) -> Real:
        if self.leaves.setdefault(name, value) is not value:
            raise Unfollowed(f"the epilogue has two different values of {name}")
        return real(name)

    def _compound(self, value: Term, kind: str) -> Real:
        if is_call(value, "moved"):
            return self.read(written(value), kind)
        if value.op == "ite":
            return self._chosen(value.args[0], value.args[1], value.args[2], kind)
        if is_call(value, f"to_{kind}"):
            return Real("rne", (self.read(value.args[0], "f32"),), kind)
        readers = {"f32": self._float, "i32": self._integer, "bf16": self._upper_half, "i8": self._low_byte}
        if found := kind in readers and readers[kind](value):
            return found
        raise Unfollowed(f"the epilogue makes {kind} by {value.name}, which is not followed")

    def _chosen(self, test: Term, then: Term, otherwise: Term, kind: str) -> Real:
        if test.number is not None or test in self._known:
            return self.read(then if self._known.get(test, test is TRUE) else otherwise, kind)
        if test.op == "ite" and _is_comparison(test):
            first, second = (ite(side, then, otherwise) for side in test.args[1:])
            return self._chosen(test.args[0], first, second, kind)
        if not _is_comparison(test):
            raise Depends(test)
        if test.op == "ult":
            below, above = (self.read(arg + _SIGN, "i32") for arg in test.args)
            return of("above", above, below, self.read(then, kind), self.read(otherwise, kind))
        name = test.value.name
        if name in ("v_cmp_u_f32", "v_cmp_o_f32") and test.args[0] is test.args[1] and kind == "bf16":
            special, usual = (then, otherwise) if "_u_" in name else (otherwise, then)
            if self._is_nan(special, test.args[0]):
                return self.read(usual, kind)
        if not (found := re.fullmatch(r"v_cmp_(n?)([gl][te])_f32", name)):
            raise Unfollowed(f"the epilogue chooses by {name} in a way that is not followed")
        is_first, holds = _RELATIONS[found[2]]
        tested = [self.read(arg, "f32") for arg in test.args[:: 1 if is_first else -1]]
        sides = (then, otherwise) if holds != bool(found[1]) else (otherwise, then)
        return of("above", *tested, *(self.read(side, kind) for side in sides))

    def _is_nan(self, half: Term, source: Term) -> bool:
        """Whether this bf16 is NaN, given that `source` is."""
        if half.op == "ite" and not _is_comparison(half.args[0]):
            if half.args[0] not in self._known:
                raise Depends(half.args[0])
            return self._is_nan(half.args[1 if self._known[half.args[0]] else 2], source)
        return half.lo & 0x7FFF > 0x7F80 if half.number is not None else half is item(source | _QUIET, 16, 16)

    def _float(self, value: Term) -> Real | None:
        name, args = value.name, value.args
        if (found := re.fullmatch(r"[sv]_(\w+?)(_num)?_f32", name)) and found[1] in _OPERATIONS:
            return _OPERATIONS[found[1]](*(self.read(arg, "f32") for arg in args))
        if name == "v_cvt_f32_i32":
            return self.read(args[0], "i32")
        if name == "v_rndne_f32":
            return Real("rne", (self.read(args[0], "f32"),), "i32")
        if name.startswith("from_"):
            kind = name.removeprefix("from_")
            return self.read(item(args[0], 0, DTYPES[kind].bits), kind)
        if not value.ones & 0xFFFF:
            return self.read(item(value, 16, 16), "bf16")
        if value.op == "xor" and args[1].number == _SIGN:
            return self.read(args[0], "f32") * -1
        if value.op == "and" and args[1].number == _SIGN - 1:
            return of("abs", self.read(args[0], "f32"))
        return None

    def _integer(self, value: Term) -> Real | None:
        """That a sum or a product may wrap around is not followed, any more than rounding is."""
        parts, constant = linear(value)
        if is_call(value, "v_cvt_i32_f32"):
            source = self.read(value.args[0], "f32")
            return source if _is_whole(source) else Real("rtz", (source,), "i32")
        if value.op == "mul":
            return self.read(value.args[0], "i32") * self.read(value.args[1], "i32")
        if value.op == "and" and value.args[1].number == 255 and linear(value.args[0])[1].number == 128:
            byte = self._leaf(item(value.args[0] - 128, 0, 8), "i8")  # how a sign is extended
            return byte and byte + 128
        if value.op != "sum" or constant.number is None or abs(centred(constant.lo, 32)) >> 24:
            return None  # a large constant wraps for sure, as in an unsigned comparison
        return sum((self.read(part, "i32") * w for part, w in parts.items()), self.read(constant, "i32"))

    def _low_byte(self, value: Term) -> Real | None:
        """It is the whole number if that fits, as it must if it equals a result that saturates."""
        is_cut = value.op == "and" and value.args[1].number == 255
        return self.read(value.args[0], "i32") if is_cut else None

    def _upper_half(self, value: Term) -> Real | None:
        """An f32 becomes a bf16 by integer instructions, after something is added to round it."""
        if value.op != "shr" or value.args[1].number != 16:
            return None
        whole = value.args[0]
        for source in linear(whole)[0]:
            increments = {ZERO: "rtz", const(0x8000): "rna", (source >> 16 & 1) + 0x7FFF: "rne"}
            if rounding := increments.get(whole - source):
                return Real(rounding, (self.read(source, "f32"),), "bf16")
        return None


def _is_whole(value: Real) -> bool:
    if value.op in ("max", "min"):
        return all(map(_is_whole, value.args))
    return value.number % 1 == 0 if value.op == "number" else value.name == "i32"


def _number(bits: int, kind: str) -> float:
    if kind[0] == "i":
        return centred(bits, DTYPES[kind].bits)
    if kind not in ("f32", "bf16") and bits:
        raise Unfollowed(f"the epilogue has a constant of type {kind}")
    number: float = struct.unpack("<f", struct.pack("<I", bits << 16 * (kind == "bf16")))[0]
    return number
