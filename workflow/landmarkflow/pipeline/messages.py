"""What a run says: what it would do, how far it is, and how it ended."""

import shutil
import sys
import threading
import time

from landmarkflow.pipeline.cache import address
from landmarkflow.pipeline.files import write_json
from landmarkflow.pipeline.jobs import Job
from landmarkflow.pipeline.publication import Publication
from landmarkflow.pipeline.session import Session, last_jobs, settings_of

_FITTING = ("fit", "bootstrap", "inner_folds", "simulate")
_LONG_RUN = 10  # seconds
_CLEAR_LINE = "\r\033[K"


def explain(session: Session) -> str:
    """Why each job is needed, judged against the last run's job of the same name."""
    earlier, needed = last_jobs(session.cache), dict.fromkeys(session.needed())

    def reason(job: Job) -> str:
        if job.label not in earlier:
            return "new"
        if earlier[job.label]["entry"] == address(job):
            return "not in the cache"
        before = earlier[job.label]["settings"]
        if changed := [name for name, digest in settings_of(job).items() if before.get(name) != digest]:
            return f"{', '.join(changed)} changed"
        return next((f"follows from {source.job.label}" for source in job.inputs if source.job in needed), "new inputs")

    lines = [f"Would compute {len(needed)} steps and reuse {len(session.plan.jobs) - len(needed)}."]
    lines += [f"  {job.label}: {reason(job)}" for job in needed]
    if needed and earlier:
        lines.append("A step whose inputs turn out the same as before will be reused.")
    return "\n".join(lines)


def _work_of(job: Job) -> float:
    """Roughly. Many fits in one job cost less than as many jobs, and a fit to all landmarks costs more."""
    return job.passes**0.5 * (3 if job.key.model and job.key.landmark is None else 1)


class Progress:
    def __init__(self, needed: list[Job]) -> None:
        self.waiting, self.done = {address(job) for job in needed}, 0
        self._printing, self._began = threading.Lock(), time.monotonic()
        self._work = {address(job): _work_of(job) for job in needed}

    def _time_left(self) -> str:
        """At the pace so far, once the run has proved long."""
        spent, left = time.monotonic() - self._began, sum(self._work[entry] for entry in self.waiting)
        done = sum(self._work.values()) - left
        if spent < _LONG_RUN or not left or done < left / 20:
            return ""
        seconds = spent * left / done
        return (
            f" (about {seconds / 60:.0f} min left)"
            if seconds > 90
            else f" (about {max(round(seconds, -1), 10):.0f} s left)"
        )

    def finish(self, job: Job) -> None:
        with self._printing:
            # Its inputs are done too, though a cluster may have computed them.
            finished = {address(job)} | (self.waiting & {address(source.job) for source in job.inputs})
            self.waiting -= finished
            self.done += len(finished)
            total = self.done + len(self.waiting)
            if sys.stdout.isatty():
                line = f"[{'#' * (20 * self.done // total):<20}] {self.done}/{total}{self._time_left()} {job.label}"
                print(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], end="", flush=True)
            elif job.function.__name__ in ("ingest", "score", "trajectories", "report", *_FITTING):
                print(f"[{self.done}/{total}] {job.label}{self._time_left()}", flush=True)


def close(session: Session, seconds: float) -> str:
    """Also records what the run computed."""
    computed, jobs = session.computed(), session.plan.jobs.values()
    steps = [{"stage": job.function.__name__, "label": job.label, "seconds": spent} for job, spent in computed.items()]
    write_json({"computed": steps}, session.cache.root / "last-run.json")
    fits = [job in computed for job in jobs if job.function.__name__ in _FITTING]
    counts = (
        f"Computed {len(computed)} steps ({sum(fits)} of them fits) and reused {len(jobs) - len(computed)} "
        f"({fits.count(False)} fits) in {seconds:.1f} s."
    )
    start, publication = _CLEAR_LINE if sys.stdout.isatty() else "", Publication(session.results)
    if publication.run.get("plan") != session.digest or session.plan.summary is None:
        return f"{start}Computed {len(computed)} steps, and published nothing. {publication.holding}".strip()
    has_report = "report.html" in session.plan.published
    where = f"Report: {session.results / 'report.html'}" if has_report else f"Tables: {session.results / 'tables'}"
    return f"{start}\n{session.cache.path(session.plan.summary).read_text('utf-8')}\n\n{counts}\n{where}"
