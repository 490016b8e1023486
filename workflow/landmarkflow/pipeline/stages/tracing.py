"""Stages about single people: profiles' trajectories, and chosen subjects' updates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.errors import UserError
from landmarkflow.evaluation import trajectories as curves
from landmarkflow.evaluation import updating
from landmarkflow.evaluation.alignment import Pairs, route_pairs
from landmarkflow.evaluation.blend import Weights
from landmarkflow.evaluation.contrasts import contrast_table
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fitted, Horizons
from landmarkflow.models.censoring import Reach
from landmarkflow.models.replicates import unpack
from landmarkflow.models.saved import SavedModel
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import Target, derive

TABLES = (*curves.COLUMNS, "transition_matrices")


@stage("trajectories", "tables")
def trajectories(
    fits: Mapping[str, Fitted],
    replicates: Mapping[str, Sequence[Sequence[Fitted]]],
    follow_ups: Mapping[str, FollowUp],
    blends: Mapping[str, Weights],
    profiles: Mapping[int, People],
    reach: Reach,
    pairs: Pairs,
    stand_ins: Mapping[str, Sequence[str]],
    models: Sequence[str],
    landmark: float,
    target: Target,
    horizons: Horizons,
) -> Outputs:
    here = {name: fitted.at(landmark) for name, fitted in fits.items()}
    drawn = {name: [fitted.at(landmark) for shard in shards for fitted in shard] for name, shards in replicates.items()}
    routes = [pair for pair in route_pairs(pairs, list(blends)) if set(pair) <= set(models)]
    parts: list[tuple[str, pd.DataFrame]] = []
    for origin, people in profiles.items():  # one at a time, or the replicates' curves could fill the memory
        process = derive(here[REFERENCE].basis.graph, target, origin)
        try:
            traces = {name: curves.trace([fit, *drawn[name]], people, process, horizons) for name, fit in here.items()}
        except UserError as error:
            raise UserError(f"profiles: {error}") from None
        traces = {
            name: traced.within(follow_ups[name].covers(origin, traced.horizons), horizons)
            for name, traced in traces.items()
        }
        for name, weights in blends.items():
            traces[name] = curves.blend_traces(traces, weights, stand_ins[name], reach, people)
        parts += curves.trajectory_rows(
            {name: traces[name] for name in models}, routes, people, landmark, horizons, reach
        )
    tables = {
        name: pd.concat([rows for table, rows in parts if table == name] or [pd.DataFrame(columns=columns)])
        for name, columns in curves.COLUMNS.items()
    }
    tables["transition_matrices"] = curves.matrix_table(here, profiles, follow_ups, target, horizons)
    return {"tables": tables}


@stage("contrasts", "tables")
def contrast(
    cohort: Cohort, fits: Mapping[str, Sequence[Fitted]], archives: Mapping[str, np.ndarray], **given: Any
) -> Outputs:
    here = {name: fitted[0].at(cohort.landmark) for name, fitted in fits.items()}
    replicates = {name: unpack([archive])[cohort.landmark] for name, archive in archives.items()}
    return {"tables": {"contrasts": contrast_table(cohort, fits=here, replicates=replicates, **given)}}


@stage("profiles from each landmark", "tables")
def carry(model: SavedModel, profiles: Mapping[float, Mapping[int, People]]) -> Outputs:
    rows = updating.carried_profiles(model, profiles)
    return {"tables": {"profile_updates": pd.DataFrame(rows, columns=updating.PROFILE_COLUMNS)}}


@stage("observed paths", "tables", audits=True)
def observe(dataset: Dataset, subjects: Sequence[str]) -> Outputs:
    return {"tables": {"observed_paths": updating.observed_paths(dataset, subjects)}}


@stage("updating", "tables")
def update(
    model: SavedModel,
    cohorts: Sequence[Cohort],
    follow_ups: Mapping[float, Mapping[str, FollowUp]],
    subjects: Sequence[str],
) -> Outputs:
    visits: dict[str, list[updating.Visit]] = {name: [] for name in subjects}
    for cohort in cohorts:
        for row in np.flatnonzero(np.isin(cohort.people.ids, subjects)):
            person, followed = cohort.people.take(slice(row, row + 1)), follow_ups.get(cohort.landmark, {})
            visits[person.ids[0]].append(updating.Visit(cohort.landmark, int(cohort.origin[row]), person, followed))
    rows = [row for in_order in visits.values() for row in updating.update(model, in_order)]
    return {"tables": {"updating": pd.DataFrame(rows, columns=updating.COLUMNS)}}
