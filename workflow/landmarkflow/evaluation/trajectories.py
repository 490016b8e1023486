"""Each profile's predictions over the horizon, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.data.expressions import satisfies
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Horizons
from landmarkflow.models.censoring import Reach
from landmarkflow.models.mixing import mix, stand_in
from landmarkflow.models.risk_intervals import Spread
from landmarkflow.storable import storable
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


@storable
@dataclass(frozen=True)
class Traces:
    horizons: tuple[float, ...]
    # By origin: (fit, probability or expected time, horizon, outcome, profile). The fits are as `Spread` takes them.
    values: dict[int, np.ndarray]
    informants: dict[int, int]
    widening: float = 1.0

    def at(self, horizons: Horizons) -> "Traces":
        chosen = [self.horizons.index(horizon) for horizon in horizons]
        return replace(self, horizons=tuple(horizons), values={o: v[:, :, chosen] for o, v in self.values.items()})

    def within(self, follow_up: FollowUp, declared: Horizons) -> "Traces":
        """A curve ends where follow-up first fails, though a declared horizon is judged on its own."""
        values = {}
        for origin, curves in self.values.items():
            covered = follow_up.covers(origin, self.horizons)
            shown = np.logical_and.accumulate(covered) | (covered & np.isin(self.horizons, declared))
            shown &= self.informants[origin] >= SMALLEST_GROUP
            values[origin] = np.where(shown[:, None, None], curves, np.nan)
        return replace(self, values=values)

    def spread(self, process: Process, expected_time: bool = False) -> Spread:
        """Shaped (profile, horizon, outcome). An expected time is given as a share of its horizon."""
        values, horizons = self.values[process.origin][:, int(expected_time)], np.array(self.horizons)[:, None]
        uncertain = (horizons > 0) & np.isin(np.arange(len(process.outcomes)), process.possible_outcomes)
        shares = values.transpose(0, 3, 1, 2) / (horizons if expected_time else 1)
        return Spread.of(shares, self.informants[process.origin], uncertain, self.widening)


def _predictable(fit: Fit, people: People) -> np.ndarray:
    """Not a profile outside the population, or with a level that nobody at this landmark has."""
    return (satisfies(fit.basis.condition, people) != 0) & fit.knows(people)


def trace(fits: Sequence[Fit], profiles: Mapping[int, People], target: Target, declared: Horizons) -> Traces:
    horizons, values, groups, able = fits[0].curve_horizons(declared), {}, {}, {}
    ends = np.cumsum([fit.replicates for fit in fits])
    for origin, people in profiles.items():
        process, able[origin] = derive(fits[0].basis.graph, target, origin), _predictable(fits[0], people)
        values[origin] = np.full((ends[-1], 2, len(horizons), len(process.outcomes), len(people)), np.nan)
        if able[origin].any():
            groups[process] = people.take(able[origin])
    for fit, end in zip(fits, ends, strict=True):
        for process, curves in fit.traces(groups, horizons).items():
            values[process.origin][end - fit.replicates : end][..., able[process.origin]] = curves
    return Traces(horizons, values, {origin: fits[0].informants(origin) for origin in values}, fits[0].basis.widening)


def _common(traces: Sequence[Traces]) -> list[float]:
    return sorted(set.intersection(*(set(trace.horizons) for trace in traces)))


def blend_traces(
    traces: Mapping[str, Traces],
    weights: Mapping[str, float],
    stand_ins: Sequence[str],
    reach: Reach,
    profiles: Mapping[int, People],
) -> Traces:
    horizons = _common([traces[name] for name in weights])
    members = {name: traces[name].at(horizons).values for name in weights}
    origins = next(iter(members.values()))
    values = {}
    for origin in origins:
        blended = mix({name: by_origin[origin] for name, by_origin in members.items()}, weights)
        beyond = reach.beyond(profiles[origin], horizons)
        values[origin] = stand_in(blended, [members[name][origin] for name in stand_ins], beyond)
    informants = {origin: min(traces[name].informants[origin] for name in weights) for origin in origins}
    return Traces(tuple(horizons), values, informants, max(traces[name].widening for name in weights))


def trajectory_tables(
    graph: StateGraph,
    traces: Mapping[str, Traces],
    pairs: Sequence[tuple[str, str]],
    profiles: Mapping[int, People],
    target: Target,
    landmark: float,
    declared: Horizons,
    reach: Reach,
) -> dict[str, pd.DataFrame]:
    def frame(spread: Spread, process: Process, horizons: Horizons, column: str, **names: str) -> pd.DataFrame:
        people, kept = profiles[process.origin], ~np.isnan(spread.estimate)
        profile, at, outcome = np.nonzero(kept)
        horizon, (lower, upper) = np.array(horizons)[at], spread.bounds
        unit = horizon if column == "time" else 1
        return pd.DataFrame(
            {
                "profile": people.ids[profile],
                **names,
                "target": target.name,
                "landmark": landmark,
                "origin": graph.states[process.origin],
                "horizon": horizon,
                "outcome": np.array(process.outcomes)[outcome],
                column: spread.estimate[kept] * unit,
                "lower": lower[kept] * unit,
                "upper": upper[kept] * unit,
                "replicates": len(spread.deviations),
                "failed": spread.failed[kept],
                "extrapolated": reach.beyond(people, horizons)[at, profile],
            }
        )

    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}
    processes = [derive(graph, target, origin) for origin in profiles]
    for (model, traced), process in product(traces.items(), processes):
        tables["trajectories"].append(
            frame(traced.spread(process), process, traced.horizons, "probability", model=model)
        )
        spent = traced.at(declared).spread(process, expected_time=True)
        tables["expected_time"].append(frame(spent, process, declared, "time", model=model))
    for (a, b), process in product(pairs, processes):
        gap = traces[a].at(declared).spread(process) - traces[b].at(declared).spread(process)
        tables["trajectory_differences"].append(frame(gap, process, declared, "difference", model_a=a, model_b=b))
    return {name: pd.concat(parts) if parts else pd.DataFrame(columns=COLUMNS[name]) for name, parts in tables.items()}


def matrix_table(
    fits: Mapping[str, Fit],
    profiles: Mapping[int, People],
    follow_ups: Mapping[str, FollowUp],
    target: Target,
    declared: Horizons,
) -> pd.DataFrame:
    rows = []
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
                keys = (model, target.name, fit.basis.landmark, states[origin], start, stop, states[state])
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
