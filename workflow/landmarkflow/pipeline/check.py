"""Auditing a study and its data without fitting or writing anything."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort, build_cohort
from landmarkflow.data.dataset import Dataset, ingest
from landmarkflow.data.selection import select
from landmarkflow.errors import Problems
from landmarkflow.evaluation.description import transition_table
from landmarkflow.evaluation.folds import assign_folds
from landmarkflow.evaluation.imported import imported_predictions, read_imported
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.profiles import read_profile
from landmarkflow.evaluation.updating import find_subjects
from landmarkflow.pipeline.study_plan import EXTERNAL, STUDY, digest_files, locate
from landmarkflow.study.loading import load
from landmarkflow.study.methods import Imported
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import Data, TableSource

Source = TypeVar("Source", bound=TableSource)


def _located(source: Source, file: Path) -> Source:
    paths = {key: locate(path, file) for key in ("path", "catalog") if (path := getattr(source, key))}
    return source.model_copy(update=paths)


def read_dataset(study: Study, data: Data, file: Path) -> Dataset:
    tables = {"histories": _located(data.histories, file), "covariates": [_located(s, file) for s in data.covariates]}
    return ingest(data.model_copy(update=tables), study.graph, study.time_unit)


def check_study(file: Path) -> tuple[str, list[str]]:
    """A description of whatever could be read, and every problem found."""
    study, problems, lines = load(file, Study), Problems(), []
    digest_files(study, file)
    for role, data in {STUDY: study.data, EXTERNAL: study.validation.external}.items():
        if data:
            with problems.collect():
                lines += _check_data(study, read_dataset(study, data, file), role, file, problems)
    return "\n".join(lines), problems.found


def _check_data(study: Study, dataset: Dataset, role: str, file: Path, problems: Problems) -> list[str]:
    counts = transition_table(study.graph, dataset.transition_counts()).drop(columns="landmark")
    lines = [f"The {role} data hold {len(dataset.ids):,} subjects.", *dataset.all_notes(study.targets)]
    lines += ["", counts.to_string(index=False), ""]
    cohorts, flow = [], {}
    for landmark in study.landmarks:
        with problems.collect():
            chosen = select(dataset, landmark, study.formulas, study.populations, study.missing == "impute")
            cohorts.append(build_cohort(dataset, landmark, study.fit_window, chosen.stays))
            sizes = np.bincount(cohorts[-1].origin, minlength=len(study.states))
            flow[f"{landmark:g}"] = {f"in {study.graph.states[s]}": sizes[s] for s in study.graph.transient} | {
                f"excluded: {reason}": count for reason, count in chosen.exclusions.items()
            }
    if flow:
        lines += [pd.DataFrame(flow).fillna(0).astype(int).rename_axis(columns="landmark").to_string(), ""]
    for model in study.models.values():
        if isinstance(model, Imported) and (model.evaluation == EXTERNAL) == (role == EXTERNAL):
            with problems.collect():
                _check_imported(study, _located(model, file), dataset, cohorts)
    if role == STUDY:
        with problems.collect():
            find_subjects(dataset, study.updating.subjects)
        for cohort in cohorts:
            with problems.collect():
                assign_folds(cohort, study.validation, study.seed)
            for name, values in study.profiles.items():
                with problems.collect():
                    read_profile(name, values, cohort.people)
    return lines


def _check_imported(study: Study, source: Imported, dataset: Dataset, cohorts: list[Cohort]) -> None:
    rows = read_imported(source, study.graph, dataset.ids)
    for cohort in cohorts:
        imported_predictions(source, rows, cohort, FollowUp((), {}, {}), source.estimand.target, study.horizons)
