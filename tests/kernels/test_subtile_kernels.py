"""Subtile kernels prove, assemble, and compute the product on the emulator."""

import os
import subprocess
import sys
from functools import cache

import pytest

from ldsproof.asm import llvm
from ldsproof.emit import emit_kernel, launch_document
from ldsproof.errors import InputError
from ldsproof.model.layout import Schedule
from ldsproof.prove import prove_kernel, prove_layout
from tests.kernels.support import run, runs, subtile, wrong_findings
from tests.support import ROOT, needs_llvm

NN, NT, TT = (False, True), (False, False), (True, False)
KERNELS = {
    "one-wave": {"waves": (1, 1)},
    "f16-deep": {"types": "f16", "waves": (2, 2), "depth": 192, "output": "f16"},
    "odd-tile-1x4": {"tiles": (3, 1), "waves": (1, 4), "depth": 128, "output": "bf16"},
    "grid-4x2": {"waves": (4, 2)},
    "grid-3x5": {"tiles": (1, 1), "waves": (3, 5), "depth": 128},
    "sixteen-waves": {"tiles": (1, 2), "waves": (4, 4)},
    "sums-in-both-files": {"tiles": (10, 10), "waves": (1, 1)},
    "one-buffer": {"buffers": 1},
    "two-do-not-fit": {"tiles": (2, 1), "waves": (1, 1), "depth": 1024},
    "fp8-bf8": {"types": ("fp8", "bf8"), "depth": 128},
    "fp4": {"types": "fp4", "depth": 256},
    "mxfp8": {"types": "fp8", "depth": 256, "scaled": True},
    "mxfp4-768": {"types": "fp4", "depth": 768, "scaled": True},
    "mx-mixed-odd": {"types": ("fp8", "fp4"), "tiles": (3, 1), "waves": (1, 2), "depth": 256, "scaled": True},
    "nn": {"k_major": NN, "tiles": (4, 2)},
    "nt-fp8": {"k_major": NT, "types": "fp8", "tiles": (3, 2), "depth": 128},
    "tt-mxfp4": {"k_major": TT, "types": "fp4", "tiles": (2, 3), "depth": 256, "scaled": True},
    "gfx1250-four-buffers": {"target": "gfx1250", "schedule": Schedule(buffers=4)},
    "gfx1250": {"target": "gfx1250", "waves": (2, 2)},
    "gfx1250-banks": {"target": "gfx1250", "tiles": (9, 8), "waves": (1, 1), "output": "bf16"},
    "gfx1250-far": {"target": "gfx1250", "tiles": (5, 1), "waves": (1, 1), "depth": 512},
    "gfx1250-3x1-192": {"target": "gfx1250", "tiles": (1, 1), "waves": (3, 1), "depth": 192},
    "gfx1250-nt": {"target": "gfx1250", "types": "f16", "k_major": NT, "tiles": (3, 2)},
    "gfx1250-fp8": {"target": "gfx1250", "types": "fp8", "depth": 128},
    "gfx1250-mxfp8": {"target": "gfx1250", "types": "fp8", "depth": 256, "scaled": True},
    "gfx1250-mxfp4": {"target": "gfx1250", "types": "fp4", "depth": 256, "scaled": True},
}
each_kernel = pytest.mark.parametrize("name", KERNELS)


@cache
def layout_of(name):
    return subtile(**KERNELS[name])


@cache
def kernel_of(name):
    return emit_kernel(layout_of(name))


@each_kernel
def test_it_proves_without_conflicts_and_matches_numpy(name):
    layout, kernel = layout_of(name), kernel_of(name)
    assert [r for r in (*prove_layout(layout).results, *prove_kernel(kernel)) if r.status != "proved"] == []
    for outcome in runs(kernel):
        assert (outcome.status, outcome.findings) == ("passed", type(outcome.findings)())


@needs_llvm
@each_kernel
def test_llvm_assembles_it(name):
    assert llvm.assemble(kernel_of(name).text, layout_of(name).target.name).startswith(b"\x7fELF")


@pytest.mark.parametrize("name", ["one-wave", "one-buffer", "nn", "gfx1250"])
@pytest.mark.parametrize("k", [0, 1, 64, 96, 128, 193])
def test_every_kind_of_trip_count(name, k):
    assert wrong_findings(run(kernel_of(name), (7, 33, k))) == []


@pytest.mark.parametrize("name", ["mx-mixed-odd", "gfx1250-mxfp4"])
def test_a_batch_with_beta_zero_ignores_c(name):
    assert wrong_findings(run(kernel_of(name), (100, 40, 288), batch=2, beta=0)) == []


@pytest.mark.parametrize("target", ["gfx950", "gfx1250"])
def test_the_256x256x64_main_loop_is_lean(target):
    kernel = emit_kernel(subtile(target, tiles=(8, 8), waves=(2, 2)))
    loop = kernel.text.split(".Lloop:\n")[1].split(".Lloop_end:")[0].split("\n")[:-1]
    mnemonics = [line.split()[0] for line in loop]
    matrix = sum(name.startswith(("v_mfma", "v_wmma")) for name in mnemonics)
    memory = sum(name.startswith(("ds_", "buffer_", "tensor_")) for name in mnemonics)
    assert matrix == kernel.counts.loop_matrix == 128
    assert len(mnemonics) - matrix - memory == kernel.counts.loop_other
    switches = mnemonics.count("s_set_vgpr_msb")  # around each burst of reads, in the shadow of a WMMA
    assert kernel.counts.loop_other - switches <= 40 and switches <= 20
    assert 0 < kernel.counts.read_setup_valu <= 18


def test_each_address_instruction_names_its_formula():
    kernel = kernel_of("mxfp8")
    ahead = kernel.code[: [line.text for line in kernel.code].index(".Lloop_end:")]
    bare = {line.text.split()[0] for line in ahead if not line.comment}
    assert bare <= {"s_waitcnt", "s_barrier", "s_nop", ".Lloop:", "v_mfma_scale_f32_16x16x128_f8f6f4"}


def test_the_text_does_not_depend_on_the_hash_seed():
    program = "from tests.kernels.support import *; from ldsproof.emit import *\n"
    program += f"print(emit_kernel(subtile(**{KERNELS['mx-mixed-odd']!r})).text, end='')"
    environment = {**os.environ, "PYTHONHASHSEED": "4711"}
    other = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert other.stdout == kernel_of("mx-mixed-odd").text


@pytest.mark.parametrize(("tiles", "waves"), [((12, 12), (1, 1)), ((8, 8), (4, 2)), ((6, 5), (4, 4))])
def test_registers_that_the_waves_must_share_are_counted(tiles, waves):
    with pytest.raises(InputError, match=r"MatrixInstruction: .*does not fit the vector registers"):
        emit_kernel(subtile(tiles=tiles, waves=waves))


def test_a_tile_that_does_not_fit_lds_is_refused():
    with pytest.raises(InputError, match="bytes of LDS, but gfx950 has 163840"):
        subtile(tiles=(8, 8), waves=(2, 2), depth=256)


@pytest.mark.parametrize(
    ("size", "cause"), [((8, 8, 48), "multiple of 32"), ((8, 8, 1 << 26), "strideA would be")]
)
def test_a_launch_beyond_the_limits_is_refused(size, cause):
    with pytest.raises(InputError, match=cause):
        launch_document(kernel_of("mxfp8"), size)
