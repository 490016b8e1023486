"""Alignment, verdicts, and validation on other people or of other people's predictions."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError, predict
from landmarkflow.evaluation.outcomes import observe
from landmarkflow.evaluation.predictions import Predictions
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.study.targets.occupation import OCCUPATION
from scripts.error_rates import EQUAL_PAIRS, ROUTES, scenario, winner
from tests.helpers import censoring_of, cohort_of, fit, folds_of, probabilities, run, tables

FRAMES = tables(1500)
COX = {"method": "cox"}


def misaligned(results, a, b):
    rows = results["alignment"].query("model_a == @a and model_b == @b")
    assert len(rows) == 7
    return dict(rows.query("status != 'aligned'")[["dimension", "status"]].to_numpy())


def headline(results, a, b):
    (row,) = (
        results["comparison"]
        .query("model_a == @a and model_b == @b and horizon.isna() and evaluation == 'held_out'")
        .to_dict("records")
    )
    return row


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    models = {
        "direct": {"method": "multinomial"},
        "cox": COX,
        "recent": {"method": "multinomial", "population": "sojourn < 0.5"},
        "reset": {"method": "cox", "clock": "reset"},
        "blind": {"method": "cox", "predictors": "z"},
    }
    return run(tmp_path_factory.mktemp("compared"), FRAMES, models=models, validation={"repeats": 2}, page=True)


def test_alignment_fails_on_real_mistakes_only(results):
    assert misaligned(results, "direct", "cox") == misaligned(results, "cox", "reference") == {}
    assert misaligned(results, "cox", "recent") == {"population": "not_comparable"}
    assert misaligned(results, "direct", "reset") == {"information": "differs", "censoring": "differs"}
    refused = results["comparison"].query("model_a == 'cox' and model_b == 'recent'")
    assert refused["difference"].isna().all()
    assert set(refused["verdict"]) == {"not_comparable"}
    assert "Give both the same <code>population</code>" in (results.folder / "report.html").read_text()


def test_the_headline_is_the_mean_paired_difference_over_horizons(results):
    row = headline(results, "cox", "blind")
    assert (row["verdict"], row["alignment"]) == ("cox is better", "differs")
    assert row["lower"] < row["difference"] < row["upper"] < 0 < row["p_value"] == row["p_holm"]  # of one landmark
    brier = results["scores"].query("evaluation == 'held_out' and metric == 'brier' and origin == 'all'")
    means = brier.query("outcome == 'all'").groupby("model")["estimate"].mean()
    assert row["difference"] == pytest.approx(means["cox"] - means["blind"])
    np.testing.assert_allclose(brier.query("outcome != 'all'").groupby("model")["estimate"].sum() / 2, means)


@pytest.mark.parametrize(("refitted", "factor"), [(0.0, 1), (0.05, 1.03), (0.1, 1.12), (0.5, 1)])
def test_a_held_out_difference_is_widened_by_the_noise_of_refitting(refitted, factor):
    """The held-out gap between the models is the apparent one, give or take the share `refitted`."""
    cohort = cohort_of(tables(300), 0)
    outcomes = observe(cohort, censoring_of(cohort, ""), OCCUPATION, [3.0])
    gap = np.array([0.1, -0.1, 0])[None, None, :, None] * np.ones(300)

    def predictions(apparent, held_out):
        values = {"apparent": {0: 1 / 3 + apparent * gap}, "held_out": {0: 1 / 3 + held_out * gap}}
        return Predictions(fit(cohort, "cox").estimand(OCCUPATION, [3.0]), values, {})

    def error(models):
        folds = folds_of(cohort, 1)
        ((_, headline),) = score_landmark(cohort, models, outcomes, folds, {("a", "b"): "aligned"})[2].values()
        return np.linalg.norm(headline.influence)

    plain, widened = (error({"a": predictions(1 - share, 1), "b": predictions(0, 0)}) for share in (0, refitted))
    assert widened / plain == pytest.approx(factor)


@pytest.mark.slow
def test_equally_good_models_seldom_get_a_winner():
    pair = EQUAL_PAIRS["direct, one real predictor each"]
    wins = [bool(winner(seed, *pair, scenario(400), [1])) for seed in range(60)]
    assert sum(wins) <= 6  # at a true 5%, more has a chance of 3%


def test_the_better_route_is_usually_named_in_600_people():
    winners = [winner(seed, *ROUTES, scenario()) for seed in range(16)]
    assert winners.count("second") >= 8  # at a true 70%, fewer has a chance of 3%
    assert "first" not in winners


def test_the_verdict_pools_the_landmarks_and_says_what_was_scored(tmp_path):
    results = run(tmp_path, tables(500), landmarks=[1, 6])
    (row,) = results["verdicts"].query("family == 'primary'").to_dict("records")
    assert (row["model_a"], row["model_b"], row["scored"]) == ("direct", "transition", "1 + 1, 3; 6 + 1")
    cells = (
        results["comparison"]
        .query(
            "evaluation == 'held_out' and model_b == 'transition' and metric == 'brier' and origin == 'all' "
            "and outcome == 'all' and horizon.notna()"
        )
        .groupby("landmark")
    )
    assert row["difference"] == pytest.approx(np.average(cells["difference"].mean(), weights=cells["subjects"].sum()))
    means = results["verdicts"].query("model_b == 'reference'").set_index("model_a")["difference"]
    assert results["recommendations"]["model"].item() == means.idxmin()


def test_the_reference_has_no_skill(results):
    own = results["scores"].query("model == 'reference'").groupby("metric")["estimate"]
    np.testing.assert_allclose(own.agg(["min", "max"]).loc[["auc", "scaled_brier"]], [[0.5, 0.5], [0, 0]], atol=1e-12)


def test_agreement_is_that_of_the_published_predictions(results):
    cell = "origin == 'Well' and horizon == 3 and model_a == 'cox' and model_b == 'blind'"
    a, b = (
        probabilities(results, model=m, evaluation="apparent", origin="Well", horizon=3).droplevel("model")
        for m in ("cox", "blind")
    )
    sizes = results["agreement"].query(cell).set_index("outcome")["mean_absolute"]
    assert sizes.drop("all").to_dict() == pytest.approx((a - b).abs().groupby("outcome").mean().to_dict())
    assert results["agreement_groups"].query(cell).sort_values("mean_distance").iloc[-1]["variable"] == "x"


def test_an_external_cohort_is_predicted_by_the_whole_fit_and_scored_on_its_own_outcomes(tmp_path):
    other = {f"other_{name}": frame for name, frame in tables(800, seed=2, dropout={}).items()}
    external = {
        "histories": {"path": "other_events.csv", "layout": "events"},
        "covariates": {"path": "other_baseline.csv"},
    }
    results = run(tmp_path, FRAMES | other, validation={"external": external})
    found = probabilities(results, evaluation="external")
    people = found.reset_index().drop_duplicates("id")[["id", "landmark", "origin"]].rename(columns={"origin": "state"})
    expected = predict(results, people.merge(other["other_baseline.csv"].astype({"id": str})))
    np.testing.assert_allclose(found, probabilities({"predictions": expected}), atol=1e-12)
    died = other["other_events.csv"].query("state == 'Dead' and time <= 4")["id"].astype(str)
    dead = found.reset_index().query("model == 'blend' and outcome == 'Dead' and horizon == 3")
    cell = (
        "evaluation == 'external' and model == 'blend' and origin == 'all' and horizon == 3 and outcome == 'Dead' "
        "and metric == 'brier'"
    )
    assert results["scores"].query(cell)["estimate"].item() == pytest.approx(
        ((dead["id"].isin(died) - dead["probability"]) ** 2).mean()
    )


def test_temporal_validation_predicts_each_period_from_the_earlier_ones(tmp_path):
    baseline = FRAMES["baseline.csv"].assign(year=lambda t: 2000 + t["id"] % 3)
    forward = run(
        tmp_path, FRAMES | {"baseline.csv": baseline}, models={"m": COX}, validation={"by": "year", "forward": True}
    )
    held_out = probabilities(forward, model="m", evaluation="held_out")
    assert set(held_out.index.get_level_values("id").astype(int) % 3) == {1, 2}
    first = run(tmp_path, results="first", models={"m": COX}, population="year == 2000")
    rows = held_out.reset_index().query("id.astype('int') % 3 == 1")
    people = rows.drop_duplicates("id")[["id", "landmark", "origin"]].rename(columns={"origin": "state"})
    expected = predict(first, people.merge(FRAMES["baseline.csv"].astype({"id": str})))
    np.testing.assert_allclose(rows["probability"], probabilities({"predictions": expected}, model="m"), atol=1e-9)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    own = run(folder, FRAMES, models={"cox": COX})["predictions"].query("model == 'cox' and evaluation == 'held_out'")

    def imported(change=lambda rows: rows, target="occupation"):
        model = {"method": "imported", "path": "theirs.csv", "estimand": {"target": target, "predictors": "x + z"}}
        return run(folder, {"theirs.csv": change(own.drop(columns="target"))}, models={"cox": COX, "theirs": model})

    return imported


def test_rounded_imports_are_scored_as_given(imported):
    results = imported(lambda rows: rows.round(2))
    assert misaligned(results, "cox", "theirs") == {}
    assert abs(headline(results, "cox", "theirs")["difference"]) < 5e-4
    assert np.abs(probabilities(results, model="theirs").unstack("outcome").sum(axis=1) - 1).max() == pytest.approx(
        0.01
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: rows.assign(probability=np.resize([0.58, 0.31, 0.19], len(rows))),
            "sum to 1.08.*separate binary models.*Nothing is rescaled",
        ),
        (lambda rows: rows.assign(probability=rows["probability"] * 1.001), "further from 1 than rounding explains"),
        (lambda rows: rows.query("outcome != 'Dead'"), "an omitted state"),
        (lambda rows: pd.concat([rows, rows.head(1)]), "given twice"),
        (lambda rows: rows.assign(origin="Well"), "not the state that they were in"),
    ],
)
def test_bad_imports_are_refused(imported, change, message):
    with pytest.raises(UserError, match=message):
        imported(change)


@pytest.mark.parametrize(
    ("dimension", "change"),
    [
        (
            "event",
            lambda rows: rows.assign(outcome=rows["outcome"].where(rows["outcome"] != rows["origin"], "no_exit")),
        ),
        ("landmark", lambda rows: rows.assign(landmark=2)),
        ("horizon", lambda rows: rows.assign(horizon=rows["horizon"] + 1)),
        ("population", lambda rows: rows.query("origin == 'Well'")),
        ("states", lambda rows: rows.replace({"outcome": {"Ill": "Relapsed"}})),
    ],
)
def test_imports_of_another_question_get_no_verdict(imported, dimension, change):
    results = imported(change, "first_exit" if dimension == "event" else "occupation")
    assert misaligned(results, "cox", "theirs")[dimension] == "not_comparable"
    assert headline(results, "cox", "theirs")["verdict"] == "not_comparable"
