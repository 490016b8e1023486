"""Each profile's predictions over the horizon, with bootstrap intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.data.expressions import satisfies
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Horizons
from landmarkflow.models.censoring import Reach
from landmarkflow.models.mixing import mix, stand_in
from landmarkflow.models.risk_intervals import Spread
from landmarkflow.study.conservation import check_vectors
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Process, Target, derive

_KEYS = ["target", "landmark", "origin", "horizon", "outcome"]
_SPREAD = ["lower", "upper", "replicates", "failed", "extrapolated"]
COLUMNS = {
    "trajectories": ["profile", "model", *_KEYS, "probability", *_SPREAD],
    "expected_time": ["profile", "model", *_KEYS, "time", *_SPREAD],
    "trajectory_differences": ["profile", "model_a", "model_b", *_KEYS, "difference", *_SPREAD],
}
MATRIX_COLUMNS = ["profile", "model", "target", "landmark", "origin", "start", "stop", "from", "to", "probability"]


@dataclass(frozen=True)
class Traces:
    """From one origin."""

    process: Process
    horizons: tuple[float, ...]
    values: np.ndarray  # (fit, probability or expected time, horizon, outcome, profile); fits as `Spread` takes them
    informants: int
    widening: float

    def at(self, horizons: Horizons) -> "Traces":
        chosen = [self.horizons.index(horizon) for horizon in horizons]
        return replace(self, horizons=tuple(horizons), values=self.values[:, :, chosen])

    def within(self, covered: np.ndarray, declared: Horizons) -> "Traces":
        """A curve ends where follow-up first fails to cover it, though a declared horizon is judged on its own."""
        shown = np.logical_and.accumulate(covered) | (covered & np.isin(self.horizons, declared))
        return self if shown.all() else replace(self, values=np.where(shown[:, None, None], self.values, np.nan))

    def spread(self, expected_time: bool = False) -> Spread:
        """Shaped (profile, horizon, outcome). An expected time is given as a share of its horizon."""
        values, horizons = self.values[:, int(expected_time)], np.array(self.horizons)[:, None]
        uncertain = (horizons > 0) & np.isin(np.arange(len(self.process.outcomes)), self.process.possible_outcomes)
        shares = values.transpose(0, 3, 1, 2) / (horizons if expected_time else 1)
        return Spread.of(shares, self.informants, uncertain, self.widening)


def _predictable(fit: Fit, people: People) -> np.ndarray:
    """Not a profile outside the population, or with a level that nobody at this landmark has."""
    return (satisfies(fit.basis.condition, people) != 0) & fit.knows(people)


def trace(fits: Sequence[Fit], people: People, process: Process, declared: Horizons) -> Traces:
    """By a model's own fit, and then those of its bootstrap."""
    own, count = fits[0], sum(fit.replicates for fit in fits)
    horizons, able, informants = own.curve_horizons(declared), _predictable(own, people), own.informants(process.origin)
    values = np.full((count, 2, len(horizons), len(process.outcomes), len(people)), np.nan)
    if able.any() and informants >= SMALLEST_GROUP:
        groups = {process: people.take(able)}
        values[..., able] = np.concatenate([fit.traces(groups, horizons)[process] for fit in fits])
    return Traces(process, horizons, values, informants, own.basis.widening)


def blend_traces(
    traces: Mapping[str, Traces], weights: Mapping[str, float], stand_ins: Sequence[str], reach: Reach, people: People
) -> Traces:
    horizons = sorted(set.intersection(*(set(traces[name].horizons) for name in weights)))
    members = {name: traces[name].at(horizons).values for name in weights}
    values = stand_in(mix(members, weights), [members[name] for name in stand_ins], reach.beyond(people, horizons))
    least_informed = min((traces[name] for name in weights), key=lambda traced: traced.informants)
    return replace(least_informed, horizons=tuple(horizons), values=values)


