import numpy as np
import pandas as pd
import pytest

from landmarkflow.simulation.cohorts import SIMULATED_DATA
from tests.helpers import probabilities, published, run, tables

MODELS = {
    "direct": {"method": "multinomial"},
    "transition": {"method": "cox"},
    "steps": {"method": "intervals", "step": 1},
    "reset": {"method": "cox", "clock": "reset"},
    "blend": {"method": "blend", "of": ["direct", "transition"]},
}
STUDY = {
    "data": SIMULATED_DATA | {"covariates": [{"path": "baseline.csv"}, {"path": "labs.csv", "time": "day"}]},
    "predictors": "x + z + lab",
    "missing": "impute",
    "models": MODELS,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    random = np.random.default_rng(1)
    labs = pd.DataFrame(
        {"id": np.arange(1, 301).repeat(3), "day": random.uniform(0, 2, 900), "lab": random.normal(size=900)}
    )
    frames = tables(300) | {"labs.csv": labs}
    return frames, run(tmp_path_factory.mktemp("original"), frames, **STUDY)


def test_neither_row_order_nor_later_measurements_change_any_table(original, tmp_path):
    frames, results = original
    labs = frames["labs.csv"].assign(lab=lambda t: t["lab"].where(t["day"] <= 1, 1e3))
    shuffled = {name: frame.sample(frac=1, random_state=1) for name, frame in (frames | {"labs.csv": labs}).items()}
    assert published(run(tmp_path, shuffled, **STUDY)) == published(results)


def test_a_subjects_own_outcome_does_not_reach_their_held_out_prediction(original, tmp_path):
    frames, results = original
    events = frames["events.csv"]
    who = events.query("time == 8")["id"].iloc[0]
    death = pd.DataFrame({"id": [who], "time": 1.001, "state": "Dead"})
    changed = run(
        tmp_path, frames | {"events.csv": pd.concat([events.query("id != @who or time <= 1"), death])}, **STUDY
    )
    change = (probabilities(changed, id=str(who)) - probabilities(results, id=str(who))).abs()
    change = change.groupby(["evaluation", "model"]).max()
    assert len(change) == 12
    assert change["held_out"].max() < 1e-14
    assert change["apparent"].min() > 1e-4
