"""One run of a study or a simulation through the cache, from its plan to its published results."""

import shutil
import uuid
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Cache, address
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.execution import Task
from landmarkflow.pipeline.files import read_json, write_json
from landmarkflow.pipeline.fingerprint import code_digests, provenance, software
from landmarkflow.pipeline.jobs import Job, Plan, digest_of
from landmarkflow.pipeline.publication import DamagedError, Publication
from landmarkflow.pipeline.simulating import plan_simulation
from landmarkflow.pipeline.study_plan import StudyPlanner
from landmarkflow.simulation.scenario import Simulation
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study

FROZEN = "plan.json"  # in the cache: what the last run began with


def default_results(file: Path) -> Path:
    return Path("results", file.stem)


def take_lock(cache: Cache) -> FileLock:
    """The system releases it when the process ends, however that happens."""
    cache.claim()
    lock = FileLock(cache.root / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run in {cache.root.parent} to finish.", flush=True)
        lock.acquire()
    return lock


def last_jobs(cache: Cache) -> dict[str, Any]:
    """The last run's, by label. Another version's cache may hold anything."""
    frozen = read_json(cache.root / FROZEN, {})
    return frozen.get("jobs", {}) if isinstance(frozen, dict) else {}


def clean(results: Path) -> str:
    """Drop the cache entries that neither the published results nor the last run need."""
    cache = Cache(results)
    if not (cache.root / FROZEN).exists():
        raise UserError(f"{results} holds no run of landmarkflow. Name a results folder or a study file.")
    with take_lock(cache):
        kept = {job["entry"] for job in last_jobs(cache).values()}
        count, freed = cache.clean(kept | set(read_json(cache.root / "published.json", ())))
        for folder in ("partial", "logs"):
            shutil.rmtree(cache.root / folder, ignore_errors=True)
    return f"Removed {count} unused cache entries ({freed / 1e6:.1f} MB)."


def settings_of(job: Job) -> dict[str, str]:
    return {name: digest_of(value)[:8] for name, value in job.described(lambda output: None).items()}


class Session:
    """Making one reads the study and its files, and writes nothing. `begin` comes before any job."""

    def __init__(self, results: Path, declared: Study | Simulation, origin: dict[str, Any]) -> None:
        self.results, self.declared, self.origin = results.absolute(), declared, origin
        self.cache, self.file = Cache(self.results), Path(origin["file"])
        self.files = DataFiles(self.file.parent, origin["digests"])
        self.lock: FileLock | None = None
        self.failure: dict[str, Any] | None = None  # the status and message, should even its log not be written
        plan = Plan(partial(software, origin["code"]))
        recorded = provenance(declared, origin["digests"], origin["code"])
        if isinstance(declared, Simulation):
            self.plan = plan_simulation(declared, plan, recorded)
        else:
            self.plan = StudyPlanner(declared, self.files, plan).everything(recorded)
        self.digest = digest_of([[name, output.job.digest] for name, output in self.plan.published.items()])

    @classmethod
    def open(cls, file: Path, results: Path | None, simulation: bool = False) -> "Session":
        declared = load(file.absolute(), Simulation) if simulation else load(file.absolute(), Study)
        digests = DataFiles.digested(declared, file.absolute().parent).digests if isinstance(declared, Study) else {}
        origin = {"file": str(file.absolute()), "digests": digests, "code": code_digests(), "run": uuid.uuid4().hex}
        session = cls(results or default_results(file), declared, origin | {"chosen_folder": results is not None})
        session._refuse_others(Publication(session.results))
        return session

    @classmethod
    def resume(cls, results: Path) -> "Session":
        """In a job's own process, which takes the study as it was when the run began."""
        frozen = read_json(Cache(results).root / FROZEN, {})
        kind = Simulation if "scenarios" in frozen["declared"] else Study
        return cls(results, kind.model_validate(frozen["declared"]), frozen["origin"])

    @property
    def published_names(self) -> list[str]:
        """Files, and folders with a closing slash."""
        names = [f"tables/{name}.csv" for name in self.plan.table_names]
        names += [name.partition("part-")[0] for name in self.plan.published if name != "tables/"]
        return list(dict.fromkeys(names))

    def _refuse_others(self, publication: Publication) -> None:
        publication.refuse_strangers(name for name in self.published_names if not name.endswith("/"))
        if (other := publication.other_study(self.file)) and not self.origin["chosen_folder"]:
            raise UserError(
                f"{self.results} holds the results of another study, {other}. Choose a folder with --results, or "
                "with `--config results=`; naming this one replaces them."
            )

    @cached_property
    def is_current(self) -> bool:
        """Whether the folder holds this plan's results, and the cache what they were copied from."""
        cached = all(self.cache.has(address(output.job)) for output in self.plan.published.values())
        return cached and Publication(self.results).is_of(self.digest)

    def needed(self, is_there: Callable[[str], bool] | None = None) -> list[Job]:
        """The jobs that the results are waiting for, in the plan's order."""
        wanted, missing = {output.job for output in self.plan.published.values()}, []
        for job in reversed(self.plan.jobs.values()):
            if job in wanted and not (is_there or self.cache.has)(address(job)):
                missing.append(job)
                wanted.update(output.job for output in job.inputs)
        return missing[::-1]

    def begin(self) -> list[Job]:
        """Takes the folder, and drops whatever is damaged among what will be read. Gives the jobs needed."""
        self.lock = take_lock(self.cache)
        vars(self).pop("is_current", None)  # another run may have finished meanwhile
        self._refuse_others(publication := Publication(self.results))
        if other := publication.other_study(self.file):
            print(f"This run will replace the results of {other} in {self.results}.", flush=True)
        for folder in ("partial", "logs/jobs"):
            shutil.rmtree(self.cache.root / folder, ignore_errors=True)
        needed = self.needed(self.cache.has if self.is_current else self.cache.is_intact)
        jobs = self.plan.jobs.values()
        for job in {*needed, *(job for job in jobs if not self.cache.has(address(job)))}:
            self.cache.drop(address(job))  # or Snakemake would take a damaged entry for a finished one
        described = {job.label: {"entry": address(job), "settings": settings_of(job)} for job in jobs}
        frozen = {"declared": self.declared.model_dump(mode="json"), "origin": self.origin, "jobs": described}
        write_json(frozen, self.cache.root / FROZEN)
        return needed

    def compute(self, job: Job, execute: Callable[[Task], object] = Task.__call__) -> None:
        forced = bool(self.cache.marker(address(job)))  # Snakemake has removed its outputs, but it ran before
        if forced or not self.cache.reuse_twin(job):
            execute(Task.of(job, self.cache, self.origin["run"]))
        self.cache.remember(job)

    def publish(self) -> None:
        files = {
            name + path.name if name.endswith("/") else name: (path, digest)
            for name, output in self.plan.published.items()
            for path, digest in self.cache.digests(output).items()
        }
        data = map(self.files.locate, self.files.digests)
        write_json([address(job) for job in self.plan.jobs.values()], self.cache.root / "published.json")
        try:
            for message in Publication(self.results).publish(files, self.digest, self.file, data):
                print(message, flush=True)
        except DamagedError as damaged:
            raise UserError(f"{damaged} was damaged during the run. The same command computes it again.") from None

    def computed(self) -> dict[Job, float]:
        """The seconds that each job of this run took, wherever it ran."""
        markers = {job: self.cache.marker(address(job)) for job in self.plan.jobs.values()}
        return {job: marker["seconds"] for job, marker in markers.items() if marker.get("run") == self.origin["run"]}
