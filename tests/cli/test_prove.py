from pathlib import Path
from xml.etree import ElementTree

import pytest
import z3

from ldsproof import api
from ldsproof.asm import llvm
from ldsproof.inputs import read_problems
from ldsproof.pipeline import judge
from tests.cli.support import SUBTILE, layout, ldsproof, logic, solution, write
from tests.support import ROOT, needs_llvm

WRONG = layout(reader="{row} & 7")
SLOW = layout("0")


def test_a_configuration_is_proved_with_its_kernel():
    ran = ldsproof("prove", write("c.yaml", SUBTILE), "--json")
    [result] = ran.json["results"]
    assert (ran.code, result["status"], result["ways"]) == (0, "proved", {"A": 1, "B": 1})
    assert result["covers"] == "layout and kernel"
    assert {"banks", "agreement", "lowering", "ordering", "hazard"} <= {
        o["kind"] for o in result["obligations"]
    }
    text, full = ldsproof("prove", "c.yaml").out, ldsproof("prove", "c.yaml", "--verbose").out
    for told in ("decided by: z3", "bank model (measured)", "stride of A up to", "its kernel; A 1-way"):
        assert told in text and told in full
    assert len(text.splitlines()) <= 5
    for told in ("ds_read_b128 has at most 1 way", "MacroTile0=32", "DataTypeA=B"):
        assert told in full and told not in text
    assert ldsproof("prove", "c.yaml", "--upstream", "--json").json["results"][0]["covers"] == "layout"


def test_a_conflict_is_slow_and_points_to_solve():
    ran = ldsproof("prove", write("slow.yaml", SLOW))
    assert ran.code == 1
    assert ran.out.startswith("banks: A: ds_read_b128")
    assert "right, but slow" in ran.out
    assert "ldsproof solve slow.yaml" in ran.out
    assert [ldsproof("prove", "slow.yaml", "--max-ways", n).code for n in (3, 4, "any")] == [1, 0, 0]


def test_the_summary_has_the_wrong_first_and_ranks_the_slow():
    write("a.yaml", layout())
    write("b.yaml", layout("0", pitch=144))
    write("c.yaml", SLOW)
    write("d.yaml", WRONG)
    ran = ldsproof("prove", ".")
    assert ran.code == 1
    assert sorted("abcd", key=lambda name: ran.out.index(f"{name}.yaml")) == list("dcba")
    assert "3 refuted, 1 proved (1 wrong, 2 slow)" in ran.out


def test_verbose_tells_each_of_several_layouts_and_then_sums_up():
    lines = ldsproof("prove", write("a.yaml", layout()), write("b.yaml", SLOW), "-v").out.splitlines()
    assert sum("no byte has two writers" in line for line in lines) == 2
    assert lines[-1].startswith("2 layouts: 1 refuted, 1 proved")


def test_exit_codes_take_bad_input_then_refuted_then_undecided():
    write("custom.yaml", logic(solution(CustomKernelName="hand_written")))
    write("wrong.yaml", WRONG)
    write("bad.yaml", SUBTILE | {"DepthU": 65})
    assert ldsproof("prove", "custom.yaml").code == 3
    assert ldsproof("prove", "custom.yaml", "wrong.yaml").code == 1
    ran = ldsproof("prove", ".", "--json")
    assert ran.code == 2
    assert [result["status"] for result in ran.json["results"]] == ["unsupported", "refuted"]
    assert [(error["file"], error["key"]) for error in ran.json["errors"]] == [("bad.yaml", "DepthU")]


def test_a_spent_budget_is_unknown():
    ran = ldsproof("prove", write("a.yaml", layout()), "--engine", "z3", "--budget", "1", "--json")
    assert (ran.code, ran.json["status"]) == (3, "unknown")


@pytest.mark.parametrize(("flags", "asks_z3"), [([], False), (["--engine", "both"], True)])
def test_logic_files_are_enumerated_unless_asked(flags, asks_z3):
    ran = ldsproof("prove", write("l.yaml", logic(solution())), "--max-ways", "any", "--json", *flags)
    [result] = ran.json["results"]
    assert (result["status"], result["covers"], result["upstream"]) == ("proved", "layout", True)
    assert any("z3" in obligation["decided_by"] for obligation in result["obligations"]) == asks_z3


def test_saved_queries_replay():
    ldsproof("prove", write("wrong.yaml", WRONG), "--dump-smt", "smt")
    answers = set()
    for path in Path("smt").iterdir():
        solver = z3.Solver()
        solver.from_file(str(path))
        answers.add(("-agreement-" in path.name, str(solver.check())))
    assert (True, "sat") in answers
    assert (False, "unsat") in answers
    assert (False, "sat") not in answers


def test_junit_keeps_names_as_text():
    name = write('<a & "b">\x01.yaml', WRONG)
    ldsproof("prove", name, write("good.yaml", layout()), "--junit", "out/junit.xml")
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[0].get("name") == '<a & "b">\\x01.yaml'
    assert suite[0].find("failure").get("message").startswith("agreement")


@pytest.mark.parametrize("document", [SLOW, WRONG, logic(solution(pad=0))])
def test_a_verdict_survives_the_trip_through_the_cache(document):
    [problem] = read_problems(write("a.yaml", document))
    [verdict] = api.prove_files("a.yaml")
    assert verdict.report == judge(problem).report
    assert verdict.to_json() == judge(problem).to_json()


@needs_llvm
def test_the_cache_forgets_that_llvm_was_missing_once_it_is_there(monkeypatch):
    Path("k.s").write_text(".set unused, 1\n" + (ROOT / "tests/audit/small_gemm.s").read_text())
    with monkeypatch.context() as without:
        without.setattr(llvm, "find_toolchain", lambda: None)
        assert "needs LLVM" in ldsproof("prove", "k.s", "--block", 128).out
    assert ldsproof("prove", "k.s", "--block", 128).code == 0


def test_a_solution_index_of_any_length_is_bad_input_and_no_bug():
    ran = ldsproof("prove", write("logic.yaml", logic(solution(SolutionIndex="9" * 400))))
    assert ran.code == 2 and "SolutionIndex: expected a whole number" in ran.err
