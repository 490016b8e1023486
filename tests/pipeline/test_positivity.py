"""A site closes before the horizon, so none of its survivors is seen there."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import predict
from tests.helpers import MORTAL, mortality, run

RANDOM = np.random.default_rng(1)
X, SITE = RANDOM.normal(size=3000), np.resize(["closed", "north", "south"], 3000)
TIME = RANDOM.exponential(6 * np.exp(-0.6 * X))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    end = np.where(SITE == "closed", 2, 2.5 + RANDOM.exponential(6, 3000))
    study = {"states": MORTAL, "landmarks": 0, "horizons": [1, 4], "predictors": "x + site"}
    study["profiles"] = {site: {"x": 0, "site": site} for site in ("closed", "north")}
    return run(tmp_path_factory.mktemp("closed"), mortality(TIME, end, x=X, site=SITE), page=True, **study)


def test_every_model_answers_rightly_for_everyone_and_the_pair_is_aligned(results):
    rows = results["predictions"].query("evaluation == 'apparent' and horizon == 4 and outcome == 'Dead'")
    who = rows["id"].astype(int)
    error = (rows["probability"] - (1 - np.exp(-4 / 6 * np.exp(0.6 * X[who])))).groupby([rows["model"], SITE[who]])
    assert error.size().tolist() == [1000] * 15
    assert error.mean().abs().max() < 0.04
    assert set(results["alignment"]["status"]) == {"aligned"}


def test_the_blend_leaves_them_to_the_transition_route(results):
    person = pd.DataFrame([{"id": "p", "landmark": 0, "state": "Alive", "x": 0, "site": "closed"}])
    for rows, keys in (
        (results["predictions"], ["evaluation", "id"]),
        (results["trajectories"].query("horizon in (1, 4)"), ["profile"]),
        (predict(results, person), ["id"]),
    ):
        wide = rows.pivot_table("probability", ["extrapolated", "horizon", "outcome", *keys], "model")
        same = (wide["blend"] == (wide["transition"] + wide["flexible"]) / 2).groupby("extrapolated").mean()
        assert same.to_dict() == {False: 0, True: 1}


def test_the_whole_site_is_left_out_of_the_scores_and_named(results):
    left_out = results["left_out"].query("variable == 'site'")
    assert left_out[["horizon", "group", "left_out"]].to_numpy().tolist() == [
        [4, "closed", 1000],
        [4, "north", 0],
        [4, "south", 0],
    ]
    assert results["scores"].query("horizon == 4")["subjects"].max() < 2000
    assert results["support"].query("horizon == 4 and model != 'reference'")["reason"].str.contains("1,000").all()
    assert set(results["support"].query("model == 'reference'")["status"]) == {"ok"}
    assert set(results["balance"]["status"]) == {"ok"}
    assert "where site is closed (100% of them)" in (results.folder / "report.html").read_text()


def test_predictions_for_such_people_are_flagged_wherever_they_appear(results):
    rows = results["predictions"]
    assert rows["extrapolated"].equals((rows["horizon"] == 4) & (SITE[rows["id"].astype(int)] == "closed"))
    curves = results["trajectories"]
    assert curves["extrapolated"].equals((curves["horizon"] > 2) & (curves["profile"] == "closed"))
    people = pd.DataFrame({"id": ["closed", "north"], "site": ["closed", "north"]})
    new = predict(results, people.assign(landmark=0, state="Alive", x=0))
    assert new["extrapolated"].equals((new["horizon"] == 4) & (new["id"] == "closed"))
