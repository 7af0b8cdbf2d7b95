"""A lock that another version of ldsproof wrote."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from ldsproof import InputError, api, pipeline
from ldsproof.gate.lock import read_lock
from ldsproof.prove import Result, Status
from tests.cli.support import SUBTILE, layout, ldsproof, write

LOCK = Path("ldsproof.lock")


def age(edit=lambda entry: None, keep_claims=False):
    lock = json.loads(LOCK.read_text())
    claims = lock.pop("writer")["claims"]
    if keep_claims:
        lock["writer"] = {"source": "another", "claims": claims}
    edit(lock["files"]["a.yaml"]["layout"])
    LOCK.write_text(json.dumps(lock))


def found():
    result = ldsproof("check", "a.yaml", "--json", "--no-cache")
    return result.code, *({change["kind"] for change in result.json[key]} for key in ("changes", "notes"))


def claim(monkeypatch, kind, status, prove_layout=pipeline.prove_layout):
    def prove(*arguments):
        report = prove_layout(*arguments)
        return replace(report, results=(*report.results, Result(kind, "A", "a claim", status)))

    monkeypatch.setattr(pipeline, "prove_layout", prove)


def test_the_figures_of_the_emitter_are_notes_until_the_lock_is_updated():
    api.lock(write("a.yaml", SUBTILE))
    age(lambda entry: entry["counts"].update(vgprs=1, address_instructions=1))
    assert api.check("a.yaml") == []
    assert "note: VGPRs rose from 1" in ldsproof("check", "a.yaml").out
    assert api.compare("a.yaml", update=True).to_json()["notes"]
    assert not api.compare("a.yaml").to_json()["notes"]


def test_a_deep_prefetch_leaves_the_buffers_as_they_were_released():
    api.lock(write("a.yaml", SUBTILE))
    age(lambda entry: None)
    write("a.yaml", SUBTILE | {"PrefetchGlobalRead": 3})
    assert api.check("a.yaml") == []


def test_the_registers_of_a_users_own_kernel_still_fail():
    for name in ("small_gemm.s", "small_gemm.json"):
        Path(name).write_bytes((Path(__file__).parents[1] / "audit" / name).read_bytes())
    api.lock(".")
    lock = json.loads(LOCK.read_text())
    lock["files"]["small_gemm.s"]["layout"]["counts"]["vgprs"] -= 1
    LOCK.write_text(json.dumps(lock | {"writer": {}}))
    assert [change.kind for each in api.check(".") for change in each.failures] == ["registers"]


@pytest.mark.parametrize("status", [Status.REFUTED, Status.UNKNOWN, Status.UNSUPPORTED])
def test_a_kind_of_claim_that_the_lock_did_not_have_is_a_note(monkeypatch, status):
    api.lock(write("a.yaml", layout()))
    age()
    claim(monkeypatch, "novel", status)
    assert found() == (0, set(), {"undecided" if status is Status.UNKNOWN else "proof"})
    claim(monkeypatch, "bounds", Status.REFUTED)
    assert found() == (1, {"proof"}, set())


def test_a_kind_of_claim_that_the_lock_had_fails(monkeypatch):
    claim(monkeypatch, "novel", Status.PROVED)
    api.lock(write("a.yaml", layout()))
    age(keep_claims=True)
    claim(monkeypatch, "novel", Status.REFUTED)
    assert found() == (1, {"proof"}, set())


def test_an_instruction_whose_banks_were_not_counted_is_a_note_but_a_users_change_fails():
    api.lock(write("a.yaml", layout("0")))
    age(lambda entry: (entry["ways"].pop("A ds_read_b128"), entry.pop("conflict_cycles")))
    assert found() == (0, set(), {"conflict"})
    write("a.yaml", layout("{row} & 1"))
    assert found() == (1, {"address", "conflict"}, set())


def test_a_lock_inside_its_own_folder_is_no_input():
    write("a.yaml", layout())
    assert api.lock(".", "lock.json") and api.lock(".", "lock.json") and api.compare(".", "lock.json")


def test_a_damaged_lock_is_read_or_refused():
    api.lock(write("a.yaml", layout()))
    words, draw, refused = LOCK.read_text().split(" "), random.Random(0), 0
    for _ in range(300):
        damaged = list(words)
        damaged[draw.randrange(len(words))] = draw.choice([*words, "null,", "[],", "{},", "1e999,", '"x":'])
        LOCK.write_text(" ".join(damaged))
        try:
            read_lock(LOCK).text()
        except InputError as error:
            refused += error.file == str(LOCK)
    assert refused > 100
