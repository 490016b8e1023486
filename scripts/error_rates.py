"""Measure how often verdicts and assumption checks are wrong, on simulated cohorts with censoring.

python scripts/error_rates.py [RUNS]
"""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from landmarkflow.evaluation.calibration import calibrate
from landmarkflow.evaluation.cells import Binary
from landmarkflow.evaluation.headlines import CANNOT_TELL
from landmarkflow.evaluation.metrics.brier import brier
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.simulating import plan_replicate
from landmarkflow.pipeline.study_plan import StudyPlanner
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.simulation.scenario import Scenario, Simulation
from landmarkflow.study.targets import derive
from landmarkflow.study.targets.occupation import OCCUPATION

STATES = {"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []}
HORIZONS = (1.0, 3.0)
Model = tuple[str, str, str]  # method, penalty, predictors
# `a` and `b` act alike and `u` and `v` not at all, so the two models of each pair are equally good.
EQUAL_PAIRS = {
    "cox, one real predictor each": (("cox", "auto", "a"), ("cox", "auto", "b")),
    "direct, one real predictor each": (("multinomial", "auto", "a"), ("multinomial", "auto", "b")),
    "cox, the same plus one useless each": (("cox", "auto", "a + b + u"), ("cox", "auto", "a + b + v")),
}
ROUTES = (("multinomial", "auto", "a + b"), ("cox", "auto", "a + b"))  # the process is Markov, so Cox is better


def scenario(subjects: int = 600, shape: float = 1.0, dropout: float = 0.08) -> Scenario:
    def law(rate: float, effect: float, shape: float = 1.0) -> dict[str, object]:
        return {"rate": rate, "shape": shape, "effects": {"a": effect, "b": effect}}

    edges = {"Well->Ill": law(0.4, 0.4), "Well->Dead": law(0.08, 0.3)}
    edges |= {"Ill->Well": law(0.35, -0.3, shape), "Ill->Dead": law(0.25, 0.3, shape)}
    design = {"subjects": subjects, "follow_up": 8, "covariates": dict.fromkeys("abuv", "normal"), "edges": edges}
    return Scenario.model_validate(design | {"dropout": {"rate": dropout, "by_state": {"Ill": 3}}})


def planned(
    seed: int, design: Scenario, landmarks: Sequence[float], censoring: str = "", **models: Model
) -> StudyPlanner:
    declared = {
        name: dict(zip(["method", "penalty", "predictors"], model, strict=True)) for name, model in models.items()
    }
    study = {"time_unit": "years", "states": STATES, "landmarks": landmarks, "horizons": HORIZONS, "models": declared}
    simulation = Simulation.model_validate(
        study | {"censoring": {"predictors": censoring}, "scenarios": {"only": design}}
    )
    return plan_replicate(simulation, design, seed, validate=True)


def winner(seed: int, first: Model, second: Model, design: Scenario, landmarks: Sequence[float] = (0, 1, 2)) -> str:
    """The primary verdict: "first", "second" or "" for neither."""
    tables = planned(seed, design, landmarks, first=first, second=second).verdicts(OCCUPATION)
    verdicts = Memory().get(tables)["verdicts"]
    verdict = verdicts.query("family == 'primary'")["verdict"].item()
    return "" if verdict == CANNOT_TELL else verdict.split()[0]


def assumption_checks(seed: int, design: Scenario) -> pd.DataFrame:
    job = planned(seed, design, [1], cox=ROUTES[1]).inspection("cox", 1, OCCUPATION)
    return Memory().get(job["tables"])["assumptions"].dropna()


def truth_under_censoring(seed: int) -> dict[str, float]:
    """For death by the last horizon, in 2,000 subjects."""
    found = []
    for dropout in (0.08, 0.0):
        planner = planned(seed, scenario(2000, dropout=dropout), [0], "a + b", cox=ROUTES[1])
        cohort, seen = Memory().get([planner.cohort(0)["cohort"], planner.outcomes(0, OCCUPATION)["outcomes"]])
        process = derive(cohort.graph, OCCUPATION, 0)
        truth = true_probabilities(cohort.graph, scenario(), cohort.people, process, HORIZONS[-1:])
        known = seen.weights[0][-1] > 0
        found.append((truth[..., known], seen.labels[0][-1, known], seen.weights[0][-1, known]))
    truth, labels, weights = found[0]
    score, distorted = brier(*found[0]).value[-1], [truth**power for power in (0.6, 1.5)]
    measures = {
        row.get("metric"): row.get("estimate") for _, row in calibrate(Binary(truth[0, 2], labels == 2, weights))
    }
    return {
        "truth beats both distortions": all(score < brier(p / p.sum(1), labels, weights).value[-1] for p in distorted),
        "calibration slope of the truth": measures["slope"] or np.nan,
        "weighted less uncensored Brier": score - brier(*found[1]).value[-1],
    }


def main(runs: int) -> None:
    seeds = range(10_000, 10_000 + runs)
    rows = pd.DataFrame(map(truth_under_censoring, seeds))
    for name, pair in EQUAL_PAIRS.items():
        rows[f"a winner: {name}"] = [bool(winner(seed, *pair, scenario())) for seed in seeds]
    winners = pd.Series([winner(seed, *ROUTES, scenario()) for seed in seeds])
    rows["Cox is named better than direct"], rows["direct is named better"] = winners == "second", winners == "first"
    markov = [assumption_checks(seed, scenario()) for seed in seeds]
    for check in ("sojourn", "previous_state", "proportional_hazards"):
        rows[f"Markov data: {check} p < 0.05"] = [(t["p_value"][t["check"] == check] < 0.05).mean() for t in markov]
    rows["Markov data: anything violated"] = [(table["status"] == "violated").any() for table in markov]
    weibull = (assumption_checks(seed, scenario(shape=0.5)) for seed in seeds)
    rows["Weibull stay: detected"] = [((t["check"] == "sojourn") & (t["status"] == "violated")).any() for t in weibull]
    print(rows.astype(float).agg(["mean", "sem"]).T.round(4).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
