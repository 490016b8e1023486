"""The command line. Each command imports only what it needs."""

import argparse
import gc
import os
import shlex
import sys
from pathlib import Path

from landmarkflow.errors import UserError
from landmarkflow.terminal import escape_unprintable


def _cores(text: str) -> int:
    if text == "all":
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError("give a positive whole number, or all")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="landmarkflow", description="Landmark prediction in multi-state processes.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in (("run", "run a study"), ("simulate", "run a simulation study")):
        run = commands.add_parser(name, help=purpose, epilog="Arguments after -- go to Snakemake.")
        run.add_argument("study", type=Path, help="its YAML file")
        run.add_argument("--results", type=Path, metavar="DIR", help="default: results/<the file's stem>")
        run.add_argument("--cores", type=_cores, default="all", metavar="N", help="default: all")
        run.add_argument("-n", "--dry-run", action="store_true", help="say what would be computed, and why")
        run.add_argument("--slurm", action="store_true", help="send the larger jobs to Slurm")
    commands.add_parser("init", help="write an example study and its data").add_argument("folder", type=Path)
    commands.add_parser("check", help="audit a study and its data without fitting").add_argument("study", type=Path)
    predict = commands.add_parser("predict", help="predict for new people")
    predict.add_argument("results", type=Path, help="a results folder, or its model.npz")
    predict.add_argument("people", type=Path, help="a table with id, landmark, state and the predictors")
    predict.add_argument("--output", type=Path, required=True, help="a .csv or .parquet file")
    predict.add_argument("--history", type=Path, metavar="FILE", help="their repeated measurements, with id and time")
    predict.add_argument("--intervals", action="store_true", help="add 95%% intervals, as lower and upper")
    for option in _TABLE_OPTIONS:
        predict.add_argument(f"--{option}", help="as for a table in a study file")
    clean = commands.add_parser("clean", help="drop the cache entries that the last run did not use")
    clean.add_argument("results", type=Path, help="a results folder, or a study file for its default one")
    return parser


_TABLE_OPTIONS = ("id", "encoding", "separator", "decimal", "sheet", "catalog", "na")


def _run_study(given: argparse.Namespace, passed_on: list[str]) -> None:
    simulation = given.command == "simulate"
    if given.dry_run:
        from landmarkflow.pipeline.messages import explain
        from landmarkflow.pipeline.session import Session

        print(explain(Session.open(given.study, given.results, simulation)))
        return
    from landmarkflow.pipeline.workers import warm

    warm()  # the workers' libraries load while this process loads its own
    from landmarkflow.pipeline.launch import launch

    launch(given.study, given.results, simulation, given.cores, given.slurm, passed_on)


def _run(given: argparse.Namespace, passed_on: list[str]) -> int:
    if given.command in ("run", "simulate"):
        _run_study(given, passed_on)
    elif given.command == "init":
        from landmarkflow.simulation.starter import write_starter

        print(f"Wrote an example. Next: landmarkflow run {shlex.quote(str(write_starter(given.folder)))}")
    elif given.command == "check":
        from landmarkflow.pipeline.check import check_study

        description, problems = check_study(given.study)
        print(description, flush=True)
        if problems:
            raise UserError(*problems)
        print("No problems found.")
    elif given.command == "predict":
        from landmarkflow.pipeline.new_people import NewPredictions, published_model, refuse_to_replace

        options = {name: getattr(given, name) for name in _TABLE_OPTIONS}
        refuse_to_replace(given.output, given.results)
        model = published_model(given.results)
        print(NewPredictions(model, given.people, options, given.history, given.intervals).write(given.output))
    else:
        from landmarkflow.pipeline.session import clean, default_results

        print(clean(default_results(given.results) if given.results.is_file() else given.results))
    return 0


def main(arguments: list[str] | None = None) -> int:
    escape_unprintable()
    gc.set_threshold(100_000)  # by default, collecting takes a fifth of the time that importing does
    arguments = sys.argv[1:] if arguments is None else arguments
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        return _run(_parser().parse_args(arguments[:split]), arguments[split + 1 :])
    except UserError as error:
        print(f"landmarkflow: {error}", file=sys.stderr)
    except OSError as error:
        print(f"landmarkflow: {error.filename or 'a file'}: {error.strerror}.", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nlandmarkflow: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    return 2
