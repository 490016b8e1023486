"""Time each feature at a usual size and at ten times that, to show any that grows faster than its job.

python scripts/benchmark_features.py [WORD ...]    # only the cases whose name has one of these words
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
import rdata
import yaml
from benchmark import landmarkflow, stage_times

import landmarkflow as api
from landmarkflow.simulation.cohorts import SIMULATED_DATA, simulate
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study.graph import StateGraph

Study = dict[str, Any]


def write(folder: Path, subjects: int, states: int = 3, covariates: int = 5, days: bool = False) -> Study:
    """A chain of states, each leading on, back and to death."""
    names, random = [f"S{i}" for i in range(states - 1)], np.random.default_rng(states)
    graph = {name: [*names[max(i - 1, 0) : i], *names[i + 1 : i + 2], "Dead"] for i, name in enumerate(names)}
    graph["Dead"], xs = [], [f"x{i}" for i in range(covariates)]
    edges = {
        f"{a}->{b}": {
            "rate": 0.08 if b == "Dead" else 0.25,
            "effects": dict(zip(xs[:4], random.normal(0, 0.3, 4), strict=True)),
        }
        for a in graph
        for b in graph[a]
    }
    design = {"subjects": subjects, "follow_up": 9, "covariates": dict.fromkeys(xs, "normal"), "edges": edges}
    design |= {"dropout": {"rate": 0.05}, "initial": dict.fromkeys(names, 1)}
    tables = simulate(StateGraph.declare(graph), Scenario.model_validate(design), 7)
    if days:
        tables["events.csv"]["time"] = np.ceil(tables["events.csv"]["time"] * 365) / 365
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    data = SIMULATED_DATA | {"histories": {"path": "events.csv", "layout": "events", "since": "entry"}}
    study = {"time_unit": "years", "states": graph, "data": data, "landmarks": [1], "horizons": [1, 2, 4]}
    return study | {"predictors": " + ".join(xs), "bootstrap": {"replicates": 0}}


def save(folder: Path, study: Study) -> Path:
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def run(folder: Path, subjects: int, changes: Study | None = None, **shape: Any) -> float:
    return landmarkflow(
        "run", save(folder, write(folder, subjects, **shape) | (changes or {})), "--results", folder / "r"
    )[0]


def check_layout(layout: str, folder: Path, subjects: int) -> float:
    study, keys = write(folder, subjects), {"layout": layout, "path": "h.csv"}
    events = pd.read_csv(folder / "events.csv")
    after = events.groupby("id").shift(-1)
    stays = (
        events.assign(stop=after["time"], to=after["state"]).dropna().rename(columns={"time": "start", "state": "from"})
    )
    options: Study = {}
    if layout == "msdata":
        rows = stays.assign(possible=stays["from"].map(study["states"])).explode("possible")
        stays = rows.assign(status=rows["to"] == rows["possible"], to=rows["possible"]).drop(columns="possible")
        options = {"Tstart": "start", "Tstop": "stop"}
    elif layout == "wide":
        stays = events.drop_duplicates("id", keep="last").assign(died=lambda last: last["state"] == "Dead")
        options = {"initial": "S0", "end": "time", "entered": {"Dead": {"time": "time", "status": "died"}}}
    elif layout == "visits":
        options = {"end": "last_visit"}
    (events if layout in ("events", "visits") else stays).to_csv(folder / "h.csv", index=False)
    return landmarkflow("check", save(folder, study | {"data": study["data"] | {"histories": keys | options}}))[0]


def check_format(ending: str, writer: Callable[[pd.DataFrame, str], object], folder: Path, subjects: int) -> float:
    study = write(folder, subjects)
    writer(pd.read_csv(folder / "baseline.csv"), str(folder / f"b.{ending}"))
    return landmarkflow(
        "check", save(folder, study | {"data": study["data"] | {"covariates": {"path": f"b.{ending}"}}})
    )[0]


def check_measurements(folder: Path, subjects: int) -> float:
    study, random = write(folder, subjects), np.random.default_rng(1)
    labs = {"id": np.arange(1, subjects + 1).repeat(50), "day": random.uniform(0, 9, 50 * subjects)}
    pd.DataFrame(labs).assign(x0=random.normal(size=50 * subjects).round(3)).to_csv(folder / "labs.csv", index=False)
    covariates = [{"path": "baseline.csv"}, {"path": "labs.csv", "time": "day"}]
    return landmarkflow("check", save(folder, study | {"data": study["data"] | {"covariates": covariates}}))[0]


def predict(through_python: bool, folder: Path, people: int) -> float:
    run(folder, 10_000)
    new = pd.read_csv(folder / "baseline.csv").sample(people, replace=True, random_state=1)
    new = (new + np.random.default_rng(1).normal(0, 0.01, new.shape)).assign(id=range(people), landmark=1, state="S0")
    if not through_python:
        new.to_csv(folder / "new.csv", index=False)
        return landmarkflow("predict", folder / "r", folder / "new.csv", "--output", folder / "out.csv")[0]
    predict_from, began = api.predict, time.perf_counter()
    predict_from(folder / "r", new)
    return time.perf_counter() - began


def one_model(**model: Any) -> Callable[..., float]:
    return partial(run, changes={"models": {"m": model}})


WRITERS: dict[str, Callable[[pd.DataFrame, str], object]] = {
    "csv.gz": partial(pd.DataFrame.to_csv, index=False, sep=";", decimal=","),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": lambda table, path: rdata.write_rds(path, table.astype(float)),
}
TARGETS = {"targets": ["occupation", "first_exit", {"traversal": ["S0", "S1"]}]}
CASES: dict[str, tuple[Callable[[Path, int], float], int]] = {
    **{
        f"check, {layout}": (partial(check_layout, layout), 10_000)
        for layout in ("events", "intervals", "msdata", "wide", "visits")
    },
    **{f"check, .{ending}": (partial(check_format, ending, writer), 5_000) for ending, writer in WRITERS.items()},
    "check, 50 measurements each": (check_measurements, 5_000),
    "run, defaults": (run, 3_000),
    "run, times in whole days": (partial(run, days=True), 3_000),
    "run, three targets": (partial(run, changes=TARGETS), 3_000),
    "run, 12 states": (partial(run, states=12), 3_000),
    "run, 100 covariates": (partial(run, covariates=100), 3_000),
    "run, 30 landmarks": (partial(run, changes={"landmarks": [i / 10 for i in range(30)]}), 1_000),
    "run, reset clock": (one_model(method="cox", clock="reset"), 3_000),
    "run, intervals": (one_model(method="intervals", step=0.25), 3_000),
    "run, exponential in whole days": (partial(one_model(method="cox", propagation="exponential"), days=True), 3_000),
    "predict, one": (partial(predict, False), 1),
    "predict, many": (partial(predict, False), 100_000),
    "predict in Python, one": (partial(predict, True), 1),
    "predict in Python, many": (partial(predict, True), 100_000),
}


def main(words: list[str]) -> None:
    for name, (case, usual) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        for size in (usual, 10 * usual) if usual > 1 else (usual,):
            with tempfile.TemporaryDirectory() as folder:
                seconds = case(Path(folder), size)
                stages = f"  ({stage_times(Path(folder, 'r'), 4)})" if name.startswith("run") else ""
            print(f"{name:32} {size:>9,} {seconds:7.2f} s{stages}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
