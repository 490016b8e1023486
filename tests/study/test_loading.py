import json

import pytest

from landmarkflow import UserError
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study
from landmarkflow.study.targets.occupation import OCCUPATION
from scripts.write_schemas import SCHEMAS, schema_text
from tests.helpers import ROOT

BASE = """\
time_unit: days
states:
  Well: [Ill, Dead]
  Ill: [Dead]
  Dead: []
data:
  histories: {path: events.csv, layout: events}
landmarks: [1, 2]
horizons: [2]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return load(tmp_path / "study.yaml", Study)

    return read


def test_defaults(read):
    study = read(BASE + "predictors: age\n")
    assert study.model_names == ["direct", "transition", "flexible", "blend", "reference"]
    assert (study.seed, study.fit_window, study.targets, study.censoring_formula) == (1, 2, [OCCUPATION], "age")
    assert (study.validation.folds, study.bootstrap.replicates) == (5, 200)
    assert [model.predictors for model in study.fitted_models.values()] == ["age", "age", "age", ""]


def test_yaml_as_people_type_it(read):
    study = read(
        "time_unit: days\nstates:\n  No: [On, 1]\n  On: 1\n  1:\n"
        "data: {histories: {path: e.csv, layout: events, codes: {007: No}}}\n"
        "landmarks: 30\nhorizons: [1e3, 365]\nbootstrap: {replicates: 1e3}\npredictors: [age, sex]\ntitle: 2024\n"
    )
    assert study.states == {"No": ["On", "1"], "On": ["1"], "1": []}
    assert (study.landmarks, study.horizons, study.bootstrap.replicates) == ([30], [365, 1000], 1000)
    assert (study.predictors, study.title, study.data.histories.codes) == ("age + sex", "2024", {"007": "No"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_on_windows(read, encoding):
    assert read(BASE.replace("\n", "\r\n"), encoding) == read(BASE)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("predictor: age", "line 10: predictor: unknown key. Did you mean 'predictors'"),
        (
            "models:\n  m:\n    method: cox\n    penalti: 1",
            "line 13: models.m.penalti: unknown key. Did you mean 'penalty'",
        ),
        ("models: {m: {method: coxx}}", "Did you mean 'cox'"),
        ("models: {m: {method: intervals}}", "models.m.step: this key is required"),
        ("models: {m: {method: intervals, step: 0.75}}", "multiples of the step"),
        ("models: {m: {method: cox, penalty: -1}}", "not a penalty"),
        ("models: {m: {method: cox, edges: {Ill->Well: age}}}", "not a declared transition"),
        ("models: {reference: {method: cox}}", "always added"),
        ("models: {a: {method: cox}, b: {method: blend, of: [a, c]}}", "'c' is not a model"),
        (
            "models: {a: {method: cox}, b: {method: cox, population: x > 1}, c: {method: blend, of: [a, b]}}",
            "populations",
        ),
        (
            "models: {a: {method: cox}, b: {method: cox}, c: {method: blend, of: [a, b], weights: [1, 1]}}",
            "summing to 1",
        ),
        ("horizons: [3]", "line 10: 'horizons' repeats line 9"),
        ("window: 1", "must reach the longest horizon"),
        ("window: 2,5", "not one number"),
        ("window: .inf", "window"),
        ("targets: [first_exti]", "Did you mean 'first_exit'"),
        ("targets: [{traversal: [Ill, Well]}]", "not a declared transition"),
        ("predictors: age\nprofiles: {p: {sex: F}}", "profiles.p: give a value for age"),
        ("title: a: b", "line 10"),
        ("validation:\n\tfolds: 3", "not tabs"),
    ],
)
def test_mistakes_name_the_line_the_key_and_the_fix(read, added, message):
    with pytest.raises(UserError, match=message):
        read(BASE + added + "\n")


def test_every_mistake_is_reported_at_once(read):
    with pytest.raises(UserError, match="3 problems"):
        read(BASE + "predictor: age\nseed: x\nvalidation: {fold: 3}\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[Dead]", "[Ded]", "line 4: states.Ill: 'Ded' is not a declared state. Did you mean 'Dead'"),
        ("[Dead]", "[Ill]", "does not list itself"),
        ("[1, 2]", "[1,000]", "thousands comma"),
        ("[1, 2]", "[1, 1.0]", "listed twice"),
        ("layout: events", "layout: visits", "visits need `end`"),
    ],
)
def test_mistakes_in_required_keys(read, old, new, message):
    with pytest.raises(UserError, match=message):
        read(BASE.replace(old, new))


@pytest.mark.parametrize(
    "text",
    [
        BASE + "# " + "x" * 1_000_000,
        BASE + "title: " + "[" * 5000 + "]" * 5000,
        BASE + "title: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
        BASE.replace("[1, 2]", str(list(range(201)))),
        BASE.replace("[1, 2]", str(list(range(200)))).replace("[2]", str(list(range(1, 200)))),
        BASE.replace("  Dead: []\n", "  Dead: []\n" + "".join(f"  S{i}: []\n" for i in range(50))),
        BASE + "predictors: " + "*".join(f"x{i}" for i in range(25)),
        BASE + "bootstrap: {replicates: 1e9}",
    ],
    ids=["bytes", "nesting", "loop", "aliases", "landmarks", "grid", "states", "terms", "replicates"],
)
def test_limits(read, text):
    with pytest.raises(UserError, match=r"limit|less than or equal"):
        read(text)


@pytest.mark.parametrize("name", SCHEMAS)
def test_published_schemas_are_current(name):
    assert json.loads((ROOT / "config" / name).read_text()) == json.loads(schema_text(name))


def test_editors_accept_the_examples():
    import jsonschema
    import yaml

    for schema, pattern in (("study.schema.json", "examples/*.yaml"), ("simulation.schema.json", "simulations/*.yaml")):
        files = list((ROOT / "config").glob(pattern))
        assert files
        for file in files:
            document = json.loads(json.dumps(yaml.safe_load(file.read_text())))
            jsonschema.validate(document, json.loads(schema_text(schema)))
