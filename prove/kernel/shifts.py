"""A tail may clear a lane's last items by shifting them out of a pair of registers.

If both operands are shifted alike, each item still meets the same partner. So the product is that of the
operands as they were, with those items cleared where they stood.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ldsproof.prove.kernel.multiplies import Multiply, item_places
from ldsproof.prove.lift.arithmetic import high
from ldsproof.prove.lift.ranges import alignment
from ldsproof.prove.lift.records import Product
from ldsproof.prove.lift.rewrite import in_thread
from ldsproof.prove.lift.terms import ZERO, Term, const, ite, join, resize, ult


class _Shift(NamedTuple):
    when: Term
    bits: Term
    words: tuple[Term, ...]  # as they were


def _shifts(words: tuple[Term, ...], bits: int) -> Iterator[_Shift]:
    if len(words) != 2 or any(word.op != "ite" or word.args[0] is not words[0].args[0] for word in words):
        return
    for when, side in ((words[0].args[0], 1), (~words[0].args[0], 2)):
        shifted, plain = (tuple(word.args[n] for word in words) for n in (side, 3 - side))
        whole = join(*shifted)
        for count in whole.args[1:] if whole.op == "shl" else (const(n, 64) for n in range(bits, 64, bits)):
            moved = join(*plain) << count
            if shifted == (resize(moved, 32), high(moved)) and not count.varies and count.hi < 64:
                yield from [_Shift(when, count, plain)] if not alignment(count.ones) % bits else ()


def _cleared(shift: _Shift, bits: int) -> tuple[Term, ...]:
    def field(word: Term, first: int) -> Term:
        is_lost = shift.when & ~ult(shift.bits, 64 - first - bits + 1)
        return ite(is_lost, ZERO, word & (1 << bits) - 1 << first % 32)

    return tuple(
        sum((field(word, 32 * n + first) for first in range(0, 32, bits)), ZERO)
        for n, word in enumerate(shift.words)
    )


def unshifted(product: Product, multiply: Multiply) -> Product:
    instruction = multiply.instruction
    bits = instruction.types[0].bits
    if len(product.operands) > 2 or instruction.sparse or 32 % bits or instruction.types[1].bits != bits:
        return product
    first, second = (next(_shifts(words, bits), None) for words in product.operands)
    if not first or not second or first[:2] != second[:2]:
        return product
    k, other_k = (item_places(instruction, side)[1] for side in (0, 1))
    alike = (k[:, None] == k[None]).all(axis=-1)  # the lanes that hold the same k
    is_plain = all(tuple(lanes) == tuple(range(len(k))) for lanes in multiply.lanes)
    if not (is_plain and np.array_equal(k, other_k) and (alike | (k[:, None, 0] != k[None, :, 0])).all()):
        return product
    if in_thread(first.when, None, const(alike.argmax(axis=1))) is not first.when:
        return product
    return product._replace(operands=(_cleared(first, bits), _cleared(second, bits)))
