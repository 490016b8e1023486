"""A session as the Snakefile's rules see it.

A job's files are named by its digest, so one that exists is up to date, whatever its time. The whole plan is
always in Snakemake's graph, and file times in the cache are put in the plan's order before Snakemake reads them.
"""

import os
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from landmarkflow.errors import UserError
from landmarkflow.pipeline import messages, workers
from landmarkflow.pipeline.cache import address, file_name
from landmarkflow.pipeline.execution import NO_ROOM, Task
from landmarkflow.pipeline.files import read_json, write_json
from landmarkflow.pipeline.fingerprint import PACKAGE
from landmarkflow.pipeline.jobs import Job, Output, digest_of, outputs_in
from landmarkflow.pipeline.publication import Publication
from landmarkflow.pipeline.session import Session, default_results
from landmarkflow.study.sources import PACKAGED
from landmarkflow.terminal import escape_unprintable

# A checkout keeps the workflow at its top; a wheel, inside the package.
WORKFLOW = PACKAGE.parents[1] if (PACKAGE.parents[1] / "Snakefile").is_file() else PACKAGE / "_workflow"
SMALL_MEGABYTES = 5  # of data; below this a job takes less time than a cluster takes to notice it

InputFunction = Callable[[Any], list[str]]

launched: list[Session] = []  # the command line's, when it runs Snakemake in its own process


def memory_mb(job: Job, attempt: int) -> int:
    return int((1000 + 40 * job.megabytes) * 2 ** (attempt - 1))


def runtime_minutes(job: Job, attempt: int) -> int:
    return int((10 + job.passes * (0.02 + job.megabytes / 100)) * 2 ** (attempt - 1))


class Rules:
    def __init__(self, workflow: Any, session: Session, folder: Path) -> None:
        """`folder` is the results folder as the user wrote it, since Snakemake matches targets by their text."""
        self.workflow, self.session, self.folder = workflow, session, folder
        self.jobs = {job.digest: job for job in session.plan.jobs.values()}
        self.small = max(job.megabytes for job in self.jobs.values()) < SMALL_MEGABYTES
        self.resources: dict[str, Callable[..., int]] = {
            "mem_mb": lambda wildcards, attempt: memory_mb(self.jobs[wildcards.key], attempt),
            "runtime": lambda wildcards, attempt: runtime_minutes(self.jobs[wildcards.key], attempt),
        }
        self.progress: messages.Progress | None = None
        self.pool: ProcessPoolExecutor | None = None
        self.opened, self.begun = time.monotonic(), False

    def result(self, name: str) -> str:
        return (self.folder / name).as_posix()

    def cached(self, name: str) -> str:
        return self.result(f"cache/{name}")

    @property
    def log(self) -> str:
        return self.cached("logs/jobs/{key}.json")

    def published(self, folders: bool) -> list[str]:
        """The results that are files, or those that are folders; the report apart."""
        names = (name for name in self.session.published_names if name != "report.html")
        return [self.result(name) for name in names if name.endswith("/") == folders]

    @property
    def pages(self) -> list[str]:
        return [self.result(name) for name in self.session.published_names if name == "report.html"]

    def reads(self, argument: str) -> InputFunction:
        """The files behind one argument of a rule's stage."""

        return lambda wildcards: self._inputs(outputs_in(self.jobs[wildcards.key].arguments[argument]))

    def data_files(self, wildcards: Any) -> list[str]:
        from snakemake.io import ancient

        paths = (path for path in self.jobs[wildcards.key].files if not path.startswith(PACKAGED))
        return [ancient(path) for path in paths if "{" not in path]  # Snakemake would take a brace for a wildcard

    def to_publish(self, wildcards: Any) -> list[str]:
        return self._inputs(self.session.plan.published.values())

    def _inputs(self, inputs: Iterable[Output]) -> list[str]:
        self._begin()
        return list(dict.fromkeys(map(self._path, inputs)))

    def _path(self, output: Output) -> str:
        return self.cached(f"{address(output.job)}/{file_name(output.name)}")

    def _order_times(self) -> None:
        """Copying the folder, or going back to earlier settings, leaves inputs newer than what was made from them.

        Marking those `ancient` would not do: Snakemake then overlooks all that lies beyond a forced job.
        """
        plan = self.session.plan
        _backdate(map(self._path, plan.published.values()), _modified(self.cached("published.json")))
        for job in reversed(plan.jobs.values()):
            made = min(_modified(self._path(Output(job, name))) for name in job.stage.outputs)
            _backdate(map(self._path, job.inputs), made)

    def request(self, wildcards: Any) -> str:
        """A file that is newer than the results exactly when they are not this plan's."""
        from snakemake.io import ancient

        self._begin()
        stamp = Path(".snakemake", "landmarkflow", digest_of(str(self.session.results)))
        current = not self.workflow.is_main_process or self.session.is_current
        if not current or not stamp.exists():
            stamp.parent.mkdir(parents=True, exist_ok=True)
            stamp.write_text(uuid.uuid4().hex)  # Snakemake overlooks a newer file with the same content
        if current:
            return ancient(str(stamp))
        if self.progress and _modified(receipt := self.cached("published.json")) >= _modified(str(stamp)):
            os.utime(receipt, (1, 1))  # the clock is coarse, or has been set back
        return str(stamp)

    def _begin(self) -> None:
        """Once the graph is being built, Snakemake knows whether it will run jobs or only look."""
        workflow = self.workflow
        if self.begun or not workflow.is_main_process:
            return
        self.begun = True
        if workflow.executor_plugin and not (workflow.dryrun or workflow.touch):
            try:
                self.progress = messages.Progress(self.session.begin())
            except (UserError, OSError) as error:
                self.session.failure = self._failure("planning", error)
                stop(self.session.results, **self.session.failure)
            self.pool = workers.new_pool() if workflow.use_threads else None
        self._order_times()

    def run(self, key: str) -> None:
        job = self.jobs[key]
        self._guard(self.log.format(key=key), job.label, partial(self.session.compute, job, self._execute))
        if self.progress:
            self.progress.finish(job)

    def _execute(self, task: Task) -> None:
        if self.pool:
            self.pool.submit(task).result()
        else:  # Snakemake has started a process for this job alone
            with workers.one_thread():
                task()

    def publish(self) -> None:
        self._guard(self.log.format(key="publish"), "publishing", self.session.publish)

    def _failure(self, label: str, error: Exception) -> dict[str, Any]:
        if isinstance(error, UserError):
            return {"status": 2, "message": str(error)}
        if isinstance(error, OSError):
            advice = " Make room and run again." if error.errno in NO_ROOM else ""
            return {"status": 2, "message": f"Cannot write to {self.session.results}: {error.strerror}.{advice}"}
        if isinstance(error, BrokenExecutor):
            return {"status": 1, "message": f"'{label}' was stopped, perhaps for lack of memory."}
        return {"status": 1, "message": f"'{label}' failed.\n{''.join(traceback.format_exception(error))}"}

    def _guard(self, log: str, label: str, action: Callable[[], None]) -> None:
        """A failure goes to the job's log, from which `fail` reads it wherever the job ran."""
        from snakemake_interface_common.exceptions import WorkflowError

        Path(log).unlink(missing_ok=True)
        try:
            return action()
        except Exception as error:
            failure = self.session.failure = self._failure(label, error)
        with suppress(OSError):
            write_json(failure, Path(log))
        raise WorkflowError(f"{failure['message']}\n{Publication(self.session.results).holding}".strip())

    def succeed(self) -> None:
        if self.workflow.is_main_process and not launched:
            print(messages.close(self.session, time.monotonic() - self.opened), flush=True)

    def fail(self) -> None:
        if self.workflow.is_main_process and not launched:
            if failure := first_failure(self.session):
                stop(self.session.results, **failure)
            print(Publication(self.session.results).holding, file=sys.stderr)


