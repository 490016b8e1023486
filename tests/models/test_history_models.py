"""The semi-Markov and the discrete-time routes."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import propagate_matrices
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.occupation import OCCUPATION
from tests.helpers import GRAPH, ILL, WEIBULL_EDGES, WELL, cohort_of, derive, events, fit, predict, scenario, tables


def brute_force(model, person, process, horizons, paths=40_000):
    """Outcome shares among paths drawn from the fitted jumps."""
    random, graph = np.random.default_rng(1), process.graph
    risk = dict(zip(process.live_edges, model.risks(person, process)[:, 0], strict=True))
    state, clock = np.full(paths, process.origin), np.zeros(paths)
    spent = np.full(paths, person["sojourn"].values[0])
    seen, fresh = np.full((len(horizons), paths), process.origin), np.zeros(paths, bool)
    while (going := np.isin(state, graph.transient) & (clock <= max(horizons) + 1e-9)).any():
        for source, who in [(source, np.flatnonzero(going & (state == source))) for source in set(state[going])]:
            edges = graph.edges_from(source)
            hazards = [model.hazards[process.study_edges[edge]] for edge in edges]
            steps = np.arange(0, 20, 1 if model.grid.lattice else 0.002)  # for the rates where few were at risk
            times = np.unique(np.concatenate([steps, *(hazard.times for hazard in hazards)]))
            rates = np.zeros((len(edges), len(times)))
            for row, edge, hazard in zip(rates, edges, hazards, strict=True):
                row[np.searchsorted(times, hazard.times)] = np.minimum(hazard.scaled, 1e4) * risk[edge]
                row[np.searchsorted(times, steps[1:])] += np.diff(hazard.thin.cumulative(steps)) * risk[edge]
            total = np.append(0, rates.sum(0).cumsum())
            used = np.where(fresh[who], 0, total[np.searchsorted(times, spent[who] + 1e-9, "right")])
            jump = np.searchsorted(total, used + random.exponential(size=len(who))) - 1
            clock[who] += np.append(times, np.inf)[jump] - spent[who]
            who, jump = who[jump < len(times)], jump[jump < len(times)]
            chosen = (random.random(len(who)) > (rates.cumsum(0)[:-1, jump] / rates.sum(0)[jump])).sum(0)
            state[who], spent[who], fresh[who] = np.array([graph.edges[edge][1] for edge in edges])[chosen], 0, True
            for row, horizon in zip(seen, horizons, strict=True):
                row[who] = np.where(clock[who] <= horizon + 1e-9, state[who], row[who])
    return (
        np.array([np.bincount(np.array(process.outcome_of)[row], minlength=len(process.outcomes)) for row in seen])
        / paths
    )


@pytest.fixture(scope="module")
def weibull():
    cohort = cohort_of(tables(10_000, edges=WEIBULL_EDGES))
    return cohort, fit(cohort, "cox", predictors="x + z", clock="reset")


def test_a_reset_clock_halves_the_markov_models_error_under_a_weibull_stay(weibull):
    cohort, reset = weibull
    markov, errors = fit(cohort, "cox", predictors="x + z"), np.zeros(2)
    for origin, members in cohort.members.items():
        process, people = derive(GRAPH, "occupation", origin), cohort.people.take(members).take(slice(None, None, 10))
        truth = true_probabilities(GRAPH, scenario(1, edges=WEIBULL_EDGES), people, process, (1.0, 3.0))
        errors += [np.square(model.predict(people, process, (1.0, 3.0)) - truth).sum() for model in (reset, markov)]
    assert errors[0] < errors[1] / 2
    assert "sojourn" in reset.estimand(OCCUPATION, (1.0,)).information


@pytest.mark.parametrize("target", ["occupation", "first_exit", "traversal Ill->Well"])
@pytest.mark.parametrize("yearly", [False, True])
def test_propagation_agrees_with_paths_simulated_from_the_same_fit(weibull, target, yearly):
    cohort, model = weibull
    if yearly:
        frames = tables(2000, edges=WEIBULL_EDGES)
        cohort = cohort_of(frames | {"events.csv": frames["events.csv"].assign(time=lambda t: np.ceil(t["time"]))})
        model = fit(cohort, "cox", predictors="x + z", clock="reset")
    for origin, members in cohort.members.items():
        process, person = derive(GRAPH, target, origin), cohort.people.take(members).take(slice(1))
        found = model.predict(person, process, (1.0, 3.0))[..., 0]
        error = np.sqrt(found * np.abs(1 - found) / 40_000) + 1e-12
        assert (np.abs(brute_force(model, person, process, (1.0, 3.0)) - found) < 4 * error).all()


MATRICES = np.array([[[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0, 0, 1]], [[0.5, 0.4, 0.1], [0.3, 0.3, 0.4], [0, 0, 1]]])


@pytest.mark.parametrize("homogeneous", [False, True])
def test_intervals_recover_a_known_chain_under_censoring_within_steps(homogeneous):
    random, size = np.random.default_rng(1), 30_000
    matrices = MATRICES[[0, 0, 0] if homogeneous else [0, 1, 0]]
    who, state = np.arange(size), random.integers(2, size=size)
    rows = [(who, np.zeros(size), state)]
    for step, matrix in enumerate(matrices):
        following = (random.random(len(who))[:, None] > matrix[state].cumsum(1)).sum(1)
        when = step + np.where(following == 2, random.random(len(who)), 1)  # deaths are seen early, and so more often
        lost = step + random.exponential(np.where(state == ILL, 1.5, 4))
        rows.append((who, np.minimum(when, lost), np.where(lost < when, state, following)))
        who, state = (a[(lost >= when) & (following != 2)] for a in (who, following))
    rows.append((who, np.full(len(who), 4.0), state))
    frame = pd.DataFrame(dict(zip(["id", "time", "state"], map(np.concatenate, zip(*rows, strict=True)), strict=True)))
    cohort = cohort_of({"events.csv": frame.assign(state=np.array(GRAPH.states)[frame["state"]])}, landmark=0)
    model = fit(cohort, "intervals", step=1, homogeneous=homogeneous)
    for origin in (WELL, ILL):
        found = predict(model, cohort, origin, (1.0, 2.0, 3.0))[..., 0]
        np.testing.assert_allclose(found, propagate_matrices(np.eye(3)[origin], matrices)[1:], atol=0.015)  # 3 SE


@pytest.mark.parametrize("target", ["occupation", "first_exit", "traversal Ill->Well"])
def test_one_interval_is_the_direct_model(target):
    cohort = cohort_of(tables(500))
    found = [
        predict(
            fit(cohort, method, (3.0,), target, predictors="x", penalty="none", **options), cohort, WELL, (3.0,), target
        )
        for method, options in (("intervals", {"step": 3}), ("multinomial", {}))
    ]
    # For a traversal, the step also tells apart the states that make up "not traversed".
    np.testing.assert_allclose(*found, atol=0.1 if "traversal" in target else 1e-8)


def test_a_stay_of_fixed_length_keeps_the_shares_of_its_destinations():
    graph = StateGraph.declare({"Waiting": ["Theatre"], "Theatre": ["Home", "Dead"], "Home": [], "Dead": []})
    paths = {
        f"p{i}": f"Waiting 0, Theatre {1 + i / 100}, {'Home' if i % 10 else 'Dead'} {2 + i / 100}" for i in range(50)
    }
    cohort = cohort_of({"events.csv": events(**paths)}, landmark=0, graph=graph)
    np.testing.assert_allclose(predict(fit(cohort, "cox", clock="reset"), cohort)[1, :, 0], [0, 0, 0.9, 0.1], atol=1e-4)
