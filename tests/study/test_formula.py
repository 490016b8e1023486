import pytest

from landmarkflow import UserError
from landmarkflow.study.formula import parse_condition, parse_formula


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("age + log(bili) + age", ["age", "log(bili)"]),
        ("a*b", ["a", "b", "a:b"]),
        ("a*b:c", ["a", "b:c", "a:b:c"]),
        ("(a + b + c)^2", ["a", "b", "c", "a:b", "a:c", "b:c"]),
        ("1 + rec.s + `body mass` + class", ["rec.s", "body mass", "class"]),
        ("I(age^2) + ns(age, df=3) + (age > 60)", ["I(age ** 2)", "ns(age, 3)", "age > 60"]),
    ],
)
def test_terms(text, terms):
    assert [":".join(term) for term in parse_formula(text).terms] == terms


def test_variables_are_folded_and_exclude_functions():
    assert parse_formula("log(Bili) + I(min(Age, 80) / log)").variables == ("age", "bili", "log")
    assert parse_condition("sex %in% ['F', 'x y'] & !(Age < 18)").variables == ("age", "sex")


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "np.log(x)",
        "I(x[0])",
        "I((x).real)",
        "I(lambda: 1)",
        "I(f'{x}')",
        "y ~ x",
        "age^2",
        "a - 1",
        "a # b",
        "log(x, 2)",
        "ns(x, 500)",
        "I(" * 100 + "x" + ")" * 100,
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UserError):
        parse_formula(text)
