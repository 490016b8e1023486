"""Scores for every model and paired differences for every pair, at one landmark for one target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import isnan

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation import inference
from landmarkflow.evaluation.alignment import NOT_COMPARABLE
from landmarkflow.evaluation.folds import Folds
from landmarkflow.evaluation.headlines import Headline, judge
from landmarkflow.evaluation.inference import Estimate
from landmarkflow.evaluation.metrics import METRICS, Metric
from landmarkflow.evaluation.metrics.brier import BRIER
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import APPARENT, HELD_OUT, ByOrigin, Predictions
from landmarkflow.evaluation.verdicts import Evidence
from landmarkflow.models.base import Row
from landmarkflow.models.clusters import standard_errors
from landmarkflow.models.normal import Z95
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import derive

ALL = "all"
_KEYS = ["evaluation", "target", "landmark", "origin", "horizon", "outcome", "metric"]
SCORE_COLUMNS = ["model", *_KEYS, "estimate", "lower", "upper", "subjects", "covers"]
COMPARISON_COLUMNS = ["model_a", "model_b", *_KEYS, "difference", "lower", "upper", "verdict"]
COMPARISON_COLUMNS += ["p_value", "p_holm", "alignment", "subjects", "covers"]
# By how much influence functions fell short of the true standard error in simulations, by the share of noise.
_NOISE_SHARES, _WIDENINGS = (0, 0.04, 0.5), (1, 1.12, 1)

Masks = dict[int, np.ndarray]  # subjects, by origin


@dataclass(frozen=True)
class Scored:
    estimate: Estimate
    outcomes: tuple[str, ...]
    subjects: int  # with a known outcome
    covers: str

    def defines(self, outcome: str) -> bool:
        return outcome in self.outcomes and not isnan(self.estimate.value[self.outcomes.index(outcome)])


class Cell:
    """One evaluation at one horizon. A model is scored once for each distinct set of subjects asked for."""

    def __init__(
        self,
        graph: StateGraph,
        outcomes: Outcomes,
        at: int,
        predictions: Mapping[str, Predictions],
        evaluation: str,
        fold: ByOrigin,
    ) -> None:
        self.graph, self.outcomes, self.at, self.predictions = graph, outcomes, at, predictions
        self.fold = fold if evaluation == HELD_OUT else None
        self.values = {
            name: predicted.values[evaluation]
            for name, predicted in predictions.items()
            if evaluation in predicted.values
        }
        self._widening: dict[tuple[str, str], dict[str, float]] = {}
        self.usable = {
            name: {o: (outcomes.weights[o][at] > 0) & ~np.isnan(p[:, at, 0]).any(0) for o, p in by_origin.items()}
            for name, by_origin in self.values.items()
        }
        self._scored: dict[tuple[str, str, bytes], dict[str, Scored]] = {}

    def shared(self, metric: Metric, *models: str) -> Masks:
        """The subjects with a known outcome whom all these models predicted, by origin where there are any."""
        models = (*models, REFERENCE) if metric.relative_to else models
        if not set(models) <= set(self.usable):
            return {}
        masks = {o: np.all([self.usable[name][o] for name in models], axis=0) for o in self.outcomes.labels}
        return {origin: mask for origin, mask in masks.items() if mask.any()}

    def score(self, model: str, metric: Metric, masks: Masks) -> dict[str, Scored]:
        """By origin name, then for all origins."""
        key = (
            model,
            metric.name,
            b"".join(bytes([origin]) + np.packbits(mask).tobytes() for origin, mask in masks.items()),
        )
        if key not in self._scored:
            self._scored[key] = self._compute(model, metric, masks) if masks else {}
        return self._scored[key]

    def widening(self, a: str, b: str) -> dict[str, float]:
        """The factor on the standard error of a held-out difference, by origin name.

        Influence functions take the fits as fixed, though each subject also trains the other folds' fits.
        That matters when the gap between two shrunk models is mostly signal. The share that is noise from fitting
        shows in how far held-out predictions stray from apparent ones.
        """
        if (a, b) not in self._widening:
            sums = {}
            for origin, mask in self.shared(BRIER, a, b).items() if self.fold else ():
                gap, settled = (self._gap(a, b, origin, evaluation) for evaluation in (HELD_OUT, APPARENT))
                noise, size = (np.einsum("ron,ron->n", part, part)[mask].sum() for part in (gap - settled, gap))
                sums[self.graph.states[origin]] = np.array([noise, size])
            others = max((int(labels.max()) for labels in (self.fold or {}).values()), default=0)  # folds less one
            sums[ALL] = sum(sums.values(), np.zeros(2))
            self._widening[a, b] = {
                name: float(np.interp(others * noise / size, _NOISE_SHARES, _WIDENINGS))
                for name, (noise, size) in sums.items()
                if size
            }
        return self._widening[a, b]

    def _gap(self, a: str, b: str, origin: int, evaluation: str) -> np.ndarray:
        """Imported predictions were not fitted here, so they are their own apparent ones."""
        first, second = (self.predictions[name].values.get(evaluation, self.values[name]) for name in (a, b))
        return first[origin][:, self.at] - second[origin][:, self.at]

    def _compute(self, model: str, metric: Metric, masks: Masks) -> dict[str, Scored]:
        if metric.relative_to:
            reference = self.score(REFERENCE, metric.relative_to, masks)
            return {
                origin: replace(scored, estimate=_relative(metric, scored.estimate, reference[origin].estimate))
                for origin, scored in self.score(model, metric.relative_to, masks).items()
            }
        names = {origin: derive(self.graph, self.outcomes.target, origin).outcomes for origin in masks}
        every = (*dict.fromkeys(name for outcomes in names.values() for name in outcomes), ALL)
        scored, parts = {}, []
        for origin, mask in masks.items():
            probability = self.values[model][origin][:, self.at].compress(mask, axis=-1)
            labels, weights = (a[origin][self.at][mask] for a in (self.outcomes.labels, self.outcomes.weights))
            fold = self.fold[origin][:, mask] if self.fold else np.zeros((1, len(labels)), int)
            estimate = metric.estimate(probability, labels, weights, fold[: len(probability)])
            if self.outcomes.clusters:
                estimate = replace(estimate, cluster=self.outcomes.clusters[origin][mask])
            state = self.graph.states[origin]
            scored[state] = Scored(estimate, (*names[origin], ALL), len(labels), state)
            parts.append((estimate, weights, [every.index(name) for name in scored[state].outcomes]))
        pooled = inference.pool(parts, len(every), metric.when_absent)
        return scored | {ALL: Scored(pooled, every, sum(s.subjects for s in scored.values()), ", ".join(scored))}


def _relative(metric: Metric, model: Estimate, reference: Estimate) -> Estimate:
    return replace(metric.against_reference(model, reference), cluster=model.cluster)


def _rows(
    scored: Mapping[str, Scored], origin: str, metric: Metric, estimate: Estimate, factor: float
) -> Iterator[tuple[Row, float, float]]:
    """Each defined outcome's keys, value and standard error."""
    origins = [part for name, part in scored.items() if name != ALL and origin in (name, ALL)]
    errors = (estimate.error * factor).tolist()
    for outcome, value, error in zip(scored[origin].outcomes, estimate.value.tolist(), errors, strict=True):
        if not isnan(value):
            # An origin where the outcome is never or always seen has no AUC, so is not covered.
            parts = [part for part in origins if not isnan(metric.when_absent) or part.defines(outcome)]
            keys = {"origin": origin, "outcome": outcome, "subjects": sum(part.subjects for part in parts)}
            if sum(part.subjects for part in parts) >= SMALLEST_GROUP:
                yield keys | {"covers": ", ".join(part.covers for part in parts)}, value, error


