"""Measure the bias and the coverage of a treatment's ratio when a confounder is missing at random in 40%.

python scripts/imputation_coverage.py [COHORTS]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.given import GivenStudy
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.study_plan import StudyPlanner
from landmarkflow.study.targets.occupation import OCCUPATION

SUBJECTS, TRUTH = 1_000, {"treated": -np.log(2), "u": 0.8}


def cohort(kind: str, seed: int) -> pd.DataFrame:
    """The confounder is missing more often in the treated, and in those who died."""
    random = np.random.default_rng(seed)
    u = random.normal(size=SUBJECTS) if kind == "normal" else 2.0 * random.integers(2, size=SUBJECTS) - 1
    treated = 1.0 * (random.random(SUBJECTS) < 1 / (1 + np.exp(-1.2 * u)))
    time = random.exponential(5 * np.exp(-TRUTH["u"] * u - TRUTH["treated"] * treated))
    end = random.uniform(2, 8, SUBJECTS)
    hidden = random.random(SUBJECTS) < 0.2 + 0.1 * treated + 0.35 * (time < end)
    columns = {"id": range(SUBJECTS), "end": np.minimum(time, end), "died": 1 * (time < end), "treated": treated}
    return pd.DataFrame(columns | {"u": np.where(hidden, np.nan, u)})


def effects(people: pd.DataFrame, missing: object) -> pd.DataFrame:
    entered = {"Dead": {"time": "end", "status": "died"}}
    data = {"histories": {"path": people, "layout": "wide", "initial": "Alive", "end": "end", "entered": entered}}
    study = {"time_unit": "years", "states": {"Alive": ["Dead"], "Dead": []}, "data": data, "missing": missing}
    study |= {"landmarks": 0, "horizons": 6, "predictors": "treated + u", "models": {"cox": {"method": "cox"}}}
    given = GivenStudy(study)
    planner = StudyPlanner(given.study, DataFiles(Path(), frames=given.frames), validate=False)
    return Memory().get(planner.inspection("cox", 0, OCCUPATION)["tables"])["effects"]


def main(cohorts: int = 500) -> None:
    for kind, missing in product(["normal", "binary"], ["exclude", "impute", {"multiple": 20}]):
        rows = pd.concat([effects(cohort(kind, seed), missing) for seed in range(cohorts)])
        for term, truth in TRUTH.items():
            estimate, lower, upper = np.log(rows[rows["term"] == term][["ratio", "lower", "upper"]]).to_numpy().T
            covered = np.mean((lower < truth) & (truth < upper))
            print(f"{kind:7} {missing!s:17} {term:8} bias {estimate.mean() - truth:+.3f}, coverage {covered:.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
