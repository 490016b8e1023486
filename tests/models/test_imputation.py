"""Missing predictors: predicted from the others, or multiply imputed with the outcome."""

import numpy as np
import pytest

from landmarkflow.data.imputer import Imputer
from landmarkflow.models.pooling import total_covariance
from tests.helpers import MORTAL, mortality, probabilities, run, tables
from tests.visit_cohorts import ILLNESS, Truth

SEVERAL = {"multiple": 3}


def confounded(subjects, seed, kind="normal"):
    """Treatment halves the hazard. The confounder is missing in 40%, more often in the treated and the dead."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=subjects) if kind == "normal" else 2.0 * rng.integers(2, size=subjects) - 1
    treated = 1.0 * (rng.random(subjects) < 1 / (1 + np.exp(-1.2 * u)))
    time, end = rng.exponential(5 * np.exp(-0.8 * u + np.log(2) * treated)), rng.uniform(2, 8, subjects)
    hidden = rng.random(subjects) < 0.2 + 0.1 * treated + 0.35 * (time < end)
    return mortality(time, end, treated=treated, u=np.where(hidden, np.nan, u))


def test_the_best_linear_prediction_is_found_when_values_are_missing_at_random():
    rng = np.random.default_rng(1)
    a = rng.normal(50, 10, 20_000)
    b = 0.1 * a + rng.normal(size=20_000)
    c = b + rng.normal(size=20_000)
    features = np.array([a, np.where(a > 55, np.nan, b), np.where(rng.random(20_000) < 0.3, np.nan, c)])
    filled = Imputer.learn(features, np.ones(20_000), True).filled(np.array([[70, np.nan, np.nan], [70, np.nan, 9]]).T)
    np.testing.assert_allclose(filled.T, [[70, 7, 7], [70, 8, 9]], atol=0.08)


def test_a_rare_level_tells_the_imputer_nothing():
    features = np.array([[1.0, 0, 0, 0, 0, 0, 0], [90, 20, 30, 25, 35, np.nan, 40]])
    imputer = Imputer.learn(features, np.ones(7), True)
    assert not imputer.covariance[0].any()
    assert imputer.mean[0] == 0


def test_rubins_rules_by_hand():
    """W = 2, B = 1, so T = 2 + 4/3, on 2/0.4^2 = 12.5 degrees of freedom."""
    total = total_covariance(np.array([[0.0], [1], [2]]), np.array([1.0, 2, 3]).reshape(3, 1, 1))
    assert np.sqrt(total.item()) * 1.959964 == pytest.approx(np.sqrt(10 / 3) * 2.16919, 1e-4)


@pytest.mark.parametrize("kind", ["normal", "binary"])
def test_multiple_imputation_removes_the_bias_of_a_missing_confounder(tmp_path, kind):
    study = {"states": MORTAL, "landmarks": 0, "horizons": 5, "predictors": "treated + u", "missing": {"multiple": 5}}
    results = run(
        tmp_path, confounded(12_000, 1, kind), models={"cox": {"method": "cox"}}, validation={"folds": 2}, **study
    )
    assert np.log(results["effects"]["ratio"]).tolist() == pytest.approx([-np.log(2), 0.8], abs=0.06)
    assert results["missing"].set_index("variable")["share"].round(1).to_dict() == {
        "treated": 0,
        "u": 0.4,
        "any predictor": 0.4,
    }


def test_every_method_pools_and_a_held_out_persons_outcome_is_never_used(tmp_path):
    frames = tables(300)
    frames["baseline.csv"].loc[::3, "x"] = np.nan
    models = {name: {"method": name} for name in ("multinomial", "cox", "flexible")}
    models |= {"reset": {"method": "cox", "clock": "reset"}, "steps": {"method": "intervals", "step": 1}}
    study = {"missing": SEVERAL, "landmarks": 0, "models": models, "validation": {"folds": 2}}
    first = run(tmp_path / "a", frames, bootstrap={"replicates": 7}, **study)
    assert (first["trajectories"].query("horizon == 3").groupby("model")["lower"].count() > 0).all()
    events = frames["events.csv"]
    frames["events.csv"] = events.assign(time=events["time"].mask(events["id"] == 1, events["time"] / 7))
    second = run(tmp_path / "b", frames, **study)
    before, after = (probabilities(results, evaluation="held_out", id="1") for results in (first, second))
    np.testing.assert_allclose(before, after, atol=1e-9)
    assert not np.allclose(*(probabilities(results, evaluation="apparent", id="1") for results in (first, second)))


def test_a_panel_model_is_fitted_to_imputations_too(tmp_path):
    truth = Truth(ILLNESS, 0.6)
    visits = truth.cohort(3000)[0]
    died = visits["id"].isin(visits.loc[visits["state"] == "Dead", "id"])
    visits["x"] = visits["x"].mask(visits["id"] % 10 < np.where(died, 6, 2))
    study = truth.study("v.csv", models={"panel": {"method": "panel"}}, missing=SEVERAL, validation={"folds": 2})
    effects = run(tmp_path, {"v.csv": visits}, **study)["effects"]
    assert ((effects["lower"] < np.exp(0.6)) & (np.exp(0.6) < effects["upper"])).all()
    assert effects["events"].sum() > 0.9 * (visits.groupby("id")["state"].nunique() - 1).sum()  # nobody was dropped
