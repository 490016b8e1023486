"""A simulation study: every model against the truth, over many simulated cohorts."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort, build_cohort
from landmarkflow.data.covariates import People
from landmarkflow.data.selection import select
from landmarkflow.evaluation.blend import Weights, fixed_weights, whole_weights
from landmarkflow.evaluation.bootstrap import refit
from landmarkflow.evaluation.folds import WHOLE, assign_folds
from landmarkflow.evaluation.outcomes import FollowUp, assess_follow_up, observe
from landmarkflow.evaluation.predictions import cross_predict, fit_censorings, fit_splits
from landmarkflow.evaluation.profiles import choose_profiles
from landmarkflow.evaluation.risk_intervals import Spread
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Fit, Row
from landmarkflow.models.saved import mix, predict_within
from landmarkflow.simulation.cohorts import simulate_dataset, true_probabilities
from landmarkflow.simulation.scenario import Scenario, Simulation
from landmarkflow.study.targets import Process, derive

KEYS = ["model", "target", "landmark", "origin", "horizon", "outcome", "metric"]
_JUDGED_PER_ORIGIN = 1000  # subjects; their ids are unrelated to their data, so the first are a random sample


def run_replicates(simulation: Simulation, scenario: Scenario, replicates: Iterable[int]) -> pd.DataFrame:
    rows: list[Row] = []
    for replicate in replicates:
        dataset = simulate_dataset(simulation.graph, scenario, [simulation.seed, replicate, 1])
        for landmark in simulation.landmarks:
            chosen = select(dataset, landmark, simulation.formulas, simulation.populations)
            cohort = build_cohort(dataset, landmark, simulation.fit_window, chosen.stays)
            for target in simulation.targets:
                keys = {"replicate": replicate, "target": target, "landmark": landmark}
                rows += (keys | row for row in _judge(simulation, scenario, cohort, target, replicate))
    return pd.DataFrame(rows, columns=["replicate", *KEYS, "value"])


def _fit(
    simulation: Simulation, cohort: Cohort, target: str, replicate: int
) -> tuple[dict[str, list[Fit]], dict[str, Weights], FollowUp]:
    """Each model's fit followed by its bootstrap refits, each blend's weights, and the follow-up."""
    horizons, folds = simulation.horizons, assign_folds(cohort, simulation.validation, simulation.seed)
    learned = {name: blend.of for name, blend in simulation.blends.items() if blend.weights == "learned"}
    splits = [WHOLE, *folds.outer] if learned else [WHOLE]
    censorings = fit_censorings(cohort, simulation.censoring_formula, folds, splits)
    follow_up = assess_follow_up(cohort, target, horizons)
    fits, held_out = {}, {}
    for name, method in simulation.fitted_models.items():
        member = any(name in members for members in learned.values())
        by_split = fit_splits(method, cohort, folds, splits if member else [WHOLE], target, horizons, censorings)
        if member:
            held_out[name] = cross_predict(by_split, cohort, folds, follow_up, target, horizons)
        censoring, draws = (censorings[WHOLE] if method.weighted else None, range(simulation.bootstrap.replicates))
        whole, seed = by_split[WHOLE], simulation.seed + replicate
        fits[name] = [whole, *(refit(method, cohort, censoring, target, horizons, seed, draws) if draws else ())]
    weights = {name: fixed_weights(blend) for name, blend in simulation.blends.items()}
    for name, members in learned.items():
        outcomes = observe(cohort, censorings[WHOLE], target, horizons)
        weights[name] = whole_weights({member: held_out[member] for member in members}, outcomes)
    return fits, weights, follow_up


def _judge(simulation: Simulation, scenario: Scenario, cohort: Cohort, target: str, replicate: int) -> Iterator[Row]:
    """Bias and squared error over the cohort's own subjects, and coverage over the automatic profiles."""
    graph, horizons = cohort.graph, tuple(simulation.horizons)
    fits, weights, follow_up = _fit(simulation, cohort, target, replicate)
    profiles = choose_profiles(cohort, {}, simulation.risk_formula, simulation.population)

    def risks(people: People, process: Process, count: int | None) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each model's (fit, horizon, outcome, person), and the truth where it is within follow-up."""
        truth = true_probabilities(graph, scenario, people, process, horizons)
        truth[~follow_up.covers(process.origin, horizons)] = np.nan
        found = {
            name: np.array([predict_within(fit, people, process, horizons) for fit in own[:count]])
            for name, own in fits.items()
        }
        return found | {name: mix(found, shares) for name, shares in weights.items()}, truth

    overall: dict[tuple[str, str], list[tuple[float, int]]] = {}  # each cell's value and its weight
    for origin, members in cohort.members.items():
        process, size = derive(graph, target, origin), members.stop - members.start
        sample, sample_truth = risks(cohort.people.take(members).take(slice(_JUDGED_PER_ORIGIN)), process, 1)
        resampled, truth = (
            risks(profiles[origin], process, None)
            if simulation.bootstrap.replicates and profiles
            else ({}, sample_truth)
        )
        for model in simulation.model_names:
            for at, horizon in enumerate(horizons):
                error = sample[model][0, at] - sample_truth[at]
                error = error[:, ~np.isnan(error[0])]
                cell = {(ALL, "estimable"): float(error.size > 0)}
                if error.size:
                    cell[ALL, "squared_error"] = np.square(error).sum(0).mean()
                    cell |= {(process.outcomes[o], "bias"): error[o].mean() for o in process.possible_outcomes}
                if resampled:
                    informants = min(fits[name][0].informants(origin) for name in weights.get(model, [model]))
                    bounds = Spread.of(resampled[model][:, at], informants).bounds
                    lower, upper = ((bound - truth[at])[process.possible_outcomes] for bound in bounds)
                    if (given := ~np.isnan(lower)).any():
                        cell[ALL, "coverage"] = ((lower <= 0) & (upper >= 0))[given].mean()
                        cell[ALL, "interval_width"] = (upper - lower)[given].mean()
                for (outcome, metric), value in cell.items():
                    keys = {"model": model, "origin": graph.states[origin], "horizon": horizon, "outcome": outcome}
                    yield keys | {"metric": metric, "value": value}
                    if outcome == ALL:
                        overall.setdefault((model, metric), []).append(
                            (value, size if metric == "squared_error" else 1)
                        )
    for (model, metric), cells in overall.items():
        values, sizes = zip(*cells, strict=True)
        keys = {"model": model, "origin": ALL, "horizon": np.nan, "outcome": ALL, "metric": metric}
        yield keys | {"value": np.average(values, weights=sizes)}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means over replicates, with their Monte Carlo standard errors."""
    grouped = results.groupby(["scenario", *KEYS], sort=False, dropna=False)["value"]
    return grouped.agg(estimate="mean", mc_error="sem", replicates="count").reset_index()
