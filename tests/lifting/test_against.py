"""The LDS addresses in the bare text of our own kernels are those of their layouts."""

import pytest

from ldsproof import api
from ldsproof.status import Status
from tests.classic.configurations import CONFIGURATIONS
from tests.every_launch.support import status_of
from tests.every_launch.test_emitted import BF16, emitted

# The first two add up their sums through LDS, and the last one takes more buffers than its layout has.
NAMES = ("valu-split-gfx1250", "dot2-wave-split-gfx942", "sparse-a-gfx950", "transposed-6-gfx1250")
SOURCES = {name: CONFIGURATIONS[name] for name in NAMES} | {"tdm": BF16 | {"ISA": "gfx1250"}}


@pytest.mark.parametrize("name", SOURCES)
def test_an_emitted_kernel_is_proved_against_its_input(name, tmp_path):
    path, _ = emitted(SOURCES[name], tmp_path)
    api.assert_proved(path, against=SOURCES[name], max_ways=None)


def test_a_read_in_the_tail_of_a_valu_kernel_is_not_taken_for_its_epilogue(tmp_path):
    source = CONFIGURATIONS["dot2-gfx950"]
    path, _ = emitted(source, tmp_path)
    before, _, after = path.read_text().rpartition("ds_read_b32")
    path.write_text(f"{before}ds_read_u16{after}")
    assert status_of(api.prove(path, against=source, max_ways=None), "against") is Status.REFUTED
