"""The order of work from the data to the fitted models. `bootstrap_plan` and `study_plan` go on from there.

Cached runs, `fit`, `check` and simulations all follow these, each as far as it needs. A job gets only the slice of
the study that it depends on, so a change elsewhere leaves it alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.jobs import Job, Key, Output, Plan
from landmarkflow.pipeline.stages import cohorts, fitting, predicting
from landmarkflow.study.methods import DIRECT, REFERENCE, TRANSITION, Blend, Imported
from landmarkflow.study.schema import EXTERNAL, STUDY, Study
from landmarkflow.study.settings import Validation
from landmarkflow.study.targets import Target
from landmarkflow.study.targets.occupation import OCCUPATION

Answer = TypeVar("Answer")

_FIT_RULES = {DIRECT: "fit_direct", TRANSITION: "fit_transitions", REFERENCE: "fit_reference"}


def once(method: Callable[..., Answer]) -> Callable[..., Answer]:
    """Many jobs ask for the same input, and working out its arguments again each time would be slow."""

    @wraps(method)
    def remembered(planner: "ModelPlanner", *arguments: Any, **named: Any) -> Answer:
        question = (method, arguments, *named.items())
        if question not in planner.answers:
            planner.answers[question] = method(planner, *arguments, **named)
        return planner.answers[question]

    return remembered


class ModelPlanner:
    """Each method adds a job and whatever it needs, unless they are there already.

    Without `validate`, folds are fitted only where a blend learns its weights from them.
    """

    def __init__(self, study: Study, files: DataFiles, plan: Plan | None = None, validate: bool = True) -> None:
        self.study, self.files, self.validate = study, files, validate
        self.plan = plan or Plan()
        self.horizons = tuple(study.horizons)
        self.fits_per_model = 1 + study.validation.folds * study.validation.repeats
        self._add: Callable[..., Job] = self.plan.add
        self.answers: dict[tuple, Any] = {}

    @once
    def dataset(self, role: str = STUDY) -> Output:
        study, data = self.study, self.study.cohorts[role]
        dataset = self._add(
            cohorts.ingest,
            Key(role=role),
            **self.files.of_data(data),
            graph=study.graph,
            time_unit=study.time_unit,
            cluster=study.cluster,
            role=role,
        )["dataset"]
        tables = ("data_notes", "transitions")
        self._add(cohorts.audit, Key(role=role), rows_for=tables, dataset=dataset, role=role, targets=study.targets)
        return dataset

    @once
    def folds(self) -> Output:
        validation = Validation(**self.study.validation.model_dump(include={"folds", "repeats", "by", "forward"}))
        return self._add(cohorts.split, Key(), dataset=self.dataset(), validation=validation, seed=self.study.seed)[
            "folds"
        ]

    @once
    def cohort(self, landmark: float, role: str = STUDY) -> Job:
        study = self.study
        return self._add(
            cohorts.select,
            Key(role=role, landmark=landmark),
            rows_for=("cohort", "missing", "data_notes", *(() if role == STUDY else ("external_baseline",))),
            dataset=self.dataset(role),
            role=role,
            landmark=landmark,
            window=study.fit_window,
            formulas=study.formulas,
            censoring_formula=study.censoring_formula,
            populations=study.populations,
            impute=study.missing != "exclude",
            imputations=study.imputations,
            baselines=study.baselines if role == STUDY else {},
            known_in_advance=study.known_in_advance,
        )

    @once
    def description(self, landmark: float) -> Job:
        study = self.study
        return self._add(
            cohorts.describe,
            Key(landmark=landmark),
            rows_for=("transitions", "baseline", "profiles"),
            cohort=self.cohort(landmark)["cohort"],
            folds=self.folds() if study.validation.by else None,
            variables=study.variables,
            declared=study.profiles,
            formula=study.risk_formula,
            population=study.population,
            subgroups=study.validation.subgroups,
            contrasts=study.contrasts,
        )

    @once
    def censoring(self, landmark: float, role: str = STUDY) -> Job:
        by_fold = role == STUDY and any(map(self._cross_fitted, self.study.fitted_models))
        return self._add(
            cohorts.weigh,
            Key(role=role, landmark=landmark),
            passes=self.fits_per_model,
            dataset=self.dataset(role),
            cohort=self.cohort(landmark, role)["cohort"],
            folds=self.folds() if by_fold else None,
            formula=self.study.censoring_formula,
        )

    @once
    def follow_up(self, landmark: float, target: Target, model: str = "", role: str = STUDY) -> Output:
        """In a model's population, or in the whole cohort."""
        study = self.study
        population = study.fitted_models[model].population or "" if model and len(study.populations) > 1 else ""
        key = Key(role=role, landmark=landmark, target=target, population=population)
        question = self._about(landmark, target, role)
        return self._add(cohorts.follow_up, key, **question, population=population)["follow_up"]

    @once
    def outcomes(self, landmark: float, target: Target, role: str = STUDY) -> Job:
        first = role == STUDY and target == self.study.targets[0]
        return self._add(
            cohorts.label,
            Key(role=role, landmark=landmark, target=target),
            rows_for=("discordance",) if first else (),
            **self._about(landmark, target, role),
            censoring=self.censoring(landmark, role)["censoring"],
            trained=self.outcomes(landmark, target)["reach"] if role == EXTERNAL else None,
            with_discordance=first,
        )

    def _about(self, landmark: float, target: Target, role: str = STUDY) -> dict[str, Any]:
        return {"cohort": self.cohort(landmark, role)["cohort"], "target": target, "horizons": self.horizons}

    def _cross_fitted(self, model: str) -> bool:
        blends = self.study.blends.values()
        return self.validate or any(model in blend.of and blend.weights == "learned" for blend in blends)

    def _scope(self, model: str, landmark: float, target: Target) -> tuple[Key, dict[str, Any]]:
        """What a model's fit and refits share: a key and arguments."""
        method = self.study.fitted_models[model]
        landmarks = self.study.landmarks if method.per_study else [landmark]
        target = target if method.per_target else OCCUPATION
        return Key(landmark=None if method.per_study else landmark, model=model, target=target), {
            "method": method,
            "dataset": self.dataset(),
            "cohorts": {at: self.cohort(at)["cohort"] for at in landmarks},
            "censorings": {at: self.censoring(at)["censoring"] for at in landmarks if method.weighted},
            "target": target,
            "horizons": self.horizons if method.per_horizon else (),
        }

    @once
    def fit(self, model: str, landmark: float, target: Target) -> Job:
        key, arguments = self._scope(model, landmark, target)
        return self._add(
            fitting.fit,
            replace(key, rule=_FIT_RULES[arguments["method"].route]),
            passes=self.fits_per_model,
            **arguments,
            folds=self.folds() if self._cross_fitted(model) else None,
            fold_censorings={at: self.censoring(at)["by_fold"] for at in arguments["censorings"]},
        )

    def _inner_folds(self, model: str, landmark: float, target: Target) -> Output:
        key, arguments = self._scope(model, landmark, target)
        del arguments["censorings"]  # each pair of folds has its own
        return self._add(
            fitting.inner_folds,
            replace(key, target=target),
            passes=self.fits_per_model,
            **arguments | {"target": target, "horizons": self.horizons},
            folds=self.folds(),
            censoring_formula=self.study.censoring_formula,
        )["predictions"]

    @once
    def predictions(self, model: str, landmark: float, target: Target, role: str = STUDY) -> Job:
        declared, key = self.study.models.get(model), Key(role=role, landmark=landmark, model=model, target=target)
        about = self._about(landmark, target, role)
        if isinstance(declared, Blend):
            return self._blend(declared, key, landmark, target)
        if isinstance(declared, Imported):
            source = self.files.of_table(declared)
            rows = self._add(predicting.read_imported, Key(model=model), **source, dataset=self.dataset(role))["rows"]
            follow_up = self.follow_up(landmark, target, role=role)
            return self._add(predicting.imported, key, **about, source=source["source"], rows=rows, follow_up=follow_up)
        fit, follow_up = self.fit(model, landmark, target), self.follow_up(landmark, target, model)
        if role == EXTERNAL:
            follow_ups = [follow_up, self.follow_up(landmark, target, model, role)]
            return self._add(predicting.predict_external, key, **about, fit=fit["fit"], follow_ups=follow_ups)
        key = replace(key, rule="propagate" if self.study.routes[model] == TRANSITION else "predict")
        fits = {"fit": fit["fit"], "by_fold": fit["by_fold"], "folds": self.folds()}
        return self._add(predicting.predict, key, passes=2, **about, **fits, follow_up=follow_up)

    def _blend(self, blend: Blend, key: Key, landmark: float, target: Target) -> Job:
        learned, stand_ins = blend.weights == "learned", self.study.stand_ins[key.model]
        members = {name: self.predictions(name, landmark, target, key.role)["predictions"] for name in blend.of}
        outcomes = self.outcomes(landmark, target, key.role)
        if key.role == EXTERNAL:
            weights = self.blend_weights(key.model, landmark, target)
            given = {"weights": weights, "stand_ins": stand_ins, "extrapolated": outcomes["extrapolated"]}
            return self._add(predicting.blend_external, key, members=members, **given)
        standing = {name: self.study.fitted_models[name].standing for name in blend.of}
        return self._add(
            predicting.blend,
            key,
            rows_for=("blend_weights",),
            model=key.model,
            declared=blend,
            prior={name: share / sum(standing.values()) for name, share in standing.items()},
            stand_ins=stand_ins,
            cohort=self.cohort(landmark)["cohort"],
            members=members,
            outcomes=outcomes["outcomes"],
            folds=self.folds(),
            fold_censorings=self.censoring(landmark)["by_fold"] if learned else {},
            inner={name: self._inner_folds(name, landmark, target) for name in blend.of if learned and self.validate},
        )

    def blend_weights(self, model: str, landmark: float, target: Target) -> Output | dict[str, float]:
        blend = self.study.blends[model]
        return self.predictions(model, landmark, target)["weights"] if blend.weights == "learned" else blend.shares

    def _by_model(self, landmark: float, target: Target) -> dict[str, dict[str, Any]]:
        study = self.study
        return {
            "fits": {name: self.fit(name, landmark, target)["fit"] for name in study.fitted_models},
            "follow_ups": {name: self.follow_up(landmark, target, name) for name in study.fitted_models},
            "blends": {name: self.blend_weights(name, landmark, target) for name in study.blends},
        }

    @once
    def model(self) -> Job:
        study = self.study
        cells = {(at, target): self._by_model(at, target) for at in study.landmarks for target in study.targets}
        return self._add(
            fitting.gather_model,
            Key(),
            **{part: {cell: named[part] for cell, named in cells.items()} for part in ("fits", "follow_ups", "blends")},
            ranges={at: self.description(at)["ranges"] for at in study.landmarks},
            reaches={at: self.outcomes(at, study.targets[0])["reach"] for at in study.landmarks},
            outline={
                "graph": study.graph,
                "time_unit": study.time_unit,
                "horizons": self.horizons,
                "targets": tuple(study.targets),
                "models": tuple(study.predicting_models),
                "codes": study.data.histories.codes,
                "measurements": tuple(
                    table.model_dump(include={"id", "time", "name", "value", "max_age"})
                    for table in study.data.covariates
                    if table.time
                ),
                "at_visits": study.at_visits,
                "imputes": study.missing != "exclude",
            },
            stand_ins=study.stand_ins,
            per_target=[name for name, method in study.fitted_models.items() if method.per_target],
        )
