"""Ratios for inference, and missing values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from landmarkflow import UserError, predict
from landmarkflow.models.categorical import fit_categorical
from tests.helpers import MORTAL, MORTAL_GRAPH, cohort_of, fit, mortality, risk_of_death, run

STUDY = {"states": MORTAL, "landmarks": 0, "horizons": 3}
ROUTES = {"direct": {"method": "multinomial"}, "cox": {"method": "cox"}}


def test_effects_are_the_unshrunk_fits_against_the_declared_level(tmp_path):
    random = np.random.default_rng(1)
    arm, x = random.choice(["Lev", "Lev+5FU", "Obs"], 300), random.normal(size=300)
    time = random.exponential(4 * np.exp(0.7 * (arm == "Lev+5FU") - 0.3 * x))
    frames = mortality(time, 9, arm=arm, x=x)
    results = run(tmp_path, frames, predictors="arm + x", baselines={"ARM": "obs"}, models=ROUTES, **STUDY)
    effects = results["effects"].set_index("model")
    assert effects["term"].tolist() == ["arm[Lev]", "arm[Lev+5FU]", "x"] * 2
    assert effects["against"].fillna("").tolist() == ["Obs", "Obs", ""] * 2
    columns = np.column_stack([arm == "Lev", arm == "Lev+5FU", x])
    logit = sm.Logit(time <= 3, sm.add_constant(columns)).fit(disp=0, cov_type="HC0")
    cox = sm.PHReg(np.minimum(time, 3), columns, time <= 3).fit()
    for model, theirs in (("direct", logit), ("cox", cox)):
        expected = np.exp(np.column_stack([theirs.params, theirs.conf_int()]))[-3:]
        np.testing.assert_allclose(effects.loc[model, ["ratio", "lower", "upper"]], expected, rtol=1e-6)
    shrunk = results["coefficients"]
    assert shrunk["se"].isna().all()
    assert (shrunk["estimate"].abs() < np.abs(np.log(effects["ratio"].to_numpy())))[shrunk["term"] == "x"].all()


def test_a_level_without_events_gets_a_finite_ratio(tmp_path):
    spared = np.arange(200) < 20
    time = np.where(spared | (np.arange(200) % 2 == 0), 9, np.linspace(0.1, 2.9, 200))
    effects = run(tmp_path, mortality(time, 5, spared=spared * 1), predictors="spared", models=ROUTES, **STUDY)[
        "effects"
    ]
    assert effects["note"].str.contains("bias-reducing").all()
    # The penalty is half an event and half a non-event. So 20 p + r/(1 + r) = 1/2, where p is nearly r.
    np.testing.assert_allclose(effects["ratio"], [1 / 41, 1 / 29], rtol=0.03)
    assert (effects["upper"] / effects["ratio"]).between(10, 20).all()


def test_no_ratio_is_against_a_level_that_the_fit_lacks_or_past_follow_up(tmp_path):
    random = np.random.default_rng(1)
    site = np.resize(["a", "b", "c"], 900)
    frames = mortality(random.exponential(5, 900), np.where(site == "a", 1, 5), site=site, x=random.normal(size=900))
    results = run(tmp_path, frames, predictors="site + x", models=ROUTES, **STUDY | {"horizons": [3, 6]})
    given = results["effects"].dropna(subset="ratio").groupby("model")["term"].apply(list)
    assert given.to_dict() == {"cox": ["site[b]", "site[c]", "x"], "direct": ["x"]}
    assert set(results["coefficients"]["horizon"].dropna()) == {3}


def test_the_penalty_meets_the_effective_sample_size():
    """The same people, with and without many more who are censored at once and so multiply every weight."""
    random = np.random.default_rng(1)
    x, time = random.normal(size=60), random.exponential(3, 60)
    found = []
    for copies in (1, 5):
        frames = mortality(np.tile(time, copies), np.where(np.arange(60 * copies) < 60, 9, 1e-6), x=np.tile(x, copies))
        found.append(
            risk_of_death(
                cohort_of(frames, 0, 3, MORTAL_GRAPH), "multinomial", 3, predictors="x", penalty=20, censoring=""
            )[:60]
        )
    np.testing.assert_allclose(*found, atol=1e-9)


def test_unequal_weights_count_as_their_effective_sample_size():
    random = np.random.default_rng(1)
    cohort = cohort_of(mortality(random.exponential(3, 80), 9, x=random.normal(size=80)), 0, 3, MORTAL_GRAPH)
    (design, x), labels, weights = cohort.design("x"), random.integers(2, size=80), random.lognormal(size=80)
    cell = fit_categorical(x, design.blocks, labels, 2, np.ones(80), weights, 6.0)
    score = (weights * (labels - cell.probabilities(x)[1])) @ x[0] * weights.sum() / (weights @ weights)
    assert score == pytest.approx(6 / 2 * cell.regression.slopes[0, 1] * x.var())  # each outcome has half the slope


def incomplete(subjects):
    random = np.random.default_rng(1)
    age, arm = random.normal(70, 8, subjects), random.integers(2, size=subjects)
    time = random.exponential(4 * np.exp(0.5 * arm - 0.06 * arm * (age - 70)))
    sex = pd.Series(random.choice(["f", "m"], subjects)).mask(random.random(subjects) < 0.2)
    return mortality(time, 9, age=np.where(random.random(subjects) < 0.25, np.nan, age), arm=arm, sex=sex)


@pytest.mark.parametrize("method", ["cox", "multinomial"])
@pytest.mark.parametrize("formula", ["arm*age*sex", "arm*ns(age, 3)", "arm + age + I(arm*age) + I(age^2)"])
def test_shifting_or_recoding_an_incomplete_predictor_changes_nothing(method, formula):
    frames, found = incomplete(600), []
    for change in ({}, {"age": lambda t: t["age"] - 70, "sex": lambda t: t["sex"].map({"f": "w", "m": "m"})}):
        cohort = cohort_of(frames | {"baseline.csv": frames["baseline.csv"].assign(**change)}, 0, 3, MORTAL_GRAPH)
        found.append(
            risk_of_death(cohort, method, 3, predictors=formula, penalty="none" if "I(" in formula else "auto")
        )
    np.testing.assert_allclose(*found, atol=1e-7)


def test_an_interaction_survives_imputation_and_a_fold_learns_its_own_means():
    cohort = cohort_of(incomplete(20_000), 0, 3, MORTAL_GRAPH)
    assert fit(cohort, "cox", predictors="arm*age").hazards[0].regression.slopes[2, 0] == pytest.approx(0.06, abs=0.009)
    age = cohort.people["age"].values
    (design,) = fit(cohort, "cox", predictors="age", weights=1.0 * ~(age < 70)).designs.values()
    assert design.imputer.mean[0] == pytest.approx(age[age >= 70].mean())


def test_predict_names_what_it_filled_in_and_refuses_a_blank_that_training_never_had(tmp_path):
    results = run(tmp_path, incomplete(300), page=True, predictors="arm*age + sex", missing="impute", **STUDY)
    people = pd.DataFrame({"id": list("abc"), "age": [70, None, None], "sex": ["f", "m", None]})
    people = people.assign(landmark=0, state="Alive", arm=1)
    assert predict(results, people).groupby("id")["imputed"].first().tolist() == ["", "age", "age, sex"]
    with pytest.raises(UserError, match=r"'arm' is blank for b\. It never was in training"):
        predict(results, people.assign(arm=[1, None, 0]))
    assert "has to be imputed: age for 2" in (results.folder / "report.html").read_text()


def test_heavy_loss_through_the_population_is_a_caution(tmp_path):
    results = run(tmp_path, incomplete(300), page=True, predictors="arm", population="age > 0", **STUDY)
    lost = results["cohort"].query("reason == 'population unknown'")["subjects"].item()
    assert f"Up to {lost / 300:.0%} of a cohort is left out for lacking" in (results.folder / "report.html").read_text()
