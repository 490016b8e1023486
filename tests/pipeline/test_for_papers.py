"""Decision curves, contrasts, combined outcomes, subgroups, recalibration, the outcomes table and sample sizes."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError
from landmarkflow.evaluation.calibration import recalibrate
from landmarkflow.evaluation.cells import Binary
from landmarkflow.evaluation.sample_size import criteria
from landmarkflow.evaluation.subgroups import random_effects
from landmarkflow.models.equations import Size
from tests.helpers import CLASSIC, MORTAL, example, mortality, probabilities, run, tables

CELL = ["target", "landmark", "origin", "id", "horizon"]
COX = {"cox": {"method": "cox"}}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    frames = tables(900, dropout={"rate": 1e-9})
    frames["baseline.csv"]["site"] = np.resize(["north", "south", "east", "west"], 900)
    frames |= {f"other-{name}": table for name, table in tables(400, seed=2).items()}
    external = {
        "histories": {"path": "other-events.csv", "layout": "events"},
        "covariates": {"path": "other-baseline.csv"},
    }
    return run(
        tmp_path_factory.mktemp("papers"),
        frames,
        page=True,
        models=CLASSIC | {"flexible": {"method": "flexible"}},
        targets=["occupation", {"in": ["Ill", "Dead"]}, {"reached": ["Ill", "Dead"]}, "first_exit"],
        validation={"by": "site", "subgroups": "z", "external": external},
    )


@pytest.fixture(scope="module")
def joined(results):
    rows = results["predictions"].query("evaluation == 'held_out' and model == 'transition' and horizon == 3")
    rows = rows.merge(results["outcomes"], on=CELL, suffixes=("", "_seen"))
    return rows.assign(event=rows["outcome"] == rows["outcome_seen"]).query(
        "target == 'occupation' and outcome == 'Dead'"
    )


def test_without_censoring_net_benefit_is_a_plain_count(results, joined):
    curve = results["net_benefit"].query(
        "model == 'transition' and evaluation == 'held_out' and target == 'occupation'"
    )
    row = curve.query("origin == 'all' and horizon == 3 and outcome == 'Dead' and threshold == 0.3").iloc[0]
    treated, event = joined["probability"] >= 0.3, joined["event"]
    expected = {
        "net_benefit": (treated & event).mean() - (treated & ~event).mean() * 3 / 7,
        "treat_all": event.mean() - (~event).mean() * 3 / 7,
        "sensitivity": treated[event].mean(),
        "specificity": 1 - treated[~event].mean(),
        "ppv": event[treated].mean(),
        "npv": 1 - event[~treated].mean(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-12)


def test_with_censoring_net_benefit_is_that_of_the_uncensored(tmp_path):
    rng = np.random.default_rng(3)
    x = rng.normal(size=20_000)
    time, end = rng.exponential(5 * np.exp(-0.8 * x)), rng.exponential(4 * np.exp(-0.5 * x))
    results = run(
        tmp_path, mortality(time, end, x=x), states=MORTAL, landmarks=0, horizons=2, predictors="x", models=COX
    )
    risk = probabilities(results, model="cox", evaluation="held_out", outcome="Dead")
    died = time[risk.index.get_level_values("id").astype(int)] <= 2
    for row in (
        results["net_benefit"]
        .query("model == 'cox' and origin == 'all' and outcome == 'Dead' and threshold <= 0.5")
        .itertuples()
    ):
        worth = np.where(died, 1, -row.threshold / (1 - row.threshold))
        assert row.net_benefit == pytest.approx(np.mean(worth * (risk >= row.threshold)), abs=0.01)


def test_combined_outcomes_are_sums_of_states_or_of_first_exits(results):
    def risks(target, outcome):
        rows = probabilities(
            results, model=["transition", "flexible", "reference"], origin="Well", target=target, outcome=outcome
        )
        return rows.to_numpy()

    np.testing.assert_allclose(risks("in Ill, Dead", "inside"), 1 - risks("occupation", "Well"), atol=1e-10)
    np.testing.assert_allclose(risks("reached Ill, Dead", "reached"), 1 - risks("first_exit", "no_exit"), atol=1e-10)
    seen = results["outcomes"].query("origin == 'Well'").groupby("target")["outcome"].value_counts()
    assert seen["reached Ill, Dead", "not_reached"] == seen["first_exit", "no_exit"] < seen["in Ill, Dead", "outside"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": {"in": ["Il"]}}, "'Il' is not a declared state"),
        ({"targets": {"in": ["Well", "Ill", "Dead"]}}, "every state"),
        ({"contrasts": {"c": {"y": [0, 1]}}}, "no model has the predictor 'y'"),
        ({"contrasts": {"c": {"z": [0]}}}, "two values"),
        ({"contrasts": {"c": {"z": ["a", "b"]}}}, "contrasts.c: 'a' is not a possible value"),
        ({"validation": {"subgroups": "sex"}}, "validation.subgroups: no table has a column 'sex'"),
        ({"missing": {"multiple": 1}}, "from 2 to"),
        ({"missing": "multiple"}, "multiple: 20"),
    ],
)
def test_mistakes_are_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, tables(40), **changes)


def test_a_subgroups_scores_are_its_own_peoples(results, joined):
    cell = "model == 'transition' and target == 'occupation' and origin == 'all' and horizon == 3 and outcome == 'Dead'"
    cell += " and level == 'south' and evaluation == 'held_out'"
    south = joined[joined["id"].astype(int) % 4 == 2]
    score = results["subgroup_scores"].query(f"{cell} and metric == 'brier'")["estimate"].item()
    ratio = results["subgroup_calibration"].query(f"{cell} and metric == 'observed_expected'")["estimate"].item()
    assert score == pytest.approx(np.mean((south["probability"] - south["event"]) ** 2))
    assert ratio == pytest.approx(south["event"].sum() / south["probability"].sum())
    assert set(results["subgroup_scores"].query("evaluation == 'external'")["level"]) == {"0", "1"}
    spread = results["heterogeneity"].query("model == 'transition' and origin == 'all' and metric == 'auc'")
    assert (spread["sites"] == 4).all()
    assert ((spread["new_site_lower"] < spread["lower"]) & (spread["lowest"] < spread["estimate"])).all()


def test_random_effects_by_hand():
    """Q = 8 on 2 degrees with weights 1, so tau^2 = 6/2; the weights are then 1/4."""
    assert random_effects(np.array([0.0, 2, 4]), np.ones(3)) == pytest.approx((2, np.sqrt(4 / 3), np.sqrt(3)))


def test_recalibration_undoes_a_known_distortion(results):
    rng = np.random.default_rng(1)
    logit = rng.normal(-1, 1.5, 100_000)
    for slope, update in ((1, "intercept only"), (0.6, "intercept and slope")):
        event = rng.random(len(logit)) < 1 / (1 + np.exp(-0.4 - slope * logit))
        rows = pd.DataFrame(recalibrate(Binary(1 / (1 + np.exp(-logit)), event, np.ones(len(logit))), True))
        assert rows[rows["update"] == update]["estimate"].tolist() == pytest.approx(
            [0.4, 0.6][: 1 + (slope < 1)], abs=0.025
        )
    assert set(results["recalibration"]["evaluation"]) == {"external"}


def test_predictions_made_on_our_folds_and_weights_come_back_as_imported(tmp_path):
    frames = tables(400)
    outcomes = run(tmp_path, frames, models=COX)["outcomes"]
    assert (outcomes["outcome"].isna() == (outcomes["weight"] == 0)).all()
    rows = []
    for (_, _, fold), people in outcomes.groupby(["origin", "horizon", "fold"]):
        others = outcomes.merge(people[["origin", "horizon"]].head(1))
        shares = others[others["fold"] != fold].groupby("outcome")["weight"].sum()
        rows.append(people[CELL].merge((shares / shares.sum()).rename("probability").reset_index(), how="cross"))
    mine = {"method": "imported", "path": "mine.csv", "estimand": {"target": "occupation", "predictors": "none"}}
    scores = run(tmp_path, {"mine.csv": pd.concat(rows)}, models=COX | {"mine": mine})["scores"]
    scaled = scores.query("model == 'mine' and metric == 'scaled_brier' and origin == 'all'")["estimate"]
    assert scaled.abs().max() < 0.003  # it is all but the reference


def test_sample_sizes_are_those_published():
    """Riley and others (2020): 5% with pre-eclampsia, 30 parameters and R2 = 0.05 need 5,249."""
    size = Size({}, 30, 1000, np.array([950, 50]))
    assert criteria(size, 0.05 / (1 - (0.05**0.05 * 0.95**0.95) ** 2))[::2] == [5249, 73]


def test_sample_sizes_stand_beside_what_each_regression_has(results):
    sizes = results["sample_size"].query("model == 'transition'")
    assert sizes["events"].tolist() == results["transitions"].dropna()["transitions"].tolist()
    assert (sizes["needed"] >= sizes["needed_if_strong"]).all()
    assert set(results["sample_size"]["model"]) == {"direct", "transition", "flexible"}


def test_the_colon_trials_contrast_is_riskregressions_however_much_the_model_is_shrunk(tmp_path):
    study = example("colon") | {"landmarks": 365, "horizons": 730, "targets": {"in": ["Recurrence", "Death"]}}
    study |= {
        "predictors": "rx + age + sex + node4 + obstruct + extent",
        "contrasts": {"arm": {"rx": ["Obs", "Lev+5FU"]}},
    }
    study |= {"models": {"direct": {"method": "multinomial", "penalty": 1000}} | COX, "bootstrap": {"replicates": 100}}
    rows = run(tmp_path, **study, window=2900)["contrasts"].query("origin == 'Free' and outcome == 'inside'")
    direct, cox = rows[["difference", "lower", "upper"]].to_numpy()
    np.testing.assert_allclose(cox, [-0.1, -0.165, -0.035], atol=0.01)  # theirs is a Cox model of all follow-up too
    assert direct[0] == pytest.approx(-0.1, abs=0.02)


def test_a_weak_effects_contrast_is_not_shrunk_by_any_model_and_a_certain_side_still_has_an_interval(tmp_path):
    rng = np.random.default_rng(4)
    arm, noise = np.arange(400) % 2, {f"n{i}": rng.normal(size=400) for i in range(6)}
    time = rng.exponential(np.exp(0.2 * arm)).clip(max=np.where(arm, 9, 3.9))
    study = {"states": MORTAL, "landmarks": 0, "horizons": [1, 4], "predictors": ["arm", *noise]}
    study |= {"contrasts": {"arm": {"arm": [0, 1]}}, "bootstrap": {"replicates": 20}}
    results = run(tmp_path, mortality(time, 5, arm=arm, **noise), **study)
    rows = results["contrasts"].query("origin == 'Alive' and outcome == 'Dead'").set_index(["horizon", "model"])
    assert np.ptp(rows.loc[1, "difference"]) < 0.3 * abs(rows.loc[(1, "direct"), "difference"])
    assert (rows.loc[4, "upper"] - rows.loc[4, "lower"] > 0.02).all()
