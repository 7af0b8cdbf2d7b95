"""What a compiler makes of some epilogues is the contract's formula, and no other."""

from pathlib import Path

import pytest

from ldsproof import api
from ldsproof.model.reals import ACTIVATIONS, Real, Result, clamped, of, real
from ldsproof.prove.engine.reals import difference
from ldsproof.status import Status
from tests.asm.building import needs, run
from tests.every_launch.support import status_of

pytestmark = needs("clang", "ld.lld", "llvm-objdump")
C = {"role": "C", "shape": ["M", "N"], "strides": ["N", 1]}
BIAS = {"role": "bias", "dtype": "f32", "shape": ["N"]}
ROWS = {"role": "scaleA", "dtype": "f32", "shape": ["M"]}
BETA, SLOPE = {"role": "beta", "dtype": "f32", "value": -3}, {"dtype": "f32", "value": 0.1}
# The type of D, the further arguments and keys, and perhaps keys that make the contract another.
KERNELS = {
    "nearest": ("bf16", [C | {"dtype": "bf16"}, BETA], {}, {}),
    "truncated": ("bf16", [], {"rounding": "rtz"}, {"rounding": "rne"}),
    "mixed": ("f16", [C | {"dtype": "f16"}, BETA, BETA | {"role": "alpha", "value": 2}], {}, {}),
    "biased": ("f32", [BIAS], {"activation": "gelu"}, {}),
    "by_rows": ("f32", [ROWS, SLOPE], {"activation": ["leaky_relu", 0.1]}, {"activation": "relu"}),
    "bytes": ("i8", [], {}, {"rounding": "rtz"}),
    "floats": ("fp8", [], {}, {}),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    flags = ("-xhip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "--no-gpu-bundle-output", "-O3")
    path = tmp_path_factory.mktemp("epilogues") / "kernels.co"
    run("clang", *flags, "--offload-arch=gfx942", "-o", path, Path(__file__).with_name("epilogues.hip"))
    return path


def contract(result, further, keys):
    sizes = {"M": {"min": 1, "max": 4096}, "N": {"min": 1, "max": 4096}}
    args = [
        *({"role": role, "dtype": "f16", "shape": [n, "K"], "strides": ["K", 1]} for role, n in ("AM", "BN")),
        C | {"role": "D", "dtype": result},
        *({"dtype": "i32", "value": name} for name in "MNK"),
    ]
    return {
        "parameters": {**sizes, "K": {"min": 16, "max": 8192, "step": 16}},
        "grid": ["(M + 15) // 16", "(N + 15) // 16"],
        "args": args + further,
        **keys,
    }


@pytest.mark.parametrize("name", KERNELS)
def test_an_epilogue_is_proved_under_its_own_contract_only(name, built):
    result, further, keys, wrong = KERNELS[name]
    api.assert_proved(built, symbol=name, launch=contract(result, further, keys))
    if wrong:
        verdict = api.prove(built, symbol=name, launch=contract(result, further, keys | wrong))
        assert status_of(verdict, "result") is not Status.PROVED


def test_a_bias_for_each_column_is_not_one_for_each_row(built):
    launch = contract("f32", [BIAS | {"shape": ["M", 1], "strides": [1, 0]}], {"activation": "gelu"})
    verdict = api.prove(built, symbol="biased", launch=launch | {"assume": "M >= N"})
    assert status_of(verdict, "result") is Status.REFUTED


X = real("sum")


@pytest.mark.parametrize(
    ("found", "wanted"),
    [
        (of("max", X, -448), clamped(X, -448, 448)),
        (ACTIVATIONS["silu"](X), ACTIVATIONS["gelu"](X)),
        (ACTIVATIONS["sigmoid"](X * 1.0001), ACTIVATIONS["sigmoid"](X)),
        (ACTIVATIONS["sigmoid"](X * -1), ACTIVATIONS["sigmoid"](X)),
        (X + real("C") * 0, X),
        (Real("rne", (X,), "f16"), X),
        (Real("rne", (X,), "fp8") * 2, X * 2),
    ],
)
def test_formulas_that_are_nearly_the_same_differ(found, wanted):
    assert difference(wanted, Result(wanted, "fp8"), frozenset()) is None
    assert difference(found, Result(wanted, "fp8"), frozenset())
