"""landmarkflow from Python. A mistake in a study or its data raises `UserError`."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa

from landmarkflow.errors import UserError
from landmarkflow.models.chain import propagate_matrices
from landmarkflow.pipeline.export import read_csv
from landmarkflow.pipeline.new_people import NewPredictions
from landmarkflow.pipeline.session import default_results
from landmarkflow.pipeline.workers import python_command

__all__ = ["Tables", "load_results", "predict", "propagate_matrices", "run"]

AnyPath = str | PathLike[str]


class Tables(Mapping[str, pd.DataFrame]):
    """A results folder's tables by name, each read when asked for. It can stand in for the folder's path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        files = sorted(self.folder.glob("tables/*"))
        self._files = {
            path.stem: path for path in files if path.suffix in (".csv", ".parquet") and "." not in path.stem
        }
        if not self._files:
            raise UserError(f"{folder} holds no results. Run the study first, or see why its last run failed.")

    def __getitem__(self, name: str) -> pd.DataFrame:
        path = self._files[name]
        return read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)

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
    study: AnyPath, results: AnyPath | None = None, cores: int | None = None, snakemake_args: Sequence[str] = ()
) -> Tables:
    """Run a study as `landmarkflow run` does, and give its tables.

    The run has its own process, because Snakemake changes directory and starts an event loop.
    """
    folder = Path(results) if results else default_results(Path(study))
    arguments = ["run", str(Path(study).absolute()), f"--results={folder}", *([f"--cores={cores}"] if cores else [])]
    command = python_command("landmarkflow.cli", "main", *arguments, "--", *snakemake_args)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        message = done.stderr.strip().removeprefix("landmarkflow: ")
        raise UserError(message) if done.returncode == 2 else RuntimeError(message)
    return Tables(folder)


def load_results(results: AnyPath) -> Tables:
    return Tables(Path(results))


def predict(results: AnyPath, people: AnyPath | pd.DataFrame, **options: object) -> pd.DataFrame:
    """Predict new people from a results folder or its `model.npz`.

    `people` has `id`, `landmark`, `state` and the predictors. `options` are those of a table in a study file,
    such as `decimal` or `encoding`.
    """
    found = NewPredictions(Path(results), people if isinstance(people, pd.DataFrame) else Path(people), options)
    table = pa.concat_tables(found.rows())
    plain = [
        field.with_type(pa.large_string()) if pa.types.is_dictionary(field.type) else field for field in table.schema
    ]
    return table.cast(pa.schema(plain)).to_pandas()
