"""The main loop's schedule: what it reaches, the keys that steer it, and the faults that it invites."""

import re
from dataclasses import replace

import pytest

from benchmarks.tuned import PROBLEMS, ours
from ldsproof import api
from ldsproof.emit import emit_kernel
from ldsproof.errors import InputError
from ldsproof.model.gemm import buffering
from ldsproof.model.gemm.annotations import LOOP, LOOP_END, TAIL_END, Loads, Reads
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.layout import Buffers
from ldsproof.prove.emitted import ordering
from ldsproof.prove.emitted.program import read_program
from tests.classic.configurations import CONFIGURATIONS
from tests.classic.support import layout_of
from tests.kernels.mutants import kernel_of, status_of, troubles
from tests.kernels.support import positions, refuted_kinds, run, with_line, wrong_findings

SMALL = {"UseSubtileImpl": True, "DataType": "B", "TransposeA": True, "TransposeB": False, "DepthU": 64}
SMALL["MatrixInstruction"] = [16, 16, 32, 1, 1, 1, 1, 2, 1]


@pytest.mark.parametrize(("name", "most"), [("gfx950 bf16", 12_024), ("gfx950 MXFP4", 9_534)])
def test_a_256x256_tile_takes_no_more_instructions_than_aiters(name, most):
    found = ours(PROBLEMS[name])
    assert found.instructions <= most and found.stores == 32 and found.efficiency >= 0.97


def test_the_gfx1250_epilogue_seldom_changes_bank():
    assert 0 < ours(PROBLEMS["gfx1250 bf16"]._replace(k=64)).switches < 100


def test_each_of_two_barriers_is_needed_and_so_is_its_wait():
    kernel = kernel_of("two-barriers")
    assert (status_of(kernel), troubles(kernel)) == ("proved", [])
    barriers = positions(kernel, "s_barrier", LOOP, LOOP_END)
    waits = [positions(kernel, wanted, LOOP, LOOP_END)[-1] for wanted in ("lgkmcnt(0)", "vmcnt")]
    assert len(barriers) == 2 and "vmcnt(0)" not in kernel.code[waits[1]].text
    count = int(kernel.code[waits[1]].text.removeprefix("s_waitcnt vmcnt(")[:-1])
    mutants = [with_line(kernel, position, None) for position in (*barriers, waits[0])]
    for mutant in (*mutants, with_line(kernel, waits[1], f"s_waitcnt vmcnt({count + 1})")):
        assert ordering.result(read_program(mutant)).status == "refuted"


def test_four_buffers_keep_three_tiles_in_flight():
    kernel = emit_kernel(layout_of({**SMALL, "ISA": "gfx1250", "MaxLdsBuffers": 4}))
    (wait,) = positions(kernel, "s_wait_tensorcnt", LOOP, LOOP_END)
    assert kernel.gemm.layout.buffers.count == 4
    assert kernel.code[wait].text == "s_wait_tensorcnt 4"  # of the three, two tiles of A and B stay pending
    assert (status_of(kernel), troubles(kernel)) == ("proved", [])


LARGE = {**SMALL, "ISA": "gfx1250", "MatrixInstruction": [16, 16, 32, 1, 1, 8, 8, 2, 2]}


@pytest.mark.parametrize(
    ("keys", "in_the_layout", "in_the_kernel"),
    [
        (LARGE, 2, 4),
        (LARGE | {"DepthU": 128}, 2, 2),  # no more fit
        (
            LARGE | {"MatrixInstruction": [16, 16, 32, 1, 1, 4, 4, 2, 2]},
            2,
            2,
        ),  # four share the LDS
        (LARGE | {"MaxLdsBuffers": 3}, 2, 3),
        (LARGE | {"1LDSBuffer": 1}, 1, 1),
        *((LARGE | {"PrefetchGlobalRead": ahead}, 2, count) for ahead, count in ((0, 1), (2, 2), (3, 3))),
    ],
)
def test_the_kernel_chooses_its_buffers_and_leaves_the_layouts_alone(keys, in_the_layout, in_the_kernel):
    layout = layout_of(keys)
    gemm = Gemm(layout)
    assert (layout.buffers.count, gemm.layout.buffers.count) == (in_the_layout, in_the_kernel)
    assert gemm.lds_bytes * in_the_layout == layout.lds_bytes * in_the_kernel


