"""Seeded histories on any state graph, and the true probabilities behind them."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.errors import UserError
from landmarkflow.models.base import Horizons
from landmarkflow.models.propagation import exponential
from landmarkflow.models.renewal import CELLS, EntryGrid, propagate_renewal
from landmarkflow.simulation.scenario import EdgeLaw, Scenario, Simulation
from landmarkflow.study import limits
from landmarkflow.study.analysis import Analysis
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import Data
from landmarkflow.study.targets import Process

SIMULATED_DATA = {"histories": {"path": "events.csv", "layout": "events"}, "covariates": [{"path": "baseline.csv"}]}


def _laws(graph: StateGraph, scenario: Scenario) -> list[EdgeLaw]:
    declared = {graph.edge_named(name): law for name, law in scenario.edges.items()}
    return [declared.get(edge, EdgeLaw(rate=0)) for edge in range(len(graph.edges))]


def _risk(effects: Mapping[str, float], covariates: Mapping[str, np.ndarray], size: int) -> np.ndarray:
    return np.exp(sum((effect * covariates[name] for name, effect in effects.items()), np.zeros(size)))


def simulate(graph: StateGraph, scenario: Scenario, seed: int | list[int]) -> dict[str, pd.DataFrame]:
    """The tables that `SIMULATED_DATA` names. Changing the dropout leaves the underlying paths as they are."""
    size, laws, dropout = scenario.subjects, _laws(graph, scenario), scenario.dropout
    random, losses = np.random.default_rng(seed).spawn(2)
    common, covariates = random.standard_normal(size) * np.sqrt(scenario.correlation), {}
    for name, kind in scenario.covariates.items():
        values = common + random.standard_normal(size) * np.sqrt(1 - scenario.correlation)
        covariates[name] = values.round(4) if kind == "normal" else (values > 0).astype(int)
    risks = [_risk(law.effects, covariates, size) for law in laws]
    loss_risk = dropout.rate * _risk(dropout.effects, covariates, size)
    loss_by_state = np.array([dropout.by_state.get(name, 1.0) for name in graph.states])
    shares = np.array(
        [scenario.initial.get(name, 0.0) for name in graph.states] if scenario.initial else np.eye(len(graph.states))[0]
    )

    who, time, state = (np.arange(size), np.zeros(size), random.choice(len(shares), size, p=shares / shares.sum()))
    followed, rows = np.ones(size, bool), [(who, time, state)]
    while (going := np.isin(state, graph.transient) & (time < scenario.follow_up)).any():
        if len(rows) > limits.SIMULATED_STAYS:
            raise UserError(f"A history passes the limit of {limits.SIMULATED_STAYS:,} stays. Lower the rates.")
        who, time, state = who[going], time[going], state[going]
        wait, following = np.full(len(who), np.inf), state.copy()
        for (source, destination), law, risk in zip(graph.edges, laws, risks, strict=True):
            if law.rate:
                here = np.flatnonzero(state == source)
                duration = (random.standard_exponential(len(here)) / risk[who[here]]) ** (1 / law.shape) / law.rate
                sooner = duration < wait[here]
                wait[here[sooner]], following[here[sooner]] = duration[sooner], destination
        lost = time + losses.standard_exponential(len(who)) / (loss_risk[who] * loss_by_state[state] + 1e-300)
        lost, time = np.minimum(lost, scenario.follow_up), time + wait
        moved, seen = time < lost, followed[who]
        rows.append((who[seen], np.minimum(time, lost)[seen], np.where(moved, following, state)[seen]))
        followed[who] &= moved
        state = following
    who, time, state = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(who, kind="stable")
    events = {"id": who[order] + 1, "time": time[order], "state": pd.Categorical.from_codes(state[order], graph.states)}
    return {"events.csv": pd.DataFrame(events), "baseline.csv": pd.DataFrame({"id": np.arange(size) + 1, **covariates})}


def as_study(simulation: Simulation, scenario: Scenario, seed: int) -> Study:
    """The study of a simulated cohort. Its stays begin at time 0, and its covariates cannot tell the future."""
    data = Data.model_validate(SIMULATED_DATA)
    data = data.model_copy(update={"histories": data.histories.model_copy(update={"since": "entry"})})
    shared = {key: getattr(simulation, key) for key in Analysis.model_fields}
    return Study.model_validate(shared | {"seed": seed, "data": data, "known_in_advance": list(scenario.covariates)})


def true_probabilities(
    graph: StateGraph, scenario: Scenario, people: People, process: Process, horizons: Horizons
) -> np.ndarray:
    """(horizon, outcome, person), given their covariates and sojourn. Exact for constant hazards."""
    covariates = {name: people[name].values for name in scenario.covariates}
    laws = [_laws(graph, scenario)[process.study_edges[edge]] for edge in process.live_edges]
    risk = np.array([_risk(law.effects, covariates, len(people)) for law in laws])
    if any(law.shape != 1 for law in laws):
        hazards = [partial(_weibull, law) for law in laws]
        grid = EntryGrid(max(horizons) / CELLS, lattice=False)
        return propagate_renewal([*hazards], process, risk, people["sojourn"].values, grid, max(horizons), horizons)
    rates = np.zeros((len(people), *[len(process.graph.states)] * 2))
    for edge, law, by_person in zip(process.live_edges, laws, risk, strict=True):
        rates[:, *process.graph.edges[edge]] = law.rate * by_person
    to_outcomes = np.arange(len(process.outcomes))[:, None] == process.outcome_of
    return np.array([to_outcomes @ exponential(rates * horizon)[:, process.origin].T for horizon in horizons])


def _weibull(law: EdgeLaw, duration: np.ndarray) -> np.ndarray:
    return np.diff((law.rate * np.maximum(duration, 0)) ** law.shape)
