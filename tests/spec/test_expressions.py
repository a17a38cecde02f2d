import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlmebma.errors import InputError
from nlmebma.spec.expressions import ExpressionValueError, columns_of, evaluate

FRAME = pd.DataFrame(
    {
        "WT": [50.0, 70.0, 100.0],
        "AGE": [20, 50, 80],
        "SEX": ["f", "m", "f"],
        "SCR": [1.0, np.nan, 0.5],
        "body mass": [1, 2, 3],
        "class": ["1", "2", "x"],
        "µg": [1, 2, 3],
    },
    index=[2, 3, 4],
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("wt", [50, 70, 100]),
        ("(140 - AGE) * WT / 72 * ifelse(SEX == 'f', 0.85, 1)", [70.83333, 87.5, 70.83333]),
        ("0.85 if SEX == 'f' else 1", [0.85, 1, 0.85]),
        ("2 * AGE^2", [800, 5000, 12800]),
        ("-2 ** 2 + WT % 30 + AGE // 30", [16, 7, 8]),
        ("min(WT, 80, AGE * 2) + max(AGE, 60)", [100, 130, 160]),
        ("log10(WT * 2) + log(exp(1)) + sqrt(abs(-4)) + floor(1.9)", [6, 6.146128, 6.30103]),
        ("AGE > 30 & WT < 100 | SEX == 'z'", [0, 1, 0]),
        ("AGE.GT.30.AND.WT.LT.100", [0, 1, 0]),
        ("NOT AGE > 30 OR WT != 100", [1, 1, 0]),
        ("!(AGE > 30)", [1, 0, 0]),
        ("20 < AGE <= 50", [0, 1, 0]),
        ("AGE in [20, 80] and SEX not in ('m', 'x')", [1, 0, 1]),
        ("(AGE > 30) + (AGE > 60)", [0, 1, 2]),
        ("`body mass` * µg", [1, 4, 9]),
        ("class == 2", [0, 1, 0]),
        ("AGE == '50'", [0, 1, 0]),
        ("SEX == 'a & b ^ #'", [0, 0, 0]),
        ("ifelse(missing(SCR), 1, SCR)", [1, 1, 0.5]),
        ("SEX == 'f' and SCR < 1", [0, 0, 1]),
        (" WT +\n 1", [51, 71, 101]),
        ("3", [3, 3, 3]),
    ],
)
def test_values(expression, expected):
    result = evaluate(expression, FRAME)
    assert result.index.equals(FRAME.index)
    assert result.to_numpy(dtype=float) == pytest.approx(expected)


def test_text_and_comparisons_keep_their_types():
    assert evaluate("ifelse(AGE > 65, 'old', SEX)", FRAME).tolist() == ["f", "m", "old"]
    assert evaluate("AGE > 65", FRAME).dtype == bool


@pytest.mark.parametrize(
    ("expression", "labels", "words"),
    [
        ("SCR > 2", [3], "SCR, which is missing"),
        ("SCR != 2", [3], "SCR, which is missing"),
        ("log(AGE - 50)", [2, 3], "not finite"),
        ("1 / (WT - 70) > 0", [3], "not finite"),
        ("9 ** 9 ** 9 ** 9", [2, 3, 4], "not finite"),
        ("class + 1", [4], "the text 'x'"),
        ("SEX == 1", [2, 3, 4], "the text 'f'"),
        ("'a' * 10 ** 12", [2, 3, 4], "the text 'a'"),
    ],
)
def test_rows_without_a_value_are_named(expression, labels, words):
    with pytest.raises(ExpressionValueError, match=words) as caught:
        evaluate(expression, FRAME)
    assert caught.value.labels == labels


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("open('x')", "'open' is not a function"),
        ("WT.real", "not allowed"),
        ("WT[0]", "not allowed"),
        ("[x for x in WT]", "Cannot read"),
        ("(y := 1)", "not allowed"),
        ("WT << 2", "not allowed"),
        ("WT = 70", "== for equality"),
        ("WT # > 70", "Cannot read"),
        ("", "Cannot read"),
        ("1e999", "not allowed"),
        ("lg10(WT)", "Did you mean 'log10'"),
        ("log(WT, 2)", "takes 1 argument"),
        ("AGE in WT", "needs a list"),
        ("missing(WT + 1)", "takes a column"),
        ("WGT", "Did you mean 'WT'"),
        ("-" * 60 + "WT", "nest 50"),
        ("(" * 900 + "1" + ")" * 900, "Cannot read"),
        ("WT + " * 500 + "1", "2,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(expression, words):
    with pytest.raises(InputError, match=words):
        evaluate(expression, FRAME)


def test_columns_that_differ_only_in_case_need_their_exact_spelling():
    frame = pd.DataFrame({"FLAG": [1], "flag": [2]})
    assert evaluate("flag - FLAG", frame).tolist() == [1]
    with pytest.raises(InputError, match="could mean FLAG or flag"):
        evaluate("Flag", frame)


def test_columns_are_listed_once_without_functions():
    assert columns_of("max(WT, `body mass`) / WT + log(age)") == ("WT", "body mass", "age")


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"()[],+-*/^<!&|.`'\\ 01", "WT", "SEX", "SCR", "min", "==", " in ", " if "]))
)
def test_any_text_gives_a_column_or_a_message(tokens):
    try:
        assert len(evaluate("".join(tokens), FRAME)) == len(FRAME)
    except InputError as error:
        assert str(error)
