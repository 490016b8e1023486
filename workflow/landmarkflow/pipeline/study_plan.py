"""The order of work from the fitted models and their replicates to the report."""

from itertools import product
from typing import Any

from landmarkflow.evaluation import effects, specification, subgroups
from landmarkflow.pipeline.bootstrap_plan import BootstrapPlanner
from landmarkflow.pipeline.jobs import Job, Key, Output, Plan
from landmarkflow.pipeline.model_plan import once
from landmarkflow.pipeline.stages import evaluating, fitting, reporting, tracing
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.names import fold
from landmarkflow.study.schema import STUDY
from landmarkflow.study.targets import Target
from landmarkflow.study.targets.occupation import OCCUPATION


class StudyPlanner(BootstrapPlanner):
    def inspection(self, model: str, landmark: float, target: Target) -> Job:
        key, arguments = self._scope(model, landmark, target)
        has_hazards = arguments["method"].has_hazards
        tables = (*effects.COLUMNS, *arguments["method"].tables)
        job = self._add(
            fitting.inspect,
            key,
            rows_for=(*tables, "assumptions") if has_hazards else tables,
            **arguments,
            model=model,
            fit=self.fit(model, landmark, target)["fit"],
            follow_ups={at: self.follow_up(at, target, model) for at in arguments["censorings"]},
        )
        if has_hazards:
            self.plan.publish_part("baseline_hazards", job["hazards"])
        return job

    def _predicted(self, landmark: float, target: Target, role: str, output: str) -> dict[str, Output]:
        names = self.study.models_at(role, target)
        return {name: self.predictions(name, landmark, target, role)[output] for name in names}

    @once
    def alignment(self, landmark: float, target: Target, role: str = STUDY) -> Output:
        key, estimands = (
            Key(role=role, landmark=landmark, target=target),
            self._predicted(landmark, target, role, "estimand"),
        )
        job = self._add(
            evaluating.align, key, rows_for=("alignment",), estimands=estimands, target=target, landmark=landmark
        )
        return job["pairs"]

    def _judged(self, landmark: float, target: Target, role: str) -> dict[str, Any]:
        return {
            "passes": len(self.study.model_names),
            "cohort": self.cohort(landmark, role)["cohort"],
            "predictions": self._predicted(landmark, target, role, "predictions"),
            "outcomes": self.outcomes(landmark, target, role)["outcomes"],
        }

    def evidence(self, landmark: float, target: Target, role: str) -> Job:
        key, folds = Key(role=role, landmark=landmark, target=target), self.folds() if role == STUDY else None
        judged = self._judged(landmark, target, role)
        return self._add(
            evaluating.score,
            key,
            rows_for=("scores", "comparison"),
            **judged,
            folds=folds,
            pairs=self.alignment(landmark, target, role),
        )

    def subgroups(self, landmark: float, target: Target, role: str) -> None:
        self._add(
            evaluating.by_subgroup,
            Key(role=role, landmark=landmark, target=target),
            rows_for=tuple(subgroups.COLUMNS),
            **self._judged(landmark, target, role),
            folds=self.folds() if role == STUDY else None,
            variables=self.study.validation.subgroups,
            trained=self.cohort(landmark)["cohort"],
        )

    def outcome_rows(self, landmark: float, target: Target) -> None:
        job = self._add(
            evaluating.list_outcomes,
            Key(landmark=landmark, target=target),
            cohort=self.cohort(landmark)["cohort"],
            outcomes=self.outcomes(landmark, target)["outcomes"],
            folds=self.folds(),
        )
        self.plan.publish_part("outcomes", job["rows"])

    def diagnosis(self, landmark: float, target: Target, role: str) -> None:
        job = self._add(
            evaluating.diagnose,
            Key(role=role, landmark=landmark, target=target),
            rows_for=evaluating.DIAGNOSES if role == STUDY else (*evaluating.DIAGNOSES, "recalibration"),
            **self._judged(landmark, target, role),
            follow_up=self.follow_up(landmark, target, role=role),
            extrapolated=self.outcomes(landmark, target, role)["extrapolated"],
            role=role,
            variables=self.study.variables,
            blends=list(self.study.blends),
            pairs=self.alignment(landmark, target, role),
            thresholds=self.study.validation.thresholds,
        )
        self.plan.publish_part("predictions", job["rows"])

    def verdicts(self, target: Target) -> Output:
        study = self.study
        scored = [self.evidence(landmark, target, role) for landmark in study.landmarks for role in study.cohorts]
        found = {name: [job[name] for job in scored] for name in ("evidence", "answering")}
        models = {
            "routes": study.routes,
            "candidates": study.predicting_models if len(study.fitted_models) > 1 else study.model_names,
        }
        tables = ("verdicts", "recommendations")
        return self._add(evaluating.verdicts, Key(target=target), rows_for=tables, **found, target=target, **models)[
            "tables"
        ]

    def trajectories(self, landmark: float, target: Target) -> Output:
        study, by_model = self.study, self._by_model(landmark, target)
        question = {"landmark": landmark, "target": target, "horizons": self.horizons}
        question["profiles"] = self.description(landmark)["profiles"]
        return self._add(
            tracing.trajectories,
            Key(landmark=landmark, target=target),
            rows_for=tracing.TABLES,
            **question,
            **by_model,
            replicates={name: self.replicates(name, landmark, target) for name in study.fitted_models},
            passes=1 + study.bootstrap.replicates,
            reach=self.outcomes(landmark, target)["reach"],
            pairs=self.alignment(landmark, target) if self.validate else {},
            stand_ins=study.stand_ins,
            models=study.predicting_models,
        )["tables"]

    def _unshrunk(self, model: str, landmark: float, target: Target) -> list[Output] | Output:
        """A list that starts with it. A method with no penalty to lift has the centre of its replicates."""
        if hasattr(self.study.fitted_models[model], "penalty"):
            return [self.inspection(model, landmark, target)["unshrunk"]]
        return next(iter(self.replicates(model, landmark, target)), None) or self.shard(
            model, landmark, target, range(0)
        )

    def contrasts(self, landmark: float, target: Target) -> None:
        study, by_model = self.study, self._by_model(landmark, target)
        contrasted = {fold(variable) for contrast in study.contrasts.values() for variable in contrast}
        models = [name for name, method in study.fitted_models.items() if contrasted & set(method.variables)]
        drawn = models if study.bootstrap.replicates else []
        self._add(
            tracing.contrast,
            Key(landmark=landmark, target=target),
            rows_for=("contrasts",),
            passes=1 + study.bootstrap.replicates,
            **self._about(landmark, target),
            contrasts=study.contrasts,
            fits={name: self._unshrunk(name, landmark, target) for name in models},
            archives={name: self.archive(name, landmark, target) for name in drawn},
            follow_ups=by_model["follow_ups"],
            blends=by_model["blends"],
        )

    def updating(self) -> None:
        study, subjects = self.study, self.study.updating.subjects
        self._add(tracing.observe, Key(), rows_for=("observed_paths",), dataset=self.dataset(), subjects=subjects)
        landmarks = study.landmarks if OCCUPATION in study.targets else []
        self._add(
            tracing.update,
            Key(),
            rows_for=("updating",),
            model=self.model()["fitted"],
            cohorts=[self.cohort(at)["cohort"] for at in study.landmarks],
            follow_ups={at: self._by_model(at, OCCUPATION)["follow_ups"] for at in landmarks},
            subjects=subjects,
        )

    def everything(self, provenance: dict[str, Any]) -> Plan:
        study, plan = self.study, self.plan
        for landmark, target in product(study.landmarks, study.targets):
            for role in study.cohorts:
                self.diagnosis(landmark, target, role)
                if study.validation.subgroups or (study.validation.by and role == STUDY):
                    self.subgroups(landmark, target, role)
            self.outcome_rows(landmark, target)
            for model in study.fitted_models:
                if model != REFERENCE:
                    self.inspection(model, landmark, target)
            self.trajectories(landmark, target)
            if study.contrasts:
                self.contrasts(landmark, target)
        for target in study.targets:
            self.verdicts(target)
        if len(study.landmarks) > 1:
            profiles = {at: self.description(at)["profiles"] for at in study.landmarks}
            self._add(
                tracing.carry, Key(), rows_for=("profile_updates",), model=self.model()["fitted"], profiles=profiles
            )
        if study.updating.subjects:
            self.updating()
        plan.published["model.npz"] = self.model_file()["model"]
        whole = self._add(fitting.specify, Key(), rows_for=tuple(specification.COLUMNS), model=self.model()["fitted"])
        plan.published["tables/baseline_steps.csv"] = whole["steps"]
        tables = self._add(reporting.tabulate, Key(), parts=[job["tables"] for job in plan.tables])
        plan.tables[tables] = reporting.ALWAYS
        plan.published["tables/"] = tables["files"]
        if study.report.figures.formats:
            outline = {key: value for key, value in provenance["study"].items() if key not in ("title", "data")}
            outline["data"] = {"histories": {"layout": study.data.histories.layout}}
            figures = self._add(reporting.draw_figures, Key(), draws=True, tables=tables["tables"], study=outline)
            plan.published["figures/"] = figures["files"]
        scripts = self._add(reporting.bundle, Key(), draws=True)["scripts"]
        report = self._add(
            reporting.report, Key(), draws=True, tables=tables["tables"], scripts=scripts, provenance=provenance
        )
        plan.published |= {"provenance.json": report["provenance"], "report.html": report["report"]}
        plan.summary = report["summary"]
        return plan
