"""landmarkflow from Python. A mistake in a study or its data raises `UserError`."""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from landmarkflow.errors import UserError
from landmarkflow.models.chain import propagate_matrices
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.export import read_csv
from landmarkflow.pipeline.fingerprint import PACKAGE
from landmarkflow.pipeline.given import GivenStudy
from landmarkflow.pipeline.in_memory import FittedStudy
from landmarkflow.pipeline.new_people import Given, NewPredictions, published_model
from landmarkflow.pipeline.publication import Publication
from landmarkflow.pipeline.session import default_results
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study

__all__ = ["Tables", "fit", "load_results", "predict", "propagate_matrices", "run"]

AnyPath = str | PathLike[str]

# The command line of this very copy of the package, installed or not.
_MAIN = (
    "import sys; sys.path[:0] = {sys.argv.pop(1)} - {*sys.path}; from landmarkflow.cli import main; sys.exit(main())"
)


class Tables(Mapping[str, pd.DataFrame]):
    """One run's tables by name, each read when asked for. It can stand in for the results folder's path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._publication = Publication.settled(self.folder)
        files = sorted(self.folder.glob("tables/*"))
        self._files = {
            path.stem: path for path in files if path.suffix in (".csv", ".parquet") and "." not in path.stem
        }
        if not self._files:
            raise UserError(f"{folder} holds no results. Run the study first, or see why its last run failed.")

    def __getitem__(self, name: str) -> pd.DataFrame:
        path = self._files[name]
        try:
            return read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        finally:
            self._publication.refuse_if_replaced()

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Tables in {self.folder}: {', '.join(self)}"


def run(
    study: AnyPath | Mapping[str, Any],
    results: AnyPath | None = None,
    cores: int | None = None,
    snakemake_args: Sequence[str] = (),
) -> Tables:
    """Run a study as `landmarkflow run` does, and give its tables. In a mapping, a table's `path` may be a data frame.

    The run has its own process, because Snakemake changes directory and starts an event loop.
    """
    folder = Path(results) if results else default_results(Path("study" if isinstance(study, Mapping) else study))
    file = GivenStudy(study).write(folder) if isinstance(study, Mapping) else Path(study)
    options = [f"--{name}={value}" for name, value in (("results", results and folder), ("cores", cores)) if value]
    command = [sys.executable, "-P", "-c", _MAIN, str(PACKAGE.parent), "run", str(file.absolute()), *options]
    done = subprocess.run([*command, "--", *snakemake_args], capture_output=True, text=True, check=False)
    if done.returncode:
        message = done.stderr.strip().removeprefix("landmarkflow: ")
        raise UserError(message) if done.returncode == 2 else RuntimeError(message)
    return Tables(folder)


def fit(study: AnyPath | Mapping[str, Any]) -> FittedStudy:
    """Fit a study's models in memory, with no validation, report or files. They are those that `run` would save."""
    if isinstance(study, Mapping):
        given = GivenStudy(study)
        return FittedStudy(given.study, DataFiles(Path(), frames=given.frames))
    return FittedStudy(load(Path(study), Study), DataFiles(Path(study).parent))


def load_results(results: AnyPath) -> Tables:
    return Tables(Path(results))


def predict(
    results: AnyPath, people: Given, history: Given | None = None, intervals: bool = False, **options: object
) -> pd.DataFrame:
    """Predict new people from a results folder or a saved model.

    `people` has `id`, `landmark`, `state` and the predictors, and `history` their repeated measurements.
    `intervals` adds `lower` and `upper`. `options` are those of a table in a study file, such as `decimal`.
    """
    return NewPredictions(published_model(Path(results)), people, options, history, intervals).frame()
