"""Replicates that are solved together give what refitting each alone gives."""

import numpy as np
import pytest

from landmarkflow.models.fitting import fit_replicates
from landmarkflow.models.replicates import draw
from landmarkflow.study.methods import FITTED_METHODS
from tests.helpers import GRAPH, ILL, cohort_of, derive, tables, training_of


@pytest.mark.parametrize("grain", [None, 0.01, 1])
@pytest.mark.parametrize("name", ["multinomial", "cox", "aalen_johansen"])
def test_together_is_one_by_one(monkeypatch, name, grain):
    frames = tables(500, dropout={"rate": 0.15, "effects": {"x": 0.5}})
    if grain:
        frames["events.csv"]["time"] = np.ceil(frames["events.csv"]["time"] / grain) * grain
    cohort, kind = cohort_of(frames), FITTED_METHODS[name]
    training, method = training_of(cohort, (1.0, 3.0), censoring="x + z"), kind(method=name, predictors="x + z")
    question = cohort.people.take(slice(5)), derive(GRAPH, "occupation", ILL), (1.0, 3.0)
    together = fit_replicates(method, training, 1, range(12))
    monkeypatch.setattr(kind, "replicates", lambda *_: None)
    alone = draw(fit_replicates(method, training, 1, range(12)), *question)
    assert len(together) == 2
    assert np.abs(draw(together, *question) - alone).max() < 0.15 * alone.std(0).mean()


@pytest.mark.parametrize("name", ["multinomial", "cox", "aalen_johansen"])
@pytest.mark.parametrize("grain", [1e-6, 1])
def test_tiny_cohorts_give_whole_vectors_or_none(name, grain):
    for seed in range(8):
        frames = tables(14, seed, dropout={"rate": 0.3})
        frames["events.csv"]["time"] = np.ceil(frames["events.csv"]["time"] / grain) * grain
        cohort, method = cohort_of(frames), FITTED_METHODS[name](method=name, predictors="x + z")
        fits = fit_replicates(method, training_of(cohort, (1.0, 3.0), censoring="x + z"), 1, range(60))
        for origin in cohort.members:
            sums = draw(fits, cohort.people, derive(GRAPH, "occupation", origin), (1.0, 3.0)).sum(2)
            assert np.nan_to_num(sums, nan=1) == pytest.approx(1)
            assert np.isnan(sums[1:, 0]).mean() < 0.9 or np.isnan(sums[0, 0]).all()
