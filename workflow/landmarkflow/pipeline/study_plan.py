"""The jobs of a study. Each gets only the slice of the study that it depends on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landmarkflow.errors import Problems
from landmarkflow.pipeline.cache import Cache, Job, read_json
from landmarkflow.pipeline.fingerprint import data_digest
from landmarkflow.pipeline.plan import Plan
from landmarkflow.study.methods import Blend, Cox, Imported
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import PACKAGED, Data, TableSource
from landmarkflow.study.targets import OCCUPATION

REPLICATES_PER_SHARD = 100
STUDY, EXTERNAL = "study", "external"
_FILE_KEYS = ("path", "catalog")


def locate(path: str, study_file: Path) -> str:
    if path.startswith(PACKAGED):
        return path
    return str(study_file.parent / Path(path.replace("\\", "/")).expanduser())


def table_sources(study: Study) -> Iterator[TableSource]:
    for data in filter(None, [study.data, study.validation.external]):
        yield from data.tables
    yield from (model for model in study.models.values() if isinstance(model, Imported))


def digest_files(study: Study, study_file: Path) -> dict[str, str]:
    """By the path as the study file gives it."""
    digests, problems = {}, Problems()
    for path in filter(None, (getattr(source, key) for source in table_sources(study) for key in _FILE_KEYS)):
        with problems.collect():
            digests[path] = data_digest(locate(path, study_file))
    problems.raise_any()
    return digests


@dataclass(frozen=True)
class Site:
    """The jobs that describe one cohort at one landmark."""

    role: str
    landmark: float
    label: str
    cohort: Job
    censoring: Job
    outcomes: dict[str, Job]  # by target


class StudyPlanner:
    def __init__(self, study: Study, study_file: Path, digests: dict[str, str], cache: Cache) -> None:
        self.study, self.study_file, self.digests, self.cache = study, study_file, digests, cache
        self.plan = Plan()
        self.folds = {"seed": study.seed, "validation": study.validation.model_dump(exclude={"external"})}
        self.table_parts: dict[tuple[str, str], Job] = {}  # by key, and the model's name if the rows lack it
        self.saved: dict[str, Job] = {}  # the inputs of the saved model

    def build(self) -> Plan:
        study, plan = self.study, self.plan
        datasets = {STUDY: self._ingest(study.data, STUDY)}
        if study.validation.external:
            datasets[EXTERNAL] = self._ingest(study.validation.external, EXTERNAL)
        cohorts = {}
        for landmark in study.landmarks:
            site = self._site(datasets[STUDY], STUDY, landmark)
            other = self._site(datasets[EXTERNAL], EXTERNAL, landmark) if EXTERNAL in datasets else None
            self._landmark(site, other, datasets)
            cohorts[f"cohort {landmark!r}"] = site.cohort

        settings = {
            "time_unit": study.time_unit,
            "horizons": study.horizons,
            "targets": study.targets,
            "models": [name for name in study.model_names if not isinstance(study.models.get(name), Imported)],
            "landmarks": study.landmarks,
            "codes": study.data.histories.codes,
            "imputes": study.missing == "impute",
        }
        model = plan.add("save_model", "saved model", self.saved, settings)
        if study.updating.subjects:
            inputs = {"dataset": datasets[STUDY], "model": model, **cohorts}
            inputs |= {role: job for role, job in self.saved.items() if job.stage == "outcomes"}
            self._tabulate(plan.add("updating", "updating", inputs, {"subjects": study.updating.subjects}))
        parts = {str(index): job for index, job in enumerate(self.table_parts.values())}
        settings = {"names": [name for _, name in self.table_parts]}
        tables = plan.add("tables", "result tables", parts, settings)
        plan.published |= {"tables/": tables.address, "model.npz": f"{model.address}/model.npz"}
        self._report(tables)
        return plan

    def _report(self, tables: Job) -> None:
        study, plan = self.study, self.plan
        plan.describe(study, self.digests)
        if study.report.figures:
            outline = {key: value for key, value in plan.provenance["study"].items() if key not in ("title", "data")}
            figures = plan.add("figures", "figures", {"tables": tables}, {"study": outline})
            plan.published["figures/"] = figures.address
        inputs = {"tables": tables, "scripts": plan.add("scripts", "chart scripts", {})}
        report = plan.add("report", "report", inputs, {"provenance": plan.provenance})
        plan.published["report.html"] = f"{report.address}/report.html"
        plan.summary = f"{report.address}/summary.txt"

    def _tabulate(self, job: Job, model: str = "") -> Job:
        self.table_parts[job.key, model] = job
        return job

    def _by_content(self, source: TableSource, files: dict[str, str]) -> dict[str, Any]:
        """The source with digests for paths, so that renaming a file changes nothing. Fills in `files`."""
        settings = source.model_dump(mode="json")
        for key in _FILE_KEYS:
            if path := settings[key]:
                ending = PACKAGED if path.startswith(PACKAGED) else Path(path).suffix.lower()
                settings[key] = f"{self.digests[path]} {ending}"
                files[settings[key]] = locate(path, self.study_file)
        return settings

    def _read(
        self, stage: str, label: str, inputs: dict[str, Job], settings: dict[str, Any], files: dict[str, str]
    ) -> Job:
        paths = [Path(path) for path in files.values() if not path.startswith(PACKAGED)]
        size = sum(path.stat().st_size * (1 if path.suffix in (".csv", ".tsv") else 5) for path in paths) / 1e6
        return self.plan.add(stage, label, inputs, settings, megabytes=size, context=files)

    def _ingest(self, data: Data, role: str) -> Job:
        files: dict[str, str] = {}
        histories, *covariates = (self._by_content(source, files) for source in data.tables)
        settings = {
            "data": {"histories": histories, "covariates": covariates, "time_origin": data.time_origin},
            "states": self.study.states,
            "time_unit": self.study.time_unit if data.time_origin else "",
        }
        dataset = self._read("ingest", f"{role} data", {}, settings, files)
        audited = {"role": role, "targets": self.study.targets}
        self._tabulate(self.plan.add("audit", f"notes on the {role} data", {"dataset": dataset}, audited))
        return dataset

    def _site(self, dataset: Job, role: str, landmark: float) -> Site:
        study, plan = self.study, self.plan
        label = f"landmark {landmark:.12g}" + (" (external)" if role == EXTERNAL else "")
        settings = {"role": role, "landmark": landmark, "formulas": study.formulas, "populations": study.populations}
        settings["impute"] = study.missing == "impute"
        selection = self._tabulate(plan.add("select", f"{label}: who is in the cohort", {"dataset": dataset}, settings))
        # A cohort is named by who is in it, so a new predictor that excludes nobody refits nothing else.
        # Until that is known, the selection's own key stands in and the plan is provisional.
        members = read_json(self.cache.root / selection.address / "members.json", selection.key)
        settings = {"landmark": landmark, "window": study.fit_window, "members": members}
        context = {"selection": selection.address}
        cohort = plan.add("cohort", f"{label}: cohort", {"dataset": dataset}, settings, context=context)
        settings = {"predictors": study.censoring_formula, "folds": self.folds if role == STUDY else None}
        censoring = plan.add("censoring", f"{label}: censoring model", {"cohort": cohort}, settings, passes=self._fits)
        inputs = {"cohort": cohort, "censoring": censoring}
        outcomes = {
            target: plan.add("outcomes", f"{label}: outcomes{_of(target)}", inputs, self._question(target))
            for target in study.targets
        }
        return Site(role, landmark, label, cohort, censoring, outcomes)

    @property
    def _fits(self) -> int:
        return 1 + self.study.validation.folds * self.study.validation.repeats

    def _question(self, target: str) -> dict[str, Any]:
        return {"target": target, "horizons": self.study.horizons}

    def _fit_slice(self, site: Site, name: str, target: str) -> tuple[str, dict[str, Job], dict[str, Any]]:
        """The label, inputs and settings that a model's fit and its refits share."""
        method = self.study.fitted_models[name]
        settings = {
            "method": method.model_dump(mode="json"),
            "target": target if method.per_target else "",
            "horizons": self.study.horizons if method.per_horizon else [],
        }
        inputs = {"cohort": site.cohort} | ({"censoring": site.censoring} if method.weighted else {})
        return f"{name}{_of(target) if method.per_target else ''}", inputs, settings

    def _landmark(self, site: Site, other: Site | None, datasets: dict[str, Job]) -> None:
        study, plan = self.study, self.plan
        settings = {"profiles": study.profiles, "predictors": study.risk_formula, "population": study.population}
        profiles = plan.add("profiles", f"{site.label}: profiles", {"cohort": site.cohort}, settings)
        for index, target in enumerate(study.targets):
            fits = {name: self._fit(site, name, target) for name in study.fitted_models}
            predictions = self._predictions(site, site, target, fits, datasets, {})
            alignment = self._evaluate(site, target, predictions)
            if other:
                self._evaluate(other, target, self._predictions(other, site, target, fits, datasets, predictions))
            blends = {f"blend {name}": predictions[name] for name in study.blends}
            self._trajectories(site, target, fits, profiles, {"alignment": alignment, **blends})
            shared = {"outcomes": site.outcomes[target], **blends, **{f"fit {name}": fit for name, fit in fits.items()}}
            self.saved |= {f"{site.landmark!r} {index} {role}": job for role, job in shared.items()}
        inputs = {"cohort": site.cohort, "censoring": site.censoring}
        described = {"horizons": study.horizons, "variables": study.variables}
        description = self._tabulate(plan.add("describe", f"{site.label}: description", inputs, described))
        self.saved[f"description {site.landmark!r}"] = description

    def _fit(self, site: Site, name: str, target: str) -> Job:
        what, inputs, settings = self._fit_slice(site, name, target)
        fit = self.plan.add(
            "fit", f"{site.label}: fit {what}", inputs, settings | {"folds": self.folds}, passes=self._fits
        )
        if isinstance(self.study.models.get(name), Cox):
            inputs = {"cohort": site.cohort, "fit": fit}
            tests = self.plan.add("assumptions", f"{site.label}: assumptions of {name}", inputs, {"model": name})
            self._publish_part("baseline_hazards", self._tabulate(tests))
        return self._tabulate(fit, name)

    def _publish_part(self, table: str, job: Job) -> None:
        folder, place = f"tables/{table}.parquet/", f"{job.address}/part.parquet"
        if place not in self.plan.published.values():
            count = sum(name.startswith(folder) for name in self.plan.published)
            self.plan.published[f"{folder}part-{count:05}.parquet"] = place

    def _predictions(
        self,
        site: Site,
        trained: Site,
        target: str,
        fits: dict[str, Job],
        datasets: dict[str, Job],
        internal: dict[str, Job],
    ) -> dict[str, Job]:
        """For `site`, from models fitted at `trained`. `internal` are the same models' predictions there."""
        study, plan, found = self.study, self.plan, {}
        base = {"cohort": site.cohort, "outcomes": site.outcomes[target]}

        def add(stage: str, name: str, inputs: dict[str, Job], **settings: Any) -> None:
            label = f"{site.label}: predictions of {name}{_of(target)}"
            found[name] = plan.add(
                stage, label, base | inputs, {"model": name, **self._question(target), **settings}, passes=2
            )

        for name, fit in fits.items():
            if site.role == STUDY:
                add("predict", name, {"fit": fit}, folds=self.folds)
            else:
                add("predict", name, {"fit": fit, "trained": trained.outcomes[target]})
        for name, model in study.models.items():
            if isinstance(model, Blend):
                inputs = {f"member {member}": found[member] for member in model.of}
                if site.role == EXTERNAL:
                    inputs["weights"] = internal[name]
                elif model.weights == "learned":
                    inputs |= {f"nested {member}": self._nested(site, member, target) for member in model.of}
                    inputs["censoring"] = site.censoring
                add("blend", name, inputs, blend=model.model_dump(mode="json"), folds=self.folds)
                self._tabulate(found[name])
            elif isinstance(model, Imported) and (model.evaluation == EXTERNAL) == (site.role == EXTERNAL):
                # An import of a target that the study lacks meets the first, so that the mismatch is shown.
                if target == (model.estimand.target if model.estimand.target in study.targets else study.targets[0]):
                    files: dict[str, str] = {}
                    source = self._by_content(model, files)
                    rows = self._read(
                        "read_imported", f"file of {name}", {"dataset": datasets[site.role]}, {"source": source}, files
                    )
                    found[name] = plan.add(
                        "imported",
                        f"{site.label}: predictions of {name}",
                        base | {"rows": rows},
                        {"model": name, **self._question(target), "source": source},
                        context=files,
                    )
        for job in found.values():
            self._publish_part("predictions", job)
        return {name: found[name] for name in study.model_names if name in found}

    def _nested(self, site: Site, name: str, target: str) -> Job:
        settings = {"method": self.study.fitted_models[name].model_dump(mode="json"), "folds": self.folds}
        settings |= self._question(target) | {"censoring": self.study.censoring_formula}
        label = f"{site.label}: inner folds of {name}{_of(target)}"
        return self.plan.add("nested", label, {"cohort": site.cohort}, settings, passes=2 * self._fits)

    def _evaluate(self, site: Site, target: str, predictions: dict[str, Job]) -> Job:
        study, plan = self.study, self.plan
        inputs = {f"model {name}": job for name, job in predictions.items()}
        settings: dict[str, Any] = {"target": target, "landmark": site.landmark}
        alignment = self._tabulate(plan.add("align", f"{site.label}: alignment{_of(target)}", inputs, settings))
        inputs |= {"cohort": site.cohort, "outcomes": site.outcomes[target], "alignment": alignment}
        settings = {"folds": self.folds if site.role == STUDY else None}
        self._tabulate(plan.add("score", f"{site.label}: scores{_of(target)}", inputs, settings, passes=len(inputs)))
        settings = {"role": site.role, "variables": study.variables, "blends": list(study.blends)}
        self._tabulate(plan.add("diagnose", f"{site.label}: calibration and support{_of(target)}", inputs, settings))
        return alignment

    def _trajectories(
        self, site: Site, target: str, fits: dict[str, Job], profiles: Job, inputs: dict[str, Job]
    ) -> None:
        study, plan, total = self.study, self.plan, self.study.bootstrap.replicates
        inputs = {"profiles": profiles, "outcomes": site.outcomes[target], **inputs}
        for name, fit in fits.items():
            what, fit_inputs, settings = self._fit_slice(site, name, target)
            sources = {f"{name}{_of(target)}": fit}
            for first in range(0, total, REPLICATES_PER_SHARD):
                stop = min(first + REPLICATES_PER_SHARD, total)
                shard = settings | {"seed": study.seed, "replicates": [first, stop]}
                label = f"{site.label}: bootstrap {what}, replicates {first + 1}-{stop}"
                refits = plan.add("bootstrap", label, fit_inputs | {"fit": fit}, shard, passes=stop - first)
                sources[f"{name}{_of(target)}, replicates {first + 1}-{stop}"] = refits
            for index, (about, source) in enumerate(sources.items()):
                own = {"fit": source, "profiles": profiles}
                traced = plan.add(
                    "trace", f"{site.label}: curves of {about}", own, self._question(target), passes=source.passes
                )
                inputs[f"trace {name} {index}"] = traced
            inputs[f"fit {name}"] = fit
        settings = self._question(target) | {"models": study.model_names, "variables": study.variables}
        self._tabulate(plan.add("trajectories", f"{site.label}: trajectories{_of(target)}", inputs, settings))


def _of(target: str) -> str:
    return "" if target == OCCUPATION else f" ({target})"
