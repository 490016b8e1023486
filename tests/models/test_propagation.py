from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from landmarkflow import UserError, propagate_matrices
from landmarkflow.models.propagation import Schedule, exponential, propagate
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.graph import StateGraph
from tests.helpers import EDGES, GRAPH, ILL, WELL, cohort_of, derive, events, fit, predict, scenario, tables

DEATH = [0, 0, 1]


def test_powers_of_one_matrix():
    path = propagate_matrices([1, 0, 0], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], DEATH], steps=2)
    np.testing.assert_allclose(path, [[1, 0, 0], [0.7, 0.2, 0.1], [0.51, 0.26, 0.23]])
    path = propagate_matrices([1, 0, 0], [[0.7, 0.25, 0.05], [0, 0.8, 0.2], DEATH], steps=3)
    np.testing.assert_allclose(path[2:], [[0.49, 0.375, 0.135], [0.343, 0.4225, 0.2345]])


def test_a_forecast_averages_over_the_state_that_an_update_observes():
    first, second = (
        [[0, 0.4, 0.6, 0], *np.eye(4)[1:]],
        [[1, 0, 0, 0], [0, 0.75, 0, 0.25], [0, 0, 0.9, 0.1], [0, 0, 0, 1]],
    )
    assert propagate_matrices([1, 0, 0, 0], [first, second])[-1, 3] == pytest.approx(0.16)
    assert propagate_matrices([0, 1, 0, 0], [second])[-1, 3] == pytest.approx(0.25)
    assert propagate_matrices([0.6, 0.4, 0], [[0.9, 0, 0.1], [0, 0.7, 0.3], DEATH])[-1, 2] == pytest.approx(0.18)


@pytest.mark.parametrize(
    ("initial", "matrix", "message"),
    [
        ([1, 0], [[0.7, 0], [0.3, 1]], "Transpose it"),
        ([1, 0], [[0.7, 0.2], [0, 1]], "Row 1 of matrix 1: .* sums to 0.9"),
        ([0.58, 0.5], np.eye(2), "sums to 1.08"),
        ([1, 0, 0], np.eye(2), "square matrices of that size"),
        ([1, 0], [[np.nan, np.nan], [0, 1]], "missing"),
    ],
)
def test_users_matrices_are_checked(initial, matrix, message):
    with pytest.raises(UserError, match=message):
        propagate_matrices(initial, matrix)


def test_aalen_johansen_worked_by_hand():
    # At 1 one of four falls ill. At 2 one of three dies, before another is censored. At 3 the ill one dies.
    frame = events(a="Well 0, Ill 1, Dead 3", b="Well 0, Dead 2", c="Well 0, Well 2", d="Well 0, Well 4")
    cohort, process = cohort_of({"events.csv": frame}, landmark=0), derive(GRAPH, "occupation", WELL)
    probability, time = fit(cohort, "aalen_johansen", (1, 2, 3)).trace({process: cohort.people}, (1, 2, 3))[process]
    np.testing.assert_allclose(probability[..., 0], [[0.75, 0.25, 0], [0.5, 0.25, 0.25], [0.5, 0, 0.5]], atol=1e-15)
    np.testing.assert_allclose(time[-1, :, 0], [2.25, 0.5, 0.25])


@pytest.mark.parametrize("once", [True, False])
@given(
    st.lists(st.lists(st.sampled_from([0, 0, 0.01, 0.5, 40.0]), min_size=4, max_size=4), max_size=9),
    st.sampled_from([2, 300]),
)
def test_both_ways_of_multiplying_equal_the_plain_matrix_product(once, jumps, people):
    jumps, risk = np.array(jumps).reshape(-1, 4), np.random.default_rng(1).lognormal(size=(4, people))
    step, edge = np.nonzero(jumps)
    schedule = Schedule.sorted(step, edge, jumps[step, edge], step + 1.0, once)
    found = propagate(schedule, derive(GRAPH, "occupation", ILL), risk, np.array([99.0]), ILL)[0, 0]
    expected = np.eye(3)[ILL]
    for sizes in jumps:
        rates = np.zeros((3, 3))
        rates[tuple(zip(*GRAPH.edges, strict=True))] = sizes * risk[:, 1]
        total = rates.sum(1)
        limit = np.diag(np.exp(-total)) + rates * ((1 - np.exp(-total)) / (total + 1e-300))[:, None]
        expected = expected @ (limit if once else expm(rates - np.diag(total)))
    np.testing.assert_allclose(found[:, 1], expected, atol=1e-12)


