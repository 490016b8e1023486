"""Running Snakemake for the command line: in this process, with its own messages in a log file."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from landmarkflow.pipeline.session import Session
from landmarkflow.pipeline.snakefile import WORKFLOW, launched, looks_only, stop


def launch(session: Session, cores: int, slurm: bool, arguments: Sequence[str]) -> int:
    """Gives the exit status."""
    session.open(dry := looks_only(arguments))
    if {"-n", "--dry-run", "--dryrun"} & set(arguments):
        print(session.explain())
        return 0
    launched.append(session)
    command = [*_command(session, cores, slurm), *arguments]
    if dry:
        return int(not _snakemake(command))

    session.workers.warm(min(cores, len(session.missing) // 4, 4))  # they import while Snakemake does
    log = session.cache.root / "logs" / f"{time.strftime('%Y-%m-%dT%H%M%S')}-{os.getpid()}.log"
    with _interruptible(), _errors_to(log):
        succeeded = _snakemake(["--directory", str(session.results), *command])  # or .snakemake lands here
    if not succeeded:
        if sys.stdout.isatty():
            print()
        ending = "\n".join(log.read_text(errors="replace").strip().splitlines()[-6:])
        unexplained = f"the run stopped; the same command resumes it. Snakemake's log, {log}, ends:\n{ending}"
        stop(**session.failure or {"message": unexplained, "status": 1})
    return 0


def _command(session: Session, cores: int, slurm: bool) -> list[str]:
    config = {"simulation" if session.simulation else "study": session.file, "results": session.results}
    # Snakemake reads the values as YAML, of which JSON's quoting is a part.
    command = ["--config", *(f"{key}={json.dumps(str(path), ensure_ascii=False)}" for key, path in config.items())]
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), "--workflow-profile", str(WORKFLOW / "profiles/default")]
    command += ["--profile", str(WORKFLOW / "profiles/slurm"), "--local-cores"] if slurm else ["--cores"]
    return [*command, str(cores)]


def _snakemake(command: list[str]) -> bool:
    gc.set_threshold(100_000)  # as in the workers
    atexit.register(gc.freeze)  # nor is anything worth collecting on the way out
    from snakemake.cli import main

    try:
        main(command)
    except SystemExit as ending:
        return not ending.code
    return True


@contextmanager
def _errors_to(log: Path) -> Iterator[None]:
    log.parent.mkdir(exist_ok=True)
    terminal = os.dup(2)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Snakemake swallows Ctrl-C, so raise it again afterwards."""
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    yield
    if interrupted.is_set():
        raise KeyboardInterrupt
