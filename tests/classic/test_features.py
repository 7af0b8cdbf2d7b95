"""Each feature proves on each target that has it, and is really in the layout."""

import pickle
from dataclasses import replace

import pytest

from ldsproof.errors import Unsupported
from ldsproof.inputs import Declined, read_problems
from ldsproof.model.layout import toggle_mask
from ldsproof.prove import Options, Status, prove_layout
from tests.classic.configurations import CONFIGURATIONS, NT, half, matrix, valu
from tests.classic.support import addresses, judge, layout_of, spec_of
from tests.support import EXAMPLES

# TensileLite's own formulas are wrong for these.
DIFFERENT = {"direct-coalesced-gfx942": "F13", "direct-coalesced-gfx950": "F13", "mixed-gfx950": "F3"}


def layout(name):
    return layout_of(CONFIGURATIONS[name])


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_feature_proves_at_upstream_addresses(name):
    built = layout(name)
    report = judge(built)
    assert report.status is Status.PROVED, report.failures
    assert (
        [DIFFERENT[name] in note for note in built.notes] == [True] if name in DIFFERENT else not built.notes
    )


@pytest.mark.parametrize("name", ["nn-gfx942", "rotation-gfx950", "tile-span-gfx1250"])
def test_z3_reaches_the_same_verdict(name):
    assert prove_layout(layout(name), Options(max_ways=None, engine="z3")).status is Status.PROVED


@pytest.mark.parametrize(
    ("name", "tensor", "write", "read"),
    [
        ("valu-gfx942", "A", "ds_write_b32", "ds_read_b64"),
        ("nt-gfx950", "A", "ds_write_b128", "ds_read_u16"),
        ("transposing-stores-gfx950", "A", "ds_write_b16", "ds_read_b128"),
        ("byte-store-gfx942", "A", "ds_write_b8", "ds_read_b64"),
        ("direct-gfx942", "A", "buffer_load_dword", "ds_read_b64"),
        ("permutation-transposed-gfx950", "A", "buffer_load_dwordx4", "ds_read_b64_tr_b16"),
        ("transposed-6-gfx1250", "B", "ds_store_b96", "ds_load_tr6_b96"),
        ("tile-span-gfx1250", "MXSA", "tensor_load_to_lds", "ds_load_b32"),
        ("direct-to-vgpr-gfx950", "A", None, "buffer_load_dwordx4"),
        ("global-transpose-gfx1250", "A", None, "global_load_tr16_b128"),
        ("metadata-to-vgpr-gfx942", "Metadata", None, "buffer_load_ubyte"),
    ],
)
def test_instructions(name, tensor, write, read):
    found = layout(name).by_name[tensor]
    assert [access.instruction.name for access in (*found.writes, *found.reads)] == [write, read][not write :]


def test_a_worked_example():
    """Rows of 128 bytes, with 32 more after every two; lane 17 reads row 1 from k = 8."""
    built = layout_of({"ISA": "gfx950", **half("gfx950", LdsPad=16, LdsBlockSizePerPad=256, VectorWidth=1)})
    reads = addresses(built.by_name["A"].reads[0], built.threads)
    assert reads[0, [0, 1, 2, 17, 64]].tolist() == [0, 128, 288, 144, 8 * 288]
    assert reads[:, 0].tolist() == [0, 16 * 288, 64, 16 * 288 + 64]


def test_conversions_show_in_the_types():
    before, after = (layout(f"convert-{when}-gfx950").by_name["A"] for when in ("before", "after"))
    assert (before.memory.dtype.name, before.dtype.name) == ("fp8", "f16")
    assert (after.memory.dtype.name, after.dtype.name) == ("fp8", "fp8")


