"""Time whole cold runs beside a peer, and show where the time goes.

    python scripts/benchmark.py --peer "Rscript study.R" [--cases small,bootstrap,heavy,medium,large,million,reruns]

The peer is called with --events, --covariates, --transitions, --landmarks, --horizons, --folds, --boot,
--engine and --out. Without --peer, only landmarkflow is timed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from landmarkflow.simulation.cohorts import SIMULATED_DATA, simulate
from landmarkflow.simulation.scenario import Scenario
from landmarkflow.study.graph import StateGraph

STATES = {"Well": ["Ill", "Dead"], "Ill": ["Well", "Dead"], "Dead": []}
COVARIATES = ["x1", "x2", "x3", "x4", "x5"]
EDGES = {
    "Well->Ill": (0.25, [0.5, -0.3, 0.2, 0.0, 0.1]),
    "Well->Dead": (0.05, [0.4, 0.2, 0.0, -0.2, 0.0]),
    "Ill->Well": (0.3, [-0.3, 0.0, 0.3, 0.2, 0.0]),
    "Ill->Dead": (0.2, [0.3, 0.3, -0.2, 0.0, 0.2]),
}
CLASSIC = {
    "direct": {"method": "multinomial"},
    "transition": {"method": "cox"},
    "blend": {"method": "blend", "of": ["direct", "transition"]},
}


@dataclass(frozen=True)
class Case:
    subjects: int
    replicates: int
    engine: str | None  # the peer's; None where it is not run


CASES = {
    "small": Case(1_000, 0, "survfit"),
    "bootstrap": Case(2_000, 200, "vector"),
    "heavy": Case(2_000, 1_000, None),
    "medium": Case(30_000, 0, "vector"),
    "large": Case(100_000, 0, "vector"),
    "million": Case(1_000_000, 0, None),
}


def write_study(folder: Path, subjects: int, replicates: int = 0, seed: int = 1, classic: bool = False) -> Path:
    edges = {
        name: {"rate": rate, "effects": dict(zip(COVARIATES, effects, strict=True))}
        for name, (rate, effects) in EDGES.items()
    }
    scenario = {"subjects": subjects, "follow_up": 10, "covariates": dict.fromkeys(COVARIATES, "normal")}
    scenario |= {"edges": edges, "dropout": {"rate": 0.06}}
    for name, table in simulate(StateGraph.declare(STATES), Scenario.model_validate(scenario), seed).items():
        table.to_csv(folder / name, index=False)
    study = {
        "time_unit": "years",
        "states": STATES,
        "data": SIMULATED_DATA,
        "landmarks": [1, 2, 3],
        "horizons": [1, 2, 3, 5],
    }
    study |= {"predictors": " + ".join(COVARIATES), "bootstrap": {"replicates": replicates}}
    if classic:
        study["models"] = CLASSIC
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the peak memory in GiB of its largest process (on Linux)."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.Error, OSError):  # a process may end as it is looked at
                peak = max(peak, *(_peak_kib(part.pid) for part in (process, *process.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.5)
                break
    if status:
        sys.exit(f"{shlex.join(command)} failed")
    return time.perf_counter() - began, peak / 2**20


def _peak_kib(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), default=0)


def landmarkflow(*arguments: object) -> tuple[float, float]:
    return measure([sys.executable, "-m", "landmarkflow", *map(str, arguments)])


def stage_times(results: Path, most: int = 9) -> str:
    seconds: Counter[str] = Counter()
    for job in json.loads((results / "cache" / "last-run.json").read_text())["computed"]:
        seconds[job["stage"]] += job["seconds"]
    return ", ".join(f"{stage} {spent:.1f}" for stage, spent in seconds.most_common(most))


def time_study(name: str, case: Case, cores: int, seed: int, folder: Path) -> float:
    study = write_study(folder, case.subjects, case.replicates, seed, classic=name == "classic")
    command = ("run", study, "--results", folder / name, "--cores", cores)
    seconds, memory = landmarkflow(*command)
    stages = stage_times(folder / name)
    size, again = (folder / name / "report.html").stat().st_size / 1e6, landmarkflow(*command)[0]
    print(f"  {name}: {seconds:.1f} s, {memory:.2f} GiB; report {size:.1f} MB; unchanged rerun {again:.1f} s")
    print(f"    seconds by stage, over all workers: {stages}", flush=True)
    shutil.rmtree(folder / name)
    return seconds


def run_case(name: str, case: Case, peer: str | None, cores: int, seed: int, folder: Path) -> dict[str, float]:
    print(f"{name}: {case.subjects:,} subjects, {case.replicates} replicates")
    seconds = {models: time_study(models, case, cores, seed, folder) for models in ("classic", "default")}
    if peer and case.engine:
        options: dict[str, object] = {
            "events": folder / "events.csv",
            "covariates": folder / "baseline.csv",
            "out": folder / "peer",
        }
        options |= {"transitions": ",".join(edge.replace("->", ">") for edge in EDGES), "landmarks": "1,2,3"}
        options |= {"horizons": "1,2,3,5", "folds": 5, "boot": case.replicates, "engine": case.engine}
        theirs = measure([*shlex.split(peer), *(f"--{key}={value}" for key, value in options.items())])[0]
        ratios = ", ".join(f"{models} {theirs / ours:.1f}x" for models, ours in seconds.items())
        print(f"  peer ({case.engine}): {theirs:.1f} s, so {ratios}", flush=True)
    return seconds


def time_reruns(cores: int, seed: int, folder: Path) -> None:
    file = write_study(folder, 30_000, seed=seed)
    study, seconds = yaml.safe_load(file.read_text()), []
    for landmarks in ([0.5, 1, 2, 3], [0.5, 1, 2, 3, 4], [0.5, 1, 2, 3]):
        file.write_text(yaml.safe_dump(study | {"landmarks": landmarks}, sort_keys=False))
        seconds.append(landmarkflow("run", file, "--results", folder / "results", "--cores", cores)[0])
    cold, fifth, back = seconds
    print(f"reruns: four landmarks {cold:.1f} s; a fifth {fifth / cold:.2f} of that; going back {back / cold:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", help="the peer's command")
    parser.add_argument("--cases", default=",".join([*CASES, "reruns"]))
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=1)
    given, seconds = parser.parse_args(), {}
    for name in given.cases.split(","):
        with tempfile.TemporaryDirectory() as folder:
            if name == "reruns":
                time_reruns(given.cores, given.seed, Path(folder))
            else:
                seconds[name] = run_case(name, CASES[name], given.peer, given.cores, given.seed, Path(folder))
    if {"large", "million"} <= set(seconds):
        for models, million in seconds["million"].items():
            print(f"{models}: a million subjects take {million / seconds['large'][models]:.1f}x as long as 100,000.")


if __name__ == "__main__":
    main()
