"""Stages from the data to a cohort's outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from landmarkflow.data import dataset as datasets
from landmarkflow.data import selection
from landmarkflow.data.cohort import Cohort, build_cohort, with_updates
from landmarkflow.data.covariates import id_like
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.sample import Sample
from landmarkflow.data.screening import screen
from landmarkflow.errors import Problems, UserError
from landmarkflow.evaluation import description
from landmarkflow.evaluation.contrasts import Contrast, both_ways
from landmarkflow.evaluation.discordance import discordance
from landmarkflow.evaluation.folds import Folds, assign_folds
from landmarkflow.evaluation.outcomes import assess_follow_up, observe
from landmarkflow.evaluation.profiles import Declared, choose_profiles
from landmarkflow.evaluation.trajectories import profile_table
from landmarkflow.models.base import Horizons, curve_grid
from landmarkflow.models.censoring import CensoringModel, Reach, fit_censoring
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.formula import SINCE_VISIT
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import FACTOR_LEVELS
from landmarkflow.study.schema import STUDY
from landmarkflow.study.settings import Validation
from landmarkflow.study.sources import Data
from landmarkflow.study.targets import Target


@stage("{role} data", "dataset", audits=True)
def ingest(
    data: Data, frames: Mapping[str, pd.DataFrame], graph: StateGraph, time_unit: str, cluster: str | None, role: str
) -> Outputs:
    return {"dataset": datasets.ingest(data, graph, time_unit, frames, cluster, external=role != STUDY)}


@stage("notes on the {role} data", "tables", audits=True)
def audit(dataset: Dataset, role: str, targets: Sequence[Target]) -> Outputs:
    tables = {"data_notes": description.notes_table(role, dataset.all_notes(targets))}
    if role == STUDY:
        tables["transitions"] = description.transition_table(dataset.graph, dataset.transition_counts())
    return {"tables": tables}


@stage("folds", "folds", audits=True)
def split(dataset: Dataset, validation: Validation, seed: int) -> Outputs:
    return {"folds": assign_folds(dataset, validation, seed)}


@stage("cohort", "cohort", "tables", audits=True)
def select(
    dataset: Dataset,
    role: str,
    landmark: float,
    window: float,
    formulas: Sequence[str],
    censoring_formula: str,
    populations: Sequence[str],
    impute: bool,
    imputations: int,
    baselines: Mapping[str, str],
    known_in_advance: Sequence[str],
) -> Outputs:
    chosen = selection.select(dataset, landmark, formulas, populations, impute)
    cautions = screen(dataset, landmark, chosen, formulas, baselines, known_in_advance)
    cohort = build_cohort(dataset, landmark, window, chosen.stays, baselines, chosen.variables)
    cohort = replace(with_updates(cohort, dataset, censoring_formula), imputations=imputations)
    tables = {
        "cohort": description.flow_table(dataset.graph, role, landmark, cohort.origin, chosen.exclusions),
        **({} if role == STUDY else {"external_baseline": description.baseline_table(cohort, chosen.variables)}),
        "missing": description.missing_table(role, landmark, chosen),
        "data_notes": description.notes_table(role, dict.fromkeys(cautions, True)),
    }
    return {"cohort": cohort, "tables": tables}


@stage("description", "ranges", "profiles", "tables", audits=True)
def describe(
    cohort: Cohort,
    folds: Folds | None,
    variables: Sequence[str],
    declared: Declared,
    formula: str,
    population: str,
    subgroups: Sequence[str],
    contrasts: Mapping[str, Contrast],
) -> Outputs:
    problems = Problems()
    for name in subgroups:
        with problems.collect("validation.subgroups: "):
            if len(levels := cohort.people[name].levels or ()) > FACTOR_LEVELS:
                raise UserError(id_like(name, len(levels)))
    for name, contrast in contrasts.items() if len(cohort) else ():
        with problems.collect():
            both_ways(cohort.people, name, contrast)
    problems.raise_any()
    if folds:
        folds.of(cohort)  # refuses a member without a fold, before anything is fitted
    profiles = choose_profiles(cohort, declared, formula, population)
    shown = list(dict.fromkeys([*variables, SINCE_VISIT] if cohort.visits else variables))
    tables = {
        "transitions": description.window_transitions(cohort),
        "baseline": description.baseline_table(cohort, shown),
        "profiles": profile_table(cohort.graph, profiles, cohort.landmark, shown),
    }
    ranges = {
        name: description.training_range(cohort.people[name]) for name in dict.fromkeys([*variables, *cohort.stale])
    }
    return {"ranges": ranges, "profiles": profiles, "tables": tables}


@stage("censoring model", "censoring", "by_fold")
def weigh(dataset: Dataset, cohort: Cohort, folds: Folds | None, formula: str) -> Outputs:
    whole = Sample.whole(dataset, {cohort.landmark: cohort})
    samples = {split: whole.only(folds.train(split)) for split in folds.outer} if folds else {}
    return {
        "censoring": fit_censoring(whole.at(cohort.landmark), formula),
        "by_fold": {split: fit_censoring(sample.at(cohort.landmark), formula) for split, sample in samples.items()},
    }


@stage("follow-up", "follow_up")
def follow_up(cohort: Cohort, target: Target, horizons: Horizons, population: str) -> Outputs:
    return {"follow_up": assess_follow_up(cohort, target, horizons, population)}


@stage("outcomes", "outcomes", "reach", "extrapolated", "tables")
def label(
    cohort: Cohort,
    censoring: CensoringModel,
    trained: Reach | None,
    target: Target,
    horizons: Horizons,
    with_discordance: bool,
) -> Outputs:
    """Predictions for an external cohort are extrapolated or not by the study's follow-up, `trained`."""
    outcomes = observe(cohort, censoring, target, horizons)
    extrapolated = outcomes.beyond
    if trained:
        beyond = trained.beyond(cohort.people, horizons)
        extrapolated = {origin: beyond[:, members] for origin, members in cohort.members.items()}
    return {
        "outcomes": outcomes,
        "reach": censoring.reach(cohort, curve_grid(cohort.window, horizons)),
        "extrapolated": extrapolated,
        "tables": {"discordance": discordance(cohort, censoring, horizons)} if with_discordance else {},
    }
