"""Repeated measurements: history functions, the flexible model's use of them, and new people's."""

import numpy as np
import pandas as pd
import pytest

import landmarkflow
from landmarkflow import UserError, predict
from landmarkflow.data.pasts import Course, Past
from landmarkflow.data.selection import people_at, select
from landmarkflow.study.formula import parse_formula
from scripts.accuracy import Family, draw
from tests.data.test_shapes import ALIVE, read
from tests.helpers import STATES, WEIBULL_EDGES, cli, probabilities, run, tables

DATA = draw(Family(500, markers=True), 1, 0)[0]
EVENTS, BASELINE, LABS = (table["path"] for table in (DATA["histories"], *DATA["covariates"]))
FILES = {"events.csv": EVENTS, "baseline.csv": BASELINE, "labs.csv": LABS.rename(columns={"time": "year"})}
STUDY = {
    "data": {
        "histories": {"path": "events.csv", "layout": "events"},
        "covariates": [{"path": "baseline.csv"}, {"path": "labs.csv", "time": "year"}],
    },
    "landmarks": [1, 2],
    "horizons": [2],
    "predictors": "x0 + m1 + log(m2)",
    "validation": {"folds": 3},
    "models": {
        "cox": {"method": "cox"},
        "summed": {"method": "cox", "predictors": "level(m1) + slope(log(m2)) + highest(m2, 1) + count(m1, 0.5)"},
        "flexible": {"method": "flexible", "sojourn": False},
        "blend": {"method": "blend", "of": ["cox", "flexible"]},
    },
    "missing": "impute",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("markers"), FILES, page=True, **STUDY, bootstrap={"replicates": 10})


def test_history_functions_by_hand():
    labs = "id,day,y / a,0,4 / a,2,8 / a,3,6 / a,7,99 / b,1,5"
    data = read(ALIVE, "intervals", labs=labs, covariates={"path": "labs", "time": "day"})
    formula = "mean(y) + first(y) + highest(y) + lowest(y, 3) + count(y, 2) + mean(log2(y), 2.5) + count(y > 4)"
    people = people_at(data, 5, np.arange(2), parse_formula(formula).variables)
    expected = {"mean(y)": [6, 5], "first(y)": [4, 5], "highest(y)": [8, 5], "lowest(y, 3)": [6, np.nan]}
    expected |= {"count(y, 2)": [1, 0], "count(y > 4)": [2, 1], "mean(log2(y), 2.5)": [np.log2(6), np.nan]}
    np.testing.assert_equal({name: people[name].values for name in expected}, expected)
    assert select(data, 5, [formula]).exclusions == {"missing lowest(y, 3)": 1}


@pytest.mark.parametrize("text", ["slope(a + b)", "level(a, -1)", "mean()", "slope(level(a))"])
def test_a_history_function_takes_one_column(text):
    with pytest.raises(UserError):
        parse_formula(text)


def test_the_course_is_recovered_and_levels_are_its_best_predictions():
    random = np.random.default_rng(1)
    times, (level, slope) = (
        np.sort(random.uniform(0, 4, (4000, 5))),
        random.normal([[10], [-1]], [[2], [0.5]], (2, 4000)),
    )
    values = level[:, None] + slope[:, None] * times + random.normal(0, 1.5, times.shape)
    past = Past.of(5.0, np.repeat(np.arange(4000), 5), times.ravel(), values.ravel(), 4000)
    course = Course.learn(past, np.ones(4000))
    assert (course.noise, course.covariance[1, 1] / course.span**2) == pytest.approx((2.25, 0.25), rel=0.12)
    z, prior = np.column_stack([np.ones(5), times[0]]), np.diag([4, 0.25])
    line = [10, -1] + prior @ z.T @ np.linalg.solve(z @ prior @ z.T + 2.25 * np.eye(5), values[0] - z @ [10, -1])
    assert [part[0] for part in course.now(past)] == pytest.approx([line[0] + 5 * line[1], line[1]], abs=0.1)


def test_alignment_says_that_the_flexible_model_knows_more(results):
    row = (
        results["alignment"].query("model_a == 'cox' and model_b == 'flexible' and dimension == 'information'").iloc[0]
    )
    assert row["status"] == "differs"
    assert "the history of m1" in row["detail"]
    assert row["detail"].endswith("knowing more of the past, not from the route.")
    assert "What the flexible model learned" in (results.folder / "report.html").read_text()
    assert results["trajectories"].query("model == 'flexible' and horizon == 2")["lower"].notna().all()


def new_people(results):
    apparent = probabilities(results, evaluation="apparent", id=[str(who) for who in range(30)])
    people = apparent.reset_index()[["id", "landmark", "origin"]].drop_duplicates().rename(columns={"origin": "state"})
    return people.merge(BASELINE.astype({"id": str})), apparent


def test_predict_with_a_history_reproduces_apparent_predictions(results, tmp_path):
    people, apparent = new_people(results)
    people.to_csv(tmp_path / "new.csv", index=False)
    cli(
        "predict",
        results.folder,
        "new.csv",
        "--history",
        results.folder.parent / "labs.csv",
        "--output",
        "out.parquet",
        cwd=tmp_path,
    )
    np.testing.assert_allclose(
        probabilities({"predictions": pd.read_parquet(tmp_path / "out.parquet")}), apparent, atol=1e-9
    )
    past = LABS.astype({"id": str}).merge(people[["id", "landmark"]]).query("time <= landmark")
    with_last = people.merge(past.groupby(["id", "landmark"])[["m1", "m2"]].last().reset_index())
    np.testing.assert_allclose(probabilities({"predictions": predict(results, with_last, LABS)}), apparent, atol=1e-9)


