"""Kernels that Triton compiled, as they are and with faults seeded into them."""

import json

import pytest

from benchmarks.audit_faults import FAULTS
from ldsproof.audit import audit, parse_launch
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
COMMON = ["bf16-tn", "bf16-nn", "bf16-tn-stores", "bf16-tn-256", "mxfp8", "mxfp4"]
KERNELS = [f"{target}-{name}" for target in ("gfx950", "gfx1250") for name in COMMON] + [
    "gfx1250-bf16-nn-tdm"
]


def source(name):
    return (SHARED / "kernels" / f"{name}.s").read_text()


def findings(name, text):
    return audit(
        text, parse_launch(json.loads((SHARED / "kernels" / f"{name}.json").read_text()), name)
    ).findings


@pytest.mark.parametrize("name", KERNELS)
def test_passes_unchanged(name):
    assert findings(name, source(name)) == ()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["gfx950-bf16-nn", "gfx1250-bf16-tn-stores"])
def test_a_seeded_fault_is_found_under_its_kind(name, fault):
    mutants = [text for _, text in FAULTS[fault].mutants(source(name))]
    assert findings(name, mutants[len(mutants) // 2])[0].kind in FAULTS[fault].kinds


@pytest.mark.parametrize(
    ("name", "old", "new", "kind", "words"),
    [
        ("gfx950-mxfp8", "op_sel_hi:[0,0,0]", "op_sel_hi:[1,0,0]", "agreement", "scales"),
        ("gfx1250-mxfp4", "0, v80, v104", "0, v104, v80", "agreement", "scales"),
        (
            "gfx1250-bf16-nn-tdm",
            "s_mov_b32 s4, 0x7510000",
            "s_mov_b32 s4, 0x7110000",
            "coverage",
            "nothing has written",
        ),
        ("gfx1250-bf16-nn-tdm", "s_wait_tensorcnt 0x0", "s_wait_asynccnt 0x0", "ordering", "tensorcnt"),
        (
            "gfx1250-bf16-nn-tdm",
            "s_wait_dscnt 0x0\n\tv_wmma",
            "s_wait_dscnt 0x1\n\tv_wmma",
            "ordering",
            "dscnt",
        ),
    ],
)
def test_scales_and_tensor_loads(name, old, new, kind, words):
    assert old in source(name)
    found = findings(name, source(name).replace(old, new, 1))
    assert any(finding.kind == kind and words in finding.message for finding in found)
