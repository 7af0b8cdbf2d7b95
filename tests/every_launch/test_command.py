"""`prove` on kernels as users run it: options, contracts, folders, and bad input."""

import json
from xml.etree import ElementTree

import pytest

from ldsproof import InputError, api
from ldsproof.cli import main
from ldsproof.status import Status
from tests.every_launch.support import assert_refuted, kernel, status_of

EXCHANGE = """
ds_write_b32 v1, v0
s_waitcnt lgkmcnt(0)
s_cmp_eq_u32 s6, 7
s_cbranch_scc1 skip
s_barrier
skip:
v_xor_b32 v2, 256, v1
ds_read_b32 v2, v2
s_waitcnt lgkmcnt(0)
global_store_dword v1, v2, s[4:5]
"""
PITCH = "v_mul_lo_u32 v2, v1, s6\nds_write_b32 v2, v0\ns_waitcnt 0"


def contract(n, size=512, **keys):
    args = [
        {"role": "workspace", "bytes": size},
        {"dtype": "u32", "value": "n"},
        {"dtype": "u32", "value": 0},
    ]
    return {"parameters": {"n": n}, "grid": [1], "args": args, **keys}


def run(capsys, *arguments):
    code = main(list(map(str, arguments)))
    return code, capsys.readouterr()


def test_a_witness_is_saved_and_replays(tmp_path, capsys):
    path = kernel(tmp_path, EXCHANGE)
    code, output = run(capsys, "prove", path, "--no-cache", "--json", "--witness", tmp_path / "w")
    [result] = json.loads(output.out)["results"]
    [refuted] = [obligation for obligation in result["obligations"] if obligation["status"] == "refuted"]
    assert (code, result["covers"], refuted["kind"]) == (1, "kernel", "ordering")
    for words in (
        "ds_read_b32 at line 14",
        "writing it at line 7",
        "wave 0",
        "wave 1",
        "LDS byte",
        "n = 7",
        "from line 10",
    ):
        assert words in refuted["counterexample"]["message"]
    [witness] = (tmp_path / "w").iterdir()
    assert json.loads(witness.read_text()) == refuted["counterexample"]["launch"]
    assert run(capsys, "audit", path, "--launch", witness)[0] == 1


def test_a_refutation_says_for_which_arguments_the_claim_holds(tmp_path):
    assert api.prove(kernel(tmp_path, EXCHANGE)).failures[0].endswith("it holds unless n is 7")
    path = kernel(tmp_path, "v_lshl_add_u32 v1, s6, 2, v1\nds_write_b32 v1, v0")
    assert api.prove(path).failures[0].endswith("it holds if n is from 0 to 896")


def test_a_contract_narrows_the_launches(tmp_path):
    path = kernel(tmp_path, EXCHANGE)
    api.assert_proved(path, launch=contract({"min": 0, "max": 1 << 30, "step": 2}))
    api.assert_proved(path, launch=contract({"min": 0, "max": 100}, assume="n != 7"))
    assert assert_refuted(api.prove(path, launch=contract([1, 7, 8])), path, "ordering")["launch"]["at"] == {
        "n": 7
    }


def test_a_contract_brings_bounds_in_global_memory(tmp_path):
    path = kernel(tmp_path, EXCHANGE)
    api.assert_proved(path, launch=contract({"min": 128, "max": 999}, "4 * n"))
    assert_refuted(api.prove(path, launch=contract({"min": 127, "max": 999}, "4 * n")), path, "bounds")


def test_the_ways_at_a_pitch_that_is_an_argument(tmp_path):
    path = kernel(tmp_path, PITCH, threads=64, lds_bytes=65536)
    ways = [
        api.prove(path, launch=contract(n), max_ways=None).report.ways
        for n in ({"min": 1, "max": 99, "step": 2}, [3, 4])
    ]
    assert ways == [{"ds_write_b32": 1}, {"ds_write_b32": 4}]
    verdict = api.prove(path)
    assert verdict.report.ways == {"ds_write_b32": 32}
    assert status_of(verdict, "ordering") is Status.PROVED and status_of(verdict, "bounds") is Status.REFUTED


def test_a_milder_conflict_counts_where_the_worst_cannot_occur(tmp_path):
    """A product makes the number of active lanes hard to see. It is 2 at most, of 32 that share a bank."""
    body = "s_mul_i32 s6, s6, s7\ns_and_b32 s6, s6, 2\nv_lshlrev_b32 v2, 7, v0\nv_cmpx_gt_u32 vcc, s6, v0\n"
    path = kernel(tmp_path, body + "s_nop 4\nds_write_b32 v2, v0", threads=64, lds_bytes=8192)
    assert "2-way" in assert_refuted(api.prove(path), path, "banks")["message"]
    api.assert_proved(path, max_ways=2)


