"""Sums with jumps, against plain integers."""

from itertools import permutations, product

import pytest

from ldsproof.prove.lift.jumps import gathered, summed
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.rewrite import substituted
from ldsproof.prove.lift.terms import call, const, eq, ite, linear, resize

N, WRAP = call(Symbol("n")), call(Symbol("wrap"))
TURN = call(Symbol("turn", 1, hi=1 << 28), width=64)
NEAR_0 = [n % (1 << 32) for n in range(-4, 12)]


def at(term, n, turn=0):
    return substituted(term, {N: const(n), WRAP: const(1000), TURN: const(turn, 64)}).number


def step(place):
    return ite(eq(place, 0), WRAP, const(7))


@pytest.mark.parametrize("places", [*permutations((-1, 0, 1)), (0, 0, 1), (0, 2, 5)])
def test_steps_are_gathered_in_any_order(places):
    total = N
    for place in places:
        total = gathered(total + step(N - place))
    for n in NEAR_0:
        assert at(total, n) == (n + sum(1000 if n == p % (1 << 32) else 7 for p in places)) % (1 << 32)
    choices = sum(part.op == "ite" for part in linear(total)[0])
    assert (choices == 1) == (sorted(places) == [-1, 0, 1])


@pytest.mark.parametrize(("sign", "width"), [*product((1, -1), (1, 2))])
def test_a_loop_of_steps_has_a_closed_form(sign, width):
    counter = resize(TURN, 32) * width
    turn = gathered(sum((step(N + (counter + part) * sign) for part in range(width)), const(0)))
    total = summed(turn, TURN)
    for n, turns in product(NEAR_0, range(5)):
        assert at(total, n, turns) == sum(at(turn, n, earlier) for earlier in range(turns))


def test_a_jump_that_may_come_again_has_none():
    assert summed(step(N - resize(TURN, 32) * (1 << 31)), TURN) is None
    endless = call(Symbol("turn", 1, hi=1 << 62), width=64)
    assert summed(step(N - resize(endless, 32)), endless) is None
