"""The jobs of a study that span its landmarks: reading the data, and gathering the results."""

from landmarkflow.pipeline.cache import Cache, Job
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.landmark_plan import LandmarkPlanner, of_target
from landmarkflow.pipeline.plan import Plan
from landmarkflow.study.methods import REFERENCE, Imported
from landmarkflow.study.schema import STUDY, Study
from landmarkflow.study.sources import Data


def plan_study(study: Study, files: DataFiles, cache: Cache) -> Plan:
    plan = Plan()
    plan.describe(study, files.digests)
    datasets = {role: _ingest(plan, study, files, data, role) for role, data in study.cohorts.items()}
    saved: dict[str, Job] = {}
    cohorts = {}
    scores: dict[str, list[Job]] = {target: [] for target in study.targets}
    for landmark in study.landmarks:
        planner = LandmarkPlanner(plan, study, files, cache, datasets, landmark)
        saved |= {f"{landmark!r} {role}": job for role, job in planner.add_jobs().items()}
        cohorts[f"{landmark!r} cohort"] = planner.sites[STUDY].cohort
        for target, jobs in planner.scores.items():
            scores[target] += jobs

    predicting = [name for name in study.model_names if not isinstance(study.models.get(name), Imported)]
    methods = {name: model.method for name, model in study.models.items()} | {REFERENCE: REFERENCE}
    for target, jobs in scores.items():
        inputs = {f"scores {index}": job for index, job in enumerate(jobs)}
        judged = {"target": target, "methods": methods, "candidates": predicting}
        plan.tabulate(plan.add("verdicts", f"verdicts{of_target(target)}", inputs, judged))
    settings = {
        "time_unit": study.time_unit,
        "horizons": study.horizons,
        "targets": study.targets,
        "models": predicting,
        "landmarks": study.landmarks,
        "codes": study.data.histories.codes,
        "stand_ins": study.stand_ins,
        "imputes": study.missing == "impute",
    }
    model = plan.add("save_model", "saved model", saved, settings)
    if study.updating.subjects:
        inputs = {"dataset": datasets[STUDY], "model": model, **cohorts}
        inputs |= {role: job for role, job in saved.items() if job.stage == "predict"}
        plan.tabulate(plan.add("updating", "updating", inputs, {"subjects": study.updating.subjects}))
    parts = {str(index): job for index, job in enumerate(plan.table_parts.values())}
    tables = plan.add("tables", "result tables", parts, {"names": [name for _, name in plan.table_parts]})
    plan.published |= {"tables/": tables.address, "model.npz": f"{model.address}/model.npz"}
    _report(plan, study, tables)
    return plan


def _ingest(plan: Plan, study: Study, files: DataFiles, data: Data, role: str) -> Job:
    histories, *covariates = map(files.by_content, data.tables)
    settings = {
        "data": {"histories": histories, "covariates": covariates, "time_origin": data.time_origin},
        "states": study.states,
        "time_unit": study.time_unit
        if data.time_origin or any(t.path.lower().endswith(".rds") for t in data.tables)
        else "",
    }
    size, places = files.megabytes(*data.tables), files.places(*data.tables)
    dataset = plan.add("ingest", f"{role} data", {}, settings, megabytes=size, context=places)
    audited = {"role": role, "targets": study.targets}
    plan.tabulate(plan.add("audit", f"notes on the {role} data", {"dataset": dataset}, audited))
    return dataset


def _report(plan: Plan, study: Study, tables: Job) -> None:
    if study.report.figures:
        outline = {key: value for key, value in plan.provenance["study"].items() if key not in ("title", "data")}
        plan.published["figures/"] = plan.add("figures", "figures", {"tables": tables}, {"study": outline}).address
    inputs = {"tables": tables, "scripts": plan.add("scripts", "chart scripts", {})}
    report = plan.add("report", "report", inputs, {"provenance": plan.provenance})
    plan.published["report.html"] = f"{report.address}/report.html"
    plan.summary = f"{report.address}/summary.txt"
