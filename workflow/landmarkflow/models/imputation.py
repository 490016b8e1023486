"""Multiple imputation for fitting: chained equations in which the training sample's outcomes are predictors too.

Each imputation learns from a Bayesian bootstrap of the sample, so that it carries the doubt about its own model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column, People
from landmarkflow.data.histories import CENSORED, run_starts
from landmarkflow.data.sample import AtLandmark, Sample
from landmarkflow.data.visit_pairs import VisitPairs
from landmarkflow.models.categorical import fit_probabilities
from landmarkflow.models.training import Training
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP

_SWEEPS = 4  # over the variables, if several are incomplete
_DONORS = 5
_MOST_TO_LEARN_FROM = 20_000


def count_imputations(training: Training, variables: Sequence[str]) -> int:
    """0 if none are asked for, nothing is missing, or the sample is one of them already."""
    cohorts = training.sample.cohorts.values()
    asked = next(iter(cohorts)).imputations if training.sample.imputation is None else 0
    incomplete = (np.isnan(cohort.people[name].values.sum()) for cohort in cohorts for name in variables)
    return asked if asked and any(incomplete) else 0


def imputed(training: Training, variables: Sequence[str], most: int | None = None) -> Iterator[Training]:
    """The training with each imputation in turn, or as it is if there are none."""
    count, sample = count_imputations(training, variables), training.sample
    if not count:
        yield training
        return
    chains = {landmark: _of_cohort(sample.at(landmark, training.condition), variables) for landmark in sample.cohorts}
    for number in range(min(count, most or count)):
        completed = {landmark: chain.draw(number) for landmark, chain in chains.items()}
        yield training.on(replace(sample, imputation=number, completed=completed))


def _of_cohort(view: AtLandmark, variables: Sequence[str]) -> "_Chain":
    cohort, rows = view.cohort, np.flatnonzero(view.weights)
    origins = cohort.origin == np.array(list(cohort.members))[1:, None]
    moves, exposure = _outcomes(cohort, view.weights)
    return _Chain(
        cohort.people, variables, rows, np.vstack([origins, moves])[:, rows], exposure[:, rows], cohort.cluster
    )


def _outcomes(cohort: Cohort, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each member's moves by edge, and Nelson-Aalen hazard of leaving by state (White and Royston 2009)."""
    paths, size = cohort.observed, len(cohort.clock) + 1
    moves = [(paths.source == a) & (paths.destination == b) for a, b in cohort.graph.edges]
    hazards = []
    for state in cohort.graph.transient:
        weight = weights[paths.subject] * (paths.source == state)
        at_risk = np.cumsum(np.bincount(paths.start + 1, weight, size) - np.bincount(paths.stop + 1, weight, size))
        leaving = np.bincount(paths.stop, weight * (paths.destination != CENSORED), size)
        hazard = np.cumsum(leaving / np.maximum(at_risk, 1e-9))
        hazards.append((hazard[paths.stop] - hazard[paths.start]) * (paths.source == state))
    by_member = np.array([np.bincount(paths.subject, row, len(cohort)) for row in (*moves, *hazards)])
    return by_member[: len(moves)], by_member[len(moves) :]


def completed_pairs(sample: Sample, pairs: VisitPairs, variables: Sequence[str], graph: StateGraph) -> People:
    """For a model of all visits. One value is drawn for a subject, and stands wherever theirs is missing."""
    subject = pairs.subject[pairs.pair]
    if sample.imputation is None or not len(subject):
        return pairs.people
    firsts, who = np.flatnonzero(run_starts(subject)), np.cumsum(run_starts(subject)) - 1
    source, seen, opens = pairs.source[pairs.pair], pairs.destination[pairs.pair], run_starts(pairs.pair)
    changes = [opens & (source == a) & (seen == b) for a in graph.transient for b in graph.reachable(a) if a != b]
    times = [pairs.length * (source == state) for state in graph.transient]
    moves, exposure = (np.add.reduceat(np.array(rows, float), firsts, axis=1) for rows in (changes, times))
    rows = np.flatnonzero(sample.counts[subject[firsts]])
    chain = _Chain(pairs.people.take(firsts), variables, rows, moves[:, rows], exposure[:, rows], None)
    drawn, columns = chain.draw(sample.imputation), dict(pairs.people.columns)
    for name in variables:
        values = columns[name].values
        columns[name] = replace(columns[name], values=np.where(np.isnan(values), drawn[name].values[who], values))
    return replace(pairs.people, columns=columns)


