"""What the Snakefile's rules call."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import MARKER, Job, read_json, write_json
from landmarkflow.pipeline.fingerprint import PACKAGE
from landmarkflow.pipeline.plan import Plan, thaw
from landmarkflow.pipeline.session import Session
from landmarkflow.pipeline.workers import JobError
from landmarkflow.terminal import escape_unprintable

# A checkout keeps the workflow at its top; a wheel, inside the package.
WORKFLOW = PACKAGE.parents[1] if (PACKAGE.parents[1] / "Snakefile").is_file() else PACKAGE / "_workflow"
SMALL_MEGABYTES = 5  # of data; below this a job takes less time than a cluster takes to notice it
_LOOKS_ONLY = re.compile(
    r"-[a-z]*n[a-z]*|--(dry-?run|lint|\w*dag|\w+graph|list.*|.*summary|unlock|touch|report|clean.*)"
)

launched: list[Session] = []  # the command line's session, when it runs Snakemake in its own process


def looks_only(arguments: Sequence[str]) -> bool:
    """Snakemake tells the Snakefile that a run is dry only after parsing it."""
    return any(_LOOKS_ONLY.fullmatch(argument) for argument in arguments)


def memory_mb(job: Job, attempt: int) -> int:
    return int((1000 + 40 * job.megabytes) * 2 ** (attempt - 1))


def runtime_minutes(job: Job, attempt: int) -> int:
    return int((10 + job.passes * (0.02 + job.megabytes / 100)) * 2 ** (attempt - 1))


class Rules:
    """A session as Snakemake sees it. Only jobs missing from the cache enter its graph, so file times never matter."""

    def __init__(self, workflow: Any, session: Session) -> None:
        self.workflow, self.session, self.results = workflow, session, session.results
        self.small = max((job.megabytes for job in session.plan.jobs.values()), default=0) < SMALL_MEGABYTES
        self.resources: dict[str, Callable[..., int]] = {
            "mem_mb": lambda wildcards, attempt: memory_mb(self._job(wildcards.key), attempt),
            "runtime": lambda wildcards, attempt: runtime_minutes(self._job(wildcards.key), attempt),
        }
        self._jobs = dict(session.plan.jobs)

    def _job(self, key: str) -> Job:
        return self._jobs[key]

    def _path(self, *parts: str) -> str:
        return os.path.relpath(self.session.cache.root.resolve().joinpath(*parts))

    def output(self, stage: str) -> str:
        return self._path(stage, "{key}", MARKER)

    @property
    def log(self) -> str:
        return self._path("failures", "{key}.json")

    @property
    def publish_log(self) -> str:
        return self._path("failures", "publish.json")

    def _needed(self, keys: Sequence[str]) -> list[str]:
        if not self.workflow.is_main_process:
            return []
        forced = self.workflow.dag_settings and self.workflow.dag_settings.forceall
        if forced:
            self.session.absent |= set(keys)
        return [self._path(self._job(key).address, MARKER) for key in keys if forced or key in self.session.missing]

    def inputs(self, wildcards: Any) -> list[str]:
        job = self._job(wildcards.key)
        addresses = [*job.inputs.values(), *([job.context["selection"]] if job.stage == "cohort" else [])]
        return self._needed([address.partition("/")[2] for address in addresses])

    def _lift_rate_limit(self) -> None:
        """The limit on jobs a second protects a cluster. Locally its timers only use a core and delay the exit.

        No option turns it off, and the setting exists only once Snakemake is building its graph.
        """
        if self.workflow.scheduling_settings and self.workflow.local_exec:
            self.workflow.scheduling_settings.max_jobs_per_timespan = None

    def first_wanted(self, wildcards: Any) -> list[str]:
        """What can start before the cohorts are known."""
        self._lift_rate_limit()
        return self._needed([key for key, job in self._jobs.items() if job.stage in ("select", "scripts")])

    def wanted(self, selection: Any) -> list[str]:
        session = self.session
        if self.workflow.is_main_process and session.lock and session.undecided:
            for key in session.undecided:
                selection.get(key=key)  # raises until that checkpoint has run; Snakemake then asks again
            session.replan()
            self._jobs |= session.plan.jobs
        feeding = {address for job in session.missing.values() for address in job.inputs.values()}
        return self._needed([key for key, job in session.plan.jobs.items() if job.address not in feeding])

    def run(self, key: str) -> None:
        self._guard(self.log.format(key=key), self._job(key).label, lambda: self.session.run(self._job(key)))

    def publish(self) -> None:
        self._guard(self.publish_log, "publishing", self.session.publish)

    def _guard(self, log: str, label: str, action: Callable[[], None]) -> None:
        """A failure goes to the job's log, from which `fail` reads it wherever the job ran."""
        from snakemake_interface_common.exceptions import WorkflowError

        try:
            return action()
        except UserError as error:
            failure = {"status": 2, "message": str(error)}
        except OSError as error:
            failure = {"status": 2, "message": f"Cannot write to {self.results}: {error.strerror}."}
        except JobError as error:
            failure = {"status": 1, "message": f"'{label}' failed.\n{error}"}
        self.session.failure = self.session.failure or failure
        write_json(failure, Path(log))
        raise WorkflowError(f"'{label}' failed; the reason is given at the end.") from None

    def fail(self) -> None:
        session = self.session
        for path in sorted(session.cache.root.glob("failures/*.json")):
            session.failure = session.failure or read_json(path, None)
        if session.failure:
            stop(**session.failure)


def stop(message: str, status: int) -> NoReturn:
    print(f"landmarkflow: {message}", file=sys.stderr)
    raise SystemExit(status)


def connect(workflow: Any, config: Mapping[str, Any]) -> Rules:
    if launched:
        return Rules(workflow, launched[-1])
    escape_unprintable()
    if unknown := set(config) - {"study", "simulation", "results"}:
        stop(f"--config takes study, simulation and results, not {', '.join(sorted(unknown))}.", 2)
    file = Path(str(config.get("simulation") or config.get("study") or WORKFLOW / "config" / "study.yaml"))
    session = Session(file, Path(str(config["results"])) if "results" in config else None, "simulation" in config)
    if not workflow.is_main_process:  # a cluster job takes the frozen plan, whatever has become of the study
        session.plan = Plan(thaw(read_json(session.cache.root / "plan.json", [])))
        return Rules(workflow, session)
    try:
        session.open(dry := looks_only(sys.argv[1:]))
    except UserError as error:
        stop(str(error), 2)
    if dry and "--lint" not in sys.argv:
        print(session.explain(), file=sys.stderr)
    return Rules(workflow, session)
