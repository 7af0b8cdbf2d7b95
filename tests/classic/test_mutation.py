"""A classic formula with one constant or operator changed is refuted, or else its kernel still runs right.

This is a sample; `python -m tests.classic.all_mutants` takes every feature.
"""

from tests.classic.configurations import CONFIGURATIONS
from tests.classic.support import layout_of
from tests.mutation import refutations

NAMES = (
    "dot2-wave-split-gfx950",
    "blocks-gfx942",
    "by-wave-gfx942",
    "rotation-gfx950",
    "permutation-transposed-gfx950",
    "direct-to-vgpr-gfx950",
    "sparse-a-gfx950",
    "swap-by-immediate-gfx950",
    "tile-span-gfx1250",
    "segment-interleave-gfx1250",
)


def test_each_mutant_is_refuted_or_harmless():
    kinds = [found for name in NAMES for found in refutations(layout_of(CONFIGURATIONS[name]), every=9)]
    assert sum(map(bool, kinds)) > 0.9 * len(kinds) > 200
    assert set().union(*kinds) >= {"agreement", "coverage", "bounds", "swap"}
