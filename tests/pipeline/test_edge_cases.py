"""Thin or odd data give a right answer or a stated reason."""

import numpy as np
import pandas as pd
import pytest

from landmarkflow import UserError
from landmarkflow.simulation.cohorts import SIMULATED_DATA
from landmarkflow.study.graph import StateGraph
from tests.helpers import EDGES, events, probabilities, run, tables

EVERY_METHOD = {
    "models": {
        "direct": {"method": "multinomial"},
        "free": {"method": "multinomial", "penalty": "none"},
        "transition": {"method": "cox"},
        "exponential": {"method": "cox", "penalty": "none", "propagation": "exponential"},
        "reset": {"method": "cox", "clock": "reset"},
        "steps": {"method": "intervals", "step": 1},
        "blend": {"method": "blend", "of": ["direct", "transition", "steps"]},
    },
    "bootstrap": {"replicates": 4},
    "validation": {"folds": 3},
}


def coherent(results):
    """Every cell has valid probabilities or a reason, and never both."""
    cell, support = ["model", "target", "landmark", "origin", "horizon"], results["support"]
    assert support.query("status != 'ok'")["reason"].notna().all()
    predictions = results["predictions"]
    assert predictions["probability"].between(-1e-12, 1 + 1e-12).all()
    np.testing.assert_allclose(predictions.groupby([*cell, "evaluation", "id"])["probability"].sum(), 1, atol=1e-9)
    estimable = support.query("status != 'not_estimable'")
    assert set(predictions[cell].itertuples(index=False)) == set(estimable[cell].itertuples(index=False))
    return support


@pytest.mark.parametrize("deaths", [0, 1, 2])
def test_an_edge_with_hardly_any_events(tmp_path, deaths):
    frames = tables(120, edges={name: law for name, law in EDGES.items() if name != "Well->Dead"})
    extra = events(**{str(900 + i): f"Well 0, Dead {1.5 + i}" for i in range(deaths)})
    frames["events.csv"] = pd.concat([frames["events.csv"], extra])
    frames["baseline.csv"] = pd.concat([frames["baseline.csv"], pd.DataFrame({"id": [900, 901], "x": [3, -1], "z": 1})])
    results = run(tmp_path, frames, page=True, targets=["occupation", "first_exit"], **EVERY_METHOD)
    assert set(coherent(results).query("model == 'transition' and origin == 'Well'")["status"]) == {"weak"}
    died = probabilities(
        results,
        model=["direct", "transition", "reset"],
        evaluation="apparent",
        target="first_exit",
        origin="Well",
        outcome="Dead",
        horizon=3,
    )
    assert died.groupby("model").mean().between(deaths / 300, deaths / 40).all()


def test_two_states_with_delayed_entry_give_the_true_survival(tmp_path):
    states = {"Alive": ["Dead"], "Dead": []}
    frames = tables(4000, graph=StateGraph.declare(states), edges={"Alive->Dead": {"rate": 0.3}})
    history, entry = frames["events.csv"], np.random.default_rng(1).uniform(0, 2, 4001)
    seen = history.groupby("id")["time"].transform("max") > entry[history["id"]]
    frames["events.csv"] = history.assign(time=np.maximum(history["time"], entry[history["id"]]))[seen]
    results = run(tmp_path, frames, page=True, states=states, landmarks=1.5)
    coherent(results)
    assert results["cohort"].query("reason == 'not yet entered'")["subjects"].item() > 400
    alive = probabilities(results, outcome="Alive", horizon=3).groupby("model").mean()
    np.testing.assert_allclose(alive, np.exp(-0.9), atol=0.035)  # 3 SE


def test_a_level_that_one_subject_has(tmp_path):
    frames = tables(200)
    loner = frames["events.csv"].query("time == 8")["id"].iloc[0]
    frames["baseline.csv"]["site"] = np.where(frames["baseline.csv"]["id"] == loner, "a", np.resize(["b", "c"], 200))
    results = run(tmp_path, frames, page=True, predictors="x + site", **EVERY_METHOD)
    coherent(results)
    held_out = probabilities(results, id=str(loner), evaluation="held_out").index.get_level_values("model")
    assert {"direct", "transition", "blend"} <= set(held_out)


