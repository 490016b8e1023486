"""Measure each default model's squared error to a known truth, in an external cohort.

    python scripts/accuracy.py [--seeds 3] [FOLDER ...]

Without folders it simulates its own families. A folder holds a study.yaml with an external cohort, a truth.csv
(id, landmark, horizon, outcome, truth), and other tools' predictions as rival_NAME.csv. Folders whose names differ
only in their last digits are one family.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.models.propagation import exponential
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.given import GivenStudy
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.model_plan import ModelPlanner
from landmarkflow.study.loading import load
from landmarkflow.study.schema import EXTERNAL, Study

STATES = {"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []}
EDGES, RATES = np.array([[0, 1], [0, 2], [1, 0], [1, 2]]), np.array([0.25, 0.05, 0.3, 0.2])
LANDMARKS, HORIZONS, STEP, STEPS = [1, 2, 3], [1, 3], 0.1, 70
KEYS = {"id": int, "landmark": float, "horizon": float, "outcome": str}


@dataclass(frozen=True)
class Family:
    """A reversible illness-death process with six numbers, a factor and two markers, most of them useless."""

    subjects: int = 1500
    curved: bool = False
    blanks: float = 0.0
    late_entry: bool = False
    markers: bool = False
    yearly: bool = False


FAMILIES = {
    "straight": Family(),
    "curves and a factor's interaction": Family(curved=True),
    "missing values": Family(blanks=0.15),
    "delayed entry": Family(late_entry=True),
    "two markers": Family(markers=True),
    "whole years": Family(yearly=True),
}


def draw(family: Family, seed: int, first_id: int) -> tuple[dict[str, Any], pd.DataFrame]:
    """A cohort's `data` section, and its true risks given everything, seen or not."""
    effects, random = np.random.default_rng(seed).normal(0, 0.3, (4, 5)), np.random.default_rng([seed, first_id])
    size, times = family.subjects, STEP * (np.arange(STEPS) + 0.5)
    ids, x, group = first_id + np.arange(size), random.normal(size=(6, size)), random.integers(3, size=size)
    shape = np.array([np.abs(x[0]) * 1.6 - 1.3, x[1] * (group == 1) * 2, x[2]]) if family.curved else x[:3]
    log_ratio = (effects[:, :3] @ shape + effects[:, [3]] * (group - 1))[..., None] + 0 * times
    level, slope = random.normal(size=(2, 2, size, 1)) * np.array([1, 0.25])[:, None, None, None]
    if family.markers:
        log_ratio += np.einsum("em,mnt->ent", [[0.6, 0], [0.2, 0.4], [-0.3, 0], [0, 0.6]], level + slope * times)
    generator = np.zeros((size, STEPS, 3, 3))
    generator[..., *EDGES.T] = np.moveaxis(RATES[:, None, None] * np.exp(log_ratio) * STEP, 0, -1)
    state, rows = np.zeros((STEPS + 1, size), int), []
    for step in range(STEPS):  # by competing exponential clocks, restarted at each step
        now, clock, moving = state[step].copy(), np.zeros(size), np.arange(size)
        while len(moving):
            waits = random.exponential(size=(len(moving), 3)) / (generator[moving, step, now[moving]] + 1e-300)
            clock[moving] += waits.min(1)
            moving, reached = moving[clock[moving] < 1], waits.argmin(1)[clock[moving] < 1]
            now[moving] = reached
            rows.append(pd.DataFrame({"id": ids[moving], "time": STEP * (step + clock[moving]), "state": reached}))
        state[step + 1] = now

    entry = random.integers(25, size=size) * family.late_entry
    end = np.minimum(entry + 1 + random.geometric(0.007, size), STEPS)
    end = np.maximum(end // 10 * 10, 10) if family.yearly else end
    bounds = [pd.DataFrame({"id": ids, "time": STEP * at, "state": state[at, range(size)]}) for at in (entry, end)]
    moves = pd.concat(rows)
    moves = moves[
        (moves["time"] > STEP * entry[moves["id"] - first_id]) & (moves["time"] < STEP * end[moves["id"] - first_id])
    ]
    events = pd.concat([bounds[0], moves.assign(time=np.ceil(moves["time"])) if family.yearly else moves, bounds[1]])
    events = events[(state[entry, range(size)] < 2)[events["id"] - first_id]]
    seen = np.where(random.random(x.shape) < family.blanks, np.nan, x)
    baseline = pd.DataFrame({"id": ids, "group": np.array([*"abc"])[group]} | {f"x{k}": seen[k] for k in range(6)})
    data = {"histories": {"path": events.assign(state=np.array([*STATES])[events["state"]]), "layout": "events"}}
    covariates = [{"path": baseline}]
    if family.markers:
        visits = np.cumsum(random.gamma(4, 0.12, (size, 16)) * (np.arange(16) > 0), axis=1)
        first, second = level + slope * visits + random.normal(0, 0.7, (2, *visits.shape))
        measured = {"id": np.repeat(ids, 16), "time": visits.ravel(), "m1": first.ravel(), "m2": np.exp(second).ravel()}
        covariates.append({"path": pd.DataFrame(measured), "time": "time"})
    return data | {"covariates": covariates}, pd.concat(_truth(ids, state, exponential(generator)))


def _truth(ids: np.ndarray, state: np.ndarray, matrices: np.ndarray) -> Iterator[pd.DataFrame]:
    for landmark in LANDMARKS:
        start = round(landmark / STEP)
        chances = np.eye(3)[state[start]]
        for step in range(start, start + round(HORIZONS[-1] / STEP)):
            chances = np.einsum("na,nab->nb", chances, matrices[:, step])
            if (horizon := round((step + 1 - start) * STEP, 6)) in HORIZONS:
                keys = {"id": ids, "landmark": landmark, "horizon": horizon}
                yield from (
                    pd.DataFrame(keys | {"outcome": name, "truth": chances[:, k]}) for k, name in enumerate(STATES)
                )


def squared_error(predictions: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Summed over states, averaged over people, landmarks and horizons, times 1,000."""
    both = predictions.astype(KEYS).merge(truth.astype(KEYS), on=list(KEYS))
    return 1000 * both["outcome"].nunique() * float(np.mean((both["probability"] - both["truth"]) ** 2))


def errors(study: Study, files: DataFiles, truth: pd.DataFrame) -> dict[str, float]:
    planner, memory, by_model = ModelPlanner(study, files, validate=False), Memory(), {}
    for model in study.models:
        rows = []
        for landmark in study.landmarks:
            cohort = memory.get(planner.cohort(landmark, EXTERNAL)["cohort"])
            predicted = memory.get(planner.predictions(model, landmark, study.targets[0], EXTERNAL)["predictions"])
            for origin, values in predicted.values[EXTERNAL].items():
                index = pd.MultiIndex.from_product(
                    [study.horizons, study.graph.states, cohort.people.ids[cohort.members[origin]]],
                    names=["horizon", "outcome", "id"],
                )
                rows.append(pd.DataFrame({"landmark": landmark, "probability": values.ravel()}, index).reset_index())
        by_model[model] = squared_error(pd.concat(rows), truth)
    return by_model


def simulated(family: Family, seed: int, **changes: Any) -> dict[str, float]:
    (training, _), (external, truth) = draw(family, seed, 0), draw(family, seed, 10**6)
    predictors = ["group", *(f"x{k}" for k in range(6)), *(["m1", "m2"] if family.markers else [])]
    study = {"time_unit": "years", "states": STATES, "landmarks": LANDMARKS, "horizons": HORIZONS, "missing": "impute"}
    given = GivenStudy(
        study | {"data": training, "validation": {"external": external}, "predictors": predictors} | changes
    )
    return errors(given.study, DataFiles(Path(), frames=given.frames), truth)


def in_folder(folder: Path) -> dict[str, float]:
    truth = pd.read_csv(folder / "truth.csv")
    rivals = [squared_error(pd.read_csv(file), truth) for file in folder.glob("rival_*.csv")]
    return errors(load(folder / "study.yaml", Study), DataFiles(folder), truth) | {
        "best rival": min(rivals, default=np.nan)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    rows = [{"family": folder.name.rstrip("0123456789")} | in_folder(folder) for folder in given.folders]
    rows = rows or [
        {"family": name} | simulated(family, seed)
        for name, family in FAMILIES.items()
        for seed in range(101, 101 + given.seeds)
    ]
    logs = np.log(pd.DataFrame(rows).set_index("family")).groupby("family", sort=False).mean()
    logs["flexible's ratio"] = logs["flexible"] - logs["best rival" if given.folders else "transition"]
    logs.loc["geometric mean"] = logs.mean()
    print(np.exp(logs).round(2).to_string())


if __name__ == "__main__":
    main()
