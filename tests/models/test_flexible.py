"""The flexible model against known truths, and its formulas against plain ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import landmarkflow
from landmarkflow.data.cohort import with_updates
from landmarkflow.data.covariates import Column
from landmarkflow.data.dataset import ingest
from landmarkflow.data.sample import Sample
from landmarkflow.models.dropout import stabilised_weights
from landmarkflow.models.fitting import fit_model
from landmarkflow.models.flexible.evidence import Quadratic, log_bayes_factors
from landmarkflow.models.flexible.likelihood import Likelihood
from landmarkflow.models.flexible.method import Flexible
from landmarkflow.models.flexible.samples import thinned
from landmarkflow.models.propagation import advance
from landmarkflow.models.training import Training
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.sources import Data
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
    terms = flexible(predictors, **switches).describe(training, None, None)["flexible_terms"]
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
    curves = flexible("a + b + c + d").describe(training, None, None)["flexible_curves"]
    curve = curves.query("term == 'a' and view == 'curve' and abs(value) < 2")
    assert (np.log(curve["ratio"]) - curve["value"].abs()).std() < 0.1  # the kink is rounded off
    change = curves.query("term == 'b' and view == 'time'")["ratio"]
    assert change.iloc[0] > 1.6 > 1.15 > change.iloc[-3]
    terms = flexible("a + b + c + d", **ALL_OFF).describe(training, None, None)["flexible_terms"]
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


def test_whole_months_flatten_nothing_either():
    random = np.random.default_rng(5)
    months = np.ceil(random.exponential(np.where(np.arange(20_000) % 2, 4, 30)))
    training = training_at(mortality(months, 90, x=np.arange(20_000) % 2), [0], window=80)
    risk = predict(fit_model(flexible("x"), training).at(0), training.sample.cohorts[0], horizons=(4.0,))[0, 1]
    np.testing.assert_allclose(risk[:2], -np.expm1([-4 / 30, -1]), atol=0.012)


def test_a_marker_is_freed_of_noise_and_carried_along_its_slope():
    """The log hazard is the marker's true value, which is measured every quarter with noise."""
    random, size, times = np.random.default_rng(6), 5000, np.arange(0, 5, 0.25)
    level, slope = random.normal(size=(2, size, 1)) * np.array([0.6, 0.4])[:, None, None]
    death = np.log(np.maximum(1 + random.exponential(size=(size, 1)) * slope / (0.1 * np.exp(level)), 1e-9)) / slope
    labs = pd.DataFrame({"id": np.repeat(range(size), 20), "time": np.tile(times, size)})
    labs["m"] = (level + slope * times + random.normal(0, 0.8, (size, 20))).ravel()
    data = {"histories": {"path": mortality(death[:, 0], 6)["events.csv"], "layout": "events"}}
    data["covariates"] = {"path": labs[(times < death).ravel()], "time": "time"}
    study = {
        "time_unit": "years",
        "states": MORTAL,
        "data": data,
        "landmarks": [2, 3],
        "horizons": 2,
        "predictors": "m",
    }
    fitted = landmarkflow.fit(study | {"models": {"f": {"method": "flexible"}}})
    people = pd.DataFrame({"id": ["rising", "falling", "blip"], "landmark": 3, "state": "Alive"})
    lines = [0.4 * (times[:13] - 3), 0.4 * (3 - times[:13]), 2.0 * (times[:13] == 3)]
    history = pd.DataFrame(
        {"id": np.repeat(people["id"], 13), "time": np.tile(times[:13], 3), "m": np.concatenate(lines)}
    )
    risks = fitted.predict(people, history).query("model == 'f' and outcome == 'Dead'")["probability"]
    level, slope = random.normal(size=(2, 200_000, 1)) * np.array([0.6, 0.4])[:, None, None]
    alive = np.exp(-0.1 * np.exp(level) * np.expm1(slope * [3, 5]) / slope)
    likelihoods = np.array([np.exp(-np.square((level + slope * times[:13] - line) / 0.8).sum(1) / 2) for line in lines])
    np.testing.assert_allclose(risks, 1 - (likelihoods @ alive[:, 1]) / (likelihoods @ alive[:, 0]), atol=0.025)


