"""The order of the tiles of D among workgroups, and of the K tiles within one."""

from itertools import product

import pytest

from ldsproof.emit import emit_kernel
from ldsproof.model.expr import select
from ldsproof.model.expr.evaluate import value_at
from ldsproof.model.gemm.arguments import size
from ldsproof.model.gemm.order import Order
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.prove import prove_kernel
from tests.classic.configurations import CONFIGURATIONS
from tests.classic.support import layout_of
from tests.kernels.support import QUICK, refuted_kinds, run, wrong_findings

TILE = 16
SMALL = {"ISA": "gfx950", "UseSubtileImpl": True, "DataType": "B", "TransposeA": True, "TransposeB": False}
SMALL |= {"MatrixInstruction": [16, 16, 32, 1, 1, 1, 1, 1, 1], "DepthU": 64}
EVERY_KEY = {"WorkGroupMapping": 2, "WorkGroupMappingXCC": 2, "StaggerU": 4, "StaggerUStride": -1}
RAGGED = 70, 40, 5 * 64 + 8  # two strips and a row left over; a whole band and a narrow one; a tail


def order_of(**keys):
    return Gemm(layout_of(SMALL | keys)).order


def point(order, group, sizes):
    return dict(zip((*map(order.group, range(3)), *map(size, "MNK")), (*group, *sizes), strict=True))


def tiles_as_launched(order, down, along):
    groups = (
        point(order, (x, y, 0), (TILE * down - 3, TILE * along, 0)) for y in range(along) for x in range(down)
    )
    return [tuple(value_at(formula, group) for formula in order.tile) for group in groups]


def test_workgroups_go_along_n_in_each_whole_band():
    tiles = tiles_as_launched(order_of(WorkGroupMapping=2), 3, 3)
    assert tiles == [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1), (0, 2), (1, 2), (2, 2)]


@pytest.mark.parametrize(("down", "along"), [(16, 8), (19, 5), (5, 9)])
def test_each_chiplet_takes_a_strip_of_its_own(down, along):
    tiles = tiles_as_launched(order_of(WorkGroupMappingXCC=8), down, along)
    assert sorted(tiles) == list(product(range(down), range(along)))
    share = down // 8
    assert all(row // share == number % 8 for number, (row, _) in enumerate(tiles) if row < 8 * share)


def test_with_bands_too_a_chiplet_runs_a_block_of_tiles_at_once():
    tiles = tiles_as_launched(order_of(WorkGroupMappingXCC=8, WorkGroupMapping=4), 64, 4)
    assert sorted(tiles) == list(product(range(64), range(4)))
    assert [len(set(axis)) for axis in zip(*tiles[3::8], strict=True)] == [8, 4]


@pytest.mark.parametrize(
    ("keys", "whole_tiles", "start"),
    [
        ({}, 64, 2 * 5),  # by the row of tiles, and 256 bytes are two K tiles
        ({}, 15, 2 * 1),  # only four starts have room
        ({}, 3, 0),
        ({"StaggerUStride": 300}, 64, 4 * 5),
        ({"StaggerUStride": -1}, 64, 5),
        ({"StaggerUMapping": 1}, 64, 2 * 2),
        ({"StaggerUMapping": 2}, 64, 2 * 3),
        ({"StaggerUMapping": 3}, 64, 2 * ((13 + 15 * 2 + 15 * 3 * 3) % 8)),
        ({"StaggerUMapping": 4}, 64, 2 * 7),
    ],
)
def test_a_workgroup_starts_along_k_where_tensilelite_says(keys, whole_tiles, start):
    order = order_of(StaggerU=8, **keys)
    group = point(order, (13, 2, 3), (TILE * 15, TILE * 3, 64 * whole_tiles + 8))
    taken = [value_at(order.k_tile(turn), group) for turn in range(whole_tiles + 2)]
    assert taken == [*range(start, whole_tiles), *range(start), whole_tiles, whole_tiles + 1]


def test_a_value_that_the_kernel_cannot_take_is_told():
    keys = {"WorkGroupMapping": -4, "WorkGroupMappingXCC": 6, "StaggerU": 1000, "StaggerUMapping": 9}
    notes = Gemm(layout_of(SMALL | keys)).notes
    assert [note.rpartition(" as ")[2] for note in notes] == ["1", "4", "64", "0"]


@pytest.mark.parametrize(
    ("keys", "sizes"),
    [
        (SMALL, RAGGED),
        (SMALL | {"ISA": "gfx1250", "StaggerUMapping": 3, "MaxLdsBuffers": 4}, RAGGED),
        (
            SMALL | {"MatrixInstruction": [16, 16, 32, 1, 1, 3, 1, 1, 1], "DepthU": 192},
            (100, 20, 2 * 192 + 8),
        ),
        (CONFIGURATIONS["nn-gfx942"] | {"StaggerUMapping": 4}, (20, 20, 300)),
    ],
    ids=["gfx950", "gfx1250", "no-power-of-two", "through-registers"],
)
def test_a_kernel_with_every_key_is_proved_and_right(keys, sizes):
    kernel = emit_kernel(layout_of(keys | EVERY_KEY))
    assert {result.status for result in prove_kernel(kernel, QUICK)} == {"proved"}
    assert wrong_findings(run(kernel, sizes)) == []


def without_the_wrap(right):
    return lambda order, turn: select(turn < order.whole_tiles, turn + order.start, turn)


def with_the_tail_staggered(right):
    return lambda order, turn: right(order, select(turn < order.whole_tiles, turn, 0))


def with_a_tile_twice(right):
    return lambda order, turn: right(order, select(turn < order.whole_tiles, turn // 2 * 2, turn))


FAULTS = {
    "a band keeps its columns": ("banded", lambda right: lambda o, row: (right(o, row)[0], o.group(1))),
    "the strips overlap": ("strip_row", lambda right: lambda order: right(order) // 2),
    "K does not wrap": ("k_tile", without_the_wrap),
    "the tail moves": ("k_tile", with_the_tail_staggered),
    "a K tile comes twice": ("k_tile", with_a_tile_twice),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_order_that_is_no_permutation_is_refuted_and_wrong(fault, monkeypatch):
    name, wrong = FAULTS[fault]
    monkeypatch.setattr(Order, name, wrong(getattr(Order, name)))
    kernel = emit_kernel(layout_of(SMALL | EVERY_KEY))
    assert refuted_kinds(kernel) == {"coverage"}
    assert wrong_findings(run(kernel, (50, 20, 2 * 64 + 8)))
