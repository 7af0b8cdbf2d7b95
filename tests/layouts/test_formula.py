import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldsproof.errors import InputError
from ldsproof.inputs.formula import parse_formula
from ldsproof.model.expr import variable
from ldsproof.model.expr.evaluate import value_at

LANE, SIGNED = variable("lane", 64), variable("s", 9, -4)
NAMES = {"lane": LANE, "s": SIGNED}
BINARY = ["+", "-", "*", "^", "&", "|", "<", "<=", "==", "!=", ">", ">=", "and", "or"]


def combined(inner):
    return st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(BINARY), inner),
        st.builds("(({}) {} {})".format, inner, st.sampled_from(["//", "%", "<<", ">>"]), st.integers(1, 5)),
        st.builds("({} {})".format, st.sampled_from(["-", "~", "not"]), inner),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    )


@given(st.recursive(st.sampled_from(["lane", "s", "0", "3", "0x10"]), combined, max_leaves=8))
def test_a_formula_means_what_python_means(text):
    formula = parse_formula(text, NAMES)
    reprinted = parse_formula(repr(formula), NAMES)
    for lane, s in [(0, 0), (1, -4), (17, 3), (63, -1)]:
        point = {LANE: lane, SIGNED: s}
        assert value_at(formula, point) == value_at(reprinted, point) == eval(text, {"lane": lane, "s": s})


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("16 * lnae", 6, "did you mean lane"),
        ("  (lane) / 2", 10, "write `//`"),
        ("2 ** lane", 3, "1 << n"),
        ("lane + ", 7, "invalid syntax"),
        ("4 * (lane", 5, "never closed"),
        ("lane * 1.5", 8, "not allowed"),
        ("lane\u00d72", 5, "character"),
        ("1 + lane.real", 5, "not allowed"),
        ("abs(lane)", 1, "not allowed"),
        ("min(lane)", 1, "two or more"),
        ("64 // lane", 4, "divisor must be positive"),
        ("1 << s", 3, "shift count"),
        ("lane +  # why\n  typo", 17, "unknown name"),
        ("lane << 60 << 60", 6, "2^64"),
    ],
)
def test_an_error_points_at_its_column(text, column, words):
    with pytest.raises(InputError) as caught:
        parse_formula(text, NAMES)
    first, _, caret = str(caught.value).splitlines()
    assert first.startswith(f"column {column}: ")
    assert words in first
    assert caret.endswith("| " + " " * (column - 1) + "^")


def test_a_formula_is_never_run(tmp_path):
    with pytest.raises(InputError, match="not allowed"):
        parse_formula(f"open({str(tmp_path / 'made')!r}, 'w')", NAMES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("1+" * 4000 + "1", "longer"),
        ("-" * 7000 + "lane", "deeper"),
        ("(" * 300 + "1", "nested"),
    ],
    ids=["empty", "long", "deep", "brackets"],
)
def test_limits(text, words):
    with pytest.raises(InputError, match=words):
        parse_formula(text, NAMES)


def test_names_cannot_smuggle_in_a_huge_formula():
    names = {"x": LANE}
    with pytest.raises(InputError, match="written out in full"):
        for _ in range(30):
            names["x"] = parse_formula("(x + 1 ^ x) & 63", names)


PIECES = [
    *BINARY,
    *[
        "lane",
        "s",
        "0",
        "7",
        "-1",
        "0x",
        "1e9",
        "1_0",
        "//",
        "%",
        "<<",
        ">>",
        "**",
        "~",
        "not",
        "if",
        "else",
        "min",
        "max",
        "(",
        ")",
        "(",
        ")",
        "[",
        "]",
        ",",
        ".",
        ":",
        ":=",
        "#",
        "'",
        "\\",
        "lambda",
        "é",
    ],
    *("\n", "\0", "9" * 30, "9" * 5000, "True", "None", "f'{s}'", "*s", "await"),
]


def test_damaged_formulas_are_read_or_refused():
    draw, read_count = random.Random(0), 0
    for _ in range(2000):
        parts = [
            "min",
            "(",
            "lane",
            "//",
            "8",
            "^",
            "s",
            "%",
            "4",
            ",",
            "3",
            ")",
            "<<",
            "2",
            "if",
            "lane",
            "<",
            "9",
            "else",
            "~",
            "s",
        ]
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(parts))
            parts[at : at + draw.randrange(3)] = draw.choices(PIECES, k=draw.randrange(3))
        with suppress(InputError):
            parse_formula(" ".join(parts), NAMES)
            read_count += 1
    assert 100 < read_count < 2000
