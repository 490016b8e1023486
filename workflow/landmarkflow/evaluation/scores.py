"""Scores for every model and paired differences for every pair, at one landmark for one target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from landmarkflow.evaluation import metrics
from landmarkflow.evaluation.alignment import NOT_COMPARABLE
from landmarkflow.evaluation.metrics import Z95, Estimate
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import APPARENT, HELD_OUT, ByOrigin, Predictions
from landmarkflow.evaluation.verdicts import Headline, Masks, judge
from landmarkflow.models.base import Row
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import derive

ALL = "all"
_KEYS = ["evaluation", "target", "landmark", "origin", "horizon", "outcome", "metric"]
SCORE_COLUMNS = ["model", *_KEYS, "estimate", "lower", "upper", "subjects", "covers"]
COMPARISON_COLUMNS = ["model_a", "model_b", *_KEYS, "difference", "lower", "upper", "verdict"]
COMPARISON_COLUMNS += ["p_value", "p_holm", "alignment", "subjects", "covers"]
_RANGES = {"brier": (0, np.inf), "scaled_brier": (-np.inf, 1), "auc": (0, 1)}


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
        self.values = {name: own.values[evaluation] for name, own in predictions.items() if evaluation in own.values}
        self._widening: dict[tuple[str, str], dict[str, float]] = {}
        self.usable = {
            name: {o: (outcomes.weights[o][at] > 0) & ~np.isnan(p[:, at, 0]).any(0) for o, p in by_origin.items()}
            for name, by_origin in self.values.items()
        }
        self._scored: dict[tuple[str, str, bytes], dict[str, Scored]] = {}

    def shared(self, metric: str, *models: str) -> Masks:
        """The subjects with a known outcome whom all these models predicted, by origin where there are any."""
        models = (*models, REFERENCE) if metric == "scaled_brier" else models
        if not set(models) <= set(self.usable):
            return {}
        masks = {o: np.all([self.usable[name][o] for name in models], axis=0) for o in self.outcomes.labels}
        return {origin: mask for origin, mask in masks.items() if mask.any()}

    def score(self, model: str, metric: str, masks: Masks) -> dict[str, Scored]:
        """By origin name, then for all origins."""
        key = (model, metric, b"".join(bytes([origin]) + np.packbits(mask).tobytes() for origin, mask in masks.items()))
        if key not in self._scored:
            self._scored[key] = self._compute(model, metric, masks) if masks else {}
        return self._scored[key]

    def widening(self, a: str, b: str) -> dict[str, float]:
        """The factor on the standard error of a held-out difference, by origin name.

        Influence functions take the fits as fixed, though each subject also trains the other folds' fits.
        The factor is one plus the share of the gap between the two models that is noise from fitting,
        which shows in how far held-out predictions stray from apparent ones.
        """
        if (a, b) not in self._widening:
            sums = {}
            for origin, mask in self.shared("brier", a, b).items() if self.fold else ():
                gap, settled = (self._gap(a, b, origin, evaluation) for evaluation in (HELD_OUT, APPARENT))
                noise, size = (np.einsum("ron,ron->n", part, part)[mask].sum() for part in (gap - settled, gap))
                sums[self.graph.states[origin]] = np.array([noise, size])
            others = max((int(own.max()) for own in (self.fold or {}).values()), default=0)  # folds less one
            sums[ALL] = sum(sums.values(), np.zeros(2))
            self._widening[a, b] = {name: 1 + min(others * x / y, 1) for name, (x, y) in sums.items() if y}
        return self._widening[a, b]

    def _gap(self, a: str, b: str, origin: int, evaluation: str) -> np.ndarray:
        """Imported predictions were not fitted here, so they are their own apparent ones."""
        first, second = (self.predictions[name].values.get(evaluation, self.values[name]) for name in (a, b))
        return first[origin][:, self.at] - second[origin][:, self.at]

    def _compute(self, model: str, metric: str, masks: Masks) -> dict[str, Scored]:
        if metric == "scaled_brier":
            own, base = self.score(model, "brier", masks), self.score(REFERENCE, "brier", masks)
            return {
                origin: Scored(
                    metrics.scaled_brier(s.estimate, base[origin].estimate), s.outcomes, s.subjects, s.covers
                )
                for origin, s in own.items()
            }
        names = {origin: derive(self.graph, self.outcomes.target, origin).outcomes for origin in masks}
        every = (*dict.fromkeys(name for own in names.values() for name in own), ALL)
        scored, parts = {}, []
        for origin, mask in masks.items():
            probability = self.values[model][origin][:, self.at].compress(mask, axis=-1)
            labels, weights = (a[origin][self.at][mask] for a in (self.outcomes.labels, self.outcomes.weights))
            if metric == "brier":
                estimate = metrics.brier(probability, labels, weights)
            else:
                fold = self.fold[origin][:, mask] if self.fold else np.zeros((1, len(labels)), int)
                estimate = metrics.auc(probability, labels, weights, fold[: len(probability)])
            state = self.graph.states[origin]
            scored[state] = Scored(estimate, (*names[origin], ALL), len(labels), state)
            parts.append((estimate, weights, [every.index(name) for name in scored[state].outcomes]))
        pooled = metrics.pool(parts, len(every), 0.0 if metric == "brier" else np.nan)
        return scored | {ALL: Scored(pooled, every, sum(s.subjects for s in scored.values()), ", ".join(scored))}


def _rows(
    scored: Mapping[str, Scored], origin: str, metric: str, estimate: Estimate, factor: float
) -> Iterator[tuple[Row, float, float]]:
    """Each defined outcome's keys, value and standard error."""
    origins = [part for name, part in scored.items() if name != ALL and origin in (name, ALL)]
    errors = (estimate.error * factor).tolist()
    for outcome, value, error in zip(scored[origin].outcomes, estimate.value.tolist(), errors, strict=True):
        if not isnan(value):
            # An origin where the outcome is never or always seen has no AUC, so is not covered.
            parts = [part for part in origins if metric != "auc" or part.defines(outcome)]
            keys = {"origin": origin, "outcome": outcome, "subjects": sum(part.subjects for part in parts)}
            yield keys | {"covers": ", ".join(part.covers for part in parts)}, value, error


