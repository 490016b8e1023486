"""A study's data files: where they are, and what they hold."""

from pathlib import Path
from typing import Any

from landmarkflow.errors import Problems
from landmarkflow.pipeline.fingerprint import data_digest
from landmarkflow.study.methods import Imported
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import PACKAGED, TableSource

FILE_KEYS = ("path", "catalog")
_COMPRESSION = 5  # roughly how much smaller than text the other formats are


class DataFiles:
    def __init__(self, study: Study, study_file: Path) -> None:
        self.folder = study_file.parent
        sources = [source for data in study.cohorts.values() for source in data.tables]
        sources += [model for model in study.models.values() if isinstance(model, Imported)]
        self.digests: dict[str, str] = {}  # by the path as the study file gives it
        problems = Problems()
        for path in (path for source in sources for path in _paths(source).values()):
            with problems.collect():
                self.digests[path] = data_digest(self.locate(path))
        problems.raise_any()

    def locate(self, path: str) -> str:
        return path if path.startswith(PACKAGED) else str(self.folder / Path(path.replace("\\", "/")).expanduser())

    def located(self, source: TableSource) -> dict[str, Any]:
        """The source's settings, with paths that work from anywhere."""
        return source.model_dump(mode="json") | {key: self.locate(path) for key, path in _paths(source).items()}

    def by_content(self, source: TableSource) -> dict[str, Any]:
        """The source's settings with digests for paths, so that renaming a file changes nothing."""
        return source.model_dump(mode="json") | {key: self._name(path) for key, path in _paths(source).items()}

    def places(self, *sources: TableSource) -> dict[str, str]:
        """Where the files that `by_content` names are."""
        return {self._name(path): self.locate(path) for source in sources for path in _paths(source).values()}

    def megabytes(self, *sources: TableSource) -> float:
        files = [Path(place) for place in self.places(*sources).values() if not place.startswith(PACKAGED)]
        return (
            sum(file.stat().st_size * (1 if file.suffix in (".csv", ".tsv") else _COMPRESSION) for file in files) / 1e6
        )

    def _name(self, path: str) -> str:
        return f"{self.digests[path]} {PACKAGED if path.startswith(PACKAGED) else Path(path).suffix.lower()}"


def _paths(source: TableSource) -> dict[str, str]:
    return {key: path for key in FILE_KEYS if (path := getattr(source, key))}
