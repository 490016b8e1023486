"""The difference in mean risk if everyone had one value of a predictor, or everyone another (Robins 1986)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column, People
from landmarkflow.evaluation.inference import informative
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.profiles import read_values
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Fit, Horizons, Row
from landmarkflow.models.clusters import standard_errors
from landmarkflow.models.mixing import mix
from landmarkflow.models.normal import Z95
from landmarkflow.models.replicates import draw
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.names import fold
from landmarkflow.study.targets import Process, Target, derive

COLUMNS = ["contrast", "model", "target", "landmark", "origin", "horizon", "outcome", "difference", "lower", "upper"]
COLUMNS += ["first", "second", "subjects"]
_PEOPLE_TO_AVERAGE, _PEOPLE_PER_REPLICATE = 20_000, 100

Contrast = Mapping[str, Sequence[str]]


def both_ways(people: People, name: str, contrast: Contrast) -> list[People]:
    """Everyone with the first values, and everyone with the second. A value replaces its whole history."""
    changed = []
    for side in (0, 1):
        values = read_values(f"contrasts.{name}", {variable: pair[side] for variable, pair in contrast.items()}, people)
        columns = {key: Column(np.full(len(people), value), people[key].levels) for key, value in values.items()}
        pasts = {key: past for key, past in people.pasts.items() if key not in values}
        changed.append(replace(people, columns=people.columns | columns, pasts=pasts))
    return changed


@dataclass(frozen=True)
class _Gap:
    """For the people of one origin, by (horizon, outcome) in the last two axes."""

    risks: np.ndarray  # (first or second, ...)
    replicates: np.ndarray  # (replicate, ...) of the mean difference
    noise: np.ndarray  # the standard error from who happens to be in the cohort
    subjects: int
    widening: float


def _gap(
    fit: Fit,
    replicates: Sequence[Fit],
    sides: Sequence[People],
    process: Process,
    horizons: Horizons,
    cluster: np.ndarray | None,
    having: Sequence[int],
) -> _Gap:
    """`having` counts those who really have each side's values."""
    size = len(sides[0])
    many, few = (
        np.linspace(0, size - 1, min(size, most)).astype(int) for most in (_PEOPLE_TO_AVERAGE, _PEOPLE_PER_REPLICATE)
    )
    risks = np.array([fit.predict(side.take(many), process, horizons) for side in sides])
    own = (risks[1] - risks[0]).reshape(-1, len(many))
    influence = (own - own.mean(1, keepdims=True)) / len(many)
    noise = standard_errors(influence, None if cluster is None else cluster[many]).reshape(risks.shape[1:3])
    drawn = np.empty((0, *noise.shape))
    if replicates:
        first, second = (draw(replicates[1:], side.take(few), process, horizons).mean(-1) for side in sides)
        drawn = second - first
    means = risks.mean(-1)
    return _Gap(means, drawn, np.hypot(noise, _hidden_error(means, having)), size, fit.basis.widening)


def _hidden_error(risks: np.ndarray, having: Sequence[int]) -> np.ndarray:
    """Where all or none of those with a value had an outcome, replicates agree. See Agresti and Caffo (2000)."""
    variance = np.zeros(risks.shape[1:])
    for risk, people in zip(risks, having, strict=True):
        nudged = (risk * people + 1) / (people + 2)
        possible = (np.minimum(risks, 1 - risks) > 1e-12).any(0)
        extreme = possible & (np.minimum(risk, 1 - risk) * people < 1) & (people >= SMALLEST_GROUP)
        variance += extreme * nudged * (1 - nudged) / (people + 2)
    return np.sqrt(variance)


def _combined(gaps: Mapping[str, _Gap], shares: Mapping[str, float], subjects: int) -> _Gap:
    risks, replicates, noise = (
        mix({name: getattr(gap, part) for name, gap in gaps.items()}, shares)
        for part in ("risks", "replicates", "noise")
    )
    return _Gap(risks, replicates, noise, subjects, next(iter(gaps.values())).widening)


