import numpy as np
import pytest

from landmarkflow.models.censoring import fit_censoring
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.targets import derive
from tests.helpers import GRAPH, WELL, cohort_of, events, fit, predict, scenario, tables


def test_weights_worked_by_hand():
    # At 1, after the transitions: c is censored among c, d and e in Well, and b among a and b in Ill.
    frame = events(
        a="Well 0, Ill 1, Dead 2",
        b="Well 0, Ill 1, Ill 1",
        c="Well 0, Well 1",
        d="Well 0, Well 3",
        e="Well 0, Ill 2, Ill 9",
        f="Well 0, Dead 1",
    )
    cohort = cohort_of({"events.csv": frame}, landmark=0)
    model = fit_censoring(cohort, "", np.ones(6))
    weights = model.weights(cohort, derive(GRAPH, "occupation", WELL), [1, 3])
    np.testing.assert_allclose(weights, [[1] * 6, [2, 0, 0, 1.5, 1.5, 1]])
    np.testing.assert_allclose(model.weights(cohort, derive(GRAPH, "first_exit", WELL), [3]), [[1, 1, 0, 1.5, 1.5, 1]])


@pytest.mark.parametrize("method", ["multinomial", "cox"])
def test_little_bias_when_the_ill_drop_out_nine_times_as_fast(method):
    cohort = cohort_of(tables(20000, dropout={"rate": 0.05, "by_state": {"Ill": 9}, "effects": {"x": 0.3}}))
    model = fit(cohort, method, predictors="x + z")
    for origin, members in cohort.members.items():
        process = derive(GRAPH, "occupation", origin)
        truth = true_probabilities(GRAPH, scenario(1), cohort.people.take(members), process, (1.0, 3.0))
        assert np.abs((predict(model, cohort, origin) - truth).mean(-1)).max() < 0.02
        state = cohort.state_at(process, 3.0)
        assert abs((state[state >= 0] == 1).mean() - truth[1, 1].mean()) > 0.04, "ignoring censoring must be biased"


def test_a_predictor_that_fixes_the_censoring_time():
    """Follow-up ends on one date, and the date of entry is a predictor."""
    frames, entry = tables(1500, dropout={}), np.random.default_rng(1).uniform(0, 6, 1501)
    history = frames["events.csv"]
    end = 8 - entry[history["id"]]
    previous = history.groupby("id").shift()
    cut = history.assign(
        time=np.minimum(history["time"], end), state=history["state"].where(history["time"] < end, previous["state"])
    )
    cohort = cohort_of(
        {"events.csv": cut[~(previous["time"] >= end)], "baseline.csv": frames["baseline.csv"].assign(entry=entry[1:])}
    )
    model = fit_censoring(cohort, "x + entry", np.ones(len(cohort)))
    for origin, members in cohort.members.items():
        process, left = derive(GRAPH, "occupation", origin), 7 - cohort.people["entry"].values[members]
        survival = model.survival(cohort, process, [3.0])[0]
        assert survival[left > 3.3].min() > 0.95
        assert survival[(left < 2.7) & (cohort.state_at(process, 3.0) < 0)].max() < 0.05
