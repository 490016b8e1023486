"""The reset clock where few stays reach, and beyond the longest."""

from dataclasses import replace

import numpy as np
import pytest

from landmarkflow.data.covariates import Column, People
from tests.helpers import MORTAL_GRAPH, cohort_from, cohort_of, dataset, derive, fit, mortality, risk_of_death

DEATH = derive(MORTAL_GRAPH, "occupation", 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_hazard_gives_everyone_about_the_same_risk(seed):
    random = np.random.default_rng(seed)
    data = dataset(mortality(random.exponential(5, 600), random.uniform(2, 4, 600)), MORTAL_GRAPH)
    data = replace(data, since=-random.lognormal(1, 1.2, 600))
    cohort = cohort_from(data, 0, 2)
    np.testing.assert_allclose(risk_of_death(cohort, "cox", 2, clock="reset"), 1 - np.exp(-0.4), atol=0.13)


def test_the_hazard_goes_on_at_events_over_time_at_risk():
    cohort = cohort_of(mortality(np.array([1, 2, 3, 9, 9, 9]), 4), 0, 5, MORTAL_GRAPH)
    veteran = People(np.array(["v"]), {"sojourn": Column(np.array([50.0]))})
    found = fit(cohort, "cox", clock="reset").predict(veteran, DEATH, (2.0,))
    assert found[0, 0, 0] == pytest.approx(np.exp(-2 * 3 / 18))


def test_time_at_risk_counts_by_relative_risk():
    cohort = cohort_of(mortality(np.array([1, 2, 3, 9, 9, 9]), 4, x=[1, 0, 1, 0, 0, 1]), 0, 5, MORTAL_GRAPH)
    model = fit(cohort, "cox", clock="reset", predictors="x", penalty="none")
    ratio = np.exp(model.hazards[0].regression.slopes[0, 0])
    veteran = People(np.array(["v"]), {"sojourn": Column(np.array([50.0])), "x": Column(np.zeros(1))})
    assert model.predict(veteran, DEATH, (2.0,))[0, 0, 0] == pytest.approx(np.exp(-2 * 3 / (10 + 8 * ratio)))


def test_the_two_clocks_agree_when_every_stay_starts_at_the_landmark():
    random = np.random.default_rng(1)
    cohort = cohort_of(mortality(random.exponential(2, 80), 9, x=random.normal(size=80)), 0, 4, MORTAL_GRAPH)
    found = [risk_of_death(cohort, "cox", 4, predictors="x", clock=clock) for clock in ("forward", "reset")]
    np.testing.assert_allclose(*found, atol=1e-9)
