"""One person is alone in an origin, and six are in another where nothing happens."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError, predict
from landmarkflow.models.saved_file import load_model
from tests.helpers import EDGES, events, run, tables

STATES = {
    "Well": ["Ill", "Graft", "Cured", "Dead"],
    "Ill": ["Well", "Dead"],
    "Graft": ["Dead"],
    "Cured": ["Dead"],
    "Dead": [],
}
LONER = {"x": 7.654321, "sojourn": 0.765432, "time to death": 1.234567}
MODELS = {
    "direct": {"method": "multinomial"},
    "cox": {"method": "cox"},
    "reset": {"method": "cox", "clock": "reset"},
    "steps": {"method": "intervals", "step": 1},
    "blend": {"method": "blend", "of": ["direct", "cox"]},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    frames = tables(300, edges=EDGES)
    others = {str(900 + i): "Well 0, Cured 0.5, Cured 9" for i in range(6)} | {
        "777": "Well 0, Graft 0.234568, Dead 2.234567"
    }
    frames["events.csv"] = pd.concat([frames["events.csv"], events(**others)])
    theirs = pd.DataFrame({"id": list(others), "x": [*np.linspace(-1, 1, 6), LONER["x"]], "z": 1})
    frames["baseline.csv"] = pd.concat([frames["baseline.csv"], theirs]).assign(hiv=["no"] * 306 + ["yes"])
    study = {
        "states": STATES,
        "predictors": "x*hiv + z + sojourn",
        "models": MODELS,
        "targets": ["occupation", "first_exit"],
    }
    return run(tmp_path_factory.mktemp("small"), frames, page=True, bootstrap={"replicates": 20}, **study)


def numbers_in(value):
    if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype == float):
        return list(np.ravel(value))
    parts = (
        value.values()
        if isinstance(value, dict)
        else value
        if isinstance(value, tuple)
        else getattr(value, "__dict__", {}).values()
    )
    return [number for part in parts for number in numbers_in(part)]


def test_none_of_their_values_is_in_the_saved_model_or_a_table(results):
    numbers = numbers_in(load_model(results.folder / "model.npz"))
    assert len(numbers) > 1000
    for name in set(results) - {"predictions"}:
        numbers += list(results[name].apply(pd.to_numeric, errors="coerce").to_numpy(float).ravel())
    assert not np.isclose(np.array(numbers)[:, None], list(LONER.values()), rtol=0, atol=1e-7).any()
    assert set(results["coefficients"].query("term == 'x:hiv[yes]'")["centre"]) == {0}


def test_their_origin_is_counted_and_predicted_but_never_summarised(results):
    mentions = {
        name for name, table in results.items() if table.filter(["origin", "from", "group"]).eq("Graft").any(axis=None)
    }
    assert mentions == {"cohort", "transitions", "support", "predictions", "outcomes", "profiles"}
    assert "hiv" not in set(results["baseline"].query("origin == 'all'")["variable"])
    assert all(
        results[name]["subjects"].min() >= 5 for name in ("baseline", "scores", "comparison", "calibration_groups")
    )
    person = pd.DataFrame([{"id": "p", "landmark": 1, "state": "Graft", "x": 0, "z": 1, "hiv": "no", "sojourn": 1}])
    with pytest.raises(UserError, match="fewer than 5"):
        predict(results, person)


def test_no_interval_has_zero_width_where_something_could_have_happened(results):
    for name in ("trajectories", "expected_time", "trajectory_differences"):
        rows = results[name].query("origin == 'Cured' and horizon > 0 and outcome == 'Dead'").dropna(subset="lower")
        assert len(rows)
        assert (rows["upper"] - rows["lower"] > 0.3 * rows["horizon"] ** (name == "expected_time")).all()
    for name in ("scores", "comparison", "calibration", "calibration_groups", "effects"):
        assert not (results[name]["lower"] >= results[name]["upper"]).any()
    impossible = results["trajectories"].query("origin == 'Cured' and outcome == 'Well'")
    assert set(impossible["upper"]) == {0}


def test_origin_all_is_everyone(results):
    rows = results["prediction_summary"].query("origin == 'all'")
    totals = rows.groupby(["model", "target", "horizon"])[["observed", "mean"]].sum()
    np.testing.assert_allclose(totals, 1)
