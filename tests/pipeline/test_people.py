"""Trajectories, updating, and predicting new people from a saved model."""

import shutil

import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError, predict, propagate_matrices
from landmarkflow.models.saved_file import FORMAT
from tests.helpers import ROOT, STATES, cli, probabilities, run, tables

MODELS = {
    "direct": {"method": "multinomial"},
    "markov": {"method": "cox"},
    "reset": {"method": "cox", "clock": "reset"},
    "steps": {"method": "intervals", "step": 0.5},
    "blend": {"method": "blend", "of": ["direct", "markov"]},
}
PROFILE = {"x": 0.5, "z": 1, "site": "b", "sojourn": 0.25}
CELL = ["model", "target", "landmark", "origin", "horizon", "outcome"]


def frames(subjects):
    found = tables(subjects)
    return found | {"baseline.csv": found["baseline.csv"].assign(site=np.resize(["a", "b"], subjects))}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = {
        "models": MODELS,
        "predictors": "ns(x, 2) + z + site",
        "landmarks": [0.5, 1],
        "horizons": [1, 2.5],
        "window": 3,
    }
    study |= {"targets": ["occupation", "first_exit"], "profiles": {"p": PROFILE}, "bootstrap": {"replicates": 10}}
    return run(tmp_path_factory.mktemp("people"), frames(400), updating={"subjects": [1, 2, 3, 4]}, **study)


def people(**changes):
    states = {"p": "Well", "q": "Ill"}
    return pd.DataFrame([{"id": who, "landmark": 1, "state": states[who]} | PROFILE | changes for who in states])


def test_predict_reproduces_a_profiles_trajectory(results):
    found = predict(results, people())
    both = found.merge(results["trajectories"].astype({"landmark": float}), on=CELL)
    assert len(both) == len(found) == 6 * 2 * 2 * 2 * 3
    np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-9)


@pytest.mark.parametrize("subjects", [300, 7000], ids=["exact", "merged"])
def test_predict_reproduces_apparent_predictions(tmp_path, subjects):
    data = frames(subjects)
    data["baseline.csv"].loc[::7, "x"] = np.nan
    results = run(tmp_path, data, missing="impute", predictors="x + site")
    apparent = probabilities(results, evaluation="apparent", id=[str(i) for i in range(60)])
    new = apparent.reset_index().drop_duplicates("id")[["id", "landmark", "origin"]].rename(columns={"origin": "state"})
    new = new.merge(data["baseline.csv"].astype({"id": str}))
    assert new["x"].isna().any()
    np.testing.assert_allclose(probabilities({"predictions": predict(results, new)}), apparent, atol=1e-9)
    assert (
        results["trajectories"]
        .query("model == 'transition' and outcome == 'Dead' and horizon == 3 and origin == 'Well'")["probability"]
        .is_monotonic_increasing
    )
    assert results["trajectories"]["profile"].unique().tolist() == ["low risk", "middle risk", "high risk"]


def test_curves_are_dense_only_where_the_method_is(results):
    table = results["trajectories"]
    horizons = table.groupby("model")["horizon"].apply(set)
    assert horizons["direct"] == horizons["blend"] == {1, 2.5}
    assert horizons["steps"] == set(np.arange(7) / 2)
    assert all(
        len(horizons[model]) > 50 and {0, 1, 2.5, 3} <= horizons[model] for model in ("markov", "reset", "reference")
    )
    start = table.query("horizon == 0 and target == 'occupation'")
    assert (start["probability"] == (start["origin"] == start["outcome"])).all()
    later = table.query("horizon >= 1")
    assert (later["lower"] < later["upper"]).all()
    assert set(table["failed"]) == {0}


def test_expected_times_fill_the_horizon_and_differences_are_paired(results):
    total = results["expected_time"].groupby(CELL[:-1])["time"].sum()
    np.testing.assert_allclose(total, total.index.get_level_values("horizon"))
    differences = (
        results["trajectory_differences"].query("model_a == 'direct' and model_b == 'markov'").set_index(CELL[1:])
    )
    curves = results["trajectories"].set_index(CELL).sort_index()
    gap = (curves.loc["direct", "probability"] - curves.loc["markov", "probability"]).dropna()
    np.testing.assert_allclose(differences["difference"].sort_index(), gap, atol=1e-12)