class _OverHorizons:
    """Gathers a pair's headline."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.cells: dict[float, tuple[float, float]] = {}  # the difference and the reference's score, by horizon
        self.influence, self.times_scored = np.zeros(len(cohort)), np.zeros(len(cohort), int)

    def add(self, cell: Cell, a: str, b: str) -> None:
        masks = cell.shared(BRIER, a, b)
        if sum(mask.sum() for mask in masks.values()) < SMALLEST_GROUP:
            return
        difference = cell.score(a, BRIER, masks)[ALL].estimate - cell.score(b, BRIER, masks)[ALL].estimate
        reference = cell.score(REFERENCE, BRIER, cell.shared(BRIER, a, b, REFERENCE)).get(ALL)
        yardstick = reference.estimate.value[-1] if reference else np.nan
        self.cells[cell.outcomes.horizons[cell.at]] = difference.value[-1], yardstick
        who = np.concatenate([self.cohort.members[o].start + np.flatnonzero(mask) for o, mask in masks.items()])
        self.influence[who] += difference.influence[-1] * cell.widening(a, b).get(ALL, 1.0)
        self.times_scored[who] += 1

    def headline(self) -> Headline | None:
        if not self.cells:
            return None
        scored, (difference, reference) = self.times_scored > 0, np.mean(list(self.cells.values()), axis=0).tolist()
        subjects = self.cohort.keys[scored], self.influence[scored] / len(self.cells)
        cluster = None if self.cohort.cluster is None else self.cohort.cluster[scored]
        outcomes = int(self.times_scored.sum())
        return Headline(self.cohort.landmark, tuple(self.cells), difference, reference, outcomes, *subjects, cluster)

    def row(self, a: str, b: str, headline: Headline) -> Row:
        origins = (self.cohort.graph.states[origin] for origin in np.unique(self.cohort.origin[self.times_scored > 0]))
        row = judge(
            a, b, BRIER, headline.difference, float(standard_errors(headline.influence[None], headline.cluster)[0])
        )
        return row | {"subjects": len(headline.keys), "covers": ", ".join(origins)}


def score_landmark(
    cohort: Cohort,
    predictions: Mapping[str, Predictions],
    outcomes: Outcomes,
    folds: Folds | None,
    pairs: Mapping[tuple[str, str], str],
) -> tuple[pd.DataFrame, pd.DataFrame, Evidence]:
    """The `scores` and `comparison` rows, and what the verdicts need. `pairs` gives each pair's alignment."""
    for name, predicted in predictions.items():
        estimand = predicted.estimand
        if predicted.values and (estimand.target, estimand.landmark) != (outcomes.target.name, outcomes.landmark):
            raise ValueError(
                f"{name} predicts {estimand.target} from {estimand.landmark}, so it cannot be scored "
                f"against labels of {outcomes.target.name} from {outcomes.landmark}"
            )
    scores: list[Row] = []
    comparison: list[Row] = []
    evidence = {}
    fold = {origin: folds.fold[:, rows] for origin, rows in cohort.members.items()} if folds else {}
    for evaluation in dict.fromkeys(e for predicted in predictions.values() for e in predicted.values):
        names = [name for name, predicted in predictions.items() if evaluation in predicted.values]
        comparable = [pair for pair, status in pairs.items() if status != NOT_COMPARABLE and set(pair) <= set(names)]
        headlines = {pair: _OverHorizons(cohort) for pair in comparable if evaluation != APPARENT}
        keys: Row = {"evaluation": evaluation, "target": outcomes.target.name, "landmark": outcomes.landmark}
        for at, horizon in enumerate(outcomes.horizons):
            cell = Cell(cohort.graph, outcomes, at, predictions, evaluation, fold)
            for metric in METRICS.values():
                cell_keys = keys | {"horizon": horizon, "metric": metric.name}
                scores += (cell_keys | row for name in names for row in _score_rows(cell, name, metric))
                for a, b in comparable:
                    pair_keys = cell_keys | {"model_a": a, "model_b": b, "alignment": pairs[a, b]}
                    comparison += (pair_keys | row for row in _pair_rows(cell, a, b, metric))
            for pair, gathered in headlines.items():
                gathered.add(cell, *pair)
        keys |= {"origin": ALL, "outcome": ALL, "metric": BRIER.name, "horizon": np.nan}
        for (a, b), status in pairs.items() if evaluation != APPARENT else ():
            headline = headlines[a, b].headline() if (a, b) in headlines else None
            row = keys | {"model_a": a, "model_b": b, "alignment": status}
            if headline:
                comparison.append(row | headlines[a, b].row(a, b, headline))
            elif status == NOT_COMPARABLE:
                comparison.append(row | {"verdict": status})
            if (a, b) in headlines or status == NOT_COMPARABLE:
                evidence[evaluation, a, b] = status, headline
    return pd.DataFrame(scores, columns=SCORE_COLUMNS), pd.DataFrame(comparison, columns=COMPARISON_COLUMNS), evidence


def _score_rows(cell: Cell, model: str, metric: Metric) -> Iterator[Row]:
    scored, (low, high) = cell.score(model, metric, cell.shared(metric, model)), metric.bounds
    for origin, part in scored.items():
        factor = cell.widening(model, REFERENCE).get(origin, 1.0) if metric.relative_to else 1.0
        for keys, value, error in _rows(scored, origin, metric, part.estimate, factor):
            reach = Z95 * inference.informative(error)
            bounds = {"lower": max(value - reach, low), "upper": min(value + reach, high)}
            yield keys | {"model": model, "estimate": value} | bounds


def _pair_rows(cell: Cell, a: str, b: str, metric: Metric) -> Iterator[Row]:
    masks = cell.shared(metric, a, b)
    first, second = cell.score(a, metric, masks), cell.score(b, metric, masks)
    for origin in first:
        difference = first[origin].estimate - second[origin].estimate
        factor = cell.widening(a, b).get(origin, 1.0)
        for keys, value, error in _rows(first, origin, metric, difference, factor):
            yield keys | judge(a, b, metric, value, error)
