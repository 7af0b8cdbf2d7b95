import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from ldsproof.gate.addresses import IDLE, pack_tables, unpack_tables
from tests.cli.support import SUBTILE, layout, ldsproof, logic, solution, write

LOCK = Path("ldsproof.lock")


def check(*flags):
    return ldsproof("check", ".", "--json", *flags)


def kinds(ran, which="changes"):
    return {change["kind"] for change in ran.json[which]}


def changed(before, after):
    assert ldsproof("lock", write("a.yaml", before)).code == 0
    write("a.yaml", after)
    return check()


def test_lock_takes_its_file_by_the_flag_that_check_has():
    assert ldsproof("lock", write("a.yaml", layout()), "--lock", "own.lock").code == 0
    assert not LOCK.exists() and ldsproof("check", "a.yaml", "--lock", "own.lock").code == 0


def respelt():
    document = layout("2 * ({row} // 2 % 4)")
    document["tensors"]["A"]["read"]["repeat"] = {"step": 2, "tile": 2}
    return document


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (layout(), respelt()),
        (layout("0"), layout("0")),
        (logic(solution(0), solution(4), solution(8)), logic(solution(8), solution(0), solution(4))),
        (logic(solution()), logic(solution(WorkGroupMapping=4))),
        (logic(solution(CustomKernelName="x")), logic(solution(CustomKernelName="x"))),
    ],
    ids=["respelt", "locked conflict", "reordered", "unrelated key", "custom kernel"],
)
def test_no_change(before, after):
    ran = changed(before, after)
    assert (ran.code, ran.json["changes"], ran.json["improvements"]) == (0, [], [])


def test_a_moved_address_is_named_though_it_proves():
    ran = changed(layout(), layout("{row} & 7"))
    first = ran.json["changes"][0]
    assert (ran.code, kinds(ran)) == (1, {"address"})
    told = [first[key] for key in ("tensor", "instruction", "instance", "thread", "was", "now")]
    assert told == ["A", "ds_read_b128", 0, 1, 128, 144]


def test_elements_that_change_places_are_a_change_though_the_same_addresses_are_used():
    assert kinds(changed(layout(), layout("{row} & 6 ^ 4"))) == {"address"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (layout(), layout("0"), {"address", "conflict"}),
        (layout(), layout(reader="{row} & 7"), {"address", "proof"}),
        (layout(), layout("0", pitch=160), {"address", "lds"}),
        (layout(lds_bytes=4096), layout(lds_bytes=8192), {"lds"}),
        (logic(solution()), logic(solution(), solution()), {"added"}),
        (logic(solution(0), solution(4)), logic(solution(4)), {"removed"}),
        (logic(solution()), logic(solution(CustomKernelName="x")), {"proof"}),
    ],
)
def test_each_kind_of_change(before, after, expected):
    ran = changed(before, after)
    assert (ran.code, kinds(ran)) == (1, expected)
    assert check("--update").code == 0
    assert check().json["changes"] == []


def test_an_improvement_is_told_and_does_not_fail():
    ran = changed(layout(lds_bytes=8192), layout(lds_bytes=4096))
    assert (ran.code, kinds(ran, "improvements")) == (0, {"lds"})


def test_more_registers_and_address_instructions():
    ldsproof("lock", write("a.yaml", SUBTILE))
    lock = json.loads(LOCK.read_text())
    counts = lock["files"]["a.yaml"]["layout"]["counts"]
    counts["vgprs"] -= 1
    counts["address_instructions"] -= 1
    LOCK.write_text(json.dumps(lock))
    assert kinds(check()) == {"registers", "instructions"}
    assert kinds(check("--no-kernel")) == {"proof"}


def test_the_lock_is_the_same_whatever_the_order_and_the_working_folder(monkeypatch):
    os.mkdir("k")
    names = write("k/b.yaml", layout()), write("k/a.yaml", logic(*[solution()] * 11))
    ldsproof("lock", *names)
    monkeypatch.chdir("k")
    ldsproof("lock", ".", "-o", "../other.lock")
    text = Path("../other.lock").read_text()
    assert text == Path("..", LOCK).read_text()
    assert list(json.loads(text)["files"]["k/a.yaml"]) == [str(number) for number in range(11)]