def test_both_ways_give_the_same_expected_times():
    cohort, process = cohort_of(tables(500)), derive(GRAPH, "occupation", WELL)
    model, few = fit(cohort, "cox", predictors="x"), cohort.people.take(slice(3))
    many, alone = (model.trace({process: people}, (0, 1, 3))[process] for people in (cohort.people, few))
    np.testing.assert_allclose(many[..., :3], alone, atol=1e-12)


def test_the_exponential_of_huge_rates_is_still_a_probability_matrix():
    np.testing.assert_allclose(exponential(np.array([[[0, 3e40], [1e40, 0]]]))[0], [[0.25, 0.75]] * 2, atol=1e-12)


def recorded(frames, step):
    return frames | {"events.csv": frames["events.csv"].assign(time=lambda t: np.ceil(t["time"] / step) * step)}


@pytest.mark.parametrize("step", [1e-9, 1.0])
@pytest.mark.parametrize("target", ["occupation", "traversal Ill->Well"])
def test_cox_without_predictors_is_the_reference_when_everyone_has_one_origin(step, target):
    cohort = cohort_of(recorded(tables(6000), step), landmark=0)
    cox, reference = (
        predict(fit(cohort, method, target=target), cohort, target=target) for method in ("cox", "aalen_johansen")
    )
    if target == "occupation":
        np.testing.assert_allclose(cox, reference, atol=1e-12)
    else:  # Cox also learns from stays after the first traversal
        np.testing.assert_allclose(cox, reference, atol=0.01)


def test_little_bias_when_half_the_cohort_leaves_at_one_recorded_time():
    graph = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": [], "Dead": []})
    edges = {"Well->Ill": {"rate": 0.22, "effects": {"x": 0.6}}, "Well->Dead": {"rate": 0.12, "effects": {"x": 0.4}}}
    cohort = cohort_of(recorded(tables(5000, graph=graph, edges=edges, dropout={}), 2.0), 0, 2, graph)
    truth = true_probabilities(graph, scenario(1, edges=edges), cohort.people, derive(graph, "occupation", 0), [2.0])
    assert 0.45 < truth[0, 0].mean() < 0.55

    def bias(**options):
        return np.abs(
            (predict(fit(cohort, "cox", predictors="x", **options), cohort, horizons=[2.0]) - truth).mean(-1)
        ).max()

    assert bias() < 0.02 < 0.07 < bias(propagation="exponential")


@pytest.mark.parametrize(
    ("subjects", "step", "speed", "strength"),
    [(7000, 1e-9, 1, 1), (7000, 1e-9, 3, 2.5), (30000, 1e-9, 2, 1), (30000, 1 / 365, 1, 2)],
)
def test_merged_jumps_stay_within_a_ten_thousandth_of_the_exact_product(subjects, step, speed, strength):
    edges = {
        name: {
            "rate": law["rate"] * (1 if "Dead" in name else speed),
            "effects": {k: v * strength for k, v in law["effects"].items()},
        }
        for name, law in EDGES.items()
    }
    cohort = cohort_of(recorded(tables(subjects, edges=edges), step))
    model = fit(cohort, "cox", predictors="x + z")
    ranked = np.argsort(cohort.people["x"].values)
    people = cohort.people.take(np.r_[ranked[:10], ranked[:: len(ranked) // 60], ranked[-10:]])
    for origin in (WELL, ILL):
        process = derive(GRAPH, "occupation", origin)
        merged = model.predict(people, process, (0.5, 3.0))
        assert 1e-9 < np.abs(merged - replace(model, merge=False).predict(people, process, (0.5, 3.0))).max() < 1e-4
        curve = model.curve_horizons((0.5, 3.0))
        np.testing.assert_allclose(
            model.trace({process: people.take(slice(3))}, curve)[process][0, -1], merged[-1, :, :3], atol=1e-12
        )
