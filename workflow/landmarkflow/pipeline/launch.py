"""Running Snakemake for the command line: in this process, with its own messages in a log file."""

import atexit
import gc
import json
import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from landmarkflow.errors import UserError
from landmarkflow.pipeline import messages
from landmarkflow.pipeline.rules import WORKFLOW, first_failure, launched, stop
from landmarkflow.pipeline.session import Session, default_results
from landmarkflow.simulation.scenario import Simulation

_LINES_OF_AN_ERROR = 12


def launch(
    file: Path, results: Path | None, simulation: bool, cores: int, slurm: bool, arguments: Sequence[str]
) -> None:
    began = time.monotonic()
    try:
        if slurm and not find_spec("snakemake_executor_plugin_slurm"):
            raise UserError(
                '--slurm needs the `slurm` extra. Run `pip install ".[slurm]"` in the landmarkflow checkout.'
            )
        session = Session.open(file, results, simulation)
        session.cache.claim()
    except UserError as error:
        stop(results or default_results(file), str(error), 2)
    if arguments or not session.is_current:
        _run_snakemake(session, _command(session, cores, slurm, arguments))
    if session.lock or not arguments:  # otherwise Snakemake only looked
        print(messages.close(session, time.monotonic() - began), flush=True)


def _command(session: Session, cores: int, slurm: bool, arguments: Sequence[str]) -> list[str]:
    """It runs in the results folder, so that .snakemake lands there."""
    kind = "simulation" if isinstance(session.declared, Simulation) else "study"
    # Snakemake reads the values as YAML, of which JSON's quoting is a part.
    command = ["--config", f"{kind}={json.dumps(str(session.file), ensure_ascii=False)}", "results=."]
    command += ["--directory", str(session.results), "--snakefile", str(WORKFLOW / "Snakefile")]
    command += ["--workflow-profile", str(WORKFLOW / "profiles/default")]
    if not arguments:  # only Snakemake's own summaries and reports read it
        command.append("--drop-metadata")
    command += ["--profile", str(WORKFLOW / "profiles/slurm"), "--local-cores"] if slurm else ["--cores"]
    return [*command, str(cores), *arguments]


def _run_snakemake(session: Session, command: list[str]) -> None:
    launched.append(session)
    log = session.cache.root / "logs" / f"{time.strftime('%Y-%m-%dT%H%M%S')}-{os.getpid()}.log"
    with _interruptible(), _errors_to(log):
        status = _snakemake(command)
    if status:
        failure = (session.lock and first_failure(session)) or session.failure
        unexplained = f"the run stopped; the same command resumes it. From Snakemake's log, {log}:\n{_first_error(log)}"
        stop(session.results, **failure or {"message": unexplained, "status": 1})


def _first_error(log: Path) -> str:
    """The cause, such as a scheduler's refusal, comes long before the log's last lines."""
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip()]
    errors = (at for at, line in enumerate(lines) if re.search(r"\b\w*([Ee]rror|Exception)\b", line))
    start = next(errors, max(len(lines) - _LINES_OF_AN_ERROR, 0))
    return "\n".join(lines[start : start + _LINES_OF_AN_ERROR])


def _snakemake(command: list[str]) -> object:
    atexit.register(gc.freeze)  # nothing is worth collecting on the way out
    from snakemake.cli import main

    try:
        main(command)
    except SystemExit as ending:
        return ending.code
    finally:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # its scheduler leaves some, which would delay the exit
                thread.cancel()
    return 0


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
