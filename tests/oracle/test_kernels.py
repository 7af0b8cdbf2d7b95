"""LLVM's wait and hazard passes add nothing to emitted kernels, and notice what is taken out of them."""

import random
import re
from functools import cache

import pytest

from ldsproof import api
from ldsproof.emit import emit_kernel
from ldsproof.hazards import on_every_path
from ldsproof.pipeline import build_layout
from tests.hazards.support import code_of
from tests.kernels import test_classic_kernels as classic
from tests.kernels.test_subtile_kernels import KERNELS, kernel_of
from tests.oracle.judge import additions, bank_switches
from tests.oracle.listing import needs_llc
from tests.support import EXAMPLE_FILES

pytestmark = needs_llc

# The layout files among the examples describe no product.
EMITTING = {file.name: file for file in EXAMPLE_FILES if not file.name.startswith("layout-")}


@cache
def text_of(name):
    if name in EMITTING:
        return emit_kernel(build_layout(api.load(EMITTING[name]))).text
    return (kernel_of if name in KERNELS else classic.kernel_of)(name).text


def target_of(text):
    return re.search(r"amdhsa--(gfx\d+)", text)[1]


# These four once had two loads into one register with no wait between them.
OVERWRITING = [f"{feature}-gfx1250" for feature in ("f32", "valu", "wide-read-f32", "wide-store")]


@pytest.mark.parametrize("name", dict.fromkeys([*EMITTING, *KERNELS, *classic.NAMES, *OVERWRITING]))
def test_llvm_adds_nothing(name):
    text = text_of(name)
    assert additions(text, target_of(text)) == []


def test_the_upper_byte_of_a_bank_switch_is_as_llvm_writes_it():
    ours, theirs = bank_switches(text_of("gfx1250-banks"))
    for switches in (ours, theirs):
        values = list(switches.values())
        assert [value >> 8 for value in values[1:]] == [value & 0xFF for value in values[:-1]]
    assert sum(value > 0xFF and theirs.get(position) == value for position, value in ours.items()) > 10


def deletions(text, pattern, count):
    lines = text.split("\n")
    runs = [n for n, line in enumerate(lines) if re.match(pattern, line.strip())]
    for number in random.Random(0).sample(runs, min(count, len(runs))):
        yield "\n".join(lines[:number] + lines[number + 1 :])


@pytest.mark.parametrize("name", ["nn-gfx942", "one-wave", "gfx1250"])
def test_a_deleted_wait_is_put_back(name):
    waits = r"s_waitcnt lgkmcnt\(\d+\)\s*(;|$)|s_wait_(ds|km)cnt"
    mutants = list(deletions(text_of(name), waits, 4))
    # A wait before a barrier may order only the contents of LDS, which LLVM does not see.
    assert sum(bool(additions(text, target_of(text))) for text in mutants) >= len(mutants) - 2 > 0


@pytest.mark.parametrize("name", ["nn-gfx942", "one-wave", "nn-gfx1250"])
def test_a_deleted_nop_that_llvm_puts_back_is_found(name):
    mutants = deletions(text_of(name), "[sv]_nop", 4)
    noticed = [text for text in mutants if additions(text, target_of(text))]
    assert noticed
    assert all(on_every_path(code_of(text), safe=True) for text in noticed)