def test_each_way_to_change_buffer():
    by_xor, by_immediate, saved, three, one = (
        layout(f"{name}-gfx950")
        for name in ("swap-by-xor", "swap-by-immediate", "swap-by-saved-mask", "three-buffers", "one-buffer")
    )
    assert by_xor.buffers.mask.values == range(by_xor.buffers.stride, by_xor.buffers.stride + 1)
    read = by_immediate.by_name["A"].reads[0]
    assert read.second_offset is read.offset + by_immediate.buffers.stride
    assert saved.buffers.mask is toggle_mask(saved.buffers.stride)
    assert (three.buffers.count, three.buffers.mask, one.buffers.count) == (3, None, 1)


def test_far_reads_take_another_register():
    built = layout("far-gfx950")
    read = built.by_name["A"].reads[0]
    assert addresses(read, built.threads).max() > 1 << 16 > read.offset.hi


def test_tile_span_halves_the_scale_reads():
    built = layout("tile-span-gfx1250")
    assert len(list(built.by_name["MXSA"].reads[0].instances())) == built.product.steps
    assert built.product.tiles[0] == 2


def test_only_wide_reads_have_a_tail_of_their_own():
    wide = layout("wide-read-gfx942")
    assert [loop.by_name["B"].reads[0].instruction.width for loop in (wide, wide.tail)] == [16, 8]
    assert layout("tn-gfx950").tail is None


def test_keys_that_only_schedule_change_no_layout():
    plain = CONFIGURATIONS["tdm-gfx1250"]
    scheduled = {**plain, "ForceUnrollSubIter": True, "numSubTiles": 2, "HalfPLR": 3, "CheckValue1A": True}
    assert layout_of(scheduled) == layout_of(plain)


def test_an_input_count_of_zero_is_derived():
    plain = CONFIGURATIONS["tn-gfx1250"]
    assert spec_of({**plain, "MIInputPerThread": 0}) == spec_of(plain)


def test_specs_are_values_and_share_their_tensors():
    first = spec_of(CONFIGURATIONS["sparse-a-gfx950"])
    copy = pickle.loads(pickle.dumps(first))
    assert (copy, hash(copy)) == (first, hash(first))
    assert copy != replace(first, upstream=True)
    assert copy.build().tensors[0] is first.build().tensors[0]


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"LdsOffsetB": 1024}, "bounds"),
        ({"NumLoadsPerpendicularA": 1, "LSPA": 16}, "coverage"),
        ({"DirectToLdsA": True, "LdsPadA": 8, "LdsBlockSizePerPadA": 128}, "agreement"),
        ({"DirectToLdsA": True, "UnrollMajorLDSA": False}, "agreement"),
        ({"DepthU": 48}, "agreement"),
    ],
)
def test_parameters_that_contradict_each_other_are_refuted(changes, kind):
    report = judge(layout_of({**CONFIGURATIONS["tn-gfx950"], **changes}))
    assert kind in {failure.kind for failure in report.failures}


@pytest.mark.parametrize(
    ("target", "configuration", "cause"),
    [
        ("gfx950", matrix("F4", 128, **NT, VectorWidth=1), "no instruction moves 4 bits"),
        ("gfx950", matrix("F8", 32, **NT, enableLDSTrA=True), "no transposed read of 8-bit A"),
        ("gfx950", half("gfx950", enableTDMA=True), "not on gfx950"),
        ("gfx1250", half("gfx1250", DirectToLdsA=True), "no .* load direct to LDS"),
        ("gfx950", half("gfx950", DataTypeA="F8", DirectToLdsA=True), "cannot convert"),
        ("gfx1250", matrix("F4", 128, MXBlockA=16, MXBlockB=32), "two sizes"),
        ("gfx942", valu("S", (4, 8, 1)), "whole number of waves"),
    ],
)
def test_what_no_hardware_can_do_is_declined_with_its_cause(target, configuration, cause):
    with pytest.raises(Unsupported, match=cause):
        spec = spec_of({"ISA": target, **configuration})
        raise Unsupported(spec.reason) if isinstance(spec, Declined) else AssertionError(spec.build())


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("classic-*.yaml")), ids=lambda path: path.stem)
def test_examples_prove_without_bank_conflicts(path):
    (problem,) = read_problems(path)
    assert prove_layout(problem.spec.build(), Options(engine="enumerate")).failures == []
