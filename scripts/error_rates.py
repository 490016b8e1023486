"""Measure how often verdicts and assumption checks are wrong, on simulated cohorts with censoring.

python scripts/error_rates.py [RUNS]
"""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort, build_cohort
from landmarkflow.data.selection import select
from landmarkflow.evaluation.alignment import ALIGNED
from landmarkflow.evaluation.assumptions import check_assumptions
from landmarkflow.evaluation.calibration import calibrate
from landmarkflow.evaluation.folds import WHOLE, assign_folds
from landmarkflow.evaluation.headlines import CANNOT_TELL
from landmarkflow.evaluation.metrics import brier
from landmarkflow.evaluation.outcomes import assess_follow_up, observe
from landmarkflow.evaluation.predictions import cross_predict, fit_censorings, fit_splits
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.evaluation.verdicts import verdict_table
from landmarkflow.models.base import Training
from landmarkflow.models.censoring import fit_censoring
from landmarkflow.models.cox import fit_transitions
from landmarkflow.simulation.cohorts import simulate_dataset, true_probabilities
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import FITTED_METHODS, Cox
from landmarkflow.study.schema import Validation
from landmarkflow.study.targets import OCCUPATION, derive

GRAPH = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []})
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


def draw(design: Scenario, seed: int, landmark: float = 1.0) -> Cohort:
    dataset = simulate_dataset(GRAPH, design, seed)
    return build_cohort(dataset, landmark, HORIZONS[-1], select(dataset, landmark).stays)


def winner(seed: int, first: Model, second: Model, design: Scenario, landmarks: Sequence[float] = (0, 1, 2)) -> str:
    """The primary verdict: "first", "second" or "" for neither."""
    evidence = []
    for landmark in landmarks:
        cohort = draw(design, seed, landmark)
        folds = assign_folds(cohort, Validation(), 1)
        splits = [WHOLE, *folds.outer]
        censorings = fit_censorings(cohort, "", folds, splits)
        follow_up, predictions = assess_follow_up(cohort, OCCUPATION, HORIZONS), {}
        for name, (method, penalty, formula) in {"first": first, "second": second}.items():
            model = FITTED_METHODS[method].model_validate({"method": method, "penalty": penalty, "predictors": formula})
            fits = fit_splits(model, cohort, folds, splits, OCCUPATION, HORIZONS, censorings)
            predictions[name] = cross_predict(fits, cohort, folds, follow_up, OCCUPATION, HORIZONS)
        outcomes = observe(cohort, censorings[WHOLE], OCCUPATION, HORIZONS)
        evidence.append(score_landmark(cohort, predictions, outcomes, folds, {("first", "second"): ALIGNED})[2])
    verdict = verdict_table(OCCUPATION, evidence, {"first": first[0], "second": second[0]})["verdict"].item()
    return "" if verdict == CANNOT_TELL else verdict.split()[0]


def assumption_checks(cohort: Cohort) -> pd.DataFrame:
    fit = fit_transitions(Cox(method="cox", predictors="a + b"), Training(cohort, np.ones(len(cohort)), "", ()), None)
    return check_assumptions("", fit, cohort).dropna()


def truth_under_censoring(seed: int) -> dict[str, float]:
    """For death by the last horizon, in 2,000 subjects."""
    found = []
    for dropout in (0.08, 0.0):
        cohort = draw(scenario(2000, dropout=dropout), seed, landmark=0)
        seen = observe(cohort, fit_censoring(cohort, "a + b", np.ones(len(cohort))), OCCUPATION, HORIZONS[-1:])
        truth = true_probabilities(GRAPH, scenario(), cohort.people, derive(GRAPH, OCCUPATION, 0), HORIZONS[-1:])
        known = seen.weights[0][0] > 0
        found.append((truth[..., known], seen.labels[0][0, known], seen.weights[0][0, known]))
    truth, labels, weights = found[0]
    score, distorted = brier(*found[0]).value[-1], [truth**power for power in (0.6, 1.5)]
    measures = {row.get("metric"): row.get("estimate") for _, row in calibrate(truth[0, 2], labels == 2, weights)}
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
    markov = [assumption_checks(draw(scenario(), seed)) for seed in seeds]
    for check in ("sojourn", "previous_state", "proportional_hazards"):
        rows[f"Markov data: {check} p < 0.05"] = [(t["p_value"][t["check"] == check] < 0.05).mean() for t in markov]
    rows["Markov data: anything violated"] = [(table["status"] == "violated").any() for table in markov]
    weibull = (assumption_checks(draw(scenario(shape=0.5), seed)) for seed in seeds)
    rows["Weibull stay: detected"] = [((t["check"] == "sojourn") & (t["status"] == "violated")).any() for t in weibull]
    print(rows.astype(float).agg(["mean", "sem"]).T.round(4).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
