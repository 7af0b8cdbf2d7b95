"""Our kernels as anybody's: bare text under its contract, which also judges the model's own formulas."""

import re
from dataclasses import replace

import pytest

from ldsproof import api
from ldsproof.asm.cfg import Code
from ldsproof.asm.source import read_kernels
from ldsproof.emit import emit_kernel
from ldsproof.emit.contract import contract_document
from ldsproof.kernels.contract import Contract
from ldsproof.model.expr import select
from ldsproof.model.gemm.annotations import Line
from ldsproof.model.gemm.order import Order
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.prove.kernel import memory
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.kernel.tiles import by_tiles
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.verdict import Options
from tests.classic.support import layout_of
from tests.every_launch.test_gemms import assert_wrong

TN = {"UseSubtileImpl": True, "TransposeA": True, "TransposeB": False}
BF16 = {
    **TN,
    "ISA": "gfx950",
    "DataType": "B",
    "MatrixInstruction": [16, 16, 32, 1, 1, 2, 2, 1, 1],
    "DepthU": 64,
}
MXFP4 = {
    **BF16,
    **{"DataType": "F4", "DestDataType": "B", "MXBlockA": 32, "MXBlockB": 32, "DepthU": 256},
    "MatrixInstruction": [16, 16, 128, 1, 1, 2, 2, 1, 1],
}


def emitted(configuration, folder):
    """Past the emitter's own proof."""
    kernel, path = emit_kernel(layout_of(configuration)), folder / "kernel.s"
    path.write_text(re.sub(r"(?m)\s*(//|;).*$", "", kernel.text))
    return path, contract_document(kernel)


@pytest.mark.parametrize("configuration", [{**BF16, "ISA": "gfx1250"}, MXFP4], ids=["tdm", "scales"])
def test_a_kernel_is_proved_from_its_bare_text(configuration, tmp_path):
    path, contract = emitted(configuration, tmp_path)
    verdict = api.assert_proved(path, launch=contract, max_ways=None)
    assert {"coverage", "agreement", "result"} < {result.kind for result in verdict.report.results}


def test_what_is_left_of_a_descriptor_may_be_clamped_at_0(tmp_path):
    path, contract = emitted({**MXFP4, "MatrixInstruction": [16, 16, 128, 1, 1, 4, 4, 2, 2]}, tmp_path)
    [program], options = read_kernels(str(path), None, None), Options(max_ways=None)
    launches = Contract(program, contract, "", options.budget).launches
    evidence = Study(Plan(Code(program), follows="memory"), launches, options).evidence
    [bounds] = memory.claims(evidence, launches.regions)
    assert [doubt.text for doubt in bounds.doubts()] == []


def test_a_scale_from_another_byte_is_refuted(tmp_path):
    path, contract = emitted(MXFP4, tmp_path)
    path.write_text(path.read_text().replace("op_sel:[0,1,0]", "op_sel:[0,0,0]", 1))
    assert_wrong(path, launch=contract)


@pytest.mark.parametrize("is_right", [True, False])
def test_without_the_emitters_hints_the_bare_text_is_judged(is_right, monkeypatch):
    def without_hints(layout):
        kernel = emit_kernel(layout)
        code = [Line(line.text) for line in kernel.code if is_right or "s_waitcnt" not in line.text]
        return replace(kernel, code=tuple(code), invariants={}, accumulators={})

    monkeypatch.setattr("ldsproof.emit.emit_kernel", without_hints)
    verdict = api.prove(BF16, max_ways=None)
    assert (bool(verdict), verdict.report.wrong) == (is_right, not is_right), verdict.failures
    assert not is_right or any("alpha and beta of its contract" in note for note in verdict.notes)
    assert not is_right or "result" in {result.kind for result in verdict.report.results}


FAULTS = {
    "_mask_of": (Stream, lambda right: lambda self, k, first_bit: right(self, k - 1, first_bit)),
    "_rows_left": (Gemm, lambda right: lambda self, axis: right(self, axis) + 1),
}


@pytest.mark.parametrize("formula", FAULTS)
def test_a_formula_of_the_model_that_is_off_by_one_is_refuted(formula, tmp_path, monkeypatch):
    owner, wrong = FAULTS[formula]
    monkeypatch.setattr(owner, formula, wrong(getattr(owner, formula)))
    path, contract = emitted(BF16, tmp_path)
    assert_wrong(path, launch=contract)


@pytest.mark.parametrize(("band", "overlap"), [(1, False), (8, False), (8, True)])
def test_the_strips_of_the_chiplets_must_take_each_tile_once(band, overlap, tmp_path, monkeypatch):
    right = Order.strip_row
    if overlap:
        monkeypatch.setattr(Order, "strip_row", lambda o: select(o.group(0) < 100, right(o), o.group(0)))
    keys = {"MatrixInstruction": [16, 16, 32, 1, 1, 1, 1, 1, 1], "WorkGroupMappingXCC": 8}
    path, contract = emitted(BF16 | keys | {"WorkGroupMapping": band}, tmp_path)
    [program], options = read_kernels(str(path), None, None), Options(max_ways=None)
    launches, plan = (
        Contract(program, contract, "", options.budget).launches,
        Plan(Code(program), follows="memory"),
    )
    while tiled := by_tiles(Study(plan, launches, options).evidence):
        launches = tiled
    assert (launches.coordinates[0].number.value.name == "tile") != overlap
