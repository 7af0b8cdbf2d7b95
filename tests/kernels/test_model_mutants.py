"""The quick proof does not take the model's word for tails and edges."""

import pytest

from ldsproof.emit import emit_kernel
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from tests.kernels.model_mutants import KERNELS, tally
from tests.kernels.support import refuted_kinds, run, wrong_findings


def test_no_changed_formula_gives_a_wrong_kernel_that_is_proved():
    found = tally(every=7)
    assert found["refuted"] > 20
    assert "PROVED BUT WRONG" not in found


@pytest.mark.parametrize(
    ("kernel", "owner", "formula", "error", "kind"),
    [
        ("gfx950-bf16-out", Gemm, "_rows_left", 1, "bounds"),
        ("gfx1250", Gemm, "_rows_left", -1, "bounds"),
        ("stores", Stream, "_size", -4, "bounds"),
        ("async", Stream, "_size", -16, "bounds"),
        ("scales", Stream, "origin", 4, "bounds"),
        ("gfx950-bf16-out", Stream, "_mask_of", -1, "coverage"),
    ],
)
def test_a_formula_that_is_a_little_off_is_refuted(kernel, owner, formula, error, kind, monkeypatch):
    right = getattr(owner, formula)
    monkeypatch.setattr(owner, formula, lambda *args: right(*args) + error)
    mutant = emit_kernel(KERNELS[kernel]())
    assert kind in refuted_kinds(mutant)
    assert wrong_findings(run(mutant))
