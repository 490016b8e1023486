"""Chosen subjects' predictions from each landmark, beside the earlier forecast and what really happened."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.histories import CENSORED
from landmarkflow.errors import UserError, first_few
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Row
from landmarkflow.models.edge_fits import EdgeFit
from landmarkflow.models.saved import SavedModel, predict_within
from landmarkflow.study.formula import HISTORY_VARIABLES, SINCE_VISIT
from landmarkflow.study.targets import derive
from landmarkflow.study.targets.occupation import OCCUPATION

COLUMNS = [
    "id",
    "model",
    "target",
    "landmark",
    "origin",
    "sojourn",
    "known",
    "horizon",
    "time",
    "outcome",
    "probability",
]
COLUMNS += ["earlier_landmark", "earlier_probability"]
PROFILE_COLUMNS = ["profile", "model", "target", "landmark", "origin", "horizon", "outcome", "probability"]
PATH_COLUMNS = ["id", "start", "stop", "state", "ends_in"]


def find_subjects(dataset: Dataset, ids: Sequence[str]) -> list[int]:
    matches = [np.flatnonzero(dataset.ids == name) for name in ids]
    if absent := [name for name, places in zip(ids, matches, strict=True) if not len(places)]:
        raise UserError(f"updating.subjects: {first_few(absent)} has no history. Write ids as the data do.")
    return [int(places[0]) for places in matches]


def observed_paths(dataset: Dataset, ids: Sequence[str]) -> pd.DataFrame:
    histories, states = dataset.histories, dataset.graph.states
    rows = [
        (
            dataset.ids[subject],
            histories.start[stay],
            histories.stop[stay],
            states[histories.source[stay]],
            "" if histories.destination[stay] == CENSORED else states[histories.destination[stay]],
        )
        for subject in find_subjects(dataset, ids)
        for stay in np.flatnonzero(histories.subject == subject)
    ]
    return pd.DataFrame(rows, columns=PATH_COLUMNS)


@dataclass(frozen=True)
class Visit:
    """One subject at one landmark."""

    landmark: float
    origin: int
    person: People
    follow_ups: Mapping[str, FollowUp]  # of state occupation, by model


def _forecast(model: SavedModel, name: str, earlier: Visit, landmark: float) -> np.ndarray:
    """(horizon, state) for this landmark's horizons, as foreseen at the earlier visit.

    Only a Cox model can say: it alone predicts any horizon.
    """
    forecast = np.full((len(model.horizons), len(model.graph.states)), np.nan)
    fit = model.landmarks[earlier.landmark].fit(name, OCCUPATION)
    elapsed = np.array(model.horizons) + landmark - earlier.landmark
    if (
        isinstance(fit, EdgeFit)
        and (covered := earlier.follow_ups[name].covers(earlier.origin, elapsed.tolist())).any()
    ):
        process = derive(model.graph, OCCUPATION, earlier.origin)
        forecast[covered] = predict_within(fit, earlier.person, process, tuple(elapsed[covered].tolist()))[..., 0]
    return forecast


def update(model: SavedModel, visits: Sequence[Visit]) -> Iterator[Row]:
    """Only occupation has an earlier forecast: the other targets are other events from another landmark."""
    for earlier, visit in zip([None, *visits], visits, strict=False):
        fitted, person, landmark = model.landmarks[visit.landmark], visit.person, visit.landmark
        known = [f"{name} = {person[name].label(person[name].values[0]) or 'missing'}" for name in fitted.ranges]
        keys: Row = {"id": person.ids[0], "landmark": landmark, "origin": model.graph.states[visit.origin]}
        keys |= {"sojourn": person["sojourn"].values[0], "known": "; ".join(known)}
        for target in model.targets:
            process = derive(model.graph, target, visit.origin)
            for name, probability in fitted.predict(person, process, model.horizons).items():
                before = _forecast(model, name, earlier, landmark) if earlier and target == OCCUPATION else None
                for at, outcome, _ in np.argwhere(~np.isnan(probability)):
                    row = keys | {"model": name, "target": target.name, "outcome": process.outcomes[outcome]}
                    row |= {"horizon": model.horizons[at], "time": landmark + model.horizons[at]}
                    if earlier and before is not None and not np.isnan(before[at, outcome]):
                        row |= {"earlier_landmark": earlier.landmark, "earlier_probability": before[at, outcome]}
                    yield row | {"probability": probability[at, outcome, 0]}


def carried_profiles(model: SavedModel, profiles: Mapping[float, Mapping[int, People]]) -> Iterator[tuple]:
    """The first landmark's profiles, predicted from every landmark. Only what comes from the history moves on."""
    first = next((person for by_origin in profiles.values() for person in by_origin.values()), None)
    for landmark, by_origin in profiles.items():
        fitted = model.landmarks[landmark]
        for origin, later in by_origin.items() if first and fitted.fits else ():
            assert first
            history = {name: later.columns[name] for name in (*HISTORY_VARIABLES, SINCE_VISIT) if name in later.columns}
            people = replace(first, columns=first.columns | history)
            people = people.take(np.all([fit.knows(people) for fit in fitted.fits.values()], axis=0))
            for target in model.targets if len(people) else ():
                process = derive(model.graph, target, origin)
                for name, risks in fitted.predict(people, process, model.horizons).items():
                    for (at, outcome, person), risk in np.ndenumerate(risks):
                        if outcome in process.possible_outcomes and not np.isnan(risk):
                            cell = (landmark, model.graph.states[origin], model.horizons[at], process.outcomes[outcome])
                            yield (people.ids[person], name, target.name, *cell, risk)