def _rows(gap: _Gap, horizons: Horizons, outcomes: Mapping[int, str]) -> Iterator[Row]:
    for at, horizon in enumerate(horizons):
        for outcome, name in outcomes.items():
            (first, second), drawn = gap.risks[:, at, outcome], gap.replicates[:, at, outcome]
            usable = drawn[~np.isnan(drawn)]
            spread = usable.std(ddof=3) if len(usable) > max(3, len(drawn) / 2) else np.nan  # ddof as in `Spread`
            reach = Z95 * informative(np.hypot(gap.widening * spread, gap.noise[at, outcome]))
            if not np.isnan(difference := np.round(second - first, 13) + 0.0):
                lower, upper = np.clip([difference - reach, difference + reach], -1, 1)
                row = {"horizon": horizon, "outcome": name, "difference": difference, "lower": lower, "upper": upper}
                yield row | {"first": first, "second": second, "subjects": gap.subjects}


def _unchanged(people: People, side: People) -> np.ndarray:
    changed = (name for name, column in side.columns.items() if column is not people.columns[name])
    return np.all([side[name].values == people[name].values for name in changed], axis=0)


def _by_origin(
    cohort: Cohort,
    fit: Fit,
    replicates: Sequence[Fit],
    sides: Sequence[People],
    follow_up: FollowUp,
    target: Target,
    horizons: Horizons,
) -> dict[str, _Gap]:
    gaps, able = {}, cohort.inside(fit.basis.condition) & fit.knows(sides[0]) & fit.knows(sides[1])
    for origin, members in cohort.members.items():
        process, rows = derive(cohort.graph, target, origin), members.start + np.flatnonzero(able[members])
        if len(rows) >= SMALLEST_GROUP:
            cluster = None if cohort.cluster is None else cohort.cluster[rows]
            having = [int(_unchanged(cohort.people, side)[rows].sum()) for side in sides]
            gap = _gap(fit, replicates, [side.take(rows) for side in sides], process, horizons, cluster, having)
            blocked = [bool(fit.support(process, horizon).obstacles) for horizon in horizons]
            gap.risks[:, ~follow_up.covers(origin, horizons) | blocked] = np.nan
            gaps[cohort.graph.states[origin]] = gap
    return gaps


def contrast_table(
    cohort: Cohort,
    contrasts: Mapping[str, Contrast],
    fits: Mapping[str, Fit],
    replicates: Mapping[str, Sequence[Fit]],
    follow_ups: Mapping[str, FollowUp],
    blends: Mapping[str, Mapping[str, float]],
    target: Target,
    horizons: Horizons,
) -> pd.DataFrame:
    """`fits` are unshrunk. Origin `all` is given where every origin has the same outcomes."""
    processes = {cohort.graph.states[origin]: derive(cohort.graph, target, origin) for origin in cohort.members}
    rows: list[Row] = []
    for name, contrast in contrasts.items() if len(cohort) else ():
        sides = both_ways(cohort.people, name, contrast)
        by_model = {
            model: _by_origin(cohort, fit, replicates.get(model, ()), sides, follow_ups[model], target, horizons)
            for model, fit in fits.items()
            if set(map(fold, contrast)) <= set(fit.basis.information)
        }
        for model, weights in blends.items():
            if set(weights) <= set(by_model):
                by_model[model] = {
                    origin: _combined({member: by_model[member][origin] for member in weights}, weights, gap.subjects)
                    for origin, gap in by_model[next(iter(weights))].items()
                    if all(origin in by_model[member] for member in weights)
                }
        for model, gaps in by_model.items():
            possible = {o: {k: processes[o].outcomes[k] for k in processes[o].possible_outcomes} for o in gaps}
            if len({processes[origin].outcomes for origin in gaps}) == 1:
                total = sum(gap.subjects for gap in gaps.values())
                possible[ALL] = {k: outcome for named in possible.values() for k, outcome in named.items()}
                gaps[ALL] = _combined(gaps, {o: gap.subjects / total for o, gap in gaps.items()}, total)
            for origin, gap in gaps.items():
                keys = {"contrast": name, "model": model, "target": target.name, "landmark": cohort.landmark}
                rows += (keys | {"origin": origin} | row for row in _rows(gap, horizons, possible[origin]))
    return pd.DataFrame(rows, columns=COLUMNS)