def score_landmark(
    graph: StateGraph,
    predictions: Mapping[str, Predictions],
    outcomes: Outcomes,
    fold: ByOrigin,
    pairs: Mapping[tuple[str, str], str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `scores` and `comparison` rows. `fold` is (repeat, subject) and `pairs` gives each pair's alignment."""
    for name, own in predictions.items():
        if own.values and (own.estimand.target, own.estimand.landmark) != (outcomes.target, outcomes.landmark):
            raise ValueError(
                f"{name} predicts {own.estimand.target} from {own.estimand.landmark}, so it cannot be scored "
                f"against labels of {outcomes.target} from {outcomes.landmark}"
            )
    scores: list[Row] = []
    comparison: list[Row] = []
    for evaluation in dict.fromkeys(e for own in predictions.values() for e in own.values):
        names = [name for name, own in predictions.items() if evaluation in own.values]
        comparable = [pair for pair, status in pairs.items() if status != NOT_COMPARABLE and set(pair) <= set(names)]
        headlines = {pair: Headline(outcomes) for pair in comparable}
        keys: Row = {"evaluation": evaluation, "target": outcomes.target, "landmark": outcomes.landmark}
        for at, horizon in enumerate(outcomes.horizons):
            cell = Cell(graph, outcomes, at, predictions, evaluation, fold)
            for metric in _RANGES:
                cell_keys = keys | {"horizon": horizon, "metric": metric}
                scores += (cell_keys | row for name in names for row in _score_rows(cell, name, metric))
                for a, b in comparable:
                    pair_keys = cell_keys | {"model_a": a, "model_b": b, "alignment": pairs[a, b]}
                    comparison += (pair_keys | row for row in _pair_rows(cell, a, b, metric, headlines[a, b]))
        if evaluation != APPARENT:
            keys |= {"origin": ALL, "outcome": ALL, "metric": "brier", "horizon": np.nan}
            for (a, b), status in pairs.items():
                found = headlines[a, b].row(a, b, graph) if (a, b) in headlines else {}
                if found or status == NOT_COMPARABLE:
                    comparison.append(
                        keys | {"model_a": a, "model_b": b, "alignment": status, "verdict": status} | found
                    )
    return pd.DataFrame(scores, columns=SCORE_COLUMNS), pd.DataFrame(comparison, columns=COMPARISON_COLUMNS)


def _score_rows(cell: Cell, model: str, metric: str) -> Iterator[Row]:
    scored, (low, high) = cell.score(model, metric, cell.shared(metric, model)), _RANGES[metric]
    for origin, own in scored.items():
        factor = cell.widening(model, REFERENCE).get(origin, 1.0) if metric == "scaled_brier" else 1.0
        for keys, value, error in _rows(scored, origin, metric, own.estimate, factor):
            bounds = {"lower": max(value - Z95 * error, low), "upper": min(value + Z95 * error, high)}
            yield keys | {"model": model, "estimate": value} | bounds


def _pair_rows(cell: Cell, a: str, b: str, metric: str, headline: Headline) -> Iterator[Row]:
    masks = cell.shared(metric, a, b)
    first, second = cell.score(a, metric, masks), cell.score(b, metric, masks)
    for origin in first:
        difference = first[origin].estimate - second[origin].estimate
        factor = cell.widening(a, b).get(origin, 1.0)
        if metric == "brier" and origin == ALL:
            headline.add(difference, factor, masks)
        for keys, value, error in _rows(first, origin, metric, difference, factor):
            yield keys | judge(a, b, metric, value, error)
