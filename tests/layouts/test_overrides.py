import re

import pytest

from ldsproof import api
from ldsproof.errors import InputError
from tests.layouts.support import CLASSIC, SUBTILE, refuted

XOR = "chunk ^ (row & 6)"
ADDRESS_XOR = "address ^ (address >> 3 & 96)"
TDM = {**SUBTILE, "ISA": "gfx1250"}
TRANSPOSED = {**SUBTILE, "TransposeA": False}


@pytest.mark.parametrize(
    ("base", "overrides", "kinds"),
    [
        (SUBTILE, {"read_swizzle": XOR, "write_swizzle": XOR}, set()),
        (SUBTILE, {"swizzle": "chunk"}, {"banks"}),
        (SUBTILE, {"read_swizzle": XOR}, {"agreement"}),
        (SUBTILE, {"swizzle": "(chunk + (row & 6)) % 8"}, {"agreement"}),
        (
            SUBTILE,
            {"read_swizzle": "(chunk + (row & 6)) % 8", "write_swizzle": "(chunk - (row & 6)) % 8"},
            set(),
        ),
        (SUBTILE, {"A.wave_position": "0"}, {"agreement"}),
        (TRANSPOSED, {"A": {"write_swizzle": "chunk"}}, {"agreement"}),
        (TDM, {"pad_bytes": 0}, {"banks"}),
        (TDM, {"pad_rows": 2}, set()),
        (CLASSIC, {}, {"banks"}),
        (CLASSIC, {"address": ADDRESS_XOR}, set()),
        (CLASSIC, {"read_address": ADDRESS_XOR}, {"agreement"}),
    ],
)
def test_an_override_is_proved_like_any_formula(base, overrides, kinds):
    assert set(refuted({**base, "Overrides": overrides})) == kinds


def test_a_tensors_own_override_wins():
    for own in ({"B.swizzle": "chunk"}, {"B": {"swizzle": "chunk"}}):
        verdict = api.prove({**SUBTILE, "Overrides": {**own, "swizzle": XOR}}, kernel=False)
        assert verdict.report.ways == {"A": 1, "B": 4}


def test_a_direct_load_cannot_be_readdressed_lane_by_lane():
    assert "lowering" in refuted({**SUBTILE, "Overrides": {"address": ADDRESS_XOR}})


@pytest.mark.parametrize(
    ("base", "overrides"),
    [(SUBTILE, {"swizzle": XOR}), (TDM, {"pad_rows": 2}), (CLASSIC, {"address": ADDRESS_XOR})],
)
def test_an_overridden_layout_is_emitted_and_computes_the_product(base, overrides):
    configuration = {**base, "Overrides": overrides}
    assert api.offsets(configuration) != api.offsets(base)
    assert api.run(configuration, (32, 16, 200)).status == "passed"


@pytest.mark.parametrize(
    ("base", "overrides", "message"),
    [
        (SUBTILE, "chunk", "Overrides: expected a mapping"),
        (
            SUBTILE,
            {"swizle": XOR},
            "Overrides.swizle: this scheme has no such formula for A; it has read_swizzle",
        ),
        (SUBTILE, {"C.swizzle": XOR}, "there is no tensor C"),
        (SUBTILE, {"A": {"swizzle": "chunk ^ rwo"}}, "Overrides.A.swizzle: column 9"),
        (TDM, {"swizzle": XOR}, "it has pad_bytes"),
        (TDM, {"pad_rows": 0}, "from 1 to"),
    ],
)
def test_a_bad_override_is_named(base, overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        api.load({**base, "Overrides": overrides})
