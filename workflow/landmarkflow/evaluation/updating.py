"""Chosen subjects' predictions from each landmark, beside the earlier forecast and what really happened."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.histories import CENSORED
from landmarkflow.errors import UserError, first_few
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Row
from landmarkflow.models.cox import EdgeFit
from landmarkflow.models.saved import SavedModel, predict_within
from landmarkflow.study.targets import OCCUPATION, derive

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
PATH_COLUMNS = ["id", "start", "stop", "state", "ends_in"]


def find_subjects(dataset: Dataset, ids: Sequence[str]) -> list[int]:
    found = [np.flatnonzero(dataset.ids == name) for name in ids]
    if absent := [name for name, places in zip(ids, found, strict=True) if not len(places)]:
        raise UserError(f"updating.subjects: {first_few(absent)} has no history. Write ids as the data do.")
    return [int(places[0]) for places in found]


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


def update(model: SavedModel, visits: Sequence[tuple[float, int, People, FollowUp | None]]) -> list[Row]:
    """`visits` are one subject's landmarks in order, each with their origin, what was known of them then,
    and the cohort's follow-up for state occupation.

    Only a Cox model's occupation probabilities have an earlier forecast: it alone predicts any horizon,
    and the other targets are different events from different landmarks.
    """
    rows: list[Row] = []
    for index, (landmark, origin, person, _) in enumerate(visits):
        fitted = model.landmarks[landmark]
        known = "; ".join(
            f"{name} = {person[name].label(person[name].values[0]) or 'missing'}" for name in fitted.ranges
        )
        for target in model.targets:
            process = derive(model.graph, target, origin)
            for name, probability in fitted.predict(person, process, model.horizons).items():
                earlier, since = np.full(probability.shape, np.nan), np.nan
                if index and target == OCCUPATION:
                    since, then, as_known, follow_up = visits[index - 1]
                    fit = model.landmarks[since].fit(name, target)
                    elapsed = np.array(model.horizons) + landmark - since
                    if (
                        isinstance(fit, EdgeFit)
                        and follow_up
                        and (covered := follow_up.covers(then, elapsed.tolist())).any()
                    ):
                        earlier[covered] = predict_within(
                            fit, as_known, derive(model.graph, target, then), tuple(elapsed[covered].tolist())
                        )
                for at, outcome, _ in zip(*np.nonzero(~np.isnan(probability)), strict=True):
                    horizon, before = model.horizons[at], earlier[at, outcome, 0]
                    values = (
                        *(
                            person.ids[0],
                            name,
                            target,
                            landmark,
                            model.graph.states[origin],
                            person["sojourn"].values[0],
                        ),
                        *(known, horizon, landmark + horizon, process.outcomes[outcome], probability[at, outcome, 0]),
                        *(np.nan if np.isnan(before) else since, before),
                    )
                    rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows
