import numpy as np
import pandas as pd
import pytest
from statsmodels.discrete.discrete_model import MNLogit

from landmarkflow.data.design import Block
from landmarkflow.models.cox_regression import CoxProblem
from landmarkflow.models.mnlogit import WeightedMNLogit
from landmarkflow.models.ridge import maximise
from landmarkflow.models.risk_sets import RiskSets, Spells
from landmarkflow.study.graph import StateGraph
from tests.helpers import EDGES, GRAPH, ILL, STATES, WELL, cohort_of, derive, fit, predict, tables


def test_cox_on_six_shuffled_subjects_worked_by_hand():
    # With r = exp(b) the likelihood is r/(3r+3) * r/(r+3) * 1/(r+3), which peaks at r = (3 + sqrt 33)/2.
    stop, event, x = np.array([[6, 1, 9, 1, 8, 6], [1, 1, 1, 0, 0, 1], [0, 1, 0, 1, 0, 1]])
    spells = Spells(np.arange(6), np.zeros(6, int), stop, event == 1)
    found = CoxProblem(RiskSets(spells, np.ones(6)), x[None] * 1.0, [Block((0,))], "none").solve()
    r = (3 + np.sqrt(33)) / 2
    assert found.regression.slopes[0, 0] == pytest.approx(np.log(r), abs=1e-9)
    assert found.regression.errors[0, 0] ** -2 == pytest.approx(r / (r + 1) ** 2 + 6 * r / (r + 3) ** 2)
    at_zero = found.jumps * r ** -found.regression.centre[0]
    np.testing.assert_allclose(at_zero, [1 / (3 * r + 3), 2 / (r + 3), 1])


def test_a_late_entrant_is_not_at_risk_at_entry_and_cannot_swamp_earlier_risk_sets():
    sets = RiskSets(Spells(np.arange(3), np.array([0, 0, 2]), np.array([2, 3, 4]), np.ones(3, bool)), np.ones(3))
    log_risk = np.array([0.0, 0.0, 60.0])
    np.testing.assert_allclose(
        sets.weighted_sums(log_risk, np.exp(log_risk), np.ones((3, 1)))[:, 0], [2, np.exp(60), np.exp(60)]
    )


@pytest.fixture(scope="module")
def sample():
    random = np.random.default_rng(1)
    x = np.column_stack([np.ones(300), random.normal(size=(300, 2))])
    return (x @ random.normal(size=(3, 4)) + random.gumbel(size=(300, 4))).argmax(1), x, random.integers(1, 4, 300)


def test_mnlogit_equals_the_stock_model_and_weights_equal_copies(sample):
    y, x, copies = sample
    for ours, stock in (
        (WeightedMNLogit(y, x), MNLogit(y, x)),
        (WeightedMNLogit(y, x, copies * 1.0), MNLogit(y.repeat(copies), x.repeat(copies, 0))),
    ):
        ours, stock = ours.fit(disp=0), stock.fit(disp=0)
        for name in ("params", "bse", "llf"):
            np.testing.assert_allclose(getattr(ours, name), getattr(stock, name), rtol=1e-8)


def test_mnlogit_does_not_overflow(sample):
    model = WeightedMNLogit(*sample[:2])
    assert np.isfinite(model.loglike(np.full(9, 1e4)))
    np.testing.assert_allclose(model.cdf(np.array([[1e4, 0, -1e4]])), [[0, 1, 0, 0]])


METHODS = [("multinomial", {}), ("cox", {}), ("cox", {"clock": "reset"}), ("intervals", {"step": 1})]


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_penalised_fits_ignore_units_level_names_and_the_order_of_states(method, options):
    frames = tables(300)
    baseline = frames["baseline.csv"].assign(site=np.resize(["a", "b", "c"], 300))
    recoded = baseline.assign(x=1000 * baseline["x"] - 5e4, site=baseline["site"].map({"a": "r", "b": "q", "c": "p"}))
    reordered = StateGraph.declare({name: STATES[name] for name in ("Well", "Dead", "Ill")})
    found = []
    for covariates, graph in ((baseline, GRAPH), (recoded, reordered)):
        cohort = cohort_of(frames | {"baseline.csv": covariates}, graph=graph)
        found.append(predict(fit(cohort, method, predictors="x*z + site", **options), cohort))
    np.testing.assert_allclose(found[0], found[1][:, [0, 2, 1]], atol=1e-7)


@pytest.mark.parametrize(("method", "options"), [*METHODS, ("aalen_johansen", {})])
def test_a_weight_is_that_many_copies_of_the_subject(method, options):
    # Copies are tied where a weight is not, so take times that are all tied already.
    graph = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": [], "Dead": []})
    frames = tables(900, graph=graph, edges={name: EDGES[name] for name in ("Well->Ill", "Well->Dead")})
    frames["events.csv"]["time"] = np.ceil(frames["events.csv"]["time"])
    cohort, times = cohort_of(frames, graph=graph), np.random.default_rng(1).integers(0, 3, 901)
    copies = {
        name: pd.concat([table[times[table["id"]] > k].assign(id=lambda t, k=k: t["id"] + 1000 * k) for k in range(2)])
        for name, table in frames.items()
    }
    options = options | {"predictors": "x + z"}
    weighted = fit(cohort, method, weights=times[cohort.people.ids.astype(int)] * 1.0, **options)
    np.testing.assert_allclose(
        predict(weighted, cohort), predict(fit(cohort_of(copies, graph=graph), method, **options), cohort), atol=1e-8
    )


def test_auto_shrinks_noise_and_spares_signal():
    frames = tables(2000)
    noise = {f"n{i}": np.random.default_rng(i).normal(size=2000) for i in range(6)}
    cohort = cohort_of(frames | {"baseline.csv": frames["baseline.csv"].assign(**noise)})

    def kept(predictors):
        auto, free = (
            fit(cohort, "cox", predictors=predictors, penalty=p).hazards[0].regression.slopes for p in ("auto", "none")
        )
        return np.linalg.norm(auto) / np.linalg.norm(free)

    assert kept("+".join(noise)) < 0.8 < 0.97 < kept("x + z") < 1


def test_auto_is_the_precision_of_many_normal_slopes():
    """Each of 400 slopes is seen with variance 1/100, and they have variance 1/50 themselves."""
    seen = np.full(400, np.sqrt(1 / 50 + 1 / 100))

    def derivatives(params):
        return -50 * np.square(params - seen).sum(), 100 * (seen - params), 100 * np.eye(400)

    assert maximise(derivatives, np.zeros(400), np.eye(400), "auto")[1] == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("method", ["cox", "multinomial"])
def test_hiding_the_centre_of_a_rare_column_changes_no_prediction(method):
    frames, found = tables(150), []
    rare = (frames["baseline.csv"]["id"] % 50 == 0) * 1
    for column in (rare, rare + 1):
        cohort = cohort_of(frames | {"baseline.csv": frames["baseline.csv"].assign(c=column)}, 0)
        found.append(predict(fit(cohort, method, predictors="x + c"), cohort))
    np.testing.assert_allclose(*found, atol=1e-9)


def test_an_unpenalised_fit_that_does_not_exist_blocks_only_the_cells_that_need_it():
    frames = tables(300)
    cohort = cohort_of(frames)
    died_ill = cohort.people.ids[cohort.paths.subject[(cohort.paths.source == ILL) & (cohort.paths.destination == 2)]]
    doomed = frames["baseline.csv"].assign(doomed=lambda t: t["id"].astype(str).isin(died_ill) * 1)
    cohort = cohort_of(frames | {"baseline.csv": doomed})
    options = {"predictors": "x", "edges": {"Ill->Dead": "doomed"}}
    model = fit(cohort, "cox", penalty="none", **options)
    assert "Ill->Dead does not exist" in model.support(derive(GRAPH, "occupation", WELL), 3).reason
    assert np.isnan(predict(model, cohort)).all()
    assert np.isfinite(predict(model, cohort, target="first_exit")).all()
    assert np.isfinite(predict(fit(cohort, "cox", **options), cohort)).all()
    assert np.isnan(predict(fit(cohort, "multinomial", predictors="doomed", penalty="none"), cohort)[1]).all()


def test_constant_and_aliased_columns_are_dropped_and_recorded():
    frames = tables(300)
    cohort = cohort_of(frames | {"baseline.csv": frames["baseline.csv"].assign(same=0.1, twice=lambda t: 2 * t["x"])})
    for method in ("cox", "multinomial"):
        model = fit(cohort, method, predictors="x + same + twice", penalty="none", censoring="")
        assert {row["term"] for row in model.coefficients() if row["note"]} == {"same", "twice"}
        np.testing.assert_allclose(
            predict(model, cohort),
            predict(fit(cohort, method, predictors="x", penalty="none", censoring=""), cohort),
            atol=1e-9,
        )


def test_a_model_refuses_a_target_that_it_was_not_fitted_to():
    cohort = cohort_of(tables(100))
    with pytest.raises(ValueError, match="cannot predict 'first_exit'"):
        predict(fit(cohort, "multinomial"), cohort, target="first_exit")