def test_files_that_go_move_or_are_not_given():
    write("a.yaml", layout())
    write("b.yaml", layout("0"))
    ldsproof("lock", ".")
    assert [change["id"] for change in ldsproof("check", "a.yaml", "--json").json["changes"]] == ["b.yaml"]
    assert ldsproof("check", "a.yaml", "--partial", "--update").code == 0
    os.mkdir("moved")
    shutil.move("b.yaml", "moved")
    assert check().code == 0


def test_shards_find_the_same_changes():
    for name in "abcd":
        write(f"{name}.yaml", layout())
    ldsproof("lock", ".")
    os.remove("a.yaml")
    write("c.yaml", layout("0"))
    write("e.yaml", layout())
    found = [change for part in (1, 2) for change in check("--shard", f"{part}/2").json["changes"]]
    assert sorted(found, key=str) == sorted(check().json["changes"], key=str)


def test_the_lock_remembers_its_options():
    ldsproof("lock", write("a.yaml", layout("0")), "--max-ways", 2)
    assert '"refuted"' in LOCK.read_text()
    assert check().json["improvements"] == []
    assert kinds(check("--max-ways", "any"), "improvements") == {"proof"}


def test_what_cannot_be_judged_is_neither_passed_nor_locked():
    ldsproof("lock", write("a.yaml", layout()))
    before, starved = LOCK.read_text(), ["--engine", "z3", "--budget", 1]
    assert (check(*starved).code, check(*starved, "--update").code) == (3, 3)
    assert ldsproof("lock", "a.yaml", *starved).code == 3
    Path("a.yaml").write_text("[")
    ran = check("--update")
    assert (ran.code, ran.json["changes"]) == (2, [])
    assert ldsproof("lock", "a.yaml").code == 2
    assert LOCK.read_text() == before


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer format"),
        (lambda text: text[:100], "not a lock file"),
        (lambda text: "<<<<<<< HEAD\n" + text, "merge conflict"),
        (lambda text: text.replace('"A ds_read_b128": 1', '"A ds_read_b128": "1"'), "ways"),
        (lambda text: text.replace('"proved"', '"Proved"'), "status"),
        (lambda text: "[]", "not a lock file"),
    ],
)
def test_a_lock_that_cannot_be_used(edit, told):
    ldsproof("lock", write("a.yaml", layout()))
    LOCK.write_text(edit(LOCK.read_text()))
    ran = check()
    assert ran.code == 2
    assert told in ran.err


@pytest.mark.parametrize(
    "edit", [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda t: t.replace('"eJ', '"')]
)
def test_a_changed_address_is_found_with_a_resaved_or_damaged_lock(edit):
    changed(layout(), layout("{row} & 7"))
    LOCK.write_bytes(edit(LOCK.read_text()).encode())
    assert kinds(check()) == {"address"}


def test_a_change_to_a_later_member_of_a_family_is_found():
    def family(shift):
        document = layout(parameters={"base": {"min": 0, "max": 65536, "step": 16}})
        for access in ("write", "read"):
            document["tensors"]["A"][access]["address"] += f" + base + ({shift} if base > 30000 else 0)"
        return document

    assert kinds(changed(family(0), family(256))) == {"address", "lds"}


@pytest.mark.parametrize("shape", [(0, 1, 64), (1, 1, 1), (5, 3, 96), (3, 1, 256)])
def test_packed_tables_come_back_exactly(shape):
    table = np.random.default_rng(1).integers(IDLE, -IDLE, shape, np.int32)
    assert np.array_equal(unpack_tables(pack_tables({"x": table}))["x"], table)


def test_a_new_misalignment_is_named():
    shifted = layout()
    for access in ("write", "read"):
        shifted["tensors"]["A"][access]["address"] += " + 4"
    assert any("misaligned" in change["message"] for change in changed(layout(), shifted).json["changes"])
