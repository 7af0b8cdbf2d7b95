"""Wide stores, the narrow ones that stand in for them, and the faults that each invites."""

import re
from dataclasses import replace

import pytest

from ldsproof.audit import audit, parse_launch
from ldsproof.emit import emit_kernel, launch_document
from ldsproof.model.gemm import workgroup
from ldsproof.model.gemm.annotations import C_END, NARROW_END, TAIL_END, WIDE_END, Stores
from ldsproof.model.gemm.workgroup import Gemm
from tests.classic.support import layout_of
from tests.kernels.mutants import LAYOUTS, kernel_of, status_of
from tests.kernels.support import positions, refuted_kinds, run, subtile, with_line, wrong_findings

TRADED = "gfx950-traded"  # 16 x 64


def wide_stores(kernel):
    return [
        line.text.split()[0]
        for line in kernel.code
        if isinstance(line.annotation, Stores) and line.annotation.tensor == "D"
    ]


@pytest.mark.parametrize(
    ("target", "output", "stores"),
    [("gfx950", "bf16", 32), ("gfx950", "f32", 64), ("gfx1250", "f16", 64), ("gfx1250", "f32", 128)],
)
def test_a_256x256_tile_is_stored_16_bytes_at_a_time(target, output, stores):
    gemm = Gemm(subtile(target, tiles=(8, 8), waves=(2, 2), output=output))
    assert [gemm.output.bytes_of(len(store.slots)) for store in gemm.stores] == [16] * stores


@pytest.mark.parametrize(
    ("width", "stores"),
    [
        (1, []),
        (2, ["buffer_store_dword"] * 4),
        (4, ["buffer_store_dwordx2"] * 2),
        (8, ["buffer_store_dwordx4"]),
    ],
)
def test_store_vector_width_is_honoured(width, stores):
    keys = {"ISA": "gfx950", "DataType": "B", "DestDataType": "B", "TransposeA": True, "TransposeB": False}
    shape = {"MatrixInstruction": [16, 16, 32, 1, 1, 1, 2, 1, 1], "DepthU": 64}
    kernel = emit_kernel(layout_of({**keys, **shape, "StoreVectorWidth": width}))
    assert wide_stores(kernel) == stores
    assert status_of(kernel) == "proved"
    assert wrong_findings(run(kernel, (9, 32, 64))) == []


def outcome(kernel, n=64, beta=0, strides=None):
    launch = launch_document(kernel, (13, n, 64), 1, 2, beta)
    arguments = {argument["name"]: argument for argument in launch["args"]}
    if strides:
        arguments["D"]["strides"] = list(strides)
        arguments["strideDM"]["value"], arguments["strideDN"]["value"] = strides
    return audit(kernel.text, parse_launch(launch, "launch.json"))


def spoilt(kernel, wanted):
    """The kernel with a trap for each instruction of some kind, which shows whether any of them runs."""
    code = (line._replace(text="s_trap 2") if line.text.startswith(wanted) else line for line in kernel.code)
    return replace(kernel, code=tuple(code))


@pytest.mark.parametrize(
    ("launch", "unused"),
    [
        ({}, ("buffer_store_short", "buffer_load_ushort")),
        ({"beta": -0.0}, "buffer_load_ushort"),
        ({"beta": 3, "strides": (70, 1)}, ("buffer_store_short", "buffer_load_ushort")),
        ({"strides": (65, 1)}, "buffer_store_dwordx4"),
        ({"strides": (1, 14)}, "buffer_store_dwordx4"),
        ({"n": 30}, "buffer_store_dwordx4"),
        ({"n": 32}, ()),
        ({"n": 62, "beta": 1}, ()),
    ],
)
def test_each_launch_takes_its_own_way(launch, unused):
    assert wrong_findings(outcome(spoilt(kernel_of(TRADED), unused), **launch)) == []


def test_an_edge_tile_is_stored_wide_up_to_its_edge():
    assert outcome(spoilt(kernel_of(TRADED), "buffer_store_dwordx4"), n=62).status != "passed"


@pytest.mark.parametrize(
    "end", [f"{C_END}0", *(f"{end}{n}" for end in (WIDE_END, NARROW_END) for n in (0, 1))]
)
def test_a_branch_of_the_epilogue_cannot_be_turned_round_or_left_out(end):
    kernel = kernel_of(TRADED)
    branch, label = positions(kernel, end)
    text = kernel.code[branch].text
    turned = re.sub(r"scc(\d)", lambda found: f"scc{1 - int(found[1])}", text)
    assert refuted_kinds(with_line(kernel, branch, turned))
    assert refuted_kinds(with_line(with_line(kernel, label, None), branch, None))
    assert refuted_kinds(with_line(kernel, branch - 1, "s_cmp_eq_u32 0, 0"))


@pytest.mark.parametrize("wanted", ["v_permlane", "buffer_store_dwordx4", "v_pk_mul_f32", "v_fma_f32"])
def test_no_step_towards_a_wide_store_can_be_left_out(wanted):
    kernel = kernel_of(TRADED)
    assert "lowering" in refuted_kinds(with_line(kernel, positions(kernel, wanted, TAIL_END)[0], None))


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s._replace(leap=s.leap + 8),
        lambda s: s._replace(distance=0),
        lambda s: s._replace(slots=s.slots[::-1]),
    ],
)
def test_a_store_of_elements_that_are_not_neighbours_is_refuted(change, monkeypatch):
    right = workgroup.widest_stores

    def wrong(*args):
        product, stores = right(*args)
        return product, list(map(change, stores))

    monkeypatch.setattr(workgroup, "widest_stores", wrong)
    kernel = emit_kernel(LAYOUTS[TRADED]())
    assert refuted_kinds(kernel) == {"lowering"}
    assert wrong_findings(outcome(kernel, n=128))


@pytest.mark.parametrize(
    ("formula", "wrong", "launch"),
    [
        ("_wide_rows", lambda _: lambda gemm, name: gemm.rows_left(1), {"strides": (1, 14)}),
        ("reach", lambda right: lambda *args: right(*args) - 2, {"n": 62}),
    ],
)
def test_a_wrong_condition_for_wide_stores_is_refuted(formula, wrong, launch, monkeypatch):
    monkeypatch.setattr(Gemm, formula, wrong(getattr(Gemm, formula)))
    kernel = emit_kernel(LAYOUTS[TRADED]())
    assert refuted_kinds(kernel)
    assert wrong_findings(outcome(kernel, **launch))
