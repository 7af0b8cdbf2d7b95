"""Folding, ranges and both encodings keep a term's meaning, which is worked out here on plain integers."""

import operator
import random

import numpy as np
import pytest

from ldsproof.prove.engine.solver import solutions
from ldsproof.prove.kernel.bitvectors import BitVectors
from ldsproof.prove.kernel.integers import Integers
from ldsproof.prove.lift.choices import sides_of
from ldsproof.prove.lift.nodes import Symbol, postorder
from ldsproof.prove.lift.rewrite import picked_bit, substituted
from ldsproof.prove.lift.terms import apply, ballot, call, const, eq, ite, join, resize, ult

WORD = (1 << 32) - 1
NUMBERS = (0, 1, 2, 3, 7, 12, 64, 255, 256, 0xFF00, 3072, 1 << 25, 1 << 31, 0xAAAAAAAB, WORD - 2, WORD)
SHAPES = ((WORD, -1), (255, -1), (WORD, -256), (3, 3), (WORD, 31 << 25))  # the greatest value, and the bits
PLAIN = {
    "add": operator.add,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def drawn(draw, leaves, depth):
    """A term, and its value."""
    if not depth or draw.random() < 0.1:
        number = draw.choice(NUMBERS)
        return draw.choice([*leaves, (const(number), number)])
    (a, x), (b, y), n = drawn(draw, leaves, depth - 1), drawn(draw, leaves, depth - 1), draw.randrange(32)
    number, op = draw.choice(NUMBERS), draw.choice(list(PLAIN))
    c, z = draw.choice(leaves)
    term, value = draw.choice(
        [
            lambda: (apply(op, a, b), PLAIN[op](x, y)),
            lambda: (apply(op, a, number), PLAIN[op](x, number)),
            lambda: (a - b, x - y),
            lambda: (a << n, x << n),
            lambda: (a >> n, x >> n),
            lambda: (a >> (b & 31), x >> (y & 31)),
            lambda: (ite(ult(a, b) & ~eq(c, number), a, c), x if x < y and z != number else z),
            lambda: (
                ite(eq(a, b) | ult(const(number), c), const(n), const(7)),
                n if x == y or number < z else 7,
            ),
            lambda: (
                resize(join(a, b) + resize(c, 64) >> n + 8, 32),
                (x + (y << 32) + z) % (1 << 64) >> n + 8,
            ),
            lambda: (resize(resize(a, 64) * number >> 32, 32) >> n % 3, x * number >> 32 + n % 3),
            lambda: (a * 4 - (resize(resize(a, 64) * 0xAAAAAAAB >> 32, 32) >> 1) * 12, 4 * (x % 3)),
        ]
    )()
    return term, value & WORD


def example(seed, depth):
    draw, values = random.Random(seed), {}
    for n, (most, ones) in enumerate(SHAPES):
        symbol = call(Symbol("x", key=(n,), hi=most, ones=ones))
        values[symbol] = draw.choice([*NUMBERS, draw.getrandbits(32)]) & ones & most
    return *drawn(draw, list(values.items()), depth), values


def test_folding_keeps_the_value_and_ranges_hold_it():
    for seed in range(2000):
        term, value, values = example(seed, 4)
        assert (
            substituted(term, {symbol: const(number) for symbol, number in values.items()}).number == value
        ), seed
        assert term.lo <= value <= term.hi and not value & ~term.ones, seed


@pytest.mark.parametrize("encoding", [BitVectors, Integers])
def test_an_encoding_allows_the_value_and_no_other_if_it_is_exact(encoding):
    exact = 0
    for seed in range(200):
        term, value, values = example(seed, 3)
        given = [eq(symbol, number) for symbol, number in values.items()]
        query = encoding().query(given, [term])
        if query.is_exact:
            exact += 1
            assert list(solutions(query.text, query.outputs, 10**7)) == [[value]], seed
        else:
            assert next(solutions(encoding().query([*given, eq(term, value)]).text, [], 10**7)) == [], seed
    assert exact > 120


def test_a_remainder_by_a_reciprocal_is_seen_to_be_small():
    x = call(Symbol("x"))
    remainder = x - (resize(resize(x, 64) * 0xAAAAAAAB >> 32, 32) >> 1) * 3
    assert remainder.hi == 2 and "rem" in {node.op for node in postorder([remainder])}


def test_a_bit_of_a_ballot_is_the_condition_in_that_lane():
    limit, lanes = call(Symbol("x")), np.arange(64)
    bit = resize(ballot(ult(const(lanes), limit), 64) >> const(lanes ^ 5, 64), 32) & 1
    assert picked_bit(bit) is resize(ult(const(lanes ^ 5), limit), 32)


def test_the_sides_of_a_choice_between_constants_are_found():
    x, y = (call(Symbol(name)) for name in "xy")
    choice = ite(ult(x, 4), const(0), ite(ult(x, 8), const(2), const(6)))
    assert {(side - y).number for side in sides_of(y + choice * 128)} == {0, 256, 768}
