"""Everyone entered four times, under one cluster, tells no more than everyone entered once."""

import numpy as np
import pandas as pd
import pytest

import landmarkflow
from landmarkflow import UserError
from landmarkflow.models.clusters import standard_errors
from tests.helpers import run, tables, write_study
from tests.visit_cohorts import ILLNESS, Truth

NOISE = [f"n{i}" for i in range(8)]


def fourfold(table):
    return pd.concat([table.assign(family=table["id"], id=table["id"] * 4 + copy) for copy in range(4)])


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    frames = tables(400)
    frames["baseline.csv"][NOISE] = np.random.default_rng(1).normal(size=(400, len(NOISE)))
    models = {name: {"method": name} for name in ("multinomial", "cox", "flexible")}
    study = {"predictors": NOISE, "models": models, "bootstrap": {"replicates": 20}, "contrasts": {"c": {"n0": [0, 1]}}}
    study["profiles"] = {"p": dict.fromkeys(NOISE, 0.5)}
    copies = {name: fourfold(table) for name, table in frames.items()}
    return run(tmp_path_factory.mktemp("one"), frames, **study), run(
        tmp_path_factory.mktemp("four"), copies, cluster="family", **study
    )


def test_noise_predicts_nothing(both):
    scores = both[1]["scores"].query("evaluation == 'held_out' and origin == 'all' and outcome == 'all'")
    assert scores.query("metric == 'auc'")["estimate"].mean() == pytest.approx(0.5, abs=0.04)
    skill = scores.query("metric == 'scaled_brier' and model != 'reference'")
    assert ((skill["lower"] < 0) & (skill["upper"] > 0)).all()
    outcomes = both[1]["outcomes"]
    assert (outcomes.groupby(outcomes["id"].astype(int) // 4)["fold"].nunique() == 1).all()


def test_slopes_are_shrunk_as_for_one_copy(both):
    one, four = (results["coefficients"].groupby("model")["estimate"].std() for results in both)
    np.testing.assert_allclose(four, one, rtol=0.15)


@pytest.mark.parametrize(
    "table",
    [
        "scores",
        "effects",
        "calibration",
        "calibration_groups",
        "trajectories",
        "contrasts",
        "verdicts",
        "flexible_curves",
    ],
)
def test_intervals_are_as_wide_as_for_one_copy(both, table):
    def widths(rows):
        rows = rows.query("metric == 'observed_expected'") if table == "calibration" else rows
        if table == "flexible_curves":  # more people give a wider range of values
            rows = rows[rows["value"].abs() < 1.5]
        if table == "calibration_groups":  # their number goes by the people
            rows = rows.assign(upper=rows["lower"] + (rows["upper"] - rows["lower"]) * np.sqrt(rows["subjects"]))
        return (
            (rows["upper"] - rows["lower"])
            .groupby(rows.get("model", rows.get("evaluation", rows.get("view"))))
            .median()
        )

    one, four = (widths(results[table]) for results in both)
    slack = 0.4 if table == "verdicts" else 0.15  # other folds give other differences
    np.testing.assert_allclose(four / (2 if table == "calibration_groups" else 1), one, rtol=slack)


def test_a_panel_models_errors_allow_for_clusters(tmp_path):
    truth = Truth(ILLNESS, 0.3)
    visits, widths = truth.cohort(500)[0], []
    for name, table, extra in (("one", visits, {}), ("four", fourfold(visits), {"cluster": "family"})):
        study = truth.study("v.csv", models={"panel": {"method": "panel"}}, **extra)
        effects = run(tmp_path / name, {"v.csv": table}, **study)["effects"]
        widths.append(np.log(effects["upper"] / effects["lower"]))
    np.testing.assert_allclose(*widths, rtol=0.2)


def test_few_clusters_get_students_interval():
    values = np.array([1.0, 4, 2, 9])
    influence = np.repeat(values - values.mean(), 3) / 12
    assert standard_errors(influence[None], np.repeat(range(4), 3))[0] * 1.959964 == pytest.approx(
        3.182446 * values.std(ddof=1) / 2
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cluster": "nothing"}, "names no column"),
        ({"cluster": "z"}, "at least 3"),
        ({"cluster": "family", "validation": {"by": "z"}}, "must stay together"),
    ],
)
def test_clusters_that_cannot_be_used_are_refused(tmp_path, changes, message):
    frames = tables(60)
    frames["baseline.csv"]["family"] = np.arange(60) // 6
    with pytest.raises(UserError, match=message):
        landmarkflow.fit(write_study(tmp_path, frames, **changes))
