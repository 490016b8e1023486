"""Each profile's predictions over the horizon, with bootstrap intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.data.expressions import satisfies
from landmarkflow.evaluation.bootstrap import percentile_interval
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Horizons
from landmarkflow.models.saved import mix
from landmarkflow.storable import storable
from landmarkflow.study.conservation import check_vectors
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets import derive

_KEYS = ["target", "landmark", "origin", "horizon", "outcome"]
_SPREAD = ["lower", "upper", "replicates", "failed"]
COLUMNS = {
    "trajectories": ["profile", "model", *_KEYS, "probability", *_SPREAD],
    "expected_time": ["profile", "model", *_KEYS, "time", *_SPREAD],
    "trajectory_differences": ["profile", "model_a", "model_b", *_KEYS, "difference", *_SPREAD],
}
MATRIX_COLUMNS = ["profile", "model", "target", "landmark", "origin", "start", "stop", "from", "to", "probability"]


@storable
@dataclass(frozen=True)
class Traces:
    horizons: tuple[float, ...]
    # By origin: (fit, probability or expected time, horizon, outcome, profile). The full data's fit is first.
    values: dict[int, np.ndarray]

    def at(self, horizons: Horizons) -> "Traces":
        chosen = [self.horizons.index(horizon) for horizon in horizons]
        return Traces(tuple(horizons), {origin: values[:, :, chosen] for origin, values in self.values.items()})

    def within(self, follow_up: FollowUp, declared: Horizons) -> "Traces":
        """A curve ends where follow-up first fails, though a declared horizon is judged on its own."""
        values = {}
        for origin, own in self.values.items():
            covered = follow_up.covers(origin, self.horizons)
            shown = np.logical_and.accumulate(covered) | (covered & np.isin(self.horizons, declared))
            values[origin] = np.where(shown[:, None, None], own, np.nan)
        return Traces(self.horizons, values)


def _predictable(fit: Fit, people: People) -> np.ndarray:
    """Not a profile outside the population, or with a level that nobody at this landmark has."""
    return (satisfies(fit.basis.condition, people) != 0) & fit.knows(people)


def trace(fits: Sequence[Fit], profiles: Mapping[int, People], target: str, declared: Horizons) -> Traces:
    horizons, values, groups, able = fits[0].curve_horizons(declared), {}, {}, {}
    for origin, people in profiles.items():
        process, able[origin] = derive(fits[0].basis.graph, target, origin), _predictable(fits[0], people)
        values[origin] = np.full((len(fits), 2, len(horizons), len(process.outcomes), len(people)), np.nan)
        if able[origin].any():
            groups[process] = people.take(able[origin])
    for index, fit in enumerate(fits):
        for process, found in fit.trace(groups, horizons).items():
            values[process.origin][index][..., able[process.origin]] = found
    return Traces(horizons, values)


def join(shards: Sequence[Traces]) -> Traces:
    return Traces(shards[0].horizons, {o: np.concatenate([s.values[o] for s in shards]) for o in shards[0].values})


def _common(traces: Sequence[Traces]) -> list[float]:
    return sorted(set.intersection(*(set(own.horizons) for own in traces)))


def blend_traces(traces: Mapping[str, Traces], weights: Mapping[str, float]) -> Traces:
    horizons = _common([traces[name] for name in weights])
    members = {name: traces[name].at(horizons).values for name in weights}
    origins = next(iter(members.values()))
    return Traces(tuple(horizons), {o: mix({name: own[o] for name, own in members.items()}, weights) for o in origins})


def trajectory_tables(
    graph: StateGraph,
    traces: Mapping[str, Traces],
    pairs: Sequence[tuple[str, str]],
    profiles: Mapping[int, People],
    target: str,
    landmark: float,
    declared: Horizons,
) -> dict[str, pd.DataFrame]:
    def frames(own: Traces, quantity: int, column: str, **names: str) -> Iterator[pd.DataFrame]:
        for origin, values in own.values.items():
            draws = values[:, quantity].transpose(0, 3, 1, 2)  # (fit, profile, horizon, outcome)
            kept = ~np.isnan(draws[0])
            profile, horizon, outcome = np.nonzero(kept)
            lower, upper, failed = percentile_interval(draws[1:, kept])
            yield pd.DataFrame(
                {
                    "profile": profiles[origin].ids[profile],
                    **names,
                    "target": target,
                    "landmark": landmark,
                    "origin": graph.states[origin],
                    "horizon": np.array(own.horizons)[horizon],
                    "outcome": np.array(derive(graph, target, origin).outcomes)[outcome],
                    column: draws[0][kept],
                    "lower": lower,
                    "upper": upper,
                    "replicates": len(draws) - 1,
                    "failed": failed,
                }
            )

    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}
    for model, own in traces.items():
        tables["trajectories"] += frames(own, 0, "probability", model=model)
        tables["expected_time"] += frames(own.at(declared), 1, "time", model=model)
    for a, b in pairs:
        difference = blend_traces(traces, {a: 1, b: -1}).at(declared)
        tables["trajectory_differences"] += frames(difference, 0, "difference", model_a=a, model_b=b)
    return {name: pd.concat(found) if found else pd.DataFrame(columns=COLUMNS[name]) for name, found in tables.items()}


def matrix_table(
    fits: Mapping[str, Fit],
    profiles: Mapping[int, People],
    follow_ups: Mapping[str, FollowUp],
    target: str,
    declared: Horizons,
) -> pd.DataFrame:
    rows = []
    for model, fit in fits.items():
        for origin in set(profiles) & set(fit.basis.origins):
            process = derive(fit.basis.graph, target, origin)
            people, states = profiles[origin].take(_predictable(fit, profiles[origin])), process.graph.states
            horizons = np.array(declared)[
                np.logical_and.accumulate(follow_ups[model].covers(origin, declared))
            ].tolist()
            if not horizons or not len(people):
                continue
            for start, stop, state, chances in fit.matrices(people, process, horizons):
                check_vectors(chances, 0)
                keys = (model, target, fit.basis.landmark, states[origin], start, stop, states[state])
                rows += [(people.ids[person], *keys, states[to], p) for (to, person), p in np.ndenumerate(chances)]
    return pd.DataFrame(rows, columns=MATRIX_COLUMNS).dropna()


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
