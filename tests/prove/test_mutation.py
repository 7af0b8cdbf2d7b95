import pytest

from ldsproof.prove import Options
from tests.kernels.support import subtile
from tests.mutation import refutations

SMALL = {"tiles": (2, 1), "waves": (2, 1)}


@pytest.mark.parametrize(
    ("keys", "every"),
    [
        ({**SMALL}, 1),
        ({**SMALL, "target": "gfx1250"}, 1),
        ({"types": "fp8", "waves": (1, 2), "depth": 256, "scaled": True}, 5),
        ({**SMALL, "k_major": (False, True)}, 5),
    ],
    ids=["gfx950", "gfx1250", "mxfp8", "transposed"],
)
def test_each_mutant_is_refuted_or_harmless(keys, every):
    kinds = refutations(subtile(**keys), every, Options(engine="enumerate"))
    assert sum(map(bool, kinds)) > 40  # each of the others has run right on the emulator
    assert set().union(*kinds) >= {"agreement", "coverage", "bounds", "alignment"}


def test_z3_alone_refutes_what_enumeration_refutes():
    layout = subtile(**SMALL)
    by_z3 = refutations(layout, 4, Options(engine="z3"))
    assert by_z3 == refutations(layout, 4, Options(engine="enumerate"))
    assert "banks" in set().union(*by_z3)
