"""A pool of warm processes. Threads would share the interpreter lock; fresh processes would import afresh."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Job
from landmarkflow.pipeline.fingerprint import PACKAGE

# One thread each: jobs are the unit of parallelism, and sums then come out the same on any number of cores.
_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
    # glibc would otherwise return each large temporary array to the system, and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    """Calls a function of this very copy of the package, installed or not, in a new interpreter."""
    code = "import sys; sys.path[:0] = {sys.argv.pop(1)} - {*sys.path}; "
    code += f"from {module} import {function}; sys.exit({function}())"
    return [sys.executable, "-P", "-c", code, str(PACKAGE.parent), *arguments]


class JobError(RuntimeError):
    """A job failed for a reason that is not the user's."""


class Workers:
    def __init__(self) -> None:
        self.idle: list[subprocess.Popen[str]] = []
        self.started: list[subprocess.Popen[str]] = []

    def start(self) -> subprocess.Popen[str]:
        command = python_command("landmarkflow.pipeline.worker", "serve")
        pipe = subprocess.PIPE
        self.started.append(
            worker := subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | _ENVIRONMENT)
        )
        return worker

    def warm(self, count: int) -> None:
        self.idle += [self.start() for _ in range(count)]

    def run(self, results: Path, job: Job) -> None:
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = self.start()
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([str(results), asdict(job)]), file=worker.stdin, flush=True)
        if not (line := worker.stdout.readline()):
            raise JobError(f"The process was stopped (status {worker.wait()}), perhaps for lack of memory.")
        self.idle.append(worker)
        reply = json.loads(line)
        if "mistakes" in reply:
            raise UserError(*reply["mistakes"])
        if "fault" in reply:
            raise JobError(reply["fault"])

    def close(self) -> None:
        for worker in self.started:
            worker.kill()
            worker.wait()
