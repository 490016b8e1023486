"""What a panel model says of its rates, and how its prevalences compare with those seen."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import labels_at
from landmarkflow.models.base import Fit, StudyFit
from landmarkflow.models.censoring import fit_censoring
from landmarkflow.models.clusters import effective_size
from landmarkflow.models.normal import Z95, wilson
from landmarkflow.models.panel.fit import PanelFit
from landmarkflow.models.training import Training
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import derive
from landmarkflow.study.targets.occupation import OCCUPATION

_COLUMNS = {
    "intensities": ["from", "to", "start", "stop", "moves", "identified", "rate", "lower", "upper"],
    "sojourn_times": ["state", "start", "stop", "mean", "lower", "upper"],
    "prevalence": ["landmark", "origin", "horizon", "state", "expected", "observed", "lower", "upper"],
}
TABLES = tuple(_COLUMNS)
_TIMES = 20  # in the window
_PEOPLE_TO_AVERAGE = 20_000


def describe(training: Training, fitted: StudyFit, unshrunk: StudyFit, formula: str) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[tuple]] = {name: [] for name in _COLUMNS}
    fit = next(iter(unshrunk.fits.values()))
    if isinstance(fit, PanelFit) and fit.converged:
        for name, row in _rates(fit):
            rows[name].append(row)
    for landmark, fit in fitted.fits.items():
        if fit.basis.origins:
            rows["prevalence"] += _prevalence(training.at(landmark), fit, formula)
    return {name: pd.DataFrame(rows[name], columns=columns) for name, columns in _COLUMNS.items()}


def _interval(value: float, variance_of_log: float) -> np.ndarray:
    return value * np.exp(np.array([0, -1, 1]) * Z95 * np.sqrt(min(variance_of_log, 1e4)))


def _rates(fit: PanelFit) -> Iterator[tuple[str, tuple]]:
    """At the predictors' means. A mean stay is 1 over the rate of leaving, with an interval by the delta method."""
    assert fit.covariance is not None
    graph, bounds = fit.basis.graph, [np.nan, *fit.cuts, np.nan]
    for state in (state for state in graph.transient if not fit.basis.few_in(state)):
        for period in range(len(fit.cuts) + 1):
            edges, span = graph.edges_from(state), bounds[period : period + 2]
            rates = np.exp([fit.edges[edge].levels[period, 0] for edge in edges])
            covariance, shares = fit.covariance[:, period, :, period][np.ix_(edges, edges)], rates / rates.sum()
            for edge, rate, variance in zip(edges, rates, covariance.diagonal(), strict=True):
                ends, intensity = (graph.states[end] for end in graph.edges[edge]), fit.edges[edge]
                yield (
                    "intensities",
                    (*ends, *span, intensity.moves, bool(intensity.identified[period]), *_interval(rate, variance)),
                )
            yield (
                "sojourn_times",
                (graph.states[state], *span, *_interval(1 / rates.sum(), shares @ covariance @ shares)),
            )


def _prevalence(training: Training, fit: Fit, formula: str) -> Iterator[tuple]:
    """The mean prediction at times through the window, and the weighted share seen wherever visits show it."""
    cohort, censoring = training.cohort, fit_censoring(training.view, formula)
    times = (cohort.window * np.arange(_TIMES + 1) / _TIMES).tolist()
    for origin, members in cohort.members.items():
        inside, process = training.weights[members] > 0, derive(cohort.graph, OCCUPATION, origin)
        if inside.sum() < SMALLEST_GROUP:
            continue
        chosen = np.flatnonzero(inside)[:: inside.sum() // _PEOPLE_TO_AVERAGE + 1]
        predicted = fit.predict(cohort.people.take(members).take(chosen), process, times)
        labels, weights = labels_at(cohort, process, times), censoring.weights(cohort, process, times) * inside
        cluster = None if cohort.cluster is None else cohort.cluster[members]
        beyond = censoring.beyond(cohort, origin, times)
        for at, (time, label, weight) in enumerate(zip(times, labels, weights, strict=True)):
            comparable = time > 0 and np.count_nonzero(weight) >= SMALLEST_GROUP and beyond[at, inside].mean() < 0.05
            for state in process.reachable:
                share = min(weight @ (label == state) / weight.sum(), 1) if comparable else np.nan
                size = effective_size(weight, label == state, cluster) if comparable else 1
                bounds = wilson(share, size)
                keys = cohort.landmark, cohort.graph.states[origin], time, cohort.graph.states[state]
                yield (*keys, predicted[at, state].mean(), share, *bounds)
