import json
from pathlib import Path

import pytest

from tests.cli.support import SUBTILE, layout, ldsproof, logic, solution, write
from tests.support import SHARED, needs_shared


def vectors(name, key):
    path = SHARED / "spec" / name
    return [pytest.param(c, id=c["id"]) for c in json.loads(path.read_text())[key]] if path.exists() else []


def offsets(document, *flags):
    ran = ldsproof("offsets", write("input.yaml", document), "--json", *flags)
    assert ran.code == 0, ran.err
    return ran.json


def column(accesses, space="lds"):
    return [access[space] for access in accesses]


def test_reads_come_in_issue_order():
    reads = offsets(layout())["tensors"]["A"]["reads"]
    assert [read["counters"] for read in reads] == [{"tile": t, "step": s} for t in (0, 1) for s in (0, 1)]
    assert reads[1]["lds"] == [128 * (n % 16) + 16 * ((n // 16 + 4) ^ (n & 6)) for n in range(64)]


def test_a_missing_stride_is_the_dense_one_and_is_named():
    dense, given = offsets(SUBTILE), offsets(SUBTILE | {"StrideA0I": 1000, "StrideB1J": 64})
    assert "dense one: 64 elements" in dense["notes"][0]
    assert given["notes"] == []
    assert dense["tensors"]["B"]["writes"] == given["tensors"]["B"]["writes"]
    first = given["tensors"]["A"]["writes"][0]
    assert first["lds"] == list(range(0, 1024, 16))
    assert [offset // 2000 for offset in first["global"]] == [lane // 8 for lane in range(64)]


def test_the_tail_loop_and_the_choice_of_a_solution():
    assert offsets(layout(), "--tail")["tensors"] == offsets(layout())["tensors"]
    library = logic(solution(), solution(tile=2))
    assert "--solution" in ldsproof("offsets", write("l.yaml", library)).err
    assert offsets(library, "--solution", 1, "--tail")["id"] == "input.yaml#1"
    assert "ds_read" in ldsproof("offsets", "l.yaml", "--solution", 0).out


@needs_shared
@pytest.mark.parametrize("record", vectors("subtile-vectors.json", "records"))
def test_subtile_vectors(record):
    document = offsets(record["config"], "--upstream")
    threads = range(document["threads"])
    for name, found in document["tensors"].items():
        want = record[name]
        if name.startswith("MXS"):
            # With an odd wave tile (F6), TensileLite leaves out the read that its last tile needs.
            issued = found["reads"][: -1 if record["verdict"]["fault"] == "F6" and name == "MXSA" else None]
            assert column(issued) == [[a + imm for a in want["lrOffset"][0]] for imm in want["dsOffsets"]]
            assert column(found["writes"], "global") == want["grOffset"]
            assert column(found["writes"]) == [[want["grBase"][t // 64] + 16 * (t % 64) for t in threads]]
            continue
        assert column(found["reads"]) == [
            [a + imm for a in want["lrOffset"][q]] for *_, q, imm in want["dsReads"]
        ]
        if tdm := want.get("tdm"):
            assert column(found["writes"]) == [[tdm["ldsAddr"][t // 32] for t in threads]]
            assert column(found["writes"], "global") == [[tdm["globalOffset"][t // 32] for t in threads]]
            continue
        assert len(found["writes"]) == len(want["grLoads"])
        for load, (_, _, n, index, m0, imm) in zip(found["writes"], want["grLoads"], strict=True):
            assert load["lds"] == [want["grBase"][t // 64] + m0 + imm + 16 * (t % 64) for t in threads]
            assert load["global"] == [vaddr + want["grSoffset"][index] + imm for vaddr in want["grOffset"][n]]


@needs_shared
@pytest.mark.parametrize("case", vectors("classic-vectors.json", "cases"))
def test_classic_vectors(case):
    found = offsets(case["solution"], "--upstream", *["--tail"] * case["tail_loop"])["tensors"]
    for name, want in case["tensors"].items():
        for accesses, base, immediates in (
            ("reads", "address", "read_immediates"),
            ("writes", "write_address", "write_immediates"),
        ):
            if base in want:
                expected = [[a + imm for a in want[base]] for imm in want.get(immediates, [0])]
                assert column(found[name][accesses])[: len(expected)] == expected, (name, accesses)


@pytest.mark.parametrize("command", [["offsets"], ["run", "--size", "8,8,8"], ["emit", "-o", "out"]])
def test_a_kernel_in_place_of_a_layout_is_told_so(command):
    ran = ldsproof(*command, Path(__file__).parents[1] / "audit/small_gemm.s")
    assert (ran.code, "is a kernel, not a layout" in ran.err) == (2, True)
