"""Edits that must not get past the gate, and edits that must not stop at it."""

import json
import os
from pathlib import Path

import pytest

from ldsproof import api
from ldsproof.gate import family
from ldsproof.gate.audit_record import AssemblyJob
from tests.cli.support import SUBTILE, benchmark, ldsproof, logic, solution, write
from tests.gate.test_check import LOCK, changed, check, kinds
from tests.gate.test_sources import copy_kernel, git
from tests.gate.test_upgrades import age
from tests.support import needs_llvm

STEPS = {"min": 0, "max": 4096, "step": 16}
UNSAMPLED = 1600  # not among the 64 members whose addresses a lock holds


def row(address="4 * k", offset=0, other=None, **keys):
    """64 floats, written and read back."""

    def tensor(address):
        access = {"row": 0, "k": "lane", "address": address, "offset": offset}
        write, read = ({"instruction": f"ds_{role}_b32", **access} for role in ("write", "read"))
        return {"dtype": "f32", "write": write, "read": read}

    tensors = {"A": tensor(address)} | ({"X": tensor(other)} if other else {})
    return {"target": "gfx942", "threads": 64, **keys, "tensors": tensors}


def of(address, *, other=None, offset=0, assume=1, **parameters):
    return row(address, offset, other, parameters=parameters, assume=assume)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (of("4 * k", offset="b", b=[0, 256]), of("4 * k", offset="64 * b", b=[0, 256]), {"address", "lds"}),
        (of("4 * k + b", b=[0, 256, 512]), of("4 * k + 512 - b", b=[0, 256, 512]), {"address"}),
        (of("4 * k + b", b=STEPS), of(f"4 * k + (b + 16 if b == {UNSAMPLED} else b)", b=STEPS), {"address"}),
        (of("4 * k + b", b=STEPS), of(f"4 * (k ^ (b == {UNSAMPLED})) + b", b=STEPS), {"address"}),
        (of("4 * k + b", b=STEPS), of("4 * k + b", assume=f"b != {UNSAMPLED}", b=STEPS), {"address"}),
        (row(), of("4 * k", offset="b", b=[0, 256]), {"address", "lds"}),
        (
            of("4 * k + p", other="4 * k + 8192 + p", p=[0, 16], q=[0, 16]),
            of("4 * k + p", other="4 * k + 8192 + q", p=[0, 16], q=[0, 16]),
            {"address"},
        ),
        (row(lds_bytes=256), row(lds_bytes=65536), {"lds"}),
        (row(), row(lds_bytes=65536), {"lds"}),
    ],
    ids=[
        "offset",
        "exchange",
        "one moves",
        "one swizzles",
        "one goes",
        "new",
        "uncoupled",
        "all LDS",
        "sized",
    ],
)
def test_a_family_or_its_lds_changes(before, after, expected):
    ran = changed(before, after)
    assert (ran.code, kinds(ran)) == (1, expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (of("4 * k + pad", pad=STEPS), of("4 * k + base", base=STEPS)),
        (of("4 * k + b", b=STEPS), of("4 * (k + 4 * n)", n={"min": 0, "max": 256})),
        (of("4 * k + b", b=STEPS), of("4 * k + b // 32 * 32 + b % 32", b=STEPS)),
        (
            of("4 * (k ^ a) + 256 * b", a=[0, 1, 2], b=[0, 1, 2]),
            of("4 * (k ^ z) + 256 * b", b=[0, 1, 2], z=[2, 1, 0]),
        ),
        (of("4 * k + b", assume="b < 64", b=STEPS), of("4 * k + b % 64", assume="b < 64", b=STEPS)),
    ],
    ids=["renamed", "other unit", "respelt", "reordered", "only outside the family"],
)
def test_the_same_family(before, after):
    ran = changed(before, after)
    assert (ran.code, ran.json["changes"], ran.json["improvements"]) == (0, [], [])