def test_a_hazard_on_a_rare_path(tmp_path):
    body = "v_mfma_f32_16x16x16_f16 v[8:11], v[2:3], v[4:5], 0\n"
    body += "s_cmp_eq_u32 s7, 1234\ns_cbranch_scc1 soon\ns_nop 15\nsoon:\nv_mov_b32 v2, v8"
    path = kernel(tmp_path, body)
    assert assert_refuted(api.prove(path), path, "hazard")["launch"]["args"][2]["value"] == 1234
    api.assert_proved(path, launch=contract([1]))


@pytest.mark.parametrize(
    "line", ["v_made_up_b32 v2, v0", "s_setvskip s6, 0", "ds_append v2", "s_setpc_b64 s[6:7]"]
)
def test_what_is_not_modelled_is_never_a_pass(line, tmp_path):
    verdict = api.prove(kernel(tmp_path, line))
    assert verdict.status is Status.UNSUPPORTED and "line 6" in verdict.failures[0]


def test_a_budget_that_runs_out_is_never_a_pass(tmp_path):
    assert (
        api.prove(kernel(tmp_path, EXCHANGE.replace("s_cbranch_scc1 skip", "")), budget=100).status
        is Status.UNKNOWN
    )


def test_block_and_lds_bytes_say_what_the_kernel_does_not(tmp_path):
    path = kernel(tmp_path, EXCHANGE, lds_bytes=0)
    assert status_of(api.prove(path, block=[64]), "ordering") is Status.PROVED
    assert "--lds-bytes" in api.prove(path).notes[0]
    assert_refuted(api.prove(path, lds_bytes=508), path, "bounds")


def test_a_folder_counts_with_assembly_and_its_launch_files_do_not(tmp_path, capsys):
    kernel(tmp_path, EXCHANGE).rename(tmp_path / "bad.s")
    kernel(tmp_path, EXCHANGE.replace("s_cbranch_scc1 skip", "")).rename(tmp_path / "good.s")
    assert run(capsys, "prove", tmp_path)[0] == 2
    (tmp_path / "launch.json").write_text(json.dumps(contract([1])))
    code, output = run(
        capsys, "prove", tmp_path, "--assembly", "--no-cache", "-j", 1, "--junit", tmp_path / "r.xml"
    )
    assert code == 1 and "2 kernels: 1 refuted, 1 proved" in output.out
    assert len(ElementTree.parse(tmp_path / "r.xml").findall(".//failure")) == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"assume": "n > 5 and n < 6"}, "assume: no launch meets it"),
        ({"assume": "m > 5"}, "assume"),
        ({"grid": ["n / 2"]}, r"grid\[0\].*//"),
        ({"grid": ["__import__('os')"]}, r"grid\[0\]"),
        ({"block": [256]}, "block: has 256 threads"),
        ({"parameters": {"n": {"min": 3}}}, "parameters.n.max"),
    ],
)
def test_a_bad_contract_is_an_error_that_names_the_key(keys, words, tmp_path):
    (file := tmp_path / "c.json").write_text(json.dumps(contract({"min": 0, "max": 100}) | keys))
    with pytest.raises(InputError, match=f"c.json: {words}"):
        api.prove(kernel(tmp_path, EXCHANGE), launch=file)


def test_no_output_replaces_the_contract(tmp_path):
    (file := tmp_path / "0-k.s-01-ordering.launch.json").write_text(json.dumps(contract([7])))
    for output in ({"witness": tmp_path}, {"junit": file}):
        with pytest.raises(InputError):
            api.prove_files(kernel(tmp_path, EXCHANGE), launch=file, cache=False, **output)
    assert json.loads(file.read_text()) == contract([7])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ds_read_b64 v[12:13]", "at least 2 operand"),
        ("scratch_store_dword v3", "at least 2 operand"),
        ("v_mfma_f32_16x16x16_f16", "at least 4 operand"),
        ("s_set_gpr_idx_on", "at least 2 operand"),
        ("s_swappc_b64 s[8:9], v[0:1]", "takes scalar registers"),
    ],
)
def test_an_instruction_with_the_wrong_operands_is_bad_input(line, words, tmp_path):
    with pytest.raises(InputError, match=f"line 6.*{words}"):
        api.prove(kernel(tmp_path, line))


@pytest.mark.parametrize(
    "line", ["v_cvt_u32_f32 v2, 1e39", "ds_bpermute_b32 v2, v0", "v_writelane_b32 v2, 1"]
)
def test_other_operands_that_do_not_assemble_are_not_modelled(line, tmp_path):
    verdict = api.prove(kernel(tmp_path, f"{line}\ns_waitcnt 0\nds_write_b32 v2, v0"))
    assert verdict.status is Status.UNSUPPORTED
