"""A plan is the jobs that a run needs and the files that it publishes. Planning reads no table."""

import platform
from dataclasses import asdict, dataclass, field
from typing import Any

from landmarkflow.pipeline.cache import Job
from landmarkflow.pipeline.fingerprint import code_digests, library_versions, version
from landmarkflow.study.schema import Analysis

_DRAWING_STAGES = ("scripts", "figures", "report")


def software(stage: str, code: dict[str, str]) -> dict[str, Any]:
    used = code if stage in _DRAWING_STAGES else {"analysis": code["analysis"]}
    return {"code": used, "libraries": library_versions()}


@dataclass
class Plan:
    jobs: dict[str, Job] = field(default_factory=dict)  # by key; inputs come before what reads them
    # Each friendly name's place in the cache. A name that ends in / takes a whole entry's files.
    published: dict[str, str] = field(default_factory=dict)
    # The jobs with rows for the result tables, by key and, where the rows lack it, the model's name.
    table_parts: dict[tuple[str, str], Job] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    summary: str = ""  # the place in the cache of the closing words
    code: dict[str, str] = field(default_factory=code_digests)
    _parquet_parts: dict[str, dict[str, int]] = field(default_factory=dict)

    def add(
        self,
        stage: str,
        label: str,
        inputs: dict[str, Job],
        settings: dict[str, Any] | None = None,
        *,
        megabytes: float | None = None,
        passes: float = 1,
        context: dict[str, str] | None = None,
    ) -> Job:
        """A job that is planned already, under whatever label, is shared."""
        addresses = {role: job.address for role, job in inputs.items()}
        size = max((job.megabytes for job in inputs.values()), default=0) if megabytes is None else megabytes
        job = Job(stage, settings or {}, addresses, software(stage, self.code), label, size, passes, context or {})
        return self.jobs.setdefault(job.key, job)

    def tabulate(self, job: Job, model: str = "") -> Job:
        self.table_parts[job.key, model] = job
        return job

    def publish_part(self, table: str, job: Job) -> None:
        """Make the job's part.parquet one file of a Parquet folder."""
        keys = self._parquet_parts.setdefault(table, {})
        number = keys.setdefault(job.key, len(keys))
        self.published[f"tables/{table}.parquet/part-{number:05}.parquet"] = f"{job.address}/part.parquet"

    def describe(self, declared: Analysis, data: dict[str, str]) -> None:
        """Record all that could make two runs differ. There is no date, so equal runs have equal records."""
        resolved: dict[str, Any] = declared.model_dump(mode="json") | {"window": declared.fit_window}
        resolved["censoring"] = {"predictors": declared.censoring_formula}
        for name in set(declared.models) & set(declared.fitted_models):
            resolved["models"][name] = declared.fitted_models[name].model_dump(mode="json")
        self.provenance = {
            "study": resolved,
            "data": {path: f"sha256:{digest}" for path, digest in data.items()},
            "code": self.code,
            "versions": {name: version(name) for name in ("landmarkflow", "snakemake")} | library_versions(),
            "platform": f"{platform.system()} {platform.machine()}",
        }

    def freeze(self) -> list[dict[str, Any]]:
        return [asdict(job) for job in self.jobs.values()]


def shards(total: int, size: int) -> dict[str, range]:
    """Replicates in fixed runs, so that asking for more leaves the full shards as they are."""
    runs = [range(first, min(first + size, total)) for first in range(0, total, size)]
    return {f"replicates {run.start + 1}-{run.stop}": run for run in runs}


def thaw(frozen: list[dict[str, Any]]) -> dict[str, Job]:
    return {job.key: job for job in (Job(**fields) for fields in frozen)}


def reason(job: Job, earlier: Job | None, jobs: dict[str, Job]) -> str:
    """Why a job is not in the cache, judged against the last run's job with the same label."""
    if earlier is None:
        return "new"
    if earlier.key == job.key:
        return "not in the cache"
    causes = [f"{part} changed" for part in job.software if job.software[part] != earlier.software.get(part)]
    causes += [
        f"{name} changed"
        for name in job.settings | earlier.settings
        if job.settings.get(name) != earlier.settings.get(name)
    ]
    if causes:
        return ", ".join(causes)
    changed = [address for role, address in job.inputs.items() if earlier.inputs.get(role) != address]
    return f"follows from {jobs[changed[0].partition('/')[2]].label}" if changed else "an input was removed"
