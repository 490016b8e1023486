"""Small cohorts, and two ways to run a study: in this process for speed, or as a user does."""

import json
import subprocess
import sys
from contextlib import nullcontext, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

from landmarkflow import load_results
from landmarkflow.data.cohort import build_cohort
from landmarkflow.data.dataset import ingest
from landmarkflow.data.sample import AtLandmark, Sample
from landmarkflow.data.selection import select
from landmarkflow.evaluation.folds import assign_folds
from landmarkflow.models.censoring import fit_censoring
from landmarkflow.models.fitting import fit_model
from landmarkflow.models.training import Training
from landmarkflow.pipeline.cache import address
from landmarkflow.pipeline.messages import close
from landmarkflow.pipeline.session import Session
from landmarkflow.simulation.cohorts import SIMULATED_DATA, simulate
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study import targets
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import FITTED_METHODS
from landmarkflow.study.settings import Validation
from landmarkflow.study.sources import Data

ROOT = Path(__file__).parents[1]
STATES = {"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []}
GRAPH = StateGraph.declare(STATES)
MORTAL = {"Alive": ["Dead"], "Dead": []}
MORTAL_GRAPH = StateGraph.declare(MORTAL)
WELL, ILL, DEAD = range(3)
EDGES = {
    "Well->Ill": {"rate": 0.4, "effects": {"x": 0.5, "z": -0.4}},
    "Well->Dead": {"rate": 0.08, "effects": {"x": 0.4}},
    "Ill->Well": {"rate": 0.35, "effects": {"x": -0.3}},
    "Ill->Dead": {"rate": 0.25, "effects": {"x": 0.3, "z": 0.4}},
}
WEIBULL_EDGES = {name: law | {"shape": 0.5 if name.startswith("Ill") else 1} for name, law in EDGES.items()}
CLASSIC = {
    "direct": {"method": "multinomial"},
    "transition": {"method": "cox"},
    "blend": {"method": "blend", "of": ["direct", "transition"]},
}
_RENDER = "landmarkflow.report.page.render"
KEYS = ["model", "evaluation", "target", "landmark", "origin", "id", "horizon", "outcome"]


def scenario(subjects, **changes):
    base = {"follow_up": 8, "covariates": {"x": "normal", "z": "binary"}, "edges": EDGES, "dropout": {"rate": 0.08}}
    return Scenario.model_validate(base | {"subjects": subjects} | changes)


def tables(subjects, seed=1, graph=GRAPH, **changes):
    frames = simulate(graph, scenario(subjects, **changes), seed)
    return frames | {"events.csv": frames["events.csv"].astype({"state": "str"})}


def events(**paths):
    """events(a="Well 0, Ill 2, Ill 5")"""
    rows = [(who, *step.split()) for who, path in paths.items() for step in path.split(",")]
    return pd.DataFrame(rows, columns=["id", "state", "time"]).astype({"time": float})


def mortality(time, end, **covariates):
    """The tables of people who would die at `time` and are followed until `end`."""
    ids = np.arange(len(time))
    last = pd.DataFrame({"id": ids, "time": np.minimum(time, end), "state": np.where(time <= end, "Dead", "Alive")})
    histories = pd.concat([last.assign(time=0, state="Alive"), last])
    return {"events.csv": histories, "baseline.csv": pd.DataFrame({"id": ids, **covariates})}


def dataset(frames, graph=GRAPH):
    data = SIMULATED_DATA if "baseline.csv" in frames else {"histories": SIMULATED_DATA["histories"]}
    return ingest(Data.model_validate(data), graph, "years", frames)


def cohort_of(frames, landmark=1.0, window=3.0, graph=GRAPH):
    data = dataset(frames, graph)
    return cohort_from(data, landmark, window)


def cohort_from(data, landmark, window):
    cohort = build_cohort(data, landmark, window, select(data, landmark).stays)
    cohort.remember("dataset", lambda: data)
    return cohort


def sample_of(cohort, weights=None):
    """For a cohort made here. `weights` are by member."""
    sample = Sample.whole(cohort.remember("dataset", None), {cohort.landmark: cohort})
    sample.counts[cohort.subject] = 1 if weights is None else weights
    return sample


def folds_of(cohort, seed=1):
    return assign_folds(sample_of(cohort).dataset, Validation(), seed).of(cohort)


def derive(graph, target, origin):
    return targets.derive(graph, targets.read_target(target), origin)


def censoring_of(cohort, formula, weights=None, like=None):
    return fit_censoring(AtLandmark(cohort, np.ones(len(cohort)) if weights is None else weights), formula, like)


def training_of(cohort, horizons, target="occupation", weights=None, censoring=""):
    censorings = {cohort.landmark: censoring_of(cohort, censoring, weights)}
    return Training(sample_of(cohort, weights), targets.read_target(target), tuple(horizons), censorings)


def fit(cohort, method, horizons=(1.0, 3.0), target="occupation", weights=None, censoring=None, **options):
    declared = FITTED_METHODS[method].model_validate({"method": method, **options})
    formula = options.get("predictors", "") if censoring is None else censoring
    return fit_model(declared, training_of(cohort, horizons, target, weights, formula))


def predict(model, cohort, origin=WELL, horizons=(1.0, 3.0), target="occupation"):
    return model.predict(cohort.people.take(cohort.members[origin]), derive(cohort.graph, target, origin), horizons)


def risk_of_death(cohort, method, horizon, **options):
    """For a cohort of `mortality`, in the order of its ids."""
    return predict(fit(cohort, method, (horizon,), **options), cohort, horizons=(horizon,))[0, 1]


def write_study(folder, frames=None, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in (frames or {}).items():
        frame.to_csv(folder / name, index=False)
    study = {"time_unit": "years", "states": STATES, "data": SIMULATED_DATA, "landmarks": [1], "horizons": [1, 3]}
    study |= {"predictors": "x + z", "bootstrap": {"replicates": 0}} | changes
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def example(name):
    path = ROOT / "config" / ("study.yaml" if name == "ebmt4" else f"examples/{name}.yaml")
    return yaml.safe_load(path.read_text())


def run_file(file, results, simulation=False, page=True):
    """The same plan, stages and publication as a real run, without Snakemake and the worker processes."""
    session = Session.open(file, results, simulation)
    try:
        with redirect_stdout(StringIO()), nullcontext() if page else patch(_RENDER, return_value=""):
            for job in session.begin():
                if not session.cache.has(address(job)):
                    session.compute(job)
            session.publish()
            close(session, 0)
    finally:
        if session.lock:
            session.lock.release()
    return load_results(results)


def run(folder, frames=None, results="results", page=False, **changes):
    """The page takes as long as a small study's fits, so it is empty unless asked for."""
    return run_file(write_study(folder, frames, **changes), folder / results, page=page)


def computed(results, *stages):
    """The labels of the jobs that the last run had to compute."""
    jobs = json.loads((Path(results) / "cache" / "last-run.json").read_text())["computed"]
    return [job["label"] for job in jobs if not stages or job["stage"] in stages]


def published(results):
    """The bytes of every result table."""
    files = sorted(path for path in Path(results, "tables").rglob("*") if path.is_file() and path.name[0] != ".")
    assert files
    return {str(path.relative_to(results)): path.read_bytes() for path in files}


def probabilities(results, **only):
    table = results["predictions"]
    for column, value in only.items():
        table = table[table[column].isin(value if isinstance(value, list) else [value])]
    assert len(table)
    return table.set_index(KEYS)["probability"].sort_index()


def command(*arguments):
    return [sys.executable, "-m", "landmarkflow", *map(str, arguments)]


def cli(*arguments, status=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
