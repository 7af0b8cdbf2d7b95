"""A kernel for each feature of the classic scheme proves, assembles and computes the product."""

import os
from functools import cache

import pytest

from ldsproof.asm import llvm
from ldsproof.audit import audit, parse_launch
from ldsproof.emit import emit_kernel, launch_document
from ldsproof.prove import prove_kernel
from tests.classic.configurations import ALL, CONFIGURATIONS, FEATURES, half
from tests.classic.support import layout_of
from tests.kernels.support import QUICK, run, wrong_findings
from tests.support import needs_llvm

# One target for each feature, in turn, unless all are asked for.
NAMES = [f"{name}-{targets[n % len(targets)]}" for n, (name, (targets, _)) in enumerate(FEATURES.items())]
NAMES = list(CONFIGURATIONS) if os.environ.get("LDSPROOF_ALL_KERNELS") else NAMES


# Its reads reach as far, but four waves share the loads, which makes the kernel much shorter.
SHORTER = {"far-gfx1250": half("gfx1250", steps=8, tiles=(10, 1), waves=(1, 4))}


@cache
def kernel_of(name):
    return emit_kernel(layout_of(CONFIGURATIONS[name] | SHORTER.get(name, {})))


@pytest.mark.parametrize("name", NAMES)
def test_it_proves_and_matches_numpy(name):
    assert [result for result in prove_kernel(kernel_of(name), QUICK) if result.status != "proved"] == []
    assert wrong_findings(run(kernel_of(name))) == []


@needs_llvm
@pytest.mark.parametrize("name", NAMES)
def test_llvm_assembles_it(name):
    kernel = kernel_of(name)
    assert llvm.assemble(kernel.text, kernel.gemm.layout.target.name).startswith(b"\x7fELF")


@pytest.mark.parametrize("target", ALL)
@pytest.mark.parametrize("keys", [{"ForceUnrollSubIter": True, "numSubTiles": 4}, {"HalfPLR": 3}], ids=str)
def test_reading_in_parts_takes_fewer_registers(keys, target):
    plain = {"ISA": target, **half(target, tiles=(1, 8))}
    whole, parted = (emit_kernel(layout_of(configuration)) for configuration in (plain, {**plain, **keys}))
    assert parted.counts.vgprs < whole.counts.vgprs
    assert wrong_findings(run(parted)) == []


@pytest.mark.parametrize("name", ["nn-gfx942", "direct-gfx950", "tdm-gfx1250"])
def test_the_debug_value_check_traps_only_on_a_bit_that_differs_from_one(name):
    kernel = emit_kernel(layout_of({**CONFIGURATIONS[name], "CheckValue1A": True}))
    assert {result.status for result in prove_kernel(kernel, QUICK)} == {"proved"}
    launch = launch_document(kernel, (64, 32, 128))

    def messages(mask):
        launch["args"][-1]["value"] = mask
        return wrong_findings(audit(kernel.text, parse_launch(launch, "launch.json")))

    # The test data are small integers: their lowest mantissa bit equals that of 1, and their sign need not.
    assert messages(0) == messages(0x00010001) == []
    assert messages(0x8000) == ["result: the kernel trapped"]
