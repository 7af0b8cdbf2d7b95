import pytest

from tests.audit.small_gemm import audited, changed, launch_document, line_of


def test_the_kernel_passes_although_its_tail_loads_nan():
    result = audited(max_ways=1)
    assert (result.status, result.findings, result.notes) == ("passed", (), ())
    assert "not a proof" in result.to_json()["scope"]


@pytest.mark.parametrize(
    ("old", "new", "kind", "line", "words"),
    [
        ("v4 offset:512", "v4 offset:384", "agreement", "v_mfma", "multiplies"),
        ("v4 offset:512", "v4 offset:1536", "bounds", "v4 offset:512", "the workgroup has 2048"),
        ("v_xor_b32 v3, 0x400, v3", "", "coverage", "ds_read_b64 v[12", "which nothing has written"),
        ("v_and_b32 v13, v7, v13", "", "agreement", "v_mfma", "padding from outside the tensor"),
        ("v_and_b32 v13, v7, v13", "v_perm_b32 v13, v13, v13, v7", "result", "global_store", "NumPy has"),
        (
            "v[12:13], v[10:11], v[16",
            "v[10:11], v[12:13], v[16",
            "agreement",
            "global_store",
            "in the place of",
        ),
        ("v_xor_b32 v4, 0x400, v4", "v_xor_b32 v4, 0x408, v4", "agreement", "v_mfma", "adds to the sum"),
        ("v_mov_b64 v[18:19], 0", "", "coverage", "v_mfma", "v18 has never been written"),
        ("s_barrier", "", "ordering", "ds_read_b64 v[10", "no barrier follows"),
        (
            "lgkmcnt(0)                    ; written",
            "vmcnt(0)",
            "ordering",
            "ds_read_b64 v[10",
            "not waited on lgkmcnt",
        ),
        (
            "lgkmcnt(0)                    ; read",
            "lgkmcnt(1)",
            "ordering",
            "v_and_b32 v12",
            "without waiting",
        ),
        ("s[12:13]\n", "s[12:13] offset:16\n", "bounds", "global_store", "of D, which has 1024 bytes"),
        (
            "s_sub_i32 s14, s14, 16",
            "s_sub_i32 s14, s14, 32",
            "coverage",
            "v_mfma",
            "lacks 16 of its 40 products",
        ),
        ("v_add_u32 v5, 32, v5", "", "agreement", "v_mfma", "k 7 too often and lacks 24"),
    ],
)
def test_a_fault_is_found_under_its_kind_and_line(old, new, kind, line, words):
    findings = [finding for finding in audited(changed(old, new)).findings if finding.kind == kind]
    finding = next(finding for finding in findings if finding.line == line_of(line))
    assert words in finding.message
    assert finding.wave in (0, 1)


def test_a_mispairing_names_the_lane_and_both_elements():
    first = audited(changed("v_and_b32 v13, v7, v13", "v_and_b32 v13, v7, v12")).findings[0]
    assert (first.kind, first.wave, first.lane) == ("agreement", 0, 0)
    assert first.message == "multiplies B[row 0, k 0] (src0, lane 0) by A[row 0, k 2] (src1, lane 0)"


def test_a_fault_in_a_wave_that_stores_nothing_is_no_finding():
    skewed = "v_mad_u32_u24 v14, s3, 2, v4\nv_and_b32 v14, 0x5f8, v14\nds_read_b64 v[10:11], v14"
    text = changed("ds_read_b64 v[10:11], v4", skewed)
    assert audited(text).status == "passed"
    assert audited(text.replace("s_cbranch_scc0 done", "s_cbranch_scc1 done")).findings[0].kind == "agreement"


def test_a_kernel_that_stores_nothing_fails():
    [finding] = audited(changed("s_cbranch_scc0 done", "s_branch done")).findings
    assert (finding.kind, finding.message) == ("result", "D[0, 0] is never stored (256 of 256 elements)")


def spread_out(pitch, skew=0):
    text = changed("v_lshlrev_b32 v3, 3, v0", f"v_mad_u32_u24 v3, v0, {pitch}, {skew}").replace(
        "0x400", "0x1000"
    )
    text = text.replace("v_and_b32 v4, 0x1f8, v3", f"v_and_b32 v4, {64 * pitch - 1}, v3")
    return text.replace("offset:512", f"offset:{64 * pitch}"), launch_document() | {"lds_bytes": 8192}


def test_bank_conflicts_are_notes_unless_ways_are_limited():
    result = audited(*spread_out(32))
    assert result.status == "passed"
    # 4-way in each of 4 phases of the write and 2 of each read, in 2 waves and 3 iterations
    assert [(use.ways, use.conflict_cycles) for use in result.banks] == [(4, 72), (4, 36), (4, 36)]
    assert [(note.kind, note.line) for note in result.notes] == [("banks", use.line) for use in result.banks]
    assert audited(*spread_out(32), max_ways=4).status == "passed"
    assert audited(*spread_out(32), max_ways=3).findings == result.notes


def test_misalignment_is_slow_rather_than_wrong():
    assert audited(*spread_out(16, 4)).status == "passed"
    assert {finding.kind for finding in audited(*spread_out(16, 4), max_ways=8).findings} == {"alignment"}


@pytest.mark.parametrize(("alpha", "status"), [(1, "passed"), (2, "failed")])
def test_alpha_is_part_of_the_product(alpha, status):
    document = launch_document()
    document["args"].append({"role": "alpha", "dtype": "f32", "value": alpha})
    assert audited(document=document).status == status


def test_a_kernel_of_fused_multiply_adds_is_paired_too():
    products = "\n".join(f"v_dot2_f32_f16 v16, v{a}, v{b}, v16" for a, b in ((10, 12), (11, 12)))
    text = changed("v_mfma_f32_16x16x16_f16 v[16:19], v[12:13], v[10:11], v[16:19]", products)
    assert any(
        f.message.startswith("multiplies A[row 0, k 2] by B[row 0, k 0]") for f in audited(text).findings
    )