@pytest.mark.parametrize("model", ["markov", "steps", "flexible"])
def test_the_exported_matrices_multiply_to_the_prediction(results, model, tmp_path):
    if model == "flexible":
        study = {"landmarks": [1], "horizons": [1, 2.5], "profiles": {"p": PROFILE}, "predictors": "x + z + site"}
        results = run(tmp_path, frames(400), models={model: {"method": model}}, **study)
    cell = f"model == '{model}' and target == 'occupation' and landmark == 1 and origin == 'Ill'"
    matrices = [
        [
            *rows.pivot(index="from", columns="to", values="probability").loc[["Well", "Ill"], list(STATES)].to_numpy(),
            [0, 0, 1],
        ]
        for _, rows in results["transition_matrices"].query(cell).groupby("stop")
    ]
    expected = results["trajectories"].query(cell + " and horizon == 2.5")["probability"]
    np.testing.assert_allclose(propagate_matrices([0, 1, 0], matrices)[-1], expected, atol=1e-12)


def test_exported_hazards_are_near_the_true_ones(results):
    hazard = results["baseline_hazards"].query(
        "model == 'markov' and landmark == 1 and `from` == 'Well' and to == 'Ill'"
    )
    assert hazard["cumulative_hazard"].max() == pytest.approx(3 * 0.4 * np.exp(-0.2), rel=0.3)


def test_updating_sets_each_prediction_beside_the_earlier_forecast(results, tmp_path):
    table = results["updating"].astype({"landmark": float})
    both = table.merge(results["predictions"].query("evaluation == 'apparent'"), on=["id", *CELL])
    assert len(both) == len(table)
    np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-12)
    study = {
        "predictors": "ns(x, 2) + z + site",
        "landmarks": 0.5,
        "horizons": [1.5, 3],
        "models": {"markov": {"method": "cox"}},
    }
    longer = run(tmp_path, frames(400), **study)["predictions"].query("evaluation == 'apparent'")
    earlier = table.query("model == 'markov'").dropna(subset="earlier_probability")
    both = earlier.merge(longer.assign(time=longer["horizon"] + 0.5), on=["id", "model", "time", "outcome"])
    assert len(both) == len(earlier) > 0
    np.testing.assert_allclose(both["earlier_probability"], both["probability_y"], atol=1e-12)
    assert set(results["observed_paths"]["id"]) == set("1234")


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (people(site="c"), "'site' is 'c' for p, a level that the model never saw"),
        (people(x=None), "column 'x' .* needs a value"),
        (people().drop(columns="z"), "no column 'z'"),
        (people(x="high"), "not numbers"),
        (people(state="Dead"), "absorbing"),
        (people(landmark=2), "The fitted landmarks are 0.5, 1"),
        (people(sojourn=-1), "0 or more"),
    ],
)
def test_mistakes_in_new_people(results, new, message):
    with pytest.raises(UserError, match=message):
        predict(results, new)


def test_the_model_file_works_alone_and_marks_extrapolation(results, tmp_path):
    shutil.copy(results.folder / "model.npz", tmp_path)
    pd.concat([people(), people(id="=far", x=40).head(1)]).to_csv(tmp_path / "new.csv", index=False)
    assert (
        "outside the training range"
        in cli("predict", "model.npz", "new.csv", "--output", "out.csv", cwd=tmp_path).stdout
    )
    marks = pd.read_csv(tmp_path / "out.csv", keep_default_na=False).groupby("id")["outside_range"].apply(set)
    assert marks.to_dict() == {"p": {""}, "q": {""}, "'=far": {"x"}}
    people(site="c").to_csv(tmp_path / "new.csv", index=False)
    cli("predict", "model.npz", "new.csv", "--output", "bad.csv", cwd=tmp_path, status=2)
    assert {path.name for path in tmp_path.iterdir()} == {"model.npz", "new.csv", "out.csv"}


def test_the_model_file_holds_no_ids_or_covariate_rows(tmp_path):
    data = {name: frame.assign(id="patient" + frame["id"].astype(str)) for name, frame in frames(300).items()}
    content = (run(tmp_path, data).folder / "model.npz").read_bytes()
    assert not any("patient".encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))
    assert sum(value.tobytes() in content for value in data["baseline.csv"]["x"].to_numpy()) <= 2  # the range


def test_a_newer_or_damaged_model_is_refused(tmp_path):
    np.savez(tmp_path / "model.npz", format=99)
    with pytest.raises(UserError, match="Upgrade"):
        predict(tmp_path, people())
    (tmp_path / "model.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(UserError, match="damaged"):
        predict(tmp_path, people())


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_model_saved_in_any_format_still_predicts_the_same(version):
    folder = ROOT / "tests" / "frozen" / f"format{version}"
    found, expected = (
        predict(folder / "model.npz", folder / "people.csv", intervals=version > 1),
        pd.read_csv(folder / "predictions.csv"),
    )
    assert found[CELL].astype(str).equals(expected.astype({"landmark": float, "horizon": float})[CELL].astype(str))
    figures = expected.filter(["probability", "lower", "upper"])
    np.testing.assert_allclose(found[figures.columns], figures, atol=1e-9)