def test_a_family_too_large_to_compare_is_never_passed_with_other_formulas(monkeypatch):
    monkeypatch.setattr(family, "MAX_VALUES", 100)
    assert changed(of("4 * k + pad", pad=STEPS), of("4 * k + base", base=STEPS)).code == 0
    write("a.yaml", of(f"4 * k + pad + 16 * (pad == {UNSAMPLED})", pad=STEPS))
    assert (check().code, kinds(check())) == (3, {"undecided"})


@pytest.mark.parametrize("document", [of("4 * k", offset="b", b=[0, 256]), row(lds_bytes=65536)])
def test_an_earlier_lock_has_the_lds_that_its_writer_saw(document):
    api.lock(write("a.yaml", document))
    age(lambda entry: (entry.pop("members", None), entry.update(lds_bytes=256)))
    assert (check().code, check().json["notes"]) == (0, [])


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        (SUBTILE, SUBTILE | {"LdsPadding": 8}, "LdsPadding"),
        (SUBTILE, SUBTILE | {"MIWaveTileA": 4}, "MIWaveTileA"),
        (logic(solution()), logic(solution(LdsXorSwizzleA=0)), "LdsXorSwizzleA"),
        (logic(solution(Novel=[1, 2])), logic(solution(Novel=[1, 3])), "Novel"),
        (logic(solution(Novel=1)), logic(solution()), "Novel"),
        (benchmark(), benchmark(LdsXorSwizzleA=[1]), "LdsXorSwizzleA"),
    ],
)
def test_a_key_that_is_not_read_is_a_change(before, after, key):
    ran = changed(before, after)
    assert (ran.code, [(change["kind"], change["key"]) for change in ran.json["changes"]]) == (
        1,
        [("key", key)],
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (logic(solution(Novel=True)), logic(solution(Novel="1"))),
        (logic(solution(Novel=0), solution(Novel=1)), logic(solution(Novel=1), solution(Novel=0))),
        (benchmark(Novel=[0, 1]), benchmark(Novel=[1, 0], TemporalHintA=[1])),
    ],
)
def test_the_same_keys(before, after):
    assert changed(before, after).code == 0


def test_keys_that_one_of_two_versions_knows_do_not_fail_the_lock():
    api.lock(write("a.yaml", SUBTILE | {"Novel": 1, "WorkGroupMapping": 4}), kernel=False)
    lock = json.loads(LOCK.read_text())
    lock["writer"]["source"] = "another"
    lock["files"]["a.yaml"]["layout"]["unread"]["WorkGroupMapping"] = "4"
    LOCK.write_text(json.dumps(lock))
    assert (check().code, check().json["notes"]) == (0, [])
    age(lambda entry: entry.pop("unread"))
    assert (check().code, kinds(check(), "notes")) == (0, {"key"})
    write("a.yaml", SUBTILE | {"BAddrInterleave": True})
    assert (check().code, kinds(check(), "notes")) == (0, {"proof"})


def test_a_file_without_a_valid_fork_is_undecided():
    api.lock(write("a.yaml", benchmark(DepthU=[64, 4096])))
    write("a.yaml", benchmark(DepthU=[4096]))
    write("b.yaml", row())
    for flags in ([], ["b.yaml"], ["--solution", 0]):
        ran = ldsproof("prove", "a.yaml", *flags, "--json")
        assert (ran.code, ran.json["status"]) == (3, "vacuous")
    assert {ldsproof("prove", "a.yaml", "--shard", f"{part}/2").code for part in (1, 2)} == {0, 3}
    assert ldsproof("lock", "a.yaml", "-o", "other.lock").code == 3
    assert "undecided" in kinds(check())


def test_what_an_earlier_version_called_invalid_does_not_fail_its_lock():
    lock = {"version": 1, "options": {}, "files": {"a.yaml": {"0": {"status": "invalid"}}}, "tables": {}}
    LOCK.write_text(json.dumps(lock))
    for depth, note in ((4096, "undecided"), (64, "added")):
        write("a.yaml", benchmark(DepthU=[depth]))
        assert (check().code, kinds(check(), "notes")) == (0, {note})


