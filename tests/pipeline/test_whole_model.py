"""Predictions rebuilt from the CSV tables alone, as docs/whole-model.md says; and intervals from the saved model."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import landmarkflow
from landmarkflow import UserError
from tests.helpers import STATES, cli, run, tables, write_study

MODELS = {
    "direct": {"method": "multinomial"},
    "cox": {"method": "cox", "edges": {"Ill->Well": "none"}},
    "breslow": {"method": "cox", "propagation": "exponential"},
}
PEOPLE = pd.DataFrame(
    {"id": list("abc"), "landmark": 1, "state": ["Well", "Ill", "Well"], "x": [0.3, np.nan, 2.5], "z": [1, 0, 1]}
).assign(age=[61, 48, np.nan], site=["b", "a", None])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    frames, rng = tables(500), np.random.default_rng(2)
    frames["events.csv"]["time"] = np.ceil(frames["events.csv"]["time"] * 20) / 20
    given = frames["baseline.csv"].assign(
        site=rng.choice(list("abc"), 500), age=lambda t: rng.normal(60 + 5 * t["x"], 6)
    )
    frames["baseline.csv"] = given.mask(rng.random(given.shape) < 0.1 * given.columns.isin(["x", "age", "site"]))
    predictors = "ns(x, 3) + poly(age, 2) + site + z + z:site"
    return run(tmp_path_factory.mktemp("whole"), frames, predictors=predictors, missing="impute", models=MODELS)


def columns_of(person, table):
    moments = table("imputation").drop_duplicates(["term", "given"])
    mean = moments.groupby("term")["mean"].first()
    covariance = moments.pivot(index="term", columns="given", values="covariance")
    sites = {f"site[{level}]": np.nan if pd.isna(person["site"]) else person["site"] == level for level in "abc"}
    x = pd.Series({"ns(x, 3)": person["x"], "poly(age, 2)": person["age"], "z": person["z"]} | sites, dtype=float)
    known, absent = x.index[x.notna()], x.index[x.isna()]
    pull = np.linalg.solve(covariance.loc[known, known], x[known] - mean[known])
    x[absent] = mean[absent] + covariance.loc[absent, known] @ pull
    for term, rows in table("bases").groupby("term"):
        distance = x[term.rpartition("[")[0]] - rows["knot"]
        x[term] = rows["weight"] @ distance.mask(rows["truncated"] & (distance < 0), 0) ** rows["power"]
    missing = {f"missing({name})": float(pd.isna(person[name])) for name in ("x", "age", "site")}
    return dict(x) | missing | {f"z:{level}": x["z"] * x[level] for level in sites}


def linear(rows, x):
    return (rows["estimate"] * (rows["term"].map(x).astype(float) - rows["centre"])).sum()


def direct_risks(person, table, horizon):
    cell = f"origin == '{person['state']}' and horizon == {horizon}"
    x, slopes, odds = columns_of(person, table), table("coefficients").query(cell), {}
    for row in table("intercepts").query(cell).itertuples():
        odds[row.baseline] = 1
        odds[row.outcome] = np.exp(row.intercept + linear(slopes[slopes["outcome"] == row.outcome], x))
    return [odds[state] / sum(odds.values()) for state in STATES]


def cox_risks(person, table, horizon):
    x, names = columns_of(person, table), list(STATES)
    risk = {edge: np.exp(linear(rows, x)) for edge, rows in table("coefficients").groupby(["from", "to"])}
    chances = np.eye(3)[names.index(person["state"])]
    for _, jumps in table("baseline_steps").query(f"time <= {horizon} + 1e-9").groupby("step"):
        rates = np.zeros((3, 3))
        for source, to, jump in jumps[["from", "to", "jump"]].to_numpy():
            rates[names.index(source), names.index(to)] = jump * risk.get((source, to), 1)
        total = rates.sum(1)
        if jumps["propagation"].iloc[0] == "exponential":
            chances = chances @ expm(rates - np.diag(total))
        else:
            chances = chances @ (np.diag(np.exp(-total)) + rates * (-np.expm1(-total) / (total + 1e-300))[:, None])
    return chances


@pytest.mark.parametrize("model", MODELS)
def test_the_csv_tables_rebuild_a_prediction(results, model):
    def table(name):
        return pd.read_csv(results.folder / "tables" / f"{name}.csv").query(f"model == '{model}'")

    predicted = landmarkflow.predict(results, PEOPLE).query("model == @model and horizon == 3")
    for _, person in PEOPLE.iterrows():
        rebuilt = (direct_risks if model == "direct" else cox_risks)(person, table, 3)
        assert rebuilt == pytest.approx(
            predicted.loc[predicted["id"] == person["id"], "probability"].tolist(), abs=1e-8
        )


def test_a_splines_curve_covers_the_true_line(tmp_path):
    results = run(tmp_path, tables(4000), predictors="ns(x, 3) + z", models={"cox": {"method": "cox"}})
    curve = results["effect_curves"].query("to == 'Ill'")
    truth = np.exp(0.5 * (curve["value"] - curve["against"].astype(float)))
    assert len(curve) == 26
    assert ((curve["lower"] <= truth + 1e-4) & (truth <= curve["upper"] + 1e-4)).all()
    assert curve["upper"].iloc[0] < 1 < curve["lower"].iloc[-1]


def test_a_straight_basis_has_the_interval_of_its_slope(tmp_path):
    results = run(tmp_path, tables(300), predictors="poly(x, 1)", models={"cox": {"method": "cox"}})
    slope, point = results["effects"].iloc[0], results["effect_curves"].iloc[25]
    distance = point["value"] - float(point["against"])
    assert point[["lower", "upper"]].tolist() == pytest.approx((slope[["lower", "upper"]] ** distance).tolist(), 1e-4)


def test_without_replicates_there_are_no_intervals(results):
    with pytest.raises(UserError, match=r"bootstrap\.replicates"):
        landmarkflow.predict(results, PEOPLE, intervals=True)


def test_a_new_persons_interval_is_that_of_the_same_profile(tmp_path):
    models = {name: {"method": name} for name in ("multinomial", "cox", "flexible")}
    models |= {
        "reset": {"method": "cox", "clock": "reset"},
        "blend": {"method": "blend", "of": ["cox", "flexible"], "weights": "equal"},
    }
    profile = {"x": 1, "z": 0, "sojourn": 0.5}
    results = run(tmp_path, tables(500), models=models, profiles={"p": profile}, bootstrap={"replicates": 20})
    pd.DataFrame([{"id": 1, "landmark": 1, "state": "Well"} | profile]).to_csv(tmp_path / "new.csv", index=False)
    cli("predict", results.folder / "model.npz", tmp_path / "new.csv", "--output", tmp_path / "out.csv", "--intervals")
    keys = ["model", "origin", "horizon", "outcome"]
    both = pd.read_csv(tmp_path / "out.csv", dtype={"horizon": float}).merge(results["trajectories"], on=keys)
    assert len(both) == 6 * 2 * 3
    for side in ("lower", "upper"):
        np.testing.assert_allclose(both[f"{side}_x"], both[f"{side}_y"], atol=0.004)


def test_a_fit_in_memory_gives_intervals_when_asked_also_between_landmarks(tmp_path):
    study = write_study(
        tmp_path, tables(400), landmarks=[0, 2], models={"m": {"method": "flexible"}}, bootstrap={"replicates": 10}
    )
    rows = landmarkflow.fit(study).predict(PEOPLE.iloc[:1], intervals=True)
    assert ((rows["lower"] < rows["probability"]) & (rows["probability"] < rows["upper"])).all()


def test_new_people_need_not_have_the_levels_that_a_condition_names(tmp_path):
    frames = tables(200)
    frames["baseline.csv"]["site"] = np.resize(list("abc"), 200)
    study = write_study(tmp_path, frames, population="site != 'c'", predictors="(site == 'a')", models=MODELS)
    assert len(landmarkflow.fit(study).predict(PEOPLE.iloc[:1])) == 4 * 2 * 3
