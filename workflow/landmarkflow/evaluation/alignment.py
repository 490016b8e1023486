"""Whether two models answer the same question, dimension by dimension."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import pandas as pd

from landmarkflow.errors import first_few
from landmarkflow.study.estimand import DATED, Estimand, history_of
from landmarkflow.study.formula import SINCE_VISIT
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import Target

ALIGNED, DIFFERS, NOT_COMPARABLE = "aligned", "differs", "not_comparable"
COLUMNS = ["model_a", "model_b", "target", "landmark", "dimension", "status", "detail"]
KNOWS_MORE = "A difference may come from knowing more of the past, not from the route."

Pairs = Mapping[tuple[str, str], str]  # each pair's worst status


def _names(values: Iterable[str]) -> str:
    return first_few(values, 12) or "no covariates"


def _describe(estimand: Estimand) -> dict[str, tuple[object, str]]:
    """For each dimension, what must be equal and how to say it."""
    assumptions = " and, in another member, ".join(map(_names, estimand.censoring))
    landmark = "nothing at this landmark" if estimand.landmark is None else f"from landmark {estimand.landmark:g}"
    return {
        "landmark": (estimand.landmark, f"predicts {landmark}"),
        "horizon": (estimand.horizons, f"predicts horizons {first_few(f'{h:g}' for h in estimand.horizons) or 'none'}"),
        "population": (estimand.population, f"covers a population of {estimand.population.size:,}"),
        "information": (estimand.information, f"conditions on the origin and {_names(estimand.information)}"),
        "states": (set(estimand.states), f"has the states {_names(estimand.states)}"),
        "censoring": (estimand.censoring, f"takes censoring as independent given the state and {assumptions}"),
        "event": (estimand.target, f"predicts {estimand.target}"),
    }


_ON_MISMATCH = {
    "landmark": (NOT_COMPARABLE, "Predict from the same landmark."),
    "horizon": (NOT_COMPARABLE, "Predict the same horizons, as time elapsed since the landmark."),
    "population": (NOT_COMPARABLE, "These are not the same people. Give both the same `population`."),
    "information": (DIFFERS, "A difference may come from that, not the route. Give both the same `predictors`."),
    "states": (NOT_COMPARABLE, "Use the same states in both."),
    "censoring": (DIFFERS, "A difference may come from that, not the route. Set `censoring.predictors` to match."),
    "event": (NOT_COMPARABLE, "These are different events. Predict the same one, and list it under `targets`."),
}


def _differ_by_learning(a: Estimand, b: Estimand) -> bool:
    """Only in what a flexible model takes up by itself."""
    return all(name == "sojourn" or name.startswith(history_of("")) for name in {*a.information} ^ {*b.information})


def align(estimands: Mapping[str, Estimand], target: Target, landmark: float) -> pd.DataFrame:
    """Every pair once, in the order given."""
    described = {name: _describe(estimand) for name, estimand in estimands.items()}
    rows = []
    for a, b in combinations(estimands, 2):
        for dimension, (status, fix) in _ON_MISMATCH.items():
            (value_a, text_a), (value_b, text_b) = described[a][dimension], described[b][dimension]
            if value_a == value_b:
                status, detail = ALIGNED, f"Each {text_a}."
            elif status == DIFFERS and REFERENCE in (a, b):
                status, detail = ALIGNED, "The reference is the covariate-free yardstick."
            else:
                if dimension == "information" and _differ_by_learning(estimands[a], estimands[b]):
                    fix = KNOWS_MORE
                if dimension == "information" and {*estimands[a].information} ^ {*estimands[b].information} == {
                    SINCE_VISIT
                }:
                    fix = f"A difference may come from that, not the route. Give both the predictor {SINCE_VISIT}."
                if dimension == "event" and text_a.removesuffix(DATED) == text_b.removesuffix(DATED):
                    fix = "The state last seen lags the true state. Only `method: panel` models the true transitions."
                detail = f"Model {a} {text_a}, but {b} {text_b}. {fix}"
            rows.append((a, b, target.name, landmark, dimension, status, detail))
    return pd.DataFrame(rows, columns=COLUMNS)


def worst(statuses: Iterable[str]) -> str:
    return max(statuses, key=[ALIGNED, DIFFERS, NOT_COMPARABLE].index)


def route_pairs(pairs: Pairs, blends: Iterable[str]) -> list[tuple[str, str]]:
    """The comparable pairs of models in their own right: neither the reference nor a blend."""
    return [pair for pair, status in pairs.items() if status != NOT_COMPARABLE and not set(pair) & {REFERENCE, *blends}]


def pair_status(alignment: pd.DataFrame) -> dict[tuple[str, str], str]:
    return dict(alignment.groupby(["model_a", "model_b"], sort=False)["status"].agg(worst).items())