class _Chain:
    """Imputes the `rows` of some people. `events` and `exposure` are (measure, row)."""

    def __init__(
        self,
        people: People,
        variables: Sequence[str],
        rows: np.ndarray,
        events: np.ndarray,
        exposure: np.ndarray,
        cluster: np.ndarray | None,
    ) -> None:
        self.people, self.rows = people, rows
        self.cluster = np.arange(len(rows)) if cluster is None else np.unique(cluster[rows], return_inverse=True)[1]
        columns = {name: people[name].take(rows) for name in variables}
        self.columns = {
            name: c for name, c in columns.items() if np.count_nonzero(~np.isnan(c.values)) >= SMALLEST_GROUP
        }
        self.coded = {name: _coded(column) for name, column in self.columns.items()}
        self.incomplete = [name for name, column in self.columns.items() if np.isnan(column.values).any()]
        self.outcomes, self.exposure = np.vstack([events, exposure]), exposure

    def draw(self, number: int) -> People:
        random, size = np.random.default_rng([number, 1]), len(self.rows)
        weights = random.exponential(size=size)[self.cluster]
        donors = {name: np.arange(size) for name in self.columns}  # whose value each row has
        for name in self.incomplete:
            absent = np.isnan(self.columns[name].values)
            donors[name][absent] = random.choice(np.flatnonzero(~absent), absent.sum())
        for name in self.incomplete * (_SWEEPS if len(self.incomplete) > 1 else 1):
            others = [self.coded[other][:, donors[other]] for other in self.columns if other != name]
            absent, x = np.isnan(self.columns[name].values), self._regressors(np.vstack([np.empty((0, size)), *others]))
            choose = _by_matching if len(self.coded[name]) == 1 and not _is_binary(self.coded[name]) else _by_category
            known = np.flatnonzero(~absent)
            known = known[:: len(known) // _MOST_TO_LEARN_FROM + 1]
            target = self.coded[name][0] if choose is _by_matching else self.columns[name].values
            donors[name][absent] = known[choose(x[:, known], target[known], weights[known], x[:, absent], random)]
        columns = dict(self.people.columns)
        for name in self.incomplete:
            values = columns[name].values.copy()
            values[self.rows] = self.columns[name].values[donors[name]]
            columns[name] = replace(columns[name], values=values)
        return replace(self.people, columns=columns)

    def _regressors(self, others: np.ndarray) -> np.ndarray:
        """Standardised. An exposure says more of someone at higher risk, hence the interactions, if affordable."""
        x = np.vstack([others, self.outcomes])
        if 50 * len(others) * len(self.exposure) <= len(self.rows):
            x = np.vstack([x, (others[:, None] * self.exposure).reshape(-1, len(self.rows))])
        x = x[np.ptp(x, axis=1) > 0]
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)


def _is_binary(coded: np.ndarray) -> bool:
    return len(np.unique(coded[~np.isnan(coded)])) <= 2


def _coded(column: Column) -> np.ndarray:
    """A factor's indicators, or a number's normal scores, which no skew or wild value can upset."""
    from scipy.special import ndtri  # slow to import

    if column.levels is not None:
        return 1.0 * (column.values == np.arange(len(column.levels))[:, None])
    ordered = np.sort(column.values[~np.isnan(column.values)])
    rank = sum(np.searchsorted(ordered, column.values, side) for side in ("left", "right")) / 2
    return np.where(np.isnan(column.values), np.nan, ndtri(rank / len(ordered)))[None]


def _by_matching(
    x: np.ndarray, values: np.ndarray, weights: np.ndarray, wanted: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Donors, as places among the known: each has the value nearest a prediction plus a like person's residual.

    Those are local residual draws (Schenker and Taylor 1996). Taking a known value keeps it a possible one.
    """
    x, wanted = (np.vstack([np.ones(part.shape[1]), part]) for part in (x, wanted))
    slopes = np.linalg.solve((x * weights) @ x.T + np.diag(np.arange(len(x)) > 0), x @ (weights * values))
    fitted, predicted = slopes @ x, slopes @ wanted
    order, reach = np.argsort(fitted, kind="stable"), max(_DONORS, len(values) // 10)
    low = np.clip(np.searchsorted(fitted[order], predicted) - reach, 0, max(len(values) - 2 * reach, 0))
    mass = np.append(0, np.cumsum(weights[order]))
    spot = random.uniform(mass[low], mass[np.minimum(low + 2 * reach, len(values))])
    like = order[np.searchsorted(mass, spot, "right") - 1]
    inflation = np.sqrt(len(values) / max(len(values) - len(x), len(values) / 2))  # fitted residuals are too small
    ranked = np.argsort(values, kind="stable")
    between = (values[ranked][1:] + values[ranked][:-1]) / 2
    return ranked[np.searchsorted(between, predicted + inflation * (values - fitted)[like])]


def _by_category(
    x: np.ndarray, values: np.ndarray, weights: np.ndarray, wanted: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Donors of categories drawn from a multinomial regression."""
    _, donor, labels = np.unique(values, return_index=True, return_inverse=True)
    below = np.cumsum(fit_probabilities(x, labels, weights, wanted), axis=0)[:-1]
    return donor[(below < random.random(wanted.shape[1])).sum(0)]