def test_the_buffers_that_only_the_kernel_has_are_proved(monkeypatch):
    keys = {**SMALL, "ISA": "gfx1250", "MaxLdsBuffers": 3}
    assert api.prove(keys)
    monkeypatch.setattr(buffering, "Buffers", lambda count, stride: Buffers(count, stride - 1024))
    assert "overlaps" in api.prove(keys).failures[0]


def test_a_kernel_whose_lds_does_not_fit_is_refused():
    layout = layout_of({**SMALL, "ISA": "gfx950"})
    with pytest.raises(InputError, match="needs 163844 bytes of LDS, but gfx950 has 163840"):
        emit_kernel(replace(layout, lds_bytes=layout.target.lds_bytes + 4))


@pytest.mark.parametrize(
    ("key", "keys", "kind"),
    [
        ("PrefetchLocalRead", {**SMALL, "ISA": "gfx950"}, Reads),
        ("PrefetchGlobalRead", {**CONFIGURATIONS["nn-gfx942"], "1LDSBuffer": 0}, Loads),
    ],
)
def test_a_prefetch_of_0_takes_nothing_ahead(key, keys, kind):
    none, one = (emit_kernel(layout_of({**keys, key: ahead})) for ahead in (0, 1))

    def ahead(kernel):
        tiles = {line.annotation.tile for line in kernel.code if isinstance(line.annotation, kind)}
        return max(tiles) - kernel.gemm.layout.buffers.count * (kind is Loads)

    assert (ahead(none), ahead(one)) == (0, 1)
    assert (status_of(none), troubles(none)) == ("proved", [])


def test_prefetch_local_read_2_reads_two_steps_ahead():
    keys = {**SMALL, "ISA": "gfx950", "DepthU": 256}
    kernels = [emit_kernel(layout_of({**keys, "PrefetchLocalRead": steps})) for steps in (1, 2)]
    assert [len(positions(kernel, "ds_read", stop=LOOP)) for kernel in kernels] == [2, 4]
    assert (status_of(kernels[1]), troubles(kernels[1])) == ("proved", [])


@pytest.mark.parametrize(
    "keys",
    [{"ISA": "gfx950", "DepthU": 512}, {"ISA": "gfx1250", "MaxLdsBuffers": 3}],
    ids=["a buffer beyond the immediates", "three buffers"],
)
def test_an_unrolled_loop_swaps_nothing_and_may_end_in_any_buffer(keys):
    kernel = emit_kernel(layout_of({**SMALL, **keys, "ExpandPointerSwap": True}))
    count, depth = kernel.gemm.layout.buffers.count, kernel.gemm.product.depth
    assert len(positions(kernel, "s_cbranch", LOOP, LOOP_END)) == count
    assert positions(kernel, " swap", LOOP, LOOP_END) == []
    assert status_of(kernel) == "proved"
    for tiles in range(1, count + 1):
        assert wrong_findings(run(kernel, (20, 10, tiles * depth + 8))) == []


def test_each_copy_of_an_unrolled_loop_is_judged():
    kernel = kernel_of("unrolled")
    assert status_of(kernel) == "proved"

    def without(wanted, start=LOOP, stop=LOOP_END):
        found = positions(kernel, wanted, start, stop)
        return with_line(kernel, found[len(found) // 2], None)

    first, second, _ = positions(kernel, "ds_read", LOOP, LOOP_END)[::4]
    assert refuted_kinds(with_line(kernel, second, kernel.code[first].text)) == {"swap"}
    assert refuted_kinds(without(", 2 buffer")) == {"swap"}
    assert refuted_kinds(without(" swap", LOOP_END, TAIL_END)) == {"swap"}
    assert refuted_kinds(without("s_barrier")) == {"ordering"}
    assert "lowering" in refuted_kinds(without("s_cbranch"))


def test_no_other_mode_may_be_set():
    kernel = kernel_of("gfx1250")
    (position,) = positions(kernel, "s_setreg")
    expert = kernel.code[position]._replace(text="s_setreg_imm32_b32 hwreg(26, 0, 2), 2")
    code = (*kernel.code[:position], expert, *kernel.code[position + 1 :])
    assert status_of(replace(kernel, code=code)) == "unsupported"


def test_instructions_are_prefetched_but_not_beyond_the_code():
    kernel = kernel_of("gfx1250")
    (lines,) = re.findall(r"inst_pref_size (\d+)", kernel.footer)
    assert 4 * len(kernel.code) < 128 * int(lines) < 8 * len(kernel.code)
    footer = kernel.footer.replace(f"inst_pref_size {lines}", f"inst_pref_size {int(lines) + 4}")
    assert status_of(replace(kernel, footer=footer)) == "refuted"