def test_without_a_history_a_value_is_one_measurement_made_then(results):
    person = pd.DataFrame([{"id": "p", "landmark": 2, "state": "Well", "x0": 0}])
    history = pd.DataFrame({"id": "p", "time": [2, 2.5], "m1": [1.0, 9], "m2": [2.0, 9]})
    pd.testing.assert_frame_equal(predict(results, person.assign(m1=1.0, m2=2.0)), predict(results, person, history))


def test_a_blank_column_of_the_history_is_no_measurement(results):
    person = pd.DataFrame([{"id": "p", "landmark": 2, "state": "Well", "x0": 0, "m1": 1.0, "m2": 2.0}])
    history = pd.DataFrame({"id": ["p"], "time": 1, "m1": np.nan})
    pd.testing.assert_frame_equal(predict(results, person, history), predict(results, person))


def test_between_landmarks_only_the_flexible_model_predicts_and_it_joins_them(results):
    times = [1, 1.0001, 1.5, 1.9999, 2]
    people = pd.DataFrame({"id": "p", "landmark": times, "state": "Ill", "x0": 0, "m1": 1.0, "m2": 2.0})
    rows = predict(results, people).query("outcome == 'Dead'")
    assert set(rows.query("landmark == 1.5")["model"]) == {"flexible"}
    risk = rows.query("model == 'flexible'")["probability"].to_numpy()
    np.testing.assert_allclose(risk[[1, 3]], risk[[0, 4]], atol=1e-3)
    with pytest.raises(UserError, match="predicts from 1 to 2"):
        predict(results, people.assign(landmark=np.add(times, 0.6)))


def fitted_with(labs=LABS, layout=(), **changes):
    data = DATA | {"covariates": [{"path": labs, "time": "time", **dict(layout)}]}
    study = {"time_unit": "years", "states": STATES, "data": data, "landmarks": 1, "horizons": 1, "predictors": "m1"}
    return landmarkflow.fit(study | changes)


PERSON = pd.DataFrame([{"id": "p", "landmark": 1, "state": "Well"}])


def test_it_never_predicts_across_a_time_that_it_has_not_seen():
    fitted = fitted_with(landmarks=[0, 4], horizons=[0.5, 1])
    assert set(fitted.predict(PERSON.assign(landmark=0.3, m1=0))["horizon"]) == {0.5}
    with pytest.raises(UserError, match="has not seen the time from 1 to 4"):
        fitted.predict(PERSON.assign(landmark=2, m1=0))


def test_a_population_may_rest_on_a_history():
    fitted = fitted_with(population="mean(m1) > 0")
    for first, predicted in ((3, True), (-3, False)):
        history = pd.DataFrame({"id": "p", "time": [0, 1], "m1": [first, 1]})
        assert bool(len(fitted.predict(PERSON, history))) == predicted


def test_a_history_of_names_and_values_may_lack_a_test_and_hold_a_factor():
    long = LABS.assign(grade=np.where(LABS["m1"] > 0, "hi", "lo")).melt(["id", "time"], var_name="test")
    long = long[(long["test"] != "m2") | (long["id"] % 3 > 0)]
    fitted = fitted_with(long, {"name": "test"}, predictors="grade + m2 + count(grade)", missing="impute")
    history = pd.DataFrame([{"id": "p", "time": 0.5, "test": "grade", "value": "lo"}])
    rows = fitted.predict(PERSON.assign(grade=None), history)
    assert set(rows["imputed"]) == {"m2"}
    pd.testing.assert_frame_equal(rows, fitted.predict(PERSON.assign(grade="lo", m2=None)))


def test_nothing_after_the_landmark_reaches_a_subjects_own_held_out_prediction(results, tmp_path):
    who = int(results["predictions"].query("landmark == 2 and origin == 'Well'")["id"].iloc[0])
    kept = EVENTS[(EVENTS["id"] != who) | (EVENTS["time"] <= 1)]
    labs = FILES["labs.csv"].copy()
    labs.loc[(labs["id"] == who) & (labs["year"] > 1), ["m1", "m2"]] = 7.0
    files = FILES | {
        "events.csv": pd.concat([kept, pd.DataFrame([{"id": who, "time": 2.5, "state": "Dead"}])]),
        "labs.csv": labs,
    }
    before, after = (
        probabilities(one, id=str(who), landmark=1, evaluation="held_out")
        for one in (results, run(tmp_path, files, **STUDY))
    )
    np.testing.assert_allclose(after, before, atol=1e-9, rtol=0)


def test_a_sojourn_that_the_model_needs_is_filled_in_and_named():
    data = {"histories": {"path": tables(2000, edges=WEIBULL_EDGES)["events.csv"], "layout": "events"}}
    fitted = landmarkflow.fit({"time_unit": "years", "states": STATES, "data": data, "landmarks": 2, "horizons": 1})
    people = pd.DataFrame({"id": [*"abc"], "landmark": 2, "state": "Ill", "sojourn": [0.01, np.nan, 1.9]})
    rows = fitted.predict(people).query("model == 'flexible' and outcome == 'Ill'")
    assert rows["imputed"].tolist() == ["", "sojourn", ""]
    assert rows["probability"].is_monotonic_increasing
    assert set(fitted.predict(people.drop(columns="sojourn"))["imputed"]) == {"sojourn"}
