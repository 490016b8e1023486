"""Times recorded in whole years."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import approx_fprime, minimize

from landmarkflow.evaluation.assumptions import check_assumptions
from landmarkflow.models.hazards import forward_timeline
from landmarkflow.models.partial_likelihood import PartialLikelihood
from landmarkflow.models.risk_sets import RiskSets
from landmarkflow.study.graph import StateGraph
from tests.helpers import EDGES, MORTAL_GRAPH, censoring_of, cohort_of, fit, mortality, risk_of_death, tables

COMPETING = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": [], "Dead": []})
RIVALS = {"Well->Ill": {"rate": 0.5, "effects": {"x": 0.8}}, "Well->Dead": {"rate": 0.4, "effects": {"x": -0.6}}}


def yearly(subjects, seed=1, graph=COMPETING, edges=RIVALS, window=3):
    frames = tables(subjects, seed, graph, edges=edges, dropout={})
    frames["events.csv"]["time"] = np.ceil(frames["events.csv"]["time"])
    return cohort_of(frames, 0, window, graph)


def slopes(model):
    return np.array([hazard.regression.slopes[:, 0] for hazard in model.hazards])


def test_one_edge_is_the_complementary_log_log_model():
    random = np.random.default_rng(1)
    x = random.normal(size=500)
    time, end = np.ceil(random.exponential(2 * np.exp(-x))), random.integers(1, 6, 500)
    cohort = cohort_of(mortality(time, end, x=x), 0, 3, MORTAL_GRAPH)
    who, year = np.nonzero(np.arange(1, 4) <= np.minimum(time, end)[:, None])
    family = sm.families.Binomial(sm.families.links.CLogLog())
    theirs = sm.GLM(time[who] == year + 1, np.column_stack([x[who], np.eye(3)[year]]), family).fit(method="newton")
    regression = fit(cohort, "cox", predictors="x", penalty="none").hazards[0].regression
    assert regression.slopes[0, 0] == pytest.approx(theirs.params[0], abs=1e-7)
    assert regression.errors[0, 0] == pytest.approx(theirs.bse[0], abs=1e-7)
    expected = 1 - np.exp(-np.exp(theirs.params[1:]).sum() * np.exp(theirs.params[0] * x))
    np.testing.assert_allclose(risk_of_death(cohort, "cox", 3, predictors="x", penalty="none"), expected, atol=1e-7)


def test_competing_edges_maximise_the_likelihood_of_the_product_limit_step():
    cohort = yearly(400, window=1)
    x, went = cohort.people["x"].values, cohort.paths.destination

    def loss(params):
        rates = np.exp(params[:2, None] + params[2:, None] * x)
        total = rates.sum(0)
        chances = np.vstack([np.exp(-total), (1 - np.exp(-total)) * rates / total])
        return -np.log(chances[np.maximum(went, 0), np.arange(400)]).sum()

    best = minimize(loss, np.zeros(4), method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12, "maxiter": 9999})
    np.testing.assert_allclose(
        slopes(fit(cohort, "cox", (1,), predictors="x", penalty="none"))[:, 0], best.x[2:], atol=1e-4
    )


def test_the_gradient_and_information_are_those_of_the_value():
    cohort = yearly(300)
    sets = RiskSets(forward_timeline(cohort).spells[0], np.random.default_rng(1).integers(3, size=300) * 1.0, True)
    likelihood = PartialLikelihood(sets, np.vstack([np.ones(300), cohort.design("x + z")[1]])[:, sets.subject])
    at = np.array([0.4, -0.3])
    _, gradient, information = likelihood.derivatives(at)
    np.testing.assert_allclose(approx_fprime(at, lambda p: likelihood.derivatives(p)[0], 1e-6), gradient, atol=1e-3)
    np.testing.assert_allclose(approx_fprime(at, lambda p: likelihood.derivatives(p)[1], 1e-6), -information, atol=1e-3)


def test_whole_years_do_not_flatten_effects():
    cohort = yearly(20_000)
    model = fit(cohort, "cox", predictors="x")
    np.testing.assert_allclose(slopes(model)[:, 0], [0.8, -0.6], atol=0.04)  # 3 SE
    assert slopes(fit(cohort, "cox", predictors="x", propagation="exponential"))[0, 0] < 0.65


def test_whole_years_do_not_look_like_effects_that_change():
    cohorts = [yearly(20_000, seed) for seed in range(10)]
    found = pd.concat(check_assumptions("m", fit(cohort, "cox", predictors="x"), cohort) for cohort in cohorts)
    assert found.query("check == 'proportional_hazards'")["statistic"].mean() < 2  # 1, with a standard error of 0.32


def test_the_checks_allow_for_a_strong_competing_edge():
    edges = {"Well->Ill": {"rate": 0.5}, "Well->Dead": {"rate": 0.5, "effects": {"x": 1.5}}}
    cohort = yearly(100_000, edges=edges)
    assert check_assumptions("m", fit(cohort, "cox", predictors="x"), cohort)["statistic"].max() < 9


def test_censoring_in_whole_years_keeps_its_effect():
    random = np.random.default_rng(1)
    x = random.normal(size=300)
    end = np.ceil(random.exponential(2 * np.exp(-0.4 * x)))
    cohort = cohort_of(mortality(np.full(300, 99), end, x=x), 0, 3.5, MORTAL_GRAPH)
    unsplit = replace(censoring_of(cohort, ""), regression=None)  # lends only its empty tree
    censoring = censoring_of(cohort, "x", like=unsplit)
    as_deaths = fit(cohort_of(mortality(end, 9, x=x), 0, 3.5, MORTAL_GRAPH), "cox", predictors="x")
    np.testing.assert_allclose(censoring.regression.slopes, slopes(as_deaths), atol=1e-7)


def test_whole_years_in_an_illness_death_process():
    graph = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": ["Dead"], "Dead": []})
    edges = {name: law for name, law in EDGES.items() if name != "Ill->Well"}
    found = slopes(fit(yearly(30_000, 1, graph, edges, 6), "cox", predictors="x + z"))
    np.testing.assert_allclose(found, [[0.5, -0.4], [0.4, 0], [0.3, 0.4]], atol=0.06)


def test_a_last_time_at_which_everyone_leaves_says_nothing_about_effects():
    random = np.random.default_rng(1)
    x = random.normal(size=400)
    time = np.ceil(random.exponential(6 * np.exp(-x)))
    found = [
        slopes(
            fit(
                cohort_of(mortality(np.minimum(time, 3), 9, x=x), 0, window, MORTAL_GRAPH),
                "cox",
                predictors="x",
                penalty="none",
            )
        )
        for window in (2, 3)
    ]
    np.testing.assert_allclose(*found, atol=1e-8)
