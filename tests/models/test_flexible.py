"""The flexible model against known truths, and its formulas against plain ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import landmarkflow
from landmarkflow.data.sample import Sample
from landmarkflow.models.base import fit_model
from landmarkflow.models.flexible.evidence import Quadratic, log_bayes_factors
from landmarkflow.models.flexible.likelihood import Likelihood
from landmarkflow.models.flexible.method import Flexible
from landmarkflow.models.flexible.samples import thinned
from landmarkflow.models.propagation import advance
from landmarkflow.models.training import Training
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.targets.occupation import OCCUPATION
from scripts.accuracy import Family, draw, simulated
from tests.helpers import (
    GRAPH,
    MORTAL,
    MORTAL_GRAPH,
    WEIBULL_EDGES,
    cohort_from,
    dataset,
    derive,
    mortality,
    predict,
    run,
    scenario,
    tables,
)

ALL_OFF = dict.fromkeys(["selection", "curves", "time_effects", "interactions", "sojourn", "history", "lead_in"], False)


def training_at(frames, landmarks, graph=MORTAL_GRAPH, window=3.0):
    data = dataset(frames, graph)
    return Training(Sample.whole(data, {at: cohort_from(data, at, window) for at in landmarks}), OCCUPATION, (), {})


def flexible(predictors, **switches):
    return Flexible(method="flexible", predictors=predictors, **switches)


def learned(training, predictors, **switches):
    terms = flexible(predictors, **switches).describe(training)["flexible_terms"]
    sure = terms[terms["probability"] > 0.9]
    return set(zip(sure["term"], sure["part"], strict=True))


def deaths(log_ratio, size=4000, later=None):
    """At the rate 0.2 exp(log_ratio(a, b, c)), or `later` from time 2 on."""
    random = np.random.default_rng(1)
    x = dict(zip("abcd", random.normal(size=(4, size)), strict=True))
    early, late = (0.2 * np.exp(law(x["a"], x["b"], x["c"])) for law in (log_ratio, later or log_ratio))
    dose = random.exponential(size=size)
    return mortality(
        np.where(dose < 2 * early, dose / early, 2 + (dose - 2 * early) / late), random.uniform(3, 9, size), **x
    )


def test_it_keeps_straight_lines_straight_and_agrees_with_the_truth():
    frames = deaths(lambda a, b, c: 0.5 * a - 0.4 * b)
    training = training_at(frames, [0, 1, 2])
    assert learned(training, "a + b + c + d") == {("a", "line"), ("b", "line")}
    cohort = training.sample.cohorts[2]
    truth = -np.expm1(-0.6 * np.exp(0.5 * cohort.people["a"].values - 0.4 * cohort.people["b"].values))
    risk = predict(fit_model(flexible("a + b + c + d"), training).at(2), cohort, horizons=(3.0,))[0, 1]
    assert np.abs(risk - truth).mean() < 0.012


def test_it_finds_a_curve_a_change_with_time_and_an_interaction_unless_they_are_switched_off():
    training = training_at(
        deaths(
            lambda a, b, c: np.abs(a) + 0.4 * a * c + 0.6 * b - 1, later=lambda a, b, c: np.abs(a) + 0.4 * a * c - 1
        ),
        [0, 2],
    )
    assert learned(training, "a + b + c + d") == {
        ("a", "curve"),
        ("b", "line"),
        ("b", "change with time"),
        ("a:c", "interaction"),
    }
    curves = flexible("a + b + c + d").describe(training)["flexible_curves"]
    curve = curves.query("term == 'a' and view == 'curve' and abs(value) < 2")
    assert (np.log(curve["ratio"]) - curve["value"].abs()).std() < 0.1  # the kink is rounded off
    change = curves.query("term == 'b' and view == 'time'")["ratio"]
    assert change.iloc[0] > 1.6 > 1.15 > change.iloc[-3]
    terms = flexible("a + b + c + d", **ALL_OFF).describe(training)["flexible_terms"]
    assert terms.groupby("status")["part"].agg(set).to_dict() == {
        "kept": {"line"},
        "switched off": {"curve", "change with time", "interaction", "sojourn", "slope", "last value"},
    }


def test_a_subject_counts_once_however_many_landmarks_they_reach():
    frames = deaths(lambda a, b, c: 0.5 * a, 500)
    visits = pd.DataFrame(
        {"id": np.repeat(range(500), 2), "time": np.tile([0, 0.7], 500), "w": np.resize([0, 1, 1], 1000)}
    )
    data = {"histories": {"path": frames["events.csv"], "layout": "events"}}
    data["covariates"] = [{"path": frames["baseline.csv"]}, {"path": visits, "time": "time"}]
    study = {"time_unit": "years", "states": MORTAL, "data": data, "landmarks": [0, 0.5, 1, 1.5], "horizons": 3}
    died = frames["events.csv"].query("state == 'Dead' and time <= 4.5")
    for predictors in ("a", "a + w"):
        fitted = landmarkflow.fit(study | {"predictors": predictors, "models": {"f": {"method": "flexible"}}})
        assert fitted._model.landmarks[0].fits["f", ""].hazards.edges[0].events == pytest.approx(len(died))


def test_a_value_that_only_those_who_reach_the_landmark_have_does_not_spoil_the_lead_in():
    random = np.random.default_rng(2)
    time = random.exponential(4, 4000)
    training = training_at(mortality(time, 9, response=(time > 1) & (random.random(4000) < 0.5)), [1])
    risk = predict(fit_model(flexible("response"), training).at(1), training.sample.cohorts[1], horizons=(1.0,))[0, 1]
    np.testing.assert_allclose(risk, 1 - np.exp(-1 / 4), atol=0.03)


@pytest.mark.parametrize("target", ["occupation", "first_exit", "traversal Ill->Well"])
def test_dependence_on_the_sojourn_for_every_target(target):
    training = training_at(tables(8000, edges=WEIBULL_EDGES), [1, 2], GRAPH)
    fitted, cohort = fit_model(flexible("x + z"), training).at(2), training.sample.cohorts[2]
    assert "sojourn" in fitted.basis.information
    for origin, rows in cohort.members.items():
        process, people = derive(GRAPH, target, origin), cohort.people.take(rows).take(slice(200))
        truth = true_probabilities(GRAPH, scenario(1, edges=WEIBULL_EDGES), people, process, (1.0, 3.0))
        assert np.abs(fitted.predict(people, process, (1.0, 3.0)) - truth).mean() < 0.012


def test_whole_years_flatten_nothing():
    random = np.random.default_rng(3)
    x = random.normal(size=8000)
    training = training_at(mortality(np.ceil(random.exponential(1 / (0.6 * np.exp(0.7 * x)))), 6, x=x), [0, 1.5])
    for landmark, horizon, years in ((0, 1.0, 1), (1.5, 0.4, 0), (1.5, 1.6, 2)):
        cohort = training.sample.cohorts[landmark]
        risk = predict(fit_model(flexible("x"), training).at(landmark), cohort, horizons=(horizon,))[0, 1]
        assert np.abs(risk + np.expm1(-years * 0.6 * np.exp(0.7 * cohort.people["x"].values))).mean() < 0.008


@pytest.mark.parametrize(
    ("family", "largest"),
    [(Family(yearly=True), 0.4), (Family(late_entry=True), 0.75), (Family(markers=True), 0.7)],
    ids=["whole years", "delayed entry", "markers"],
)
def test_it_has_less_error_than_cox(family, largest):
    errors = simulated(family, 1, models={"cox": {"method": "cox"}, "flexible": {"method": "flexible"}})
    assert errors["flexible"] < largest * errors["cox"]


def test_a_huge_study_is_thinned_without_bias(monkeypatch):
    training = training_at(deaths(lambda a, b, c: 0.5 * a - 2.5, 20_000), [0])
    whole = predict(fit_model(flexible("a"), training).at(0), training.sample.cohorts[0])
    monkeypatch.setattr("landmarkflow.models.flexible.samples._ENOUGH_MOVES", 3000)
    assert np.count_nonzero(thinned(training.sample)[0].counts) < 6000
    np.testing.assert_allclose(
        predict(fit_model(flexible("a"), training).at(0), training.sample.cohorts[0]).mean(-1),
        whole.mean(-1),
        atol=0.002,
    )


def test_draws_spread_as_the_estimate_does():
    """With one constant rate, the log of the hazard has variance 1 / events."""
    training = training_at(deaths(lambda a, b, c: 0 * a, 2000), [0])
    cohort = training.sample.cohorts[0]
    (drawn,) = flexible("").replicates(training, 1, range(400))
    process = derive(MORTAL_GRAPH, "occupation", 0)
    alive = drawn.at(0).traces({process: cohort.people.take(slice(1))}, (0.0, 3.0))[process][1:, 0, 1, 0, 0]
    assert np.log(-np.log(alive)).std() == pytest.approx(drawn.at(0).hazards.edges[0].events ** -0.5, rel=0.12)


def test_the_score_and_the_information_are_the_likelihoods_derivatives():
    data, _ = draw(Family(300, curved=True, markers=True), 1, 0)
    study = {
        "time_unit": "years",
        "states": {"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []},
        "data": data,
    }
    fitted = landmarkflow.fit(
        study
        | {"landmarks": [1, 2], "horizons": 2, "predictors": "x0 + group + m1", "models": {"c": {"method": "cox"}}}
    )
    cohorts = {at: fitted._memory.get(fitted._planner.cohort(at)["cohort"]) for at in (1, 2)}
    training = Training(Sample.whole(fitted._memory.get(fitted._planner.dataset()), cohorts), OCCUPATION, (), {})
    edge = flexible("x0 + group + m1")._estimate(training).edges[0]
    likelihood = Likelihood(edge.data, list(edge.probability))
    assert likelihood.ties
    point, direction = np.random.default_rng(1).normal(0, 0.05, (2, likelihood.size))
    (low, below), (_, expected), (high, above) = (
        likelihood.evaluate(point + step * direction) for step in (-1e-4, 0, 1e-4)
    )
    assert likelihood.score(expected)[:, 0] @ direction == pytest.approx((high - low) / 2e-4, rel=1e-6)
    change = (likelihood.score(below) - likelihood.score(above))[:, 0] / 2e-4
    np.testing.assert_allclose(likelihood.information(expected) @ direction, change, atol=1e-3)


def test_a_parts_bayes_factor_is_a_ratio_of_marginal_likelihoods():
    random = np.random.default_rng(1)
    x, y = random.normal(size=(30, 5)), random.normal(size=30)

    def marginal(variances):
        covariance = np.eye(30) + (x * variances) @ x.T
        return -(np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2

    quadratic = Quadratic(["a", "b"], np.array([2, 3]), x.T @ x, x.T @ y, np.array([0.3, 0.05]))
    factor = log_bayes_factors(*quadratic.cavities(), np.array([0.7]))[1, 0]
    assert factor == pytest.approx(marginal([0.3, 0.3, 0.7, 0.7, 0.7]) - marginal([0.3, 0.3, 0, 0, 0]))


def test_steps_are_matrix_exponentials_however_fast():
    hazards = np.array([0.4, 0.1, 0.3, 0.2])[:, None, None] * np.array([[1, 500], [2, 1]])
    path = advance(np.array([[1.0, 1], [0, 0], [0, 0]]), GRAPH.edges, hazards, move_once=False)
    generator = np.array([[-0.5, 0.4, 0.1], [0.3, -0.5, 0.2], [0, 0, 0]])
    np.testing.assert_allclose(path[-1].T, [expm(3 * generator)[0], expm(501 * generator)[0]], atol=1e-12)


def test_drop_out_that_follows_a_recorded_marker_misleads_no_model_or_score(tmp_path):
    """A marker rises at the rate 0.4. Death and drop-out then go from 0.05 to 0.4 and 0.6."""
    random, size = np.random.default_rng(4), 10_000
    rise = random.exponential(2.5, size)
    doses = random.exponential(size=(2, size))
    death, end = np.where(doses < 0.05 * rise, doses / 0.05, rise + (doses - 0.05 * rise) / np.array([[0.4], [0.6]]))
    frames = mortality(death, np.minimum(end, 9))
    labs = pd.DataFrame({"id": range(size), "time": rise, "high": 1})[rise < np.minimum(death, end)]
    frames["baseline.csv"] = pd.concat([pd.DataFrame({"id": range(size), "time": 0, "high": 0}), labs])
    data = {
        "histories": {"path": "events.csv", "layout": "events"},
        "covariates": {"path": "baseline.csv", "time": "time"},
    }
    results = run(tmp_path, frames, states=MORTAL, data=data, landmarks=[0], horizons=[4], predictors="high")
    truth = np.mean(death <= 4)
    risks = results["predictions"].query("outcome == 'Dead'").groupby("model")["probability"].mean()
    assert risks.to_dict() == pytest.approx(dict.fromkeys(risks.index, truth), abs=0.02)
    brier = results["scores"].query("metric == 'brier' and outcome == 'Dead'")["estimate"]
    np.testing.assert_allclose(brier, truth * (1 - truth), atol=0.004)
