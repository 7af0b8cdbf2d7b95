import pytest

from ldsproof.errors import InputError
from ldsproof.inputs.tensile import SourceKind, resolve
from tests.tensile.configurations import TN


@pytest.mark.parametrize(
    "changes",
    [
        {"ISA": [9, 4, 2]},
        {"ISA": "GFX942:xnack-"},
        {"ISA": 942},
        {"DataType": "h"},
        {"DataType": 4},
        {"DataType": "fp16"},
        {"TransposeA": 1, "TransposeB": "False"},
        {"DepthU": "64"},
        {"DepthU": 64.0},
        {"LdsPadA": None, "LdsPadB": -1},
        {"DataType": None, "ProblemType": {"DataType": "H"}},
        {"DepthU": None, "depthu": 64},
        {"WorkGroupMappingXCCGroup": 4, "Comment": "tuned on Monday"},
    ],
)
def test_another_spelling_gives_the_same_solution(changes):
    assert resolve(TN | changes).solution == resolve(TN).solution


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("DepthU", "deep"),
        ("DepthU", 0),
        ("DepthU", True),
        ("DepthU", 64.5),
        ("DepthU", float("nan")),
        ("DepthU", [64]),
        ("DepthU", 10**30),
        ("DataType", "Q"),
        ("DataType", 99),
        ("DataType", None),
        ("ISA", None),
        ("ISA", "mi300"),
        ("ISA", [1, 2, 3]),
        ("TransposeA", 2),
        ("LdsPadA", -3),
        ("GlobalReadVectorWidthA", 0),
        ("WavefrontSize", 32),
        ("MXScaleFormat", "Swizzled"),
        ("ProblemType", [1]),
        ("MatrixInstruction", [16, 16, 16]),
        ("MatrixInstruction", [16, 16, 16, 1]),
        ("MatrixInstruction", [17, 16, 16, 1, 1, 1, 1, 1, 1]),
        ("MatrixInstruction", [16, 16, 16, 1, 1, 1, 1, 8, 8]),
    ],
)
def test_a_bad_value_names_its_key(key, value):
    with pytest.raises(InputError) as raised:
        resolve(TN | {key: value})
    assert raised.value.key == key


def test_a_key_that_is_flat_and_nested_must_agree():
    with pytest.raises(InputError, match="DataType: is given twice"):
        resolve(TN | {"ProblemType": {"DataType": "B"}})


@pytest.mark.parametrize("origin", SourceKind)
@pytest.mark.parametrize(
    ("typed", "meant"),
    [("LdsPdA", "LdsPadA"), ("VectorWidhtB", "VectorWidthB"), ("TransposeLSD", "TransposeLDS")],
)
def test_a_misspelt_layout_key_gets_a_suggestion(typed, meant, origin):
    with pytest.raises(InputError, match=f"{typed}: unknown key; did you mean {meant}"):
        resolve(TN | {typed: 1}, origin=origin)


def test_other_unknown_keys_get_a_note():
    notes = resolve(TN | {"DepthUU": 32, "Colour": "red"}).notes
    assert "DepthUU" in notes[0] and "Colour" in notes[1]