def _timed(path: str) -> Path:
    """A folder's time is that of the file which Snakemake keeps in it."""
    inside = Path(path, ".snakemake_timestamp")
    return inside if inside.exists() else Path(path)


def _modified(path: str) -> int:
    """In nanoseconds; 0 if it is not there."""
    try:
        return _timed(path).stat().st_mtime_ns
    except OSError:
        return 0


def _backdate(paths: Iterable[str], latest: int) -> None:
    for path in paths:
        if 0 < latest < _modified(path):
            with suppress(OSError):  # a folder that is only being looked at may not be ours to change
                os.utime(_timed(path), ns=(latest, latest))


def first_failure(session: Session) -> dict[str, Any] | None:
    logs = sorted(session.cache.root.glob("logs/jobs/*.json"), key=lambda log: log.stat().st_mtime)
    return next(filter(None, (read_json(log, None) for log in logs)), session.failure)


def stop(results: Path, message: str, status: int) -> NoReturn:
    print(f"landmarkflow: {message}\n{Publication(results.absolute()).holding}".strip(), file=sys.stderr)
    raise SystemExit(status)


def connect(workflow: Any, config: Mapping[str, Any]) -> Rules:
    escape_unprintable()
    file = Path(str(config.get("simulation") or config.get("study") or WORKFLOW / "config" / "study.yaml"))
    chosen = Path(str(config["results"])) if "results" in config else None
    folder = chosen or default_results(file)
    if launched:
        return Rules(workflow, launched[-1], folder)
    if not workflow.is_main_process:
        return Rules(workflow, Session.resume(folder), folder)
    try:
        if unknown := set(config) - {"study", "simulation", "results"}:
            raise UserError(f"--config takes study, simulation and results, not {', '.join(sorted(unknown))}.")
        return Rules(workflow, Session.open(file, chosen, "simulation" in config), folder)
    except UserError as error:
        stop(folder, str(error), 2)
