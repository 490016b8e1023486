import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError
from landmarkflow.data.cohort import UNKNOWN, build_cohort
from landmarkflow.data.covariates import Column, People
from landmarkflow.data.dataset import ingest
from landmarkflow.data.design import learn_design
from landmarkflow.data.expressions import satisfies
from landmarkflow.data.selection import people_at, select
from landmarkflow.study.sources import Data
from tests.helpers import DEAD, GRAPH, ILL, WELL, cohort_of, derive, events

HISTORIES = events(
    a="Well 0, Ill 2, Ill 9",
    b="Well 0, Dead 2",
    c="Well 0, Well 2",
    d="Well 2, Well 9",
    e="Well 3, Well 9",
    f="Well 0, Ill 0.5, Well 1.5, Well 9",
    g="Well 0, Well 9",
)
LABS = pd.DataFrame(
    [("a", 0, 1, 10), ("a", 2, 2, None), ("a", 2.1, 99, 99), ("d", 1, 3, 30), ("f", 0, 4, 40), ("g", 3, 5, 50)],
    columns=["id", "day", "bili", "albumin"],
)


def load(labs=LABS, max_age=None, **keys):
    data = {
        "histories": {"path": "h", "layout": "events", **keys},
        "covariates": {"path": "l", "time": "day", "max_age": max_age},
    }
    return ingest(Data.model_validate(data), GRAPH, "", {"h": HISTORIES, "l": labs})


def test_membership_is_right_continuous_and_every_exclusion_has_a_reason():
    data = load()
    chosen = select(data, 2, ["bili"], ["not albumin > 35"])
    people = people_at(data, 2, chosen.stays)
    assert list(zip(people.ids, data.histories.source[chosen.stays], strict=True)) == [("d", WELL), ("a", ILL)]
    reasons = ["not yet entered", "absorbed", "follow-up ended", "outside the population", "population unknown"]
    assert chosen.exclusions == dict.fromkeys(reasons, 1)
    assert select(data, 2, ["bili"]).exclusions["missing bili"] == 1


def test_the_last_value_is_carried_forward_column_by_column_until_it_is_too_old():
    def known(data):
        people = people_at(data, 2, select(data, 2).stays)
        return [people[name].values[people.ids == "a"][0] for name in ("bili", "albumin")]

    assert known(load()) == known(load(max_age=2)) == [2, 10]
    np.testing.assert_equal(known(load(max_age=1.9)), [2, np.nan])


def test_two_values_at_one_time_are_refused_rather_than_taken_in_file_order():
    with pytest.raises(UserError, match="'bili' has different values at one time for subject a"):
        select(load(pd.concat([LABS, LABS.head(1).assign(bili=7)])), 2, ["bili"])


def test_history_at_the_landmark():
    with pytest.raises(UserError, match=r"`sojourn` is unknown for subject d.*since"):
        select(load(), 2, ["sojourn"])
    data = load(since="0")
    people = people_at(data, 2, select(data, 2, ["sojourn"]).stays)
    previous = map(people["previous_state"].label, people["previous_state"].values)
    assert list(zip(people.ids, people["sojourn"].values, previous, strict=True)) == [
        ("d", 2, "none"),
        ("f", 0.5, "Ill"),
        ("g", 2, "none"),
        ("a", 0, "Well"),
    ]


def test_outcomes_are_known_when_follow_up_ends_exactly_at_the_horizon():
    frame = events(a="Well 0, Well 0.3", b="Well 0, Well 0.29", c="Well 0, Dead 0.3", d="Well 0, Ill 0.2, Ill 0.25")
    cohort = cohort_of({"events.csv": frame}, landmark=0.1, window=0.2)
    assert cohort.state_at(derive(GRAPH, "occupation", WELL), 0.2).tolist() == [WELL, UNKNOWN, DEAD, UNKNOWN]
    assert cohort.state_at(derive(GRAPH, "first_exit", WELL), 0.2).tolist() == [WELL, UNKNOWN, DEAD, ILL]


def test_an_empty_cohort_is_a_cohort():
    data = load()
    assert len(build_cohort(data, 50, 1, select(data, 50, ["log(bili)"]).stays)) == 0


PEOPLE = People(
    np.array(list("abcd")),
    {"age": Column(np.array([10, 20, 30, np.nan])), "arm": Column(np.array([0.0, 1, 1, 0]), ("no", "yes"))},
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("age >= 20", [0, 1, 1, np.nan]),
        ("10 < age <= 20 or arm == 'No'", [1, 1, 0, 1]),
        ("age > 10 & arm", [0, 1, 1, 0]),
        ("arm == TRUE and age not in [20, 25]", [0, 0, 1, 0]),
    ],
)
def test_conditions_have_three_values(condition, expected):
    np.testing.assert_equal(satisfies(condition, PEOPLE), expected)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("arm == 'yess'", "Did you mean 'yes'"),
        ("agee > 1", "Did you mean 'age'"),
        ("age", "not true or false"),
        ("log(age - 10) > 0", "not a finite number for subject a"),
    ],
)
def test_mistakes_in_conditions(condition, message):
    with pytest.raises(UserError, match=message):
        satisfies(condition, PEOPLE)


def test_design_columns():
    design = learn_design("age*arm", PEOPLE)
    assert design.names == ("age", "arm[yes]", "age:arm[yes]", "missing(age)")
    twice = PEOPLE.take(np.tile(np.arange(4), 2))
    expected = [[10, 20, 30, 20], [0, 1, 1, 0], [0, 20, 30, 0], [0, 0, 0, 1]]
    np.testing.assert_equal(learn_design("age*arm", twice).matrix(PEOPLE), expected)
    assert design.against == ["", "no", "no", "recorded"]
    assert learn_design("age:arm", PEOPLE).names[:2] == ("age:arm[no]", "age:arm[yes]")


def test_natural_splines_span_what_scipy_interpolates():
    from scipy.interpolate import CubicSpline

    x = np.linspace(0, 10, 41) ** 2
    people = People(np.arange(41).astype(str), {"x": Column(x)})
    design = learn_design("ns(x, 3)", people)
    basis = np.column_stack([np.ones(41), design.matrix(people).T])
    curve = CubicSpline(design.knots["ns(x, 3)"], [1, -2, 4, 0], bc_type="natural")(x)
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, curve)[0], curve, atol=1e-9)
