import numpy as np
import pytest

from landmarkflow.models.direct import Multinomial
from landmarkflow.models.fitting import fit_replicates
from landmarkflow.simulation.cohorts import true_probabilities
from tests.helpers import (
    GRAPH,
    MORTAL_GRAPH,
    WELL,
    censoring_of,
    cohort_of,
    derive,
    events,
    fit,
    mortality,
    predict,
    risk_of_death,
    scenario,
    tables,
    training_of,
)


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
    model = censoring_of(cohort, "")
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
    model = censoring_of(cohort, "x + entry")
    for origin, members in cohort.members.items():
        process, left = derive(GRAPH, "occupation", origin), 7 - cohort.people["entry"].values[members]
        survival = model.survival(cohort, process, [3.0])[0]
        assert survival[left > 3.3].min() > 0.95
        assert survival[(left < 2.7) & (cohort.state_at(process, 3.0) < 0)].max() < 0.05


def from_start(frames, window):
    return cohort_of(frames, 0, window, MORTAL_GRAPH)


def weights_at(cohort, formula, horizon):
    model = censoring_of(cohort, formula)
    process = derive(MORTAL_GRAPH, "occupation", 0)
    return model.weights(cohort, process, [horizon])[0], model.beyond(cohort, 0, [horizon])[0], model


def test_most_of_an_arm_leaving_on_one_day():
    # In each arm 10 of 100 die at 1 and a third of the rest at 3. At 2, 81 of arm 1's 90 and 9 of arm 0's leave.
    place, arm = np.tile(np.arange(100), 2), np.repeat([0, 1], 100)
    time = np.where(place < 10, 1, np.where(place % 3 == 0, 3, 9))
    end = np.where((place >= 10) & (place < np.where(arm, 91, 19)), 2, 5)
    cohort = from_start(mortality(time, end, arm=arm), 4)
    np.testing.assert_allclose(weights_at(cohort, "arm", 4)[0][[0, 99, 100, 199]], [1, 10 / 9, 1, 10])
    np.testing.assert_allclose(risk_of_death(cohort, "multinomial", 4, predictors="arm"), 0.4, atol=1e-9)


@pytest.mark.parametrize("sites", [3, 12])
def test_a_site_that_mostly_closes_before_all_sites_lose_some(sites):
    random, size = np.random.default_rng(1), 2000 * sites
    site, x = random.integers(sites, size=size), random.normal(size=size)
    rate = 0.12 * np.exp(0.5 * x + 0.5 * (site == 0))
    end = np.where((site == 0) & (random.random(size) < 0.7), 1, 2 + random.exponential(5, size))
    cohort = from_start(mortality(random.exponential(1 / rate), end, x=x, site=[f"s{i}" for i in site]), 4)
    weights, beyond, _ = weights_at(cohort, "x + site", 4)
    assert not beyond.any()
    for own in (site == 0, site > 0):
        assert weights[own].mean() == pytest.approx(1, abs=0.02)
        error = risk_of_death(cohort, "multinomial", 4, predictors="x + site") - (1 - np.exp(-4 * rate))
        assert abs(error[own].mean()) < 0.04  # 2.5 SE at the site that closes


def test_a_small_site_that_closes_is_left_out_and_no_other():
    found = []
    for seed in range(30):
        random, site = np.random.default_rng(seed), np.arange(600) // 12
        end = np.minimum(random.exponential(6, 600), np.where(site == 0, 3, 9))
        cohort = from_start(mortality(random.exponential(12, 600), end, site=site), 4)
        beyond = weights_at(cohort, "factor(site)", 4)[1]
        found.append((beyond[site == 0].all(), beyond[site > 0].mean()))
    closed, others = np.mean(found, axis=0)
    assert closed > 0.85  # in the rest, fewer than three were still there when it closed
    assert others < 0.005


def test_few_censorings_and_many_predictors_give_nearly_plain_weights():
    for seed in range(10):
        random = np.random.default_rng(seed)
        noise = {f"n{i}": random.normal(size=100) for i in range(30)}
        end = np.where(np.arange(100) < 6, random.uniform(0, 2, 100), 9)
        cohort = from_start(mortality(random.exponential(6, 100), end, **noise), 4)
        weights, beyond, _ = weights_at(cohort, "+".join(noise), 4)
        assert not beyond.any()
        assert weights.max() < 1.5


def test_one_strong_cause_of_censoring_among_many_is_not_shrunk_away():
    random = np.random.default_rng(1)
    z, noise = random.integers(2, size=1000), {f"n{i}": random.normal(size=1000) for i in range(30)}
    cohort = from_start(mortality(random.exponential(20, 1000), random.exponential(20 / 5**z), z=z, **noise), 4)
    weights = weights_at(cohort, "+".join(["z", *noise]), 4)[0]
    np.testing.assert_allclose([weights[z == value].mean() for value in (0, 1)], 1, atol=0.03)


def test_censoring_that_nothing_predicts_seldom_grows_a_tree():
    trees = [censoring_of(cohort_of(tables(400, seed)), "x + z").tree for seed in range(40)]
    assert sum(map(bool, trees)) <= 2


@pytest.mark.parametrize("dropout", [1e9, 12])
@pytest.mark.parametrize("whole_years", [False, True])
def test_late_entrants_are_left_out_whatever_became_of_them(dropout, whole_years):
    random, size = np.random.default_rng(2), 8000
    entry, x = random.uniform(0, 10, size), random.normal(size=size)
    rate, year = 0.1 * np.exp(0.5 * x), np.floor(entry) if whole_years else entry
    time, end = random.exponential(1 / rate), np.minimum(10.5 - entry, random.exponential(dropout, size))
    cohort = from_start(mortality(time, end, x=x, year=year), 3.5)
    weights, beyond, model = weights_at(cohort, "x + year", 3.5)
    assert beyond[entry > 7.3].all()
    assert not beyond[entry < 6.7].any()
    assert not weights[beyond].any()
    assert (time < end)[beyond].sum() > 200
    assert (model.reach(cohort, [3.5]).beyond(cohort.people, [3.5])[0] == beyond).all()
    error = risk_of_death(cohort, "multinomial", 3.5, predictors="x + year") - (1 - np.exp(-3.5 * rate))
    assert abs(error[entry > 7].mean()) < 0.04  # 2.5 SE


def test_the_bootstrap_refits_the_censoring_model():
    """Only a replicate's own weights make the direct estimate its Kaplan-Meier estimate."""
    random = np.random.default_rng(1)
    cohort = from_start(mortality(random.exponential(4, 200), random.exponential(4, 200)), 3)
    training = training_of(cohort, (3.0,))
    _, replicate = fit_replicates(Multinomial(method="multinomial"), training, 7, range(1))
    expected = risk_of_death(cohort, "aalen_johansen", 3.0, weights=training.sample.replicate(7, 0).at(0).weights)
    np.testing.assert_allclose(predict(replicate, cohort, horizons=(3.0,))[0, 1], expected, atol=1e-12)
