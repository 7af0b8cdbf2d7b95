"""Each kind of operand is followed, and no fault in one is."""

import re
from pathlib import Path

import pytest

from ldsproof import api
from ldsproof.asm.cfg import Code
from ldsproof.asm.source import read_kernels
from ldsproof.emit import emit_kernel, launch_document
from ldsproof.kernels.contract import Contract
from ldsproof.prove.kernel import product
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.verdict import Options
from tests.asm.building import needs, run
from tests.classic.configurations import matrix
from tests.classic.support import layout_of

needs_clang = needs("clang", "ld.lld", "llvm-objdump")
# The types of A, B and D, and M, N and the step of K.
KERNELS = {
    "broadcast": ("f16 f16 f32", 16, 64, 16),
    "lane_groups": ("f32 f32 f32", 64, 16, 4),
    "sparse": ("f16 f16 f32", 16, 16, 64),
    "tiled": ("f16 f16 f32", 16, 16, 16),
    "converted": ("fp8 f32 f32", 16, 16, 16),
    "doubles": ("f64 f64 f64", 8, 8, 1),
    "mixed": ("f16 f16 f32", 8, 8, 2),
    "shared_k": ("i8 i8 i32", 8, 4, 8),
}


def contract(name):
    types, m, n, step = KERNELS[name]
    shapes = [m, "K // 2" if name == "sparse" else "K"], [n, "K"], [m, n], [m, "K // 8"]
    a, b, d, indices = (
        {"role": role, "dtype": dtype, "shape": shape, "strides": [shape[1], 1]}
        for role, dtype, shape in zip((*"ABD", "metadata"), (*types.split(), "u8"), shapes, strict=True)
    )
    args = [a, b, d, {"dtype": "i32", "value": "K"}]
    if name == "sparse":
        args = [a | {"sparse": True}, *args[1:], indices]
    if name == "tiled":
        del b["strides"]
        b["tiling"] = [[[16, 4]], [[4, 1], ["K // 4", 64]]]
    sizes = {"K": {"min": step, "max": 4096, "step": step}}
    return {
        "parameters": sizes,
        "grid": [1],
        "block": [64],
        "args": args,
        "narrows_inputs": name == "converted",
    }


def doubt_on_data(path, launch, symbol=None):
    """The argument on the product alone, without the search for a witness."""
    [program], options = read_kernels(str(path), symbol), Options()
    launches = Contract(program, launch, "contract", options.budget).launches
    study = Study(Plan(Code(program), follows="data"), launches, options)
    assert not study.gap
    return next((doubt.text for doubt in product.doubts(study.evidence, study.trace)), None)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The right kernels, and two wrong versions."""
    flags = ("-xhip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "--no-gpu-bundle-output", "-O3", "-S")
    paths = [tmp_path_factory.mktemp("operands") / f"{fault}.s" for fault in range(3)]
    for path in paths:
        source = Path(__file__).with_name("operands.hip")
        run("clang", *flags, f"-DFAULT={path.stem}", "--offload-arch=gfx942", "-o", path, source)
    return paths


@needs_clang
@pytest.mark.parametrize("name", KERNELS)
def test_a_compiled_kernel_is_proved_and_its_faults_are_not(name, built):
    right, *wrong = built
    api.assert_proved(right, symbol=name, launch=contract(name))
    assert all(doubt_on_data(path, contract(name), name) for path in wrong)


@needs_clang
def test_inputs_are_rounded_only_if_the_contract_says_so(built):
    assert "are rounded" in doubt_on_data(
        built[0], contract("converted") | {"narrows_inputs": False}, "converted"
    )


SMALLEST = {"steps": 1, "tiles": (1, 1), "waves": (1, 1)}
# A configuration, and edits that spoil its kernel.
EMITTED = {
    "fp6": (
        {"ISA": "gfx950", **matrix("F6", 128, **SMALLEST)},
        [("cbsz:2", "cbsz:3"), (r"(ds_read_b96 \S+ \S+) offset:12", r"\1 offset:0")],
    ),
    "xf32-by-bf16": (
        {"ISA": "gfx950", **matrix("S", 32, **SMALLEST, F32XdlMathOp="X")},
        [("v_sub_f32", "v_add_f32"), (r"(v_mfma.*)((?:\n.*)*?\n\s*)v_mfma.*", r"\1\2s_nop 0")],
    ),
}


@pytest.mark.parametrize("name", EMITTED)
def test_an_emitted_kernel_is_followed_and_its_faults_are_not(name, tmp_path):
    configuration, edits = EMITTED[name]
    kernel, path = emit_kernel(layout_of(configuration)), tmp_path / "kernel.s"
    launch = launch_document(kernel, (16, 16, configuration["DepthU"]))
    for operand in (arg for arg in launch["args"] if arg.get("role") in ("A", "B") and "xf32" in name):
        operand["dtype"] = "xf32"
    path.write_text(kernel.text)
    assert doubt_on_data(path, launch) is None
    for pattern, replacement in edits:
        path.write_text(re.sub(pattern, replacement, kernel.text))
        assert doubt_on_data(path, launch)
        assert api.audit(path, launch).findings