def test_a_partial_update_of_an_earlier_lock():
    api.lock([write("a.yaml", row()), write("z.yaml", row())])
    age()
    write("a.yaml", of("4 * k", offset="b", b=[0, 256]))
    write("b.yaml", row(lds_bytes=65536))
    write("c.yaml", logic(solution(Novel=1)))
    assert api.compare(["a.yaml", "b.yaml", "c.yaml"], update=True, partial=True)
    assert (check().code, check().json["improvements"]) == (0, [])
    write("a.yaml", of("4 * k", offset="256 - b", b=[0, 256]))
    write("c.yaml", logic(solution(Novel=2)))
    assert kinds(check()) == {"address", "key"}


def test_a_claim_that_joined_a_known_kind_later_is_a_note():
    document = row("4 * k + 4", offset=-4)
    api.lock(write("a.yaml", document))
    age(lambda entry: (entry.update(status="proved"), entry.pop("wrong"), entry.pop("findings")))
    assert (check().code, kinds(check(), "notes")) == (0, {"proof"})


RACY = """.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
k:
    s_load_dword s4, s[0:1], 0
    s_add_u32 s5, s4, 1
    v_lshlrev_b32 v1, 2, v0
    v_xor_b32 v2, 256, v1
    ds_write_b32 v1, v0
    s_waitcnt lgkmcnt(0)
    s_barrier
    ds_read_b32 v3, v2
    s_waitcnt lgkmcnt(0)
    s_endpgm
.amdhsa_kernel k
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_group_segment_fixed_size 512
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 16
    .amdhsa_accum_offset 8
.end_amdhsa_kernel
"""


def test_a_new_race_behind_a_finding_that_is_accepted():
    write("k.json", {"grid": [1, 1, 1], "block": [128, 1, 1], "args": [{"role": "workspace", "bytes": 64}]})
    Path("k.s").write_text(RACY)
    assert ldsproof("lock", "k.s", "--json").json["statuses"] == {"failed": 1}
    Path("k.s").write_text(RACY.replace("s5", "s6").replace("k:\n", "k:\n    s_nop 0\n"))
    assert check().code == 0
    Path("k.s").write_text(RACY.replace("s_barrier", ""))
    [change] = check().json["changes"]
    assert change["kind"] == "proof" and change["message"].startswith("ordering of ds_")


def test_a_byte_order_mark_in_assembly_is_no_change():
    copy_kernel()
    api.lock(".")
    Path("small_gemm.s").write_text(Path("small_gemm.s").read_text(), "utf-8-sig", newline="\r\n")
    assert check().code == 0


def test_only_the_kernel_that_has_changed_is_audited_again(monkeypatch):
    for folder in "ab":
        os.mkdir(folder)
        copy_kernel(folder)
    api.lock(".")
    audited, run = [], AssemblyJob.run
    monkeypatch.setattr(AssemblyJob, "run", lambda job: audited.append(job.file) or run(job))
    Path("a/small_gemm.s").write_text(Path("a/small_gemm.s").read_text().replace("s_barrier", ""))
    assert (kinds(check()), audited) == ({"proof"}, ["a/small_gemm.s"])
    Path("b/small_gemm.json").write_text(Path("b/small_gemm.json").read_text().replace("2048", "4096"))
    assert (kinds(check()), audited) == ({"proof", "lds"}, ["a/small_gemm.s", "b/small_gemm.s"])


@needs_llvm
def test_a_revision_has_its_own_included_files():
    os.mkdir("k")
    write("k/k.json", {"grid": [1, 1, 1], "block": [128, 1, 1], "args": [{"role": "workspace", "bytes": 64}]})
    Path("k/k.s").write_text(RACY.replace("k:", '.include "a.inc"\nk:').replace("256", "PARTNER"))
    Path("k/a.inc").write_text('.include "../b.inc"\n')
    Path("b.inc").write_text(".set PARTNER, 256\n")
    git("init")
    git("add", ".")
    git("commit", "-m", "base")
    for given in ("k", "k/k.s"):
        Path("b.inc").write_text(".set PARTNER, 256\n")
        assert ldsproof("check", given, "--base", "HEAD").code == 0
        Path("b.inc").write_text(".set PARTNER, 260\n")
        assert kinds(ldsproof("check", given, "--base", "HEAD", "--json")) == {"address"}
