from itertools import product

import pytest

from ldsproof import api
from ldsproof.solve.classic import occupancy
from tests.cli.support import ldsproof, logic, solution, write
from tests.layouts.support import CLASSIC, SUBTILE

PAD_KEYS = {stem + operand for stem in ("LdsPad", "LdsBlockSizePerPad") for operand in "AB"}
ROOMY = {**CLASSIC, "MaxOccupancy": 4}


@pytest.mark.parametrize(
    "configuration",
    [
        {**SUBTILE, "Overrides": {"swizzle": "chunk"}},
        {**SUBTILE, "Overrides": {"read_swizzle": "chunk"}},
        {**SUBTILE, "TransposeA": False, "Overrides": {"swizzle": "chunk"}},
        {**SUBTILE, "ISA": "gfx1250", "Overrides": {"pad_bytes": 0}},
    ],
    ids=["slow", "wrong", "transposed", "tdm"],
)
def test_a_subtile_answer_changes_only_the_overrides(configuration):
    answer = api.solve(configuration)
    assert (answer.before.status, answer.status) == ("refuted", "proved")
    assert {**answer.document, "Overrides": None} == {**configuration, "Overrides": None}
    api.assert_proved(answer.document)


def test_a_shorter_swizzle_replaces_the_built_in_one():
    assert api.solve(SUBTILE).document["Overrides"]["A"] == {"swizzle": "chunk ^ (row & 6)"}


def test_a_classic_answer_is_in_tensilelites_keys():
    answer = api.solve(ROOMY)
    assert answer.status == "proved"
    assert set(answer.keys) == PAD_KEYS
    assert answer.document == ROOMY | answer.keys
    api.assert_proved(api.load(answer.document, upstream=True))


def test_no_pad_that_the_prover_accepts_beats_the_answer():
    def measured(keys):
        problem = api.load({**ROOMY, **keys}, upstream=True)
        return api.prove(problem).status == "proved", problem.solution["LdsOffsetB"]

    keys = api.solve(ROOMY).keys
    tried = [
        measured(keys | {"LdsPadA": pad, "LdsBlockSizePerPadA": block})
        for pad, block in product((8, 16), (128, 256))
    ]
    assert measured(keys) == min(each for each in tried if each[0])


def test_occupancy_is_never_traded_for_conflicts():
    tight = {
        **CLASSIC,
        "ISA": "gfx942",
        "MatrixInstruction": [16, 16, 16, 1, 1, 2, 2, 2, 2],
        "VectorWidth": 1,
    }
    layout, answer = api.load(tight).spec.build(), api.solve(tight)
    assert occupancy(layout, layout.lds_bytes) == 2
    assert (answer.status, answer.document) == ("refuted", None)
    assert "keeping an occupancy of 2; with more LDS, try LdsPadA" in answer.searched["A"]


def test_a_logic_file_comes_back_with_new_pads():
    roomy = {"MaxOccupancy": 4, "LdsNumBytes": 16384}
    library = logic(
        solution(pad=0, **roomy), {"CustomKernelName": "by_hand"}, solution(pad=0, tile=2, **roomy)
    )
    ran = ldsproof("solve", write("logic.yaml", library), "-o", "new.yaml", "--json")
    assert (ran.json["summary"]["with_conflicts"], ran.json["summary"]["improved"]) == (2, 2)
    again = ldsproof("prove", "new.yaml", "--json").json["results"]
    assert [(r["status"], r["conflict_cycles"]) for r in again] == [
        (r["status"], r["conflict_cycles"]) for r in ran.json["results"]
    ]
    assert "2 with conflicts: fewer for 2" in ldsproof("solve", "logic.yaml").out


def test_one_output_cannot_hold_several_files():
    ran = ldsproof("solve", write("a.yaml", SUBTILE), write("b.yaml", SUBTILE), "-o", "out.yaml")
    assert ran.code == 2
    assert "--output" in ran.err


def test_address_overrides_are_beyond_tensilelites_keys():
    answer = api.solve({**CLASSIC, "Overrides": {"address": "address ^ 16"}})
    assert (answer.status, answer.document) == ("unsupported", None)
