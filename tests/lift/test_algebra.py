"""Polynomials never exclude what some launch does, which is worked out here on plain integers."""

import random

import numpy as np
import pytest

from ldsproof.asm.source import read_kernels
from ldsproof.prove.kernel.oracle import Oracle
from ldsproof.prove.lift.division import SCALE
from ldsproof.prove.lift.launches import Launches, Workgroup
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.rewrite import in_thread, substituted
from ldsproof.prove.lift.terms import ZERO, apply, ballot, call, const, eq, ite, resize, ult
from tests.lift.test_terms import example
from tests.support import ROOT

[PROGRAM] = read_kernels(str(ROOT / "tests/audit/small_gemm.s"), None, None)
M, K, STRIDE, GROUP = (call(Symbol("x", key=(n,), hi=hi)) for n, hi in enumerate((900, 900, 1 << 26, 20)))
LANES = np.arange(64)


def staying(*questions, facts=()):
    group = Workgroup(PROGRAM, Launches((64, 1, 1), 0, facts=facts))
    return list(Oracle(group, {}, 10**6).staying(questions))


def test_a_term_may_have_its_value_and_mostly_no_other():
    exact = 0
    for seed in range(150):
        term, value, values = example(seed, 3)
        given = tuple(eq(symbol, number) for symbol, number in values.items())
        found = staying([eq(term, value)], [~eq(term, value)], facts=given)
        assert 0 in found, seed
        exact += found == [0]
    assert exact > 110


def address(draw, depth):
    if not depth:
        table = const((LANES ^ draw.randrange(8)) % draw.choice((4, 16, 64)) * draw.choice((1, 8, -16)))
        return draw.choice(
            [M, K, STRIDE, GROUP * 64, table, table + GROUP, const(draw.choice((1, 64, 1 << 31)))]
        )
    a, b = address(draw, depth - 1), address(draw, draw.randrange(depth))
    return draw.choice(
        [
            lambda: a + b,
            lambda: a - b,
            lambda: a * STRIDE + b,
            lambda: (a & 0xFF_FFFF) * b,
            lambda: a + 63 >> 6,
            lambda: ite(ult(a, b), a, b),
            lambda: ite(ult(b, M), a, const(1 << 31)),
            lambda: apply(draw.choice(("div", "rem")), a, K + 1),
            lambda: apply("rem", a * 8, K * 16 + 16),
        ]
    )()


def test_what_holds_in_one_thread_of_one_launch_is_not_excluded():
    for seed in range(80):
        draw = random.Random(seed)
        values = {s: const(draw.choice((0, 1, s.hi, draw.randrange(s.hi)))) for s in (M, K, STRIDE, GROUP)}
        lane = const(draw.randrange(64))

        def as_it_is(condition, values=values, lane=lane):
            return condition if substituted(in_thread(condition, ZERO, lane), values).number else ~condition

        tests = [draw.choice((ult, eq))(address(draw, 2), address(draw, 2)) for _ in range(4)]
        facts = as_it_is(ult(GROUP * 64, M)), *(eq(*pair) for pair in values.items())
        assert staying([*map(as_it_is, tests), eq(const(LANES), lane) | const(seed % 2, 1)], facts=facts) == [
            0
        ], seed


def test_rows_below_the_extent_lie_within_the_tensor_unless_the_product_wraps():
    row, wide = GROUP * 64 + const(LANES), resize(STRIDE, 64)
    exact, narrow = resize(row, 64) * wide, resize(row * STRIDE, 64)
    leaves = ult(resize(M, 64) * wide, exact + resize(K, 64))
    questions = [ult(row, M), leaves], [~ult(M, row), leaves], [ult(row, M), ~eq(exact, narrow)]
    assert sorted(staying(*questions, facts=(~ult(STRIDE, K),))) == [1, 2]


def test_an_empty_ballot_speaks_for_every_lane():
    none = eq(ballot(ult(const(LANES + 3), M), 64), 0)
    assert staying([none, ult(const(3), M)], [none, ult(const(2), M)]) == [1]


def test_one_faulty_instruction_among_its_like_is_found():
    questions = [[ult(const(LANES + n), M), ult(M, const(LANES + n + 1 + (n == 5)))] for n in range(9)]
    assert staying(*questions) == [5]


@pytest.mark.parametrize("ulps", [-1, 0, 1])
def test_the_trusted_division_is_right_though_the_reciprocal_is_rounded_either_way(ulps):
    draw = np.random.default_rng(0)
    x, y = draw.integers(1, 1 << 32, (2, 200_000), np.uint64) >> draw.integers(0, 32, (2, 200_000), np.uint64)
    x, y = np.concatenate([x, np.full_like(x, (1 << 32) - 1)]), np.maximum(np.concatenate([y, y]), 1)
    exact = 1 / y.astype(np.float32).astype(np.float64)
    rough = exact.astype(np.float32)
    rough = np.where((exact - rough) * ulps > 0, np.nextafter(rough, np.float32(ulps)), rough)
    z = (rough * np.uint32(SCALE).view(np.float32)).astype(np.uint64)
    z += z * (-(y * z) & 0xFFFF_FFFF) >> 32
    assert set((x // y - (x * z >> 32)).tolist()) <= {0, 1, 2}
