"""A study's data: where they are, and what they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from landmarkflow.errors import Problems
from landmarkflow.pipeline.fingerprint import data_digest, files_in
from landmarkflow.pipeline.jobs import Given
from landmarkflow.study.methods import Imported
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import PACKAGED, Data, TableSource

Source = TypeVar("Source", bound=TableSource)

_COMPRESSION = 5  # roughly how much smaller than text the other formats are


@dataclass(frozen=True)
class DataFiles:
    """Both mappings go by the path as the study gives it."""

    folder: Path
    digests: dict[str, str] = field(default_factory=dict)  # only a cached run needs them
    frames: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # in place of files, in memory

    @classmethod
    def digested(cls, study: Study, folder: Path) -> "DataFiles":
        files, problems = cls(folder), Problems()
        sources = [source for data in study.cohorts.values() for source in data.tables]
        sources += [model for model in study.models.values() if isinstance(model, Imported)]
        for path in (path for source in sources for path in _paths(source).values()):
            with problems.collect():
                files.digests[path] = data_digest(files.locate(path))
        problems.raise_any()
        return files

    def locate(self, path: str) -> str:
        if path.startswith(PACKAGED) or path in self.frames:
            return path
        return str(self.folder / Path(path.replace("\\", "/")).expanduser())

    def located(self, source: Source) -> Source:
        """With paths that work from anywhere."""
        return source.model_copy(update={key: self.locate(path) for key, path in _paths(source).items()})

    def of_table(self, source: TableSource) -> dict[str, Any]:
        """The arguments of a job that reads it."""
        return {"source": Given(self.located(source), self._by_content(source)), **self._reading(source)}

    def of_data(self, data: Data) -> dict[str, Any]:
        located = {"histories": self.located(data.histories), "covariates": list(map(self.located, data.covariates))}
        identity = [data.time_origin, data.time_of_day, *map(self._by_content, data.tables)]
        return {"data": Given(data.model_copy(update=located), identity), **self._reading(*data.tables)}

    def _by_content(self, source: TableSource) -> TableSource:
        """With digests for paths, so that renaming a file changes nothing."""
        kinds = {
            key: PACKAGED
            if path.startswith(PACKAGED)
            else "".join(Path(path).suffixes[-2 if path.endswith(".gz") else -1 :])
            for key, path in _paths(source).items()
        }
        names = {key: f"{self.digests.get(path)} {kinds[key].lower()}" for key, path in _paths(source).items()}
        return source.model_copy(update=names)

    def _reading(self, *sources: TableSource) -> dict[str, Any]:
        paths = [path for source in sources for path in _paths(source).values() if path in self.digests]
        files = {self.locate(path): self.digests[path] for path in paths}
        on_disk = [file for path in files for file in files_in(Path(path)) if file.is_file()]
        size = sum(file.stat().st_size * (1 if file.suffix in (".csv", ".tsv") else _COMPRESSION) for file in on_disk)
        return {"frames": Given(self.frames, None), "files": files, "megabytes": size / 1e6}


def _paths(source: TableSource) -> dict[str, str]:
    return {key: path for key in ("path", "catalog") if (path := getattr(source, key))}
