"""Auditing a study and its data without fitting or writing anything."""

from pathlib import Path

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort, build_cohort
from landmarkflow.data.covariates import read_column
from landmarkflow.data.dataset import Dataset, ingest
from landmarkflow.data.screening import screen
from landmarkflow.data.selection import select
from landmarkflow.data.table import Table
from landmarkflow.errors import Problems
from landmarkflow.evaluation.description import transition_table
from landmarkflow.evaluation.folds import assign_folds
from landmarkflow.evaluation.imported import imported_predictions, read_imported
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.profiles import read_profile
from landmarkflow.evaluation.updating import find_subjects
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.study.loading import load
from landmarkflow.study.methods import Imported
from landmarkflow.study.schema import STUDY, Study
from landmarkflow.study.sources import Data


def read_dataset(study: Study, data: Data, files: DataFiles) -> Dataset:
    histories, *covariates = map(files.located, data.tables)
    located = Data.model_validate({"histories": histories, "covariates": covariates, "time_origin": data.time_origin})
    return ingest(located, study.graph, study.time_unit)


def check_study(file: Path) -> tuple[str, list[str]]:
    """A description of whatever could be read, and every problem found."""
    study, problems, lines = load(file, Study), Problems(), []
    files = DataFiles(study, file)
    for role, data in study.cohorts.items():
        with problems.collect():
            lines += _check_data(study, read_dataset(study, data, files), role, files, problems)
            continue
        _check_columns(study, data, files, problems)
    return "\n".join(lines), problems.found


def _check_columns(study: Study, data: Data, files: DataFiles, problems: Problems) -> None:
    """The predictors' own faults, for when the histories could not be read."""
    for source in data.tables:
        with problems.collect():
            table = Table.read(type(source).model_validate(files.located(source)))
            for name in (name for name in study.variables if name in table):
                with problems.collect():
                    read_column(table, name)


def _check_data(study: Study, dataset: Dataset, role: str, files: DataFiles, problems: Problems) -> list[str]:
    counts = transition_table(study.graph, dataset.transition_counts()).drop(columns="landmark")
    lines = [f"The {role} data hold {len(dataset.ids):,} subjects.", *dataset.all_notes(study.targets)]
    lines += ["", counts.to_string(index=False), ""]
    cohorts, flow, cautions = [], {}, []
    baselines = study.baselines if role == STUDY else {}
    for landmark in study.landmarks:
        with problems.collect():
            chosen = select(dataset, landmark, study.formulas, study.populations, study.missing == "impute")
            cautions += screen(dataset, landmark, chosen, study.formulas, baselines, study.known_in_advance)
            cohorts.append(build_cohort(dataset, landmark, study.fit_window, chosen.stays))
            sizes = np.bincount(cohorts[-1].origin, minlength=len(study.states))
            flow[f"{landmark:g}"] = {f"in {study.graph.states[s]}": sizes[s] for s in study.graph.transient} | {
                f"excluded: {reason}": count for reason, count in chosen.exclusions.items()
            }
    if flow:
        lines += [pd.DataFrame(flow).fillna(0).astype(int).rename_axis(columns="landmark").to_string(), ""]
    lines += dict.fromkeys(cautions)
    for model in study.models.values():
        if isinstance(model, Imported) and study.place_of(model)[0] == role:
            with problems.collect():
                _check_imported(study, Imported.model_validate(files.located(model)), dataset, cohorts)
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
