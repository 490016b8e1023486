"""Scores for every model and paired differences for every pair, at one landmark for one target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.evaluation import metrics
from landmarkflow.evaluation.alignment import NOT_COMPARABLE
from landmarkflow.evaluation.metrics import Z95, Estimate
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import APPARENT, HELD_OUT, ByOrigin, Predictions
from landmarkflow.models.base import Row
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import derive

ALL = "all"
CANNOT_TELL = "the data cannot tell"
LEVEL = 0.05
_KEYS = ["evaluation", "target", "landmark", "origin", "horizon", "outcome", "metric"]
SCORE_COLUMNS = ["model", *_KEYS, "estimate", "lower", "upper", "subjects", "covers"]
COMPARISON_COLUMNS = ["model_a", "model_b", *_KEYS, "difference", "lower", "upper", "verdict"]
COMPARISON_COLUMNS += ["p_value", "p_holm", "alignment", "subjects", "covers"]
_RANGES = {"brier": (0, np.inf), "scaled_brier": (-np.inf, 1), "auc": (0, 1)}

Masks = dict[int, np.ndarray]


@dataclass(frozen=True)
class Scored:
    estimate: Estimate
    outcomes: tuple[str, ...]
    subjects: int  # with a known outcome
    covers: str


class Cell:
    """One evaluation at one horizon. A model is scored once for each distinct set of subjects asked for."""

    def __init__(
        self, graph: StateGraph, outcomes: Outcomes, at: int, values: Mapping[str, ByOrigin], fold: ByOrigin | None
    ) -> None:
        self.graph, self.outcomes, self.at, self.values, self.fold = graph, outcomes, at, values, fold
        self.usable = {
            name: {o: (outcomes.weights[o][at] > 0) & ~np.isnan(p[:, at, 0]).any(0) for o, p in by_origin.items()}
            for name, by_origin in values.items()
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


def _rows(scored: Mapping[str, Scored], origin: str, estimate: Estimate) -> Iterator[tuple[Row, float, float]]:
    own = scored[origin]
    for outcome, value, error in zip(own.outcomes, estimate.value.tolist(), estimate.error.tolist(), strict=True):
        if not np.isnan(value):
            # An origin where the outcome is never or always seen has no AUC, and is not covered.
            parts = [
                part
                for name, part in scored.items()
                if name != ALL
                and origin in (name, ALL)
                and (outcome not in part.outcomes or not np.isnan(part.estimate.value[part.outcomes.index(outcome)]))
            ]
            keys = {"origin": origin, "outcome": outcome, "subjects": sum(part.subjects for part in parts)}
            yield keys | {"covers": ", ".join(part.covers for part in parts)}, value, error


def _difference(a: str, b: str, metric: str, value: float, error: float) -> Row:
    p_value = metrics.p_value(value, error)
    return {
        "difference": value,
        "lower": value - Z95 * error,
        "upper": value + Z95 * error,
        "p_value": p_value,
        "verdict": verdict(a, b, value if metric == "brier" else -value, p_value),
    }


def verdict(a: str, b: str, excess_loss: float, p_value: float) -> str:
    return f"{a if excess_loss < 0 else b} is better" if p_value < LEVEL else CANNOT_TELL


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
        values = {name: own.values[evaluation] for name, own in predictions.items() if evaluation in own.values}
        comparable = [pair for pair, status in pairs.items() if status != NOT_COMPARABLE and set(pair) <= set(values)]
        headlines = {pair: Headline(outcomes) for pair in comparable}
        keys: Row = {"evaluation": evaluation, "target": outcomes.target, "landmark": outcomes.landmark}
        for at, horizon in enumerate(outcomes.horizons):
            cell = Cell(graph, outcomes, at, values, fold if evaluation == HELD_OUT else None)
            for metric in _RANGES:
                cell_keys = keys | {"horizon": horizon, "metric": metric}
                scores += (cell_keys | row for name in values for row in _score_rows(cell, name, metric))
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
        for keys, value, error in _rows(scored, origin, own.estimate):
            bounds = {"lower": max(value - Z95 * error, low), "upper": min(value + Z95 * error, high)}
            yield keys | {"model": model, "estimate": value} | bounds


def _pair_rows(cell: Cell, a: str, b: str, metric: str, headline: "Headline") -> Iterator[Row]:
    masks = cell.shared(metric, a, b)
    first, second = cell.score(a, metric, masks), cell.score(b, metric, masks)
    for origin in first:
        difference = first[origin].estimate - second[origin].estimate
        if metric == "brier" and origin == ALL:
            headline.add(difference, masks)
        for keys, value, error in _rows(first, origin, difference):
            yield keys | _difference(a, b, metric, value, error)


class Headline:
    """A pair's Brier difference over all origins and outcomes, averaged over horizons within subject."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.differences: list[float] = []
        self.influence = {origin: np.zeros(labels.shape[1]) for origin, labels in outcomes.labels.items()}
        self.counted = {origin: np.zeros(labels.shape[1], bool) for origin, labels in outcomes.labels.items()}

    def add(self, difference: Estimate, masks: Masks) -> None:
        self.differences.append(float(difference.value[-1]))
        parts = np.split(difference.influence[-1], np.cumsum([mask.sum() for mask in masks.values()]))
        for (origin, mask), part in zip(masks.items(), parts, strict=False):
            self.influence[origin][mask] += part
            self.counted[origin] |= mask

    def row(self, a: str, b: str, graph: StateGraph) -> Row:
        if not self.differences:
            return {}
        error = float(np.sqrt(sum(own @ own for own in self.influence.values()))) / len(self.differences)
        return _difference(a, b, "brier", float(np.mean(self.differences)), error) | {
            "subjects": sum(int(own.sum()) for own in self.counted.values()),
            "covers": ", ".join(graph.states[origin] for origin, own in self.counted.items() if own.any()),
        }


def adjust_headlines(comparison: pd.DataFrame) -> pd.DataFrame:
    """Holm's adjustment over all of a study's headline rows, within each evaluation."""
    comparison = comparison.astype({"p_holm": float})
    tested = comparison[comparison["horizon"].isna() & comparison["p_value"].notna()]
    for _, rows in tested.groupby("evaluation"):
        adjusted = metrics.holm(rows["p_value"].to_numpy(float))
        comparison.loc[rows.index, "p_holm"] = adjusted
        comparison.loc[rows.index, "verdict"] = list(
            map(verdict, rows["model_a"], rows["model_b"], rows["difference"], adjusted)
        )
    return comparison
