"""Judging the models fitted to a simulated cohort against the truth."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Row
from landmarkflow.models.saved import SavedModel
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study.targets import Process, Target, derive

KEYS = ["model", "target", "landmark", "origin", "horizon", "outcome", "metric"]
_JUDGED_PER_ORIGIN = 1000  # subjects; their ids are unrelated to their data, so the first are a random sample

Measures = dict[tuple[str, str], float]  # by outcome and metric


def _errors(error: np.ndarray, process: Process) -> Measures:
    """`error` is (outcome, person), NaN where there is no prediction."""
    error = error[:, ~np.isnan(error[0])]
    measures = {(ALL, "estimable"): float(error.size > 0)}
    if error.size:
        measures[ALL, "squared_error"] = np.square(error).sum(0).mean()
        measures |= {
            (process.outcomes[outcome], "bias"): error[outcome].mean() for outcome in process.possible_outcomes
        }
    return measures


def _coverage(
    scenario: Scenario, saved: SavedModel, process: Process, profiles: People, curves: pd.DataFrame
) -> dict[tuple[str, float], Measures]:
    """By model and horizon."""
    possible = [process.outcomes[outcome] for outcome in process.possible_outcomes]
    chosen = (curves["origin"] == saved.graph.states[process.origin]) & curves["horizon"].isin(saved.horizons)
    rows = curves[chosen & curves["outcome"].isin(possible)].dropna(subset="lower")
    axes = {"horizon": saved.horizons, "outcome": process.outcomes, "profile": profiles.ids}
    place = tuple(pd.Index(labels).get_indexer(rows[column]) for column, labels in axes.items())
    truth = true_probabilities(saved.graph, scenario, profiles, process, saved.horizons)[place]
    rows = rows.assign(covered=(rows["lower"] <= truth) & (truth <= rows["upper"]), width=rows["upper"] - rows["lower"])
    means = rows.groupby(["model", "horizon"])[["covered", "width"]].mean()
    return {
        cell: {(ALL, "coverage"): covered, (ALL, "interval_width"): width}
        for cell, covered, width in means.itertuples()
    }


def judge(
    scenario: Scenario,
    saved: SavedModel,
    cohort: Cohort,
    target: Target,
    profiles: Mapping[int, People],
    curves: pd.DataFrame | None,
) -> Iterator[Row]:
    """Bias and squared error over the cohort's own subjects, and the coverage of the profiles' `curves`."""
    graph, horizons = cohort.graph, saved.horizons
    overall: dict[tuple[str, str], list[tuple[float, int]]] = {}  # each cell's value and its weight
    for origin, members in cohort.members.items():
        process, size = derive(graph, target, origin), members.stop - members.start
        people = cohort.people.take(members).take(slice(_JUDGED_PER_ORIGIN))
        truth = true_probabilities(graph, scenario, people, process, horizons)
        predicted = saved.landmarks[cohort.landmark].predict(people, process, horizons)
        coverage = (
            _coverage(scenario, saved, process, profiles[origin], curves) if curves is not None and profiles else {}
        )
        for model in saved.models:
            for horizon, error in zip(horizons, predicted.get(model, np.nan) - truth, strict=True):
                keys = {"model": model, "origin": graph.states[origin], "horizon": horizon}
                for (outcome, metric), value in (_errors(error, process) | coverage.get((model, horizon), {})).items():
                    yield keys | {"outcome": outcome, "metric": metric, "value": value}
                    if outcome == ALL:
                        weight = size if metric == "squared_error" else 1
                        overall.setdefault((model, metric), []).append((value, weight))
    for (model, metric), cells in overall.items():
        values, sizes = zip(*cells, strict=True)
        keys = {"model": model, "origin": ALL, "horizon": np.nan, "outcome": ALL, "metric": metric}
        yield keys | {"value": np.average(values, weights=sizes)}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means over replicates, with their Monte Carlo standard errors."""
    grouped = results.groupby(["scenario", *KEYS], sort=False, dropna=False)["value"]
    return grouped.agg(estimate="mean", mc_error="sem", replicates="count").reset_index()