def test_an_empty_landmark_and_a_horizon_past_follow_up(tmp_path):
    results = run(tmp_path, tables(200), page=True, landmarks=[0, 6, 20], **EVERY_METHOD)
    support = coherent(results)
    assert support.query("landmark == 20")["reason"].str.contains("nobody").all()
    assert support.query("landmark == 6 and horizon == 3")["reason"].str.contains("past follow-up").all()
    assert "not_estimable" not in set(support.query("landmark == 6 and horizon == 1 and model == 'blend'")["status"])
    assert results["trajectories"].query("landmark == 6")["horizon"].max() <= 2


@pytest.mark.parametrize(
    ("paths", "landmark"),
    [
        ({"a": "Well 0, Dead 2"}, 1),
        ({"a": "Well 0, Well 9", "b": "Well 0, Well 9", "c": "Ill 0, Ill 9"}, 1),
        ({"a": "Well 0, Well 1.5", "b": "Ill 0, Ill 1.2"}, 1),
        ({"a": "Well 0, Dead 2", "b": "Dead 0"}, 5),
    ],
    ids=["one subject", "no events", "all censored at once", "nobody at all"],
)
def test_degenerate_cohorts(tmp_path, paths, landmark):
    frames = {
        "events.csv": events(**paths),
        "baseline.csv": pd.DataFrame({"id": list("abc"), "x": [1, 2, 4], "z": ["u", "v", "u"]}),
    }
    data = SIMULATED_DATA | {"histories": SIMULATED_DATA["histories"] | {"since": "entry"}}
    results = run(
        tmp_path, frames, page=True, data=data, landmarks=landmark, updating={"subjects": ["a"]}, **EVERY_METHOD
    )
    assert "ok" not in set(coherent(results)["status"])


def test_a_graph_without_an_absorbing_state_and_names_that_look_like_other_things(tmp_path):
    states = {"NA": ["1"], "1": ["NA"]}
    frames = tables(150, graph=StateGraph.declare(states), edges={"NA->1": {"rate": 0.5}, "1->NA": {"rate": 0.5}})
    results = run(
        tmp_path, frames, page=True, states=states, targets=["occupation", {"traversal": ["1", "NA"]}], **EVERY_METHOD
    )
    assert set(coherent(results)["origin"]) == {"NA", "1"}


def test_a_models_own_population_is_judged_on_its_own_follow_up(tmp_path):
    long, short = tables(700), tables(100, seed=2, follow_up=2.2)
    frames = {name: pd.concat([long[name], short[name].assign(id=short[name]["id"] + 1000)]) for name in long}
    frames["baseline.csv"]["late"] = frames["baseline.csv"]["id"] > 1000
    models = {"everyone": {"method": "cox"}, "late": {"method": "multinomial", "population": "late"}}
    results = run(tmp_path, frames, page=True, predictors="x + late", models=models)
    blocked = coherent(results).query("status == 'not_estimable'")
    assert set(zip(blocked["model"], blocked["horizon"], strict=True)) == {("late", 3)}
    assert set(results["trajectories"].query("model == 'late'")["horizon"]) <= {1}


def test_an_external_cohort_with_a_new_level_and_too_little_follow_up(tmp_path):
    frames = tables(200) | {f"other_{name}": frame for name, frame in tables(200, seed=2, follow_up=4.5).items()}
    frames["baseline.csv"]["site"], frames["other_baseline.csv"]["site"] = (
        np.resize(["a", "b"], 200),
        np.resize(["a", "c"], 200),
    )
    external = {
        "histories": {"path": "other_events.csv", "layout": "events"},
        "covariates": {"path": "other_baseline.csv"},
    }
    results = run(
        tmp_path, frames, page=True, predictors="x + site", landmarks=[1, 5], validation={"external": external}
    )
    support = results["support"].query("cohort == 'external' and model == 'blend'")
    assert support.query("landmark == 1")["reason"].str.contains("a level that the study lacked").all()
    assert set(support.query("landmark == 5")["status"]) == {"not_estimable"}
    assert set(results["predictions"].query("evaluation == 'external' and model == 'blend'")["id"].astype(int) % 2) == {
        1
    }


def test_periods_whose_order_is_unclear_are_refused(tmp_path):
    frames = tables(60)
    frames["baseline.csv"]["era"] = np.resize(["early", "middle", "late"], 60)
    with pytest.raises(UserError, match="order of 'era'"):
        run(tmp_path, frames, page=True, validation={"by": "era", "forward": True})
