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
