from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from landmarkflow.evaluation.assumptions import check_assumptions
from landmarkflow.study.graph import StateGraph
from tests.helpers import WEIBULL_EDGES, cohort_from, cohort_of, dataset, fit, tables


def checks(cohort, **options):
    return check_assumptions("m", fit(cohort, "cox", predictors="x + z", **options), cohort)


def violated(table):
    return {f"{row['from']} {row['check']}" for row in table.to_dict("records") if row["status"] == "violated"}


def test_the_checks_hold_their_level_on_markov_data():
    found = pd.concat([checks(cohort_of(tables(600, seed))).assign(seed=seed) for seed in range(100)]).dropna()
    rates = (found["p_value"] < 0.05).groupby(found["check"]).mean()
    assert len(rates) == 3
    assert rates.between(0.01, 0.09).all()  # over 3 SE either side of 0.05
    assert (found["status"] == "violated").groupby(found["seed"]).any().mean() < 0.11


def test_a_weibull_stay_is_detected_and_a_reset_clock_cures_it():
    cohort = cohort_of(tables(10_000, edges=WEIBULL_EDGES))
    assert "Ill sojourn" in violated(checks(cohort))
    assert "Well sojourn" not in violated(checks(cohort))
    assert not violated(checks(cohort, clock="reset"))


def test_a_hidden_state_shows_as_an_effect_of_the_previous_one():
    hidden = StateGraph.declare({"A": ["C1"], "B": ["C2"], "C1": ["D"], "C2": ["D"], "D": []})
    edges = {"A->C1": {"rate": 1}, "B->C2": {"rate": 1}, "C1->D": {"rate": 0.2}, "C2->D": {"rate": 0.6}}
    frames = tables(1000, graph=hidden, edges=edges, initial={"A": 1, "B": 1})
    frames["events.csv"]["state"] = frames["events.csv"]["state"].str[0]
    graph = StateGraph.declare({"A": ["C"], "B": ["C"], "C": ["D"], "D": []})
    assert "C previous_state" in violated(checks(cohort_of(frames, graph=graph)))


def test_an_effect_that_reverses_is_not_proportional():
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 1000))
    early = random.exponential(np.exp(-0.6 * x))
    ends = pd.DataFrame(
        {
            "id": range(1000),
            "time": np.where(early < 1, early, 1 + random.exponential(np.exp(0.6 * x))),
            "state": "Dead",
        }
    )
    frames = {
        "events.csv": pd.concat([ends.assign(time=0, state="Well"), ends]),
        "baseline.csv": pd.DataFrame({"id": range(1000), "x": x, "z": z}),
    }
    assert violated(checks(cohort_of(frames, landmark=0))) == {"Well proportional_hazards"}


@pytest.mark.parametrize("since", [np.nan, -3.0])
def test_prevalent_cases_are_neither_a_previous_state_nor_a_sojourn_of_zero(since):
    """They die at a third of the rate of new cases, whose hazard is constant."""
    hidden = StateGraph.declare({"Well": ["Ill1"], "Ill1": ["Dead"], "Ill2": ["Dead"], "Dead": []})
    edges = {"Well->Ill1": {"rate": 0.5}, "Ill1->Dead": {"rate": 0.6}, "Ill2->Dead": {"rate": 0.2}}
    frames = tables(3000, graph=hidden, edges=edges, initial={"Well": 1, "Ill2": 1})
    frames["events.csv"]["state"] = frames["events.csv"]["state"].str.rstrip("12")
    data = dataset(frames, StateGraph.declare({"Well": ["Ill"], "Ill": ["Dead"], "Dead": []}))
    data = replace(data, since=np.nan_to_num(data.since, nan=since))
    found = checks(cohort_from(data, 0, 3))
    assert violated(found) == (set() if np.isnan(since) else {"Ill sojourn"})
    assert found["reading"].str.contains("`since`").any() == np.isnan(since)