def trajectory_rows(
    traces: Mapping[str, Traces],
    pairs: Sequence[tuple[str, str]],
    people: People,
    landmark: float,
    declared: Horizons,
    reach: Reach,
) -> Iterator[tuple[str, pd.DataFrame]]:
    """With the name of their table."""
    process = next(iter(traces.values())).process
    fixed = {"target": process.target.name, "landmark": landmark, "origin": process.graph.states[process.origin]}
    beyond = cache(partial(reach.beyond, people))

    def columns(spread: Spread, horizons: Horizons, value: str, **names: str) -> dict[str, np.ndarray]:
        kept = ~np.isnan(spread.estimate)
        profile, at, outcome = np.nonzero(kept)
        horizon, (lower, upper) = np.array(horizons)[at], spread.bounds
        unit, same = horizon if value == "time" else 1, names | fixed | {"replicates": len(spread.deviations)}
        return {name: np.full(len(at), constant) for name, constant in same.items()} | {
            "profile": people.ids[profile],
            "horizon": horizon,
            "outcome": np.array(process.outcomes)[outcome],
            value: spread.estimate[kept] * unit,
            "lower": lower[kept] * unit,
            "upper": upper[kept] * unit,
            "failed": spread.failed[kept],
            "extrapolated": beyond(tuple(horizons))[at, profile],
        }

    given = {name: traced.at(declared) for name, traced in traces.items()}
    found = (
        [columns(traced.spread(), traced.horizons, "probability", model=name) for name, traced in traces.items()],
        [columns(traced.spread(expected_time=True), declared, "time", model=name) for name, traced in given.items()],
        [
            columns(given[a].spread() - given[b].spread(), declared, "difference", model_a=a, model_b=b)
            for a, b in pairs
        ],
    )
    for (table, names), parts in zip(COLUMNS.items(), found, strict=True):
        if parts:
            yield table, pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in names})


def matrix_table(
    fits: Mapping[str, Fit],
    profiles: Mapping[int, People],
    follow_ups: Mapping[str, FollowUp],
    target: Target,
    declared: Horizons,
) -> pd.DataFrame:
    keys, blocks = [], []
    for model, fit in fits.items():
        for origin in set(profiles) & set(fit.shareable().basis.origins):
            process = derive(fit.basis.graph, target, origin)
            people, states = profiles[origin].take(_predictable(fit, profiles[origin])), process.graph.states
            horizons = np.array(declared)[
                np.logical_and.accumulate(follow_ups[model].covers(origin, declared))
            ].tolist()
            if not horizons or not len(people):
                continue
            for start, stop, state, chances in fit.matrices(people, process, horizons):
                check_vectors(chances, 0)
                if fit.basis.few_in(state):
                    continue
                keys.append((model, target.name, fit.basis.landmark, states[origin], start, stop, states[state]))
                blocks.append((np.tile(people.ids, len(states)), np.repeat(states, len(people)), chances.ravel()))
    if not blocks:
        return pd.DataFrame(columns=MATRIX_COLUMNS)
    rows = pd.DataFrame(keys, columns=MATRIX_COLUMNS[1:-2])
    rows = rows.take(np.repeat(np.arange(len(rows)), [len(chances) for *_, chances in blocks]))
    profile, to, probability = map(np.concatenate, zip(*blocks, strict=True))
    return rows.assign(profile=profile, to=to, probability=probability)[MATRIX_COLUMNS].dropna()


def profile_table(
    graph: StateGraph, profiles: Mapping[int, People], landmark: float, variables: Sequence[str]
) -> pd.DataFrame:
    rows = [
        (name, landmark, graph.states[origin], variable, people[variable].label(people[variable].values[index]))
        for origin, people in profiles.items()
        for index, name in enumerate(people.ids)
        for variable in variables
    ]
    return pd.DataFrame(rows, columns=["profile", "landmark", "origin", "variable", "value"])
