"""One test for each pair of models over all landmarks and horizons, and the model to use."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.evaluation.alignment import NOT_COMPARABLE, worst
from landmarkflow.evaluation.headlines import CANNOT_TELL, Headline, adjust, judge
from landmarkflow.evaluation.metrics.brier import BRIER
from landmarkflow.evaluation.predictions import HELD_OUT
from landmarkflow.models.base import Row
from landmarkflow.models.clusters import standard_errors
from landmarkflow.study.methods import DIRECT, REFERENCE, TRANSITION
from landmarkflow.study.names import number_text
from landmarkflow.study.targets import Target

COLUMNS = ["evaluation", "target", "model_a", "model_b", "difference", "lower", "upper", "p_value", "verdict"]
COLUMNS += ["family", "p_holm", "alignment", "lower_share", "upper_share", "subjects", "outcomes", "scored"]
PRIMARY = "primary"
_ENOUGH_COVERAGE = 0.9  # of the most outcomes that any model was scored on

Pair = tuple[str, str]
# One landmark's findings by evaluation and pair: their alignment, and their headline if anyone was scored.
Evidence = Mapping[tuple[str, str, str], tuple[str, Headline | None]]


def pool(a: str, b: str, headlines: Sequence[Headline]) -> Row:
    """Landmarks count by their scored outcomes. They share subjects, so each one's influence is summed first."""
    shares = np.array([headline.outcomes for headline in headlines]) / sum(headline.outcomes for headline in headlines)
    subject, distinct = pd.factorize(np.concatenate([headline.keys for headline in headlines]))
    parts = [share * headline.influence for share, headline in zip(shares, headlines, strict=True)]
    influence = np.concatenate(parts)
    error = float(np.linalg.norm(np.bincount(subject, influence)))
    if clusters := [headline.cluster for headline in headlines if headline.cluster is not None]:
        error = float(standard_errors(influence[None], np.concatenate(clusters))[0])
    row = judge(a, b, BRIER, float(shares @ [headline.difference for headline in headlines]), error)
    reference = shares @ [headline.reference for headline in headlines] or np.nan
    scored = (
        f"{number_text(headline.landmark)} + {', '.join(map(number_text, headline.horizons))}" for headline in headlines
    )
    return row | {
        "lower_share": row["lower"] / reference,
        "upper_share": row["upper"] / reference,
        "subjects": len(distinct),
        "outcomes": sum(headline.outcomes for headline in headlines),
        "scored": "; ".join(scored),
    }


def primary_pair(routes: Mapping[str, str], comparable: Iterable[Pair]) -> Pair | None:
    """The first direct model with the first transition model; failing that, the first pair of the next best kind."""

    def rank(pair: Pair) -> tuple[bool, bool, bool]:
        kinds = {routes[name] for name in pair}
        across_routes = kinds == {DIRECT, TRANSITION}
        return "blend" in kinds, REFERENCE in kinds, not across_routes

    return min(comparable, key=rank, default=None)


def _family(pair: Pair, routes: Mapping[str, str]) -> str:
    kinds = {routes[name] for name in pair}
    return "reference" if REFERENCE in kinds else "blends" if "blend" in kinds else "routes"


def verdict_table(target: Target, landmarks: Sequence[Evidence], routes: Mapping[str, str]) -> pd.DataFrame:
    """`routes` gives each model's. The primary pair is tested alone, and each other family with Holm's adjustment."""
    rows: dict[str, dict[Pair, Row]] = {}
    for evaluation, a, b in dict.fromkeys(key for evidence in landmarks for key in evidence):
        findings = [evidence[evaluation, a, b] for evidence in landmarks if (evaluation, a, b) in evidence]
        row: Row = {"evaluation": evaluation, "target": target.name, "model_a": a, "model_b": b}
        row |= {"family": _family((a, b), routes), "alignment": worst(status for status, _ in findings)}
        row["verdict"] = NOT_COMPARABLE if row["alignment"] == NOT_COMPARABLE else CANNOT_TELL
        if headlines := [headline for _, headline in findings if headline]:
            row |= pool(a, b, headlines) | {"alignment": worst(status for status, headline in findings if headline)}
        rows.setdefault(evaluation, {})[a, b] = row
    for by_pair in rows.values():
        comparable = [pair for pair, row in by_pair.items() if row["verdict"] != NOT_COMPARABLE]
        if pair := primary_pair(routes, comparable):
            by_pair[pair]["family"] = PRIMARY
    table = pd.DataFrame([row for by_pair in rows.values() for row in by_pair.values()], columns=COLUMNS)
    return adjust(table, table["difference"].notna(), ["evaluation", "family"])


def recommend(verdicts: pd.DataFrame, predictions: Mapping[str, int]) -> tuple[str, str]:
    """For one target: the model that no other beats by much, and why. The order of declaration plays no part.

    `predictions` counts those that each fitted model makes, over people and horizons.
    """
    models = [name for name, count in predictions.items() if count]
    most = max((predictions[name] for name in models if name != REFERENCE), default=0)
    broad = [name for name in models if predictions[name] >= _ENOUGH_COVERAGE * most]
    tested = verdicts[(verdicts["evaluation"] == HELD_OUT) & verdicts["difference"].notna()]
    tested = tested[tested["model_a"].isin(broad) & tested["model_b"].isin(broad)]
    if tested.empty:
        if len(broad) == 1 < len(models):
            return broad[0], "No other model predicts for nearly as many people and horizons."
        if fitted := sorted(set(broad) - {REFERENCE}):
            return fitted[0], "No two models could be compared on held-out people, so this choice is untested."
        return REFERENCE, "It is the only model fitted to this study."
    swapped = tested.rename(columns={"model_a": "model_b", "model_b": "model_a"})
    pairs = pd.concat([tested, swapped.assign(difference=-tested["difference"])], ignore_index=True)
    coverage = pairs.groupby("model_a")["outcomes"].max()
    able = coverage.index[coverage >= _ENOUGH_COVERAGE * coverage.max()]
    pairs = pairs[pairs["model_a"].isin(able) & pairs["model_b"].isin(able)]
    # The least shortfall against any rival. Equal ones go to the reference, as the simplest, and then by name.
    shortfall = pairs.groupby("model_a")["difference"].max().round(12)
    best = min(shortfall.index, key=lambda name: (shortfall[name], name != REFERENCE, name))
    rivals = pairs[pairs["model_a"] == best].set_index("model_b")["verdict"].sort_index()
    beaten = rivals == f"{best} is better"

    sentences = [
        "No model with predictors has a lower held-out Brier score."
        if best == REFERENCE
        else "It has the lowest held-out Brier score over all landmarks and horizons."
    ]
    if beaten.any():
        sentences.append(f"It is clearly better than {', '.join(rivals.index[beaten])}.")
    if not beaten.all():
        sentences.append(f"The data cannot tell it from {', '.join(rivals.index[~beaten])}.")
    if others := sorted(set(models) - {best, *rivals.index}):
        sentences.append(f"Not considered, for covering other people or fewer outcomes: {', '.join(others)}.")
    return best, " ".join(sentences)
