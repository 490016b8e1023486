"""One run of a study or a simulation, from its plan to its published results."""

import atexit
import json
import shutil
import sys
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Cache, Job, read_json, write_json
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.plan import Plan, reason, thaw
from landmarkflow.pipeline.publication import Publication
from landmarkflow.pipeline.simulation_plan import plan_simulation
from landmarkflow.pipeline.study_plan import plan_study
from landmarkflow.pipeline.workers import Workers
from landmarkflow.simulation.scenario import Simulation
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study

_FOLDER_FILES = {"tables/": (".csv",), "figures/": (".svg", ".pdf")}
_FITTING_STAGES = ("fit", "bootstrap", "nested", "simulate")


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


def clean(results: Path) -> str:
    """Drop the cache entries that neither the published results nor the last run need."""
    cache = Cache(results)
    if not (cache.root / "plan.json").exists():
        raise UserError(f"{results} holds no run of landmarkflow. Name a results folder or a study file.")
    with take_lock(cache):
        kept = {job.address for job in thaw(read_json(cache.root / "plan.json", [])).values()}
        count, freed = cache.clean(kept | set(read_json(cache.root / "last-run.json", {}).get("addresses", ())))
        for folder in ("partial", "failures", "logs"):
            shutil.rmtree(cache.root / folder, ignore_errors=True)
    return f"Removed {count} unused cache entries ({freed / 1e6:.1f} MB)."


class Session:
    def __init__(self, file: Path, results: Path | None, simulation: bool = False) -> None:
        self.file, self.simulation = file.absolute(), simulation
        self.results = (results or default_results(file)).absolute()
        self.cache = Cache(self.results)
        self.plan = Plan()
        self.workers = Workers()
        atexit.register(self.workers.close)
        self.lock: FileLock | None = None
        self.failure: dict[str, Any] | None = None  # the status and message of the first
        self.missing: dict[str, Job] = {}
        self.done: set[str] = set()
        self.absent: set[str] = set()  # the keys of all jobs found to need computing
        self.seconds: dict[str, float] = {}  # of the jobs finished in this process, by key
        self._began, self._printing = time.monotonic(), threading.Lock()

    def open(self, dry: bool) -> None:
        """Plan the run. Unless it is dry, the older results stop being current here, even if that fails."""
        try:
            if not dry and (self.file.exists() or self.results.exists()):
                self.lock = take_lock(self.cache)
                for message in Publication(self.results).withdraw():
                    print(message)
                for folder in ("partial", "failures"):
                    shutil.rmtree(self.cache.root / folder, ignore_errors=True)
        except OSError as error:
            raise UserError(f"Cannot write to {self.results}: {error.strerror}.") from None
        self.earlier = {job.label: job for job in thaw(read_json(self.cache.root / "plan.json", [])).values()}
        if self.simulation:
            self._make_plan = partial(plan_simulation, load(self.file, Simulation))
        else:
            study = load(self.file, Study)
            self._make_plan = partial(plan_study, study, DataFiles(study, self.file), self.cache)
        self.replan()
        if not dry:
            names = [name for name in self.plan.published if name not in _FOLDER_FILES]
            Publication(self.results).refuse_strangers([*names, "provenance.json"])

    def replan(self) -> None:
        self.plan = plan = self._make_plan()
        self.missing = {key: job for key, job in plan.jobs.items() if not self.cache.has(job)}
        self.undecided = [key for key, job in self.missing.items() if job.stage == "select"]
        if self.lock:
            for key in self.missing.keys() - self.absent:  # a damaged entry would look finished to Snakemake
                shutil.rmtree(self.cache.root / plan.jobs[key].address, ignore_errors=True)
            self.absent |= self.missing.keys()
            write_json(plan.freeze(), self.cache.root / "plan.json")  # what cluster jobs read

    def explain(self) -> str:
        lines = [f"Would compute {len(self.missing)} steps and reuse {len(self.plan.jobs) - len(self.missing)}."]
        lines += [
            f"  {job.label}: {reason(job, self.earlier.get(job.label), self.plan.jobs)}"
            for job in self.missing.values()
        ]
        if self.undecided and self.earlier:
            lines.append("Where a cohort turns out to hold the same people as before, its fits will be reused.")
        return "\n".join(lines)

    def run(self, job: Job) -> None:
        began = time.monotonic()
        self.workers.run(self.results, job)
        with self._printing:
            self.seconds[job.key] = time.monotonic() - began
            # Its inputs are done too, though a cluster may have computed them.
            self.done |= {job.key, *(address.partition("/")[2] for address in job.inputs.values())} & self.absent
            if self.lock:
                self._show(job)

    def _show(self, job: Job) -> None:
        done = len(self.done)
        total = len({*self.done, *self.missing})
        if sys.stdout.isatty():
            bar = "#" * (20 * done // total)
            print(
                f"\r\033[K[{bar:<20}] {done}/{total} {job.label}"[: shutil.get_terminal_size().columns + 3],
                end="",
                flush=True,
            )
        elif job.stage in ("ingest", "score", "report", *_FITTING_STAGES):
            print(f"[{done}/{total}] {job.label}", flush=True)

    def publish(self) -> None:
        self.cache.partial.mkdir(exist_ok=True)
        provenance = self.cache.partial / "provenance.json"
        provenance.write_text(json.dumps(self.plan.provenance, indent=2) + "\n")
        files = {"provenance.json": provenance}
        for name, place in self.plan.published.items():
            source = self.cache.root / place
            if name in _FOLDER_FILES:
                files |= {
                    name + path.name: path for path in sorted(source.iterdir()) if path.suffix in _FOLDER_FILES[name]
                }
            else:
                files[name] = source
        Publication(self.results).publish(files, self.cache.partial / "copy")
        computed = [job for key, job in self.plan.jobs.items() if key in self.absent]
        record = {
            "computed": [
                {"stage": job.stage, "label": job.label, "seconds": self.seconds.get(job.key)} for job in computed
            ],
            "addresses": [job.address for job in self.plan.jobs.values()],
        }
        write_json(record, self.cache.root / "last-run.json")
        print(("\r\033[K" if sys.stdout.isatty() else "") + self._closing_words(computed), flush=True)

    def _closing_words(self, computed: list[Job]) -> str:
        fits = Counter(job.key in self.absent for job in self.plan.jobs.values() if job.stage in _FITTING_STAGES)
        where = f"Tables: {self.results / 'tables'}" if self.simulation else f"Report: {self.results / 'report.html'}"
        reused = len(self.plan.jobs) - len(computed)
        return (
            f"\n{(self.cache.root / self.plan.summary).read_text('utf-8')}\n\n"
            f"Computed {len(computed)} steps ({fits[True]} of them fits) and reused {reused} "
            f"({fits[False]} fits) in {time.monotonic() - self._began:.1f} s.\n{where}"
        )
