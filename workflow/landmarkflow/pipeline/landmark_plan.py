"""The jobs of one landmark. Each gets only the slice of the study that it depends on."""

from dataclasses import dataclass
from typing import Any

from landmarkflow.pipeline.cache import Cache, Job, read_json
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.plan import Plan, shards
from landmarkflow.study.methods import REFERENCE, Blend, Cox, Imported
from landmarkflow.study.schema import EXTERNAL, STUDY, Study
from landmarkflow.study.targets import OCCUPATION

REPLICATES_PER_SHARD = 100

Jobs = dict[str, Job]
Settings = dict[str, Any]


@dataclass(frozen=True)
class Site:
    """The jobs that describe the study's cohort, or the external one, at this landmark."""

    role: str
    label: str
    dataset: Job
    cohort: Job
    censoring: Job
    outcomes: Jobs  # by target


def of_target(target: str) -> str:
    return "" if target == OCCUPATION else f" ({target})"


class LandmarkPlanner:
    def __init__(self, plan: Plan, study: Study, files: DataFiles, cache: Cache, datasets: Jobs, landmark: float):
        self.plan, self.study, self.files, self.cache, self.landmark = plan, study, files, cache, landmark
        self.folds = {"seed": study.seed, "validation": study.validation.model_dump(exclude={"external"})}
        self.splits = 1 + study.validation.folds * study.validation.repeats
        self.sites = {role: self._site(role, dataset) for role, dataset in datasets.items()}
        self.own = self.sites[STUDY]
        self.scores: dict[str, list[Job]] = {target: [] for target in study.targets}

    def add_jobs(self) -> Jobs:
        """Gives what the saved model needs, by role."""
        study, site, saved = self.study, self.own, Jobs()
        settings = {"profiles": study.profiles, "predictors": study.risk_formula, "population": study.population}
        profiles = self._add("profiles", "profiles", {"cohort": site.cohort}, settings)
        for index, target in enumerate(study.targets):
            fits = {name: self._fit(name, target) for name in study.fitted_models}
            predictions = self._predictions(site, target, fits, {})
            for name in (name for name in fits if name != REFERENCE):
                self._effects(name, target, fits[name], predictions[name])
            alignment = self._evaluate(site, target, predictions)
            if other := self.sites.get(EXTERNAL):
                self._evaluate(other, target, self._predictions(other, target, fits, predictions))
            fitted = {f"fit {name}": fit for name, fit in fits.items()}
            fitted |= {f"predicted {name}": predictions[name] for name in fits}
            fitted |= {f"blend {name}": predictions[name] for name in study.blends}
            context = {"profiles": profiles, "alignment": alignment, "reach": site.outcomes[target]}
            self._trajectories(target, fits, fitted | context)
            saved |= {f"{index} {role}": job for role, job in fitted.items()}
        inputs = {"cohort": site.cohort, "censoring": site.censoring}
        described = {"horizons": study.horizons, "variables": study.variables}
        saved["reach"] = site.outcomes[study.targets[0]]
        return saved | {"description": self.plan.tabulate(self._add("describe", "description", inputs, described))}

    def _add(self, stage: str, what: str, inputs: Jobs, settings: Settings, passes: float = 1) -> Job:
        return self.plan.add(stage, f"{self.own.label}: {what}", inputs, settings, passes=passes)

    def _question(self, target: str) -> Settings:
        return {"target": target, "horizons": self.study.horizons}

    def _site(self, role: str, dataset: Job) -> Site:
        study, plan, landmark = self.study, self.plan, self.landmark
        label = f"landmark {landmark:.12g}" + (" (external)" if role == EXTERNAL else "")
        settings: Settings = {"role": role, "landmark": landmark, "impute": study.missing == "impute"}
        settings |= {"formulas": study.formulas, "populations": study.populations}
        baselines = study.baselines if role == STUDY else {}
        settings |= {"baselines": baselines, "known_in_advance": study.known_in_advance}
        selection = plan.tabulate(plan.add("select", f"{label}: who is in the cohort", {"dataset": dataset}, settings))
        # A cohort is named by who is in it, so a new predictor that excludes nobody refits nothing else.
        # Until that is known, the selection's own key stands in and the plan is provisional.
        members = read_json(self.cache.root / selection.address / "members.json", selection.key)
        settings = {"landmark": landmark, "window": study.fit_window, "members": members, "baselines": baselines}
        context = {"selection": selection.address}
        cohort = plan.add("cohort", f"{label}: cohort", {"dataset": dataset}, settings, context=context)
        settings = {"predictors": study.censoring_formula, "folds": self.folds if role == STUDY else None}
        censoring = plan.add("censoring", f"{label}: censoring model", {"cohort": cohort}, settings, passes=self.splits)
        inputs = {"cohort": cohort, "censoring": censoring}
        outcomes = {
            target: plan.add("outcomes", f"{label}: outcomes{of_target(target)}", inputs, self._question(target))
            for target in study.targets
        }
        return Site(role, label, dataset, cohort, censoring, outcomes)

    def _fit_slice(self, name: str, target: str) -> tuple[str, Jobs, Settings]:
        """The name, inputs and settings that a model's fit and its refits share."""
        method = self.study.fitted_models[name]
        settings = {
            "method": method.model_dump(mode="json"),
            "target": target if method.per_target else "",
            "horizons": self.study.horizons if method.per_horizon else [],
        }
        inputs = {"cohort": self.own.cohort} | ({"censoring": self.own.censoring} if method.weighted else {})
        return f"{name}{of_target(target) if method.per_target else ''}", inputs, settings

    def _fit(self, name: str, target: str) -> Job:
        what, inputs, settings = self._fit_slice(name, target)
        fit = self._add("fit", f"fit {what}", inputs, settings | {"folds": self.folds}, self.splits)
        if isinstance(self.study.models.get(name), Cox):
            tests = self._add("assumptions", f"assumptions of {name}", inputs | {"fit": fit}, {"model": name})
            self.plan.publish_part("baseline_hazards", self.plan.tabulate(tests))
        return fit

    def _effects(self, name: str, target: str, fit: Job, predicted: Job) -> None:
        what, inputs, settings = self._fit_slice(name, target)
        inputs |= {"fit": fit} | ({"predicted": predicted} if self.study.fitted_models[name].weighted else {})
        self.plan.tabulate(self._add("effects", f"effects of {what}", inputs, settings), name)

    def _predictions(self, site: Site, target: str, fits: Jobs, internal: Jobs) -> Jobs:
        """In declared order. For the external site, `internal` are the same models' predictions in the study."""
        study, found = self.study, Jobs()

        def add(stage: str, name: str, inputs: Jobs, context: dict[str, str] | None = None, **settings: Any) -> None:
            label = f"{site.label}: predictions of {name}{of_target(target)}"
            inputs = {"cohort": site.cohort, "outcomes": site.outcomes[target]} | inputs
            inputs |= {"reach": self.own.outcomes[target]} if site.role == EXTERNAL else {}
            settings |= {"model": name, **self._question(target)}
            found[name] = self.plan.add(stage, label, inputs, settings, passes=2, context=context)
            self.plan.publish_part("predictions", found[name])

        for name, fit in fits.items():
            trained = {"trained": internal[name]} if site.role == EXTERNAL else {}
            add("predict", name, {"fit": fit} | trained, folds=self.folds)
        for name, model in study.models.items():
            if isinstance(model, Blend):
                inputs = {f"member {member}": found[member] for member in model.of}
                inputs |= {"weights": internal[name]} if site.role == EXTERNAL else self._inner_folds(model, target)
                add(
                    "blend",
                    name,
                    inputs,
                    blend=model.model_dump(mode="json"),
                    folds=self.folds,
                    stand_ins=study.stand_ins[name],
                )
                self.plan.tabulate(found[name])
            elif isinstance(model, Imported) and study.place_of(model) == (site.role, target):
                source, places = self.files.by_content(model), self.files.places(model)
                rows = self.plan.add(
                    "read_imported",
                    f"file of {name}",
                    {"dataset": site.dataset},
                    {"source": source},
                    megabytes=self.files.megabytes(model),
                    context=places,
                )
                add("imported", name, {"rows": rows}, places, source=source)
        return {name: found[name] for name in study.model_names if name in found}

    def _inner_folds(self, blend: Blend, target: str) -> Jobs:
        if blend.weights != "learned":
            return {}
        inputs = {"censoring": self.own.censoring}
        for name in blend.of:
            settings: Settings = {"method": self.study.fitted_models[name].model_dump(mode="json"), "folds": self.folds}
            settings |= self._question(target) | {"censoring": self.study.censoring_formula}
            what = f"inner folds of {name}{of_target(target)}"
            inputs[f"nested {name}"] = self._add("nested", what, {"cohort": self.own.cohort}, settings, self.splits)
        return inputs

    def _evaluate(self, site: Site, target: str, predictions: Jobs) -> Job:
        inputs = {f"model {name}": job for name, job in predictions.items()}

        def add(stage: str, what: str, **settings: Any) -> Job:
            label = f"{site.label}: {what}{of_target(target)}"
            return self.plan.tabulate(self.plan.add(stage, label, inputs, settings, passes=len(predictions)))

        alignment = add("align", "alignment", target=target, landmark=self.landmark)
        inputs |= {"cohort": site.cohort, "outcomes": site.outcomes[target], "alignment": alignment}
        self.scores[target].append(add("score", "scores", folds=self.folds if site.role == STUDY else None))
        study = self.study
        add("diagnose", "calibration and support", role=site.role, variables=study.variables, blends=list(study.blends))
        return alignment

    def _trajectories(self, target: str, fits: Jobs, inputs: Jobs) -> None:
        study = self.study
        for name, fit in fits.items():
            what, fit_inputs, settings = self._fit_slice(name, target)
            sources = {"": fit}
            for span, replicates in shards(study.bootstrap.replicates, REPLICATES_PER_SHARD).items():
                shard = settings | {"seed": study.seed, "replicates": [replicates.start, replicates.stop]}
                refits = self._add("bootstrap", f"bootstrap {what}, {span}", fit_inputs, shard, len(replicates))
                sources[f", {span}"] = refits
            for index, (span, source) in enumerate(sources.items()):
                own, about = (
                    {"fit": source, "profiles": inputs["profiles"]},
                    f"curves of {name}{of_target(target)}{span}",
                )
                inputs[f"trace {name} {index}"] = self._add("trace", about, own, self._question(target), source.passes)
        settings = self._question(target) | {
            "models": study.model_names,
            "variables": study.variables,
            "stand_ins": study.stand_ins,
        }
        self.plan.tabulate(self._add("trajectories", f"trajectories{of_target(target)}", inputs, settings))
