"""Auditing a study and its data: the jobs of its plan that can find a mistake without fitting or writing anything."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from landmarkflow.data.covariates import read_column
from landmarkflow.data.table import Table
from landmarkflow.errors import Problems, UserError
from landmarkflow.evaluation.description import transition_table
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.study_plan import StudyPlanner
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import Data


def check_study(file: Path) -> tuple[str, list[str]]:
    """A description of whatever could be read, and every problem found."""
    study, memory, problems = load(file, Study), Memory(), Problems()
    planner = StudyPlanner(study, DataFiles.digested(study, file.parent))
    for job in planner.everything({"study": {}}).jobs.values():
        if job.stage.audits:
            with problems.collect():
                memory.run(job)
    lines: list[str] = []
    for role, data in study.cohorts.items():
        try:
            lines += _description(planner, memory, role)
        except UserError:
            _check_columns(study, data, planner.files, problems)
    return "\n".join(lines), problems.found


def _check_columns(study: Study, data: Data, files: DataFiles, problems: Problems) -> None:
    """The predictors' own faults, for when the histories could not be read."""
    for source in data.tables:
        with problems.collect():
            table = Table.open(files.located(source))
            for name in (name for name in study.variables if name in table):
                with problems.collect():
                    read_column(table, name)


def _description(planner: StudyPlanner, memory: Memory, role: str) -> Iterator[str]:
    study, dataset = planner.study, memory.get(planner.dataset(role))
    yield f"The {role} data hold {len(dataset.ids):,} subjects."
    yield from dataset.all_notes(study.targets)
    counts = transition_table(study.graph, dataset.transition_counts()).drop(columns="landmark")
    yield f"\n{counts.to_string(index=False)}\n"
    flow, cautions = {}, []
    for landmark in study.landmarks:
        with suppress(UserError):  # it is among the problems
            tables = memory.get(planner.cohort(landmark, role)["tables"])
            rows = tables["cohort"]
            who = ("in " + rows["origin"]).where(rows["status"] == "included", "excluded: " + rows["reason"])
            flow[f"{landmark:g}"] = dict(zip(who, rows["subjects"], strict=True))
            cautions += tables["data_notes"]["note"].tolist()
    if flow:
        yield pd.DataFrame(flow).fillna(0).astype(int).rename_axis(columns="landmark").to_string() + "\n"
    yield from dict.fromkeys(cautions)
