"""The example that `landmarkflow init` writes."""

from pathlib import Path

from landmarkflow.errors import UserError, first_few
from landmarkflow.simulation.cohorts import simulate
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study.graph import StateGraph

STUDY = """\
title: Illness, recovery and death in a simulated cohort
time_unit: years

states:                    # where each state can lead; [] is absorbing
  Well: [Ill, Dead]
  Ill: [Well, Dead]
  Dead: []

data:                      # paths are relative to this file
  histories: {path: events.csv, layout: events}
  covariates:
    - {path: baseline.csv}

landmarks: [1, 2]          # when predictions are made
horizons: [1, 3]           # how long after the landmark they look
predictors: age + treated + marker

# Optional. Without `models`, a study fits the direct route, the transition route and their blend.
# targets: [occupation, first_exit, {traversal: [Well, Ill]}]
# population: age >= 50
# profiles: {typical: {age: 60, treated: no, marker: 0}}
# updating: {subjects: [1, 2]}
# bootstrap: {replicates: 200}
# report: {figures: [svg, pdf]}
"""
_GRAPH = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []})
_SCENARIO = {
    "subjects": 1000,
    "follow_up": 7,
    "covariates": {"age": "normal", "treated": "binary", "marker": "normal"},
    "edges": {
        "Well->Ill": {"rate": 0.3, "effects": {"age": 0.3, "treated": -0.5, "marker": 0.5}},
        "Well->Dead": {"rate": 0.04, "effects": {"age": 0.7}},
        "Ill->Well": {"rate": 0.35, "effects": {"treated": 0.4, "marker": -0.3}},
        "Ill->Dead": {"rate": 0.18, "effects": {"age": 0.5, "marker": 0.2}},
    },
    "dropout": {"rate": 0.04, "by_state": {"Ill": 2}},
}


def write_starter(folder: Path) -> Path:
    tables = simulate(_GRAPH, Scenario.model_validate(_SCENARIO), seed=1)
    if taken := [name for name in ("study.yaml", *tables) if (folder / name).exists()]:
        raise UserError(f"{folder} already holds {first_few(taken)}. Choose another folder.")
    baseline = tables["baseline.csv"]
    baseline["age"] = (60 + 10 * baseline["age"]).round(1)
    baseline["treated"] = baseline["treated"].map({0: "no", 1: "yes"})
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.round(4).to_csv(folder / name, index=False)
    (folder / "study.yaml").write_text(STUDY)
    return folder / "study.yaml"
