"""Time the panel model as a whole `landmarkflow.fit` process, beside a peer and on larger cohorts.

    python scripts/benchmark_panel.py --cohort "python panel_cohort.py" --peer "Rscript panel.R"

--cohort is called with SUBJECTS SEED FILE, and writes id, time, state (1 to 4) and x1 to x5.
--peer is called with FILE EDGES PREDICTORS HORIZONS OUT DEATH.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import yaml
from benchmark import COVARIATES, measure

STATES = {"1": ["2", "4"], "2": ["1", "3", "4"], "3": ["2", "4"], "4": []}
MODELS = {"unpenalised": {"models": {"panel": {"method": "panel", "penalty": "none"}}}, "default models": {}}


def time_fit(visits: Path, changes: dict) -> tuple[float, float]:
    data = {"histories": {"path": visits.name, "layout": "visits", "end": "last_visit"}}
    study = {"time_unit": "years", "states": STATES, "data": data, "landmarks": [0], "horizons": [2, 4]}
    file = visits.with_suffix(".yaml")
    file.write_text(yaml.safe_dump(study | {"predictors": " + ".join(COVARIATES)} | changes))
    return measure([sys.executable, "-c", "import sys, landmarkflow; landmarkflow.fit(sys.argv[1])", str(file)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cohort", required=True)
    parser.add_argument("--peer")
    parser.add_argument("--seed", default="1")
    given = parser.parse_args()
    edges = ",".join(f"{source}>{to}" for source, destinations in STATES.items() for to in destinations)
    with tempfile.TemporaryDirectory() as folder:
        visits = Path(folder, "visits.csv")
        for subjects in (2_000, 20_000, 100_000):
            measure([*shlex.split(given.cohort), str(subjects), given.seed, str(visits)])
            for name, changes in MODELS.items():
                seconds, memory = time_fit(visits, changes)
                print(f"{subjects:,} subjects, {name}: {seconds:.1f} s, {memory:.2f} GiB", flush=True)
            if given.peer and subjects == 2_000:
                arguments = [str(visits), edges, ",".join(COVARIATES), "2,4", f"{folder}/peer", "4"]
                print(f"  peer: {measure([*shlex.split(given.peer), *arguments])[0]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
