"""Data as terms: for each byte of a register, where it came from and what has been done to it.

An address is a formula, but data have no values here. A byte is (term, n): byte n of what the term makes.
The end of a kernel that writes bf16 goes like this:

    v_mul_f32 v2, s8, v40             v2 = mul(alpha, accumulator)
    s_cbranch_scc1 .Lc_end0           if beta is 0
    buffer_load_ushort v1, ...        v1 = C[0], C[1], unknown, unknown
    v_lshlrev_b32 v1, 16, v1          v1 = zero, zero, C[0], C[1]        which is `widen(C, bf16)`
    v_fma_f32 v2, s9, v1, v2          v2 = add(mul(alpha, accumulator), mul(beta, widen(C, bf16)))
  .Lc_end0:                           v2 = `either` what it was at the branch, or that
    v_cvt_pk_bf16_f32 v2, v2, v2      v2 = `narrow` of that, twice

The check of the store builds what it wants with the same functions, and compares. Equal terms are one
object. The only laws are that sums and products commute and that sums associate, so a proof holds up to
the rounding of intermediate results.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from ldsproof.model.expr import Index
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.prove.emitted.faults import Unmodelled


class Term:
    """`inputs` are the data that it is made of, and `about` is anything else that sets it apart."""

    __slots__ = ("__weakref__", "about", "inputs", "op")
    op: str
    about: Any
    inputs: tuple[Data, ...]


Byte: TypeAlias = tuple[Term, int]
Data: TypeAlias = tuple[Byte, ...]  # the lowest byte first
Value: TypeAlias = Index | Data  # of one register

_CONVERTIBLE = {"f32", "xf32", "f16", "bf16", "fp8", "bf8", "fp8_fnuz", "bf8_fnuz", "i8", "i32"}
_TERMS: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def term(op: str, about: Hashable = None, *inputs: Data) -> Term:
    found = _TERMS.get((op, about, inputs))
    if found is None:
        found = _TERMS[op, about, inputs] = Term()
        found.op, found.about, found.inputs = op, about, inputs
    return found


@lru_cache(maxsize=1 << 10)
def bytes_of(source: Term, count: int, start: int = 0) -> Data:
    return tuple([(source, n) for n in range(start, start + count)])


ZERO_BYTE: Byte = (term("zero"), 0)
UNKNOWN: Data = ((term("unknown"), 0),) * 4  # no check asks for it


def registers(data: Data) -> list[Data]:
    """The rest of the last register is unknown."""
    data += UNKNOWN[: -len(data) % 4]
    return [data[first : first + 4] for first in range(0, len(data), 4)]


def as_data(value: Value) -> Data:
    """A number such as alpha can join data."""
    return value if isinstance(value, tuple) else bytes_of(term("number", value), 4)


def loaded(tensor: str, place: Hashable, tile: Index) -> Term:
    """What a load fetches from some `place` in a K tile."""
    return term("load", (tensor, place, tile))


def later(data: Data, tiles: Index | int) -> Data:
    """The same bytes of loads, so many tiles further along K."""
    moved = {t: loaded(t.about[0], t.about[1], t.about[2] + tiles) for t, _ in set(data) if t.op == "load"}
    return tuple((moved.get(source, source), n) for source, n in data)


def masked(data: Data, mask: Index) -> Data:
    """`data & mask`, of one register."""
    if mask.is_fixed and all((mask.lo >> 8 * n) % 256 in (0, 255) for n in range(4)):
        return tuple(byte if (mask.lo >> 8 * n) % 256 else ZERO_BYTE for n, byte in enumerate(data))
    return tuple((term("mask", (mask, n), (byte,)), 0) for n, byte in enumerate(data))


def masks_in(data: Data) -> dict[Byte, Term]:
    """For each byte that is masked somewhere within the data, the term that does it."""
    found, seen, waiting = {}, set(), [source for source, _ in data]
    while waiting:
        if (source := waiting.pop()) not in seen:
            seen.add(source)
            if source.op == "mask":
                found[source.inputs[0][0]] = source
            else:
                waiting += (inner for operand in source.inputs for inner, _ in operand)
    return found


def _commuting(op: str, kind: str, operands: Sequence[Data]) -> Data:
    return bytes_of(term(op, kind, *sorted(operands, key=_identity)), len(operands[0]))


def _identity(data: Data) -> tuple[int, int]:
    """Orders operands. A term keeps its inputs alive, so equal operands keep their order."""
    return id(data[0][0]), data[0][1]


def _addends(kind: str, data: Data) -> tuple[Data, ...]:
    source = data[0][0]
    whole = source.op == "add" and source.about == kind and data == bytes_of(source, len(data))
    return source.inputs if whole and len(source.inputs) < 1 << 12 else (data,)


def add(kind: str, *operands: Data) -> Data:
    return _commuting("add", kind, [addend for operand in operands for addend in _addends(kind, operand)])


def multiply(kind: str, a: Data, b: Data) -> Data:
    return _commuting("mul", kind, (a, b))


def subtract(a: Data, b: Data) -> Data:
    return function("sub", a, b)


def traded(distance: int, first: Data, second: Data) -> tuple[Data, Data]:
    """Two registers, after the lanes with the bit `distance` have traded their first for the second of
    the lanes without it."""
    source = first[0][0]
    if (source.op, source.about) == ("traded", distance) and first + second == bytes_of(source, 8):
        return source.inputs[0], source.inputs[1]
    both = term("traded", distance, first, second)
    return bytes_of(both, 4), bytes_of(both, 4, 4)


def either(condition: Index, then: Data, otherwise: Data) -> Data:
    """One register, where two paths meet."""
    return bytes_of(term("either", condition, then, otherwise), 4)


def extended(byte: Data) -> Data:
    """An i8 as an i32."""
    return bytes_of(term("extended", None, byte), 4)


def function(name: str, *operands: Data) -> Data:
    """Of f32 values."""
    return bytes_of(term(name, "f32", *operands), 4)


def widen(element: Data, name: str) -> Data:
    """One element of the named type as an f32."""
    if name in ("f32", "xf32"):
        return element
    if name == "i8":
        return widen(extended(element), "i32")
    return (ZERO_BYTE, ZERO_BYTE, *element) if name == "bf16" else bytes_of(term("from", name, element), 4)


def narrow(value: Data, name: str) -> Data:
    """An f32 as the named type, rounded to nearest even. An i8 is right only if it fits."""
    if name in ("i8", "i32"):
        return function("to integer", function("nearest", value))[: DTYPES[name].bits // 8]
    return value if name in ("f32", "xf32") else bytes_of(term("to", name, value), DTYPES[name].bits // 8)


def _elements(data: Data, dtype: DType) -> Iterator[Data]:
    size = dtype.bits // 8
    return (data[first : first + size] for first in range(0, len(data), size))


def convert(data: Data, held: DType, wanted: DType) -> Data:
    if held == wanted:
        return data
    if not {held.name, wanted.name} <= _CONVERTIBLE:
        raise Unmodelled(f"the prover does not model a conversion from {held.name} to {wanted.name}")
    return tuple(b for item in _elements(data, held) for b in narrow(widen(item, held.name), wanted.name))


def spell(data: Data, depth: int = 4) -> str:
    """For messages."""
    parts = []
    for source in dict.fromkeys(source for source, _ in data):
        inputs = ", ".join(spell(operand, depth - 1) for operand in source.inputs[:4]) if depth else "..."
        name = f"{source.op}_{source.about}" if isinstance(source.about, str) else source.op
        parts.append(
            str(source.about) if source.op == "number" else f"{name}({inputs})" if source.inputs else name
        )
    return ":".join(parts)