def test_the_intervals_of_a_line_are_walds_and_the_prior_adds_to_the_draws(monkeypatch):
    training = training_at(deaths(lambda a, b, c: 0 * a), [0])
    events = fit_model(flexible(""), training).at(0).hazards.edges[0].events

    def error():
        curve = flexible("a").describe(training, None, None)["flexible_curves"]
        return (
            np.log(curve["upper"] / curve["lower"]).iloc[-1]
            / 3.92
            / (curve["value"].iloc[-1] - curve["value"].median())
        )

    assert error() == pytest.approx(events**-0.5, rel=0.15)
    monkeypatch.setattr("landmarkflow.models.flexible.method._LINE_VARIANCE", 0.1 / events)
    assert error() == pytest.approx((11 * events) ** -0.5, rel=0.2)


@pytest.mark.parametrize("recorded", [np.ceil, np.positive], ids=["days", "exact"])
def test_a_mass_of_moves_on_one_day_stays_on_that_day(recorded):
    random = np.random.default_rng(7)
    time = recorded(random.exponential(800, 3000))
    time = np.where((time > 100) & (random.random(3000) < 0.4), 100, time)
    training, horizons = training_at(mortality(time, 900), [0], window=730), (90.0, 99.0, 100.0, 365.0)
    risks = predict(fit_model(flexible(""), training).at(0), training.sample.cohorts[0], horizons=horizons)[:, 1, 0]
    np.testing.assert_allclose(risks, [np.mean(time <= horizon) for horizon in horizons], atol=0.015)


def test_a_long_window_leaves_short_stays_sharp():
    random = np.random.default_rng(8)
    onset, stay = random.uniform(0, 200, 4000), random.gamma(4, 2.5, 4000)
    steps = [(0, "Well"), (onset, "Ill"), (onset + stay, "Dead")]
    frames = {
        "events.csv": pd.concat(pd.DataFrame({"id": range(4000), "time": at, "state": state}) for at, state in steps)
    }
    training = training_at(frames, [50], GRAPH, window=1825)
    person = training.sample.cohorts[50].people.take(slice(1))
    person.columns["sojourn"] = Column(np.array([5.0]))
    risks = (
        fit_model(flexible(""), training).at(50).predict(person, derive(GRAPH, "occupation", 1), (3.0, 7.0))[:, 2, 0]
    )
    np.testing.assert_allclose(risks, [np.mean(stay[stay > 5] <= end) for end in (8, 12)], atol=0.03)


def test_wild_values_and_rare_levels_mislead_it_little():
    frames = deaths(lambda a, b, c: 0.7 * a, 1500)
    baseline = frames["baseline.csv"]
    truth = -np.expm1(-0.2 * np.exp(0.7 * baseline["a"].to_numpy()))
    baseline.loc[1497:, "a"] = 999
    baseline["site"] = np.where(
        baseline.index < 40, "only " + (baseline.index // 2).astype(str), np.resize(["x", "y"], 1500)
    )
    training = training_at(frames, [0])
    risks = predict(fit_model(flexible("a + site"), training).at(0), training.sample.cohorts[0])[0, 1]
    assert np.abs(risks - truth)[:-3].mean() < 0.03  # 0.09 without the predictor
    assert np.abs(risks - truth)[:40].max() < 0.15
    assert set(flexible("a + site").describe(training, None, None)["flexible_curves"]["level"]) == {"", "x", "y"}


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
    _, (drawn,) = flexible("").replicates(training, 1, range(400))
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


@pytest.mark.parametrize("predictors", ["high", "mean(high)"])
def test_drop_out_that_follows_a_recorded_marker_misleads_no_model_or_score(tmp_path, predictors):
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
    results = run(tmp_path, frames, states=MORTAL, data=data, landmarks=[0], horizons=[4], predictors=predictors)
    truth = np.mean(death <= 4)
    cohort = with_updates(
        cohort_from(whole := ingest(Data.model_validate(data), MORTAL_GRAPH, "years", frames), 0, 4), whole, "high"
    )
    weights = stabilised_weights(Sample.whole(whole, {0: cohort}).at(0), "high", np.array([3.0]))[0]
    followed = (np.minimum(death, end) > 3)[cohort.people.ids.astype(int)]
    assert weights[followed].mean() == pytest.approx(1, abs=0.15)  # as stabilised weights do
    risks = results["predictions"].query("outcome == 'Dead'").groupby("model")["probability"].mean()
    assert risks.to_dict() == pytest.approx(dict.fromkeys(risks.index, truth), abs=0.02)
    assert 0.8 < results["blend_weights"].query("member == 'flexible'")["weight"].item() <= 1
    brier = results["scores"].query("metric == 'brier' and outcome == 'Dead'")["estimate"]
    np.testing.assert_allclose(brier, truth * (1 - truth), atol=0.004)
