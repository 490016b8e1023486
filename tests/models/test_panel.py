"""The panel model's likelihood by hand, and its fits against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import landmarkflow
from landmarkflow.data.cohort import build_cohort
from landmarkflow.data.dataset import ingest
from landmarkflow.data.sample import Sample
from landmarkflow.data.selection import select
from landmarkflow.models.panel.estimation import Estimation
from landmarkflow.models.panel.likelihood import Likelihood
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Data
from tests.helpers import GRAPH
from tests.visit_cohorts import ILLNESS, RECOVERY, Truth, irregular, regular, sooner_when_ill

VISITS = pd.DataFrame(
    [
        *[("a", 0, "Well", 0, 6), ("a", 1, "Ill", 1, 6), ("a", 2.5, "Well", 1, 6)],
        *[("b", 0, "Well", 2, 3), ("b", 3, "Dead", 2, 3)],
        *[("c", 1, "Ill", -1, 4), ("c", 2.2, None, 1, 4), ("c", 4, "Ill", 0, 4)],
    ],
    columns=["id", "time", "state", "x", "end"],
)


def sample_of(visits, graph=GRAPH, **keys):
    data = Data.model_validate({"histories": {"path": "v", "layout": "visits", "end": "end", **keys}})
    dataset = ingest(data, graph, "years", {"v": visits})
    return Sample.whole(dataset, {0.0: build_cohort(dataset, 0.0, 1.0, select(dataset, 0.0).stays)})


def small_likelihood(exact, scale):
    """Each edge has a level, a step at time 2, and a slope."""
    sample = sample_of(VISITS, exact=exact)
    pairs, counts = sample.visit_pairs(("x",), cuts=(2.0,))
    x = np.array([np.ones(len(pairs.pair)), pairs.period, pairs.people["x"].values])
    return Likelihood(GRAPH, sample.dataset.visits.exact, pairs, counts, 4 * [x], np.full(4, np.log(scale)))


PARAMS = np.array([[-1, 0.3, 0.2], [-3, -0.2, 0.4], [-0.5, 0.1, -0.3], [-2.5, 0.5, 0.1]])


@pytest.mark.parametrize("scale", [1e-4, 1, 40], ids=["rare", "usual", "stiff"])
@pytest.mark.parametrize("exact", [["Dead"], []])
def test_the_likelihood_is_that_worked_out_by_hand(exact, scale):
    def q(late, x):
        rates = np.zeros((3, 3))
        rates[*np.array(GRAPH.edges).T] = scale * np.exp(PARAMS @ [1, late, x])
        return rates - np.diag(rates.sum(1))

    def p(*pieces):
        return np.linalg.multi_dot([np.eye(3), *(expm(q(late, x) * span) for span, late, x in pieces)])

    to_death, survived = p((2, 0, 2), (1, 1, 2)), p((3.5, 1, 1))[0, :2].sum()
    chances = [
        p((1, 0, 0))[0, 1] * p((1, 0, 1), (0.5, 1, 1))[1, 0] * (survived if exact else 1),
        to_death[0, :2] @ q(1, 2)[:2, 2] if exact else to_death[0, 2],
        p((1, 0, -1), (0.2, 1, -1), (1.8, 1, 1))[1, 1],
    ]
    assert small_likelihood(exact, scale).at(PARAMS.ravel()).value == pytest.approx(np.log(chances).sum(), rel=1e-9)


@pytest.mark.parametrize("scale", [1e-4, 1, 40], ids=["rare", "usual", "stiff"])
@pytest.mark.parametrize("exact", [["Dead"], []])
def test_the_gradient_is_the_likelihoods(exact, scale):
    likelihood, params = small_likelihood(exact, scale), PARAMS.ravel()
    slopes = [(likelihood.at(params + h).value - likelihood.at(params - h).value) / 2e-4 for h in 1e-4 * np.eye(12)]
    assert likelihood.at(params).gradient == pytest.approx(slopes, rel=1e-5, abs=1e-6)


def risks(fitted, landmark, state, target="occupation", **columns):
    """By model and horizon, for one person."""
    person = pd.DataFrame([{"id": 1, "landmark": landmark, "state": state, "x": 0.0} | columns])
    rows = fitted.predict(person).query("target == @target")
    return rows.pivot(index=["model", "horizon"], columns="outcome", values="probability")


@pytest.mark.parametrize("schedule", [regular, irregular, sooner_when_ill])
def test_every_default_model_predicts_the_true_state(schedule):
    truth, horizons = Truth(ILLNESS), [0.5, 1, 2, 3]
    visits, _ = truth.cohort(20_000, schedule=schedule)
    found = risks(landmarkflow.fit(truth.study(visits, landmarks=[0, 2], horizons=horizons)), 0, "Well")
    true = truth.matrices(np.zeros(len(found)), found.index.get_level_values("horizon"))[:, 0]
    errors = (found[list(truth.states)] - true).abs().max(axis=1, skipna=False)
    assert errors["transition"].index.tolist() == horizons
    assert errors["transition"].max(skipna=False) < 0.012
    assert errors.max(skipna=False) < 0.025
    # Nobody is seen half-way between yearly visits.
    assert errors["direct"].index.tolist() == horizons[schedule is regular :]


@pytest.fixture(scope="module")
def recovering():
    truth = Truth(RECOVERY, [0.5, 0.2, 0.3, -0.4])
    study = truth.study(truth.cohort(20_000)[0], landmarks=[1, 3], models={"panel": {"method": "panel"}})
    return truth, landmarkflow.fit(study | {"targets": ["occupation", "first_exit", {"traversal": "Ill->Well"}]})


@pytest.mark.parametrize("landmark", [1, 2.3])
def test_a_prediction_starts_at_the_last_visit_and_knows_of_survival_since(recovering, landmark):
    truth, fitted = recovering
    at_landmark = truth.matrices([1.0], 0.9)[0, 1] * [1, 1, 0]
    expected = at_landmark / at_landmark.sum() @ truth.matrices([1.0, 1.0], [1, 2])
    found = risks(fitted, landmark, "Ill", x=1.0, since_visit=0.9).loc["panel", list(truth.states)]
    assert found.to_numpy() == pytest.approx(expected, abs=0.012)


def test_events_that_visits_cannot_show_are_predicted(recovering):
    _, fitted = recovering
    stays = np.exp(-0.18 * np.array([1, 2]))
    assert risks(fitted, 1, "Well", "first_exit").loc["panel", "Ill"].tolist() == pytest.approx(
        (1 - stays) * 0.15 / 0.18, abs=0.012
    )
    recovered = (1 - np.exp(-0.55 * np.array([1, 2]))) * 0.3 / 0.55
    found = risks(fitted, 1, "Ill", "traversal Ill->Well").loc["panel", "traversed"]
    assert found.tolist() == pytest.approx(recovered, abs=0.015)


def test_intensities_change_at_cuts():
    truth = Truth(ILLNESS, after=(2, 2.5))
    study = truth.study(truth.cohort(20_000)[0], landmarks=[1], models={"panel": {"method": "panel", "cuts": 2}})
    found = risks(landmarkflow.fit(study), 1, "Well").loc["panel", list(truth.states)]
    assert found.to_numpy() == pytest.approx(truth.matrices([0, 0], [1, 3.5])[:, 0], abs=0.012)


def random_study(seed):
    """Any graph, in days or years, with a predictor in awkward units and one that says nothing."""
    rng = np.random.default_rng(seed)
    living, unit = rng.integers(2, 6), rng.choice([1, 365.25])
    edges = [(k, k + 1) for k in range(living)]
    edges += [(a, b) for a in range(living) for b in range(living + 1) if b not in (a, a + 1) and rng.random() < 0.4]
    truth = Truth(
        {(f"s{a}", f"s{b}"): np.exp(rng.uniform(-4.5, 0.7)) for a, b in edges}, rng.normal(0, 0.4, len(edges))
    )
    visits, _ = truth.cohort(rng.choice([30, 150, 600]), seed, rng.choice([regular, irregular, sooner_when_ill]))
    visits[["time", "end"]] *= unit
    visits["x"] = 10 ** rng.uniform(-4, 5) * (visits["x"] + 20)
    visits["rare"] = (rng.random(len(visits)) < 0.05)[visits["id"]].astype(float)
    return sample_of(visits, StateGraph.declare(truth.states)), (2.0 * unit,) if seed % 3 == 0 else ()


@pytest.mark.parametrize(
    "seed", [0, 1, 2, 4, 5, 6, 7, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 1017))]
)
@pytest.mark.parametrize("penalty", ["auto", "none"])
def test_random_studies_converge(seed, penalty):
    sample, cuts = random_study(seed)
    formulas = len(sample.dataset.graph.edges) * ["x + rare"]
    assert Estimation(sample, formulas, "", cuts, penalty).maximise().converged
