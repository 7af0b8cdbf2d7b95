"""The readers that every input format shares, and the spellings of types."""

import pytest

from ldsproof.errors import InputError
from ldsproof.inputs.tensile.values import data_type
from ldsproof.model.hardware.dtypes import canonical, dtype
from ldsproof.model.schemes.datatypes import DataType
from ldsproof.support.validation import Section, choice, flag, in_file, integer, list_of, number


def shapes(document):
    with in_file("launch.json"):
        arguments = Section(document).sections("args", allowed=("dtype", "shape"))
        return [argument.read("shape", list_of(integer(0), 2, 3)) for argument in arguments]


def test_values_come_out_in_one_form():
    assert shapes({"args": [{"Shape": (1, 2.0, "3"), "dtype": None}]}) == [[1, 2, 3]]
    assert choice(("f16", "bf16"), canonical)(" Half") == "f16"
    assert (flag("off"), integer(0, 1, truths=True)("yes")) == (False, 1)
    assert Section({"a": None}).get("a", number, 7) == 7


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ({"shap": [1, 2]}, "args[0].shap: unknown key; did you mean shape?"),
        ({"zzz": 1}, "args[0].zzz: unknown key; the keys here are dtype, shape"),
        ({"shape": [1, 2], "SHAPE": [1, 2]}, "args[0].shape: is given twice"),
        ({"shape": None}, "args[0].shape: is missing"),
        ({"shape": [1]}, "args[0].shape: expected a list of 2 or 3 numbers, got [1]"),
        ({"shape": [1, True]}, "args[0].shape: expected a whole number, 0 or more, got True"),
        (7, "args[0]: expected a mapping, got 7"),
    ],
)
def test_an_error_names_file_path_and_cause(argument, message):
    with pytest.raises(InputError) as caught:
        shapes({"args": [argument]})
    assert str(caught.value) == f"launch.json: {message}"


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 10**400, True, "1", None])
def test_what_is_no_finite_number(value):
    with pytest.raises(InputError, match="expected a number"):
        number(value)


@pytest.mark.parametrize(
    ("name", "letter", "spellings"),
    [
        ("f64", "D", "double fp64 float64"),
        ("f32", "S", "float single fp32 float32"),
        ("xf32", "X", "xfloat32 tf32"),
        ("f16", "H", "half fp16 float16 pkf16"),
        ("bf16", "B", "bfloat16"),
        ("i32", "I", "int32"),
        ("i8", "I8", "int8"),
        ("fp8", "F8", "f8 float8 e4m3"),
        ("bf8", "B8", "b8 bfloat8 e5m2"),
        ("fp6", "F6", "f6 float6 e2m3"),
        ("bf6", "B6", "bfloat6 e3m2"),
        ("fp4", "F4", "f4 float4 e2m1"),
    ],
)
def test_a_type_has_the_same_spellings_in_every_format(name, letter, spellings):
    for spelling in (name, *spellings.split()):
        assert dtype(spelling.upper()).name == name
        assert data_type(spelling) == data_type(letter) == DataType[letter]
