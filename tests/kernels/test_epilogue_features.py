"""Bias, scales, activations and narrow results. `tests.every_launch.all_epilogues` has the full sweep."""

import numpy as np
import pytest

from ldsproof import api
from ldsproof.audit.activations import FUNCTIONS, Activation
from ldsproof.emit import emit_kernel
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.reals import ACTIVATIONS, real
from tests.classic.support import layout_of
from tests.kernels.epilogues import FAULTS, configuration, kernel_of, seeded
from tests.kernels.mutants import status_of
from tests.kernels.support import run, wrong_findings

NUMPY = {
    **{"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "abs": np.abs},
    **{"exp2": np.exp2, "rcp": np.reciprocal, "above": lambda a, b, x, y: np.where(a > b, x, y)},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_formula_of_an_activation_is_the_function_that_audit_knows(name):
    x, activation = np.linspace(-9, 9, 181), Activation(name, (0.5, 3.0)[: len(FUNCTIONS[name].parameters)])

    def value(part):
        return NUMPY[part.op](*map(value, part.args)) if part.args else x if part.name else part.number

    found = value(ACTIVATIONS[name](real("x"), *activation.numbers))
    assert np.abs(found - activation(x)).max() <= activation.error


@pytest.mark.parametrize(
    ("name", "target"), [("all", "gfx950"), ("fp8", "gfx1250"), ("i8", "gfx950"), ("split", "gfx950")]
)
def test_a_kernel_is_proved_and_matches_numpy(name, target):
    kernel = kernel_of(name, target)
    assert status_of(kernel) == "proved"
    assert wrong_findings(run(kernel, (13, 60, 24 if name != "split" else 350), batch=2)) == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_seeded_fault_is_not_proved(fault):
    assert status_of(seeded(fault, "gfx1250" if FAULTS[fault][0] == "fp8" else "gfx950")) != "proved"


def test_the_keys_ask_nothing_of_a_kernel_unless_it_opts_in():
    keys = configuration("fp8", "gfx950")
    old, new = (emit_kernel(layout_of(keys | {"EmitEpilogue": flag})).gemm for flag in (False, True))
    assert (old.output.name, new.output.name) == ("f32", "fp8")
    names = [[argument.variable.name for argument in gemm.arguments] for gemm in (old, new)]
    assert names[1] == [*names[0], "bias", "activationAlpha"]
    assert api.load(keys | {"EmitEpilogue": False}).left_out == ("ActivationType", "UseBias")
    assert api.load(keys).left_out == ()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"UseBias": 3}, "UseBias: is 3"),
        ({"ActivationType": "hipblaslt_all"}, "ActivationType: must name"),
        ({"UseScaleAB": "Block"}, "UseScaleAB: is 'Block'"),
        ({"BiasDataTypeList": ["I8"]}, "BiasDataTypeList: starts with i8"),
        ({"GlobalSplitU": 3}, "GlobalSplitU: is 3"),
        ({"GlobalSplitU": 2}, "must be f32"),
        ({"DestDataType": "F4"}, "not fp4"),
    ],
)
def test_what_cannot_be_emitted_is_refused(keys, cause):
    with pytest.raises((InputError, Unsupported), match=cause):
        emit_kernel(layout_of(configuration("fp8", "gfx950") | keys))
