"""Whole studies of states seen at visits."""

import numpy as np
import pandas as pd
import pytest

import landmarkflow
from landmarkflow import UserError
from tests.helpers import run
from tests.visit_cohorts import ILLNESS, RECOVERY, Truth, regular, sooner_when_ill, yearly

TRUTH = Truth(RECOVERY, [0.5, 0.2, 0.3, -0.4])
MODELS = {"direct": {"method": "multinomial"}, "panel": {"method": "panel"}, "dated": {"method": "cox"}}


def run_visits(folder, visits, truth=TRUTH, histories=None, **changes):
    return run(folder, {"v.csv": visits}, page=True, **truth.study("v.csv", histories, **changes))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_visits(
        tmp_path_factory.mktemp("visits"),
        TRUTH.cohort(4000, schedule=regular)[0],
        landmarks=[0, 1.5],
        horizons=[0.5, 2],
        targets=["occupation", "first_exit"],
        models=MODELS,
        bootstrap={"replicates": 20},
        updating={"subjects": [1]},
    )


def test_a_model_that_dates_changes_at_visits_is_not_compared(results):
    rows = results["alignment"].query("target == 'occupation' and status == 'not_comparable'")
    assert set(rows["model_b"][rows["model_a"] != "dated"]) == {"dated"}
    assert rows["detail"].str.contains("dated at visits").all()
    assert set(results["scores"]["model"]) == {"direct", "panel", "reference"}
    assert "dated" not in set(results["recommendations"]["model"])


def test_only_what_visits_show_is_scored(results):
    scored = results["scores"][["target", "landmark", "horizon"]].drop_duplicates().to_numpy().tolist()
    assert scored == [["occupation", 0, 2], ["occupation", 1.5, 0.5]]
    assert len(results["predictions"].query("model == 'panel' and target == 'first_exit'"))
    page = (results.folder / "report.html").read_text()
    assert "first_exit from Well and Ill cannot be scored" in page
    assert "entry to Dead was dated exactly" in page
    assert all(f'id="{name}"' in page for name in ("prevalence", "sojourn_times", "staleness"))


def test_rates_stays_and_prevalences_are_the_true_ones(results):
    rates = results["intensities"].set_index(["from", "to"]).loc[list(RECOVERY)]
    assert ((rates["lower"] < list(RECOVERY.values())) & (rates["upper"] > list(RECOVERY.values()))).all()
    assert results["sojourn_times"]["mean"].tolist() == pytest.approx([1 / 0.18, 1 / 0.55], rel=0.08)
    seen = results["prevalence"].query("landmark == 0").dropna()
    assert {1, 2} <= set(seen["horizon"])
    assert 0.5 not in set(seen["horizon"])
    assert (seen["expected"] - seen["observed"]).abs().max() < 0.03
    stale = results["baseline"].query("variable == 'since_visit' and landmark == 1.5")
    assert stale["median"].tolist() == pytest.approx([0.5] * 3, abs=0.02)


def test_the_panel_models_curves_have_intervals(results):
    rows = results["trajectories"].query("model == 'panel' and horizon == 2 and origin == 'Well' and landmark == 0")
    assert (rows["upper"] - rows["lower"]).between(0.005, 0.1).all()


def test_scores_are_those_of_the_true_states_when_the_ill_come_back_sooner(tmp_path):
    visits, state_at = TRUTH.cohort(12_000, schedule=sooner_when_ill)
    results = run_visits(tmp_path, visits, horizons=[2.5], models={"panel": MODELS["panel"]})
    rows = results["predictions"].query("model == 'panel' and evaluation == 'apparent' and outcome == 'Ill'")
    true_score = np.mean((rows["probability"] - (state_at(2.5)[rows["id"].astype(int)] == 1)) ** 2)
    scores = results["scores"].query("model == 'panel' and metric == 'brier' and outcome == 'Ill'")
    assert scores["estimate"].to_numpy() == pytest.approx(true_score, abs=0.01)


def test_an_edge_that_the_visits_cannot_identify_is_named(tmp_path):
    visits, _ = Truth(ILLNESS).cohort(300, schedule=yearly)
    states = {"Well": ["Ill", "Dead"], "Ill": ["Dead"], "Rare": ["Well"], "Dead": []}
    states["Ill"].append("Rare")
    visits = pd.concat([visits, visits.query("time == 0 and id < 6").assign(id=lambda v: -v["id"] - 1, state="Rare")])
    visits.loc[visits["id"] < 0, "end"] = 0.001
    results = run_visits(tmp_path, visits, states=states)
    unidentified = results["intensities"].query("identified == False")
    assert ("Rare", "Well") in set(zip(unidentified["from"], unidentified["to"], strict=True))
    assert "Well" not in set(unidentified["from"])
    assert "cannot identify the rate of" in (results.folder / "report.html").read_text()


def test_models_that_do_not_suit_the_data_are_refused():
    study = TRUTH.study(TRUTH.cohort(20)[0])
    with pytest.raises(UserError, match="predicts the state last seen"):
        landmarkflow.fit(study | {"models": MODELS | {"blend": {"method": "blend", "of": ["direct", "dated"]}}})
    with pytest.raises(UserError, match="needs `layout: visits`"):
        landmarkflow.fit(study | {"models": MODELS, "data": {"histories": {"path": "e.csv", "layout": "events"}}})
