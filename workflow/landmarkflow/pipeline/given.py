"""A study given from Python as a mapping, in which a table's `path` may be a data frame."""

import json
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.readers.grid import cell_text, plain
from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Cache
from landmarkflow.pipeline.fingerprint import file_digest
from landmarkflow.study import limits
from landmarkflow.study.loading import validate
from landmarkflow.study.schema import Study
from landmarkflow.study.sources import PACKAGED


class GivenStudy:
    """Its scalars become text, as they are in a study file, and its paths absolute."""

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        self.frames: dict[str, pd.DataFrame] = {}  # by the name that stands for each in messages
        self.content = self._convert(mapping, ())
        self.study = validate(Study, self.content)
        tables = [table for data in self.study.cohorts.values() for table in data.tables]
        self._decimals = {table.path: table.decimal for table in tables}

    def _convert(self, value: Any, where: tuple[str, ...]) -> Any:
        if len(where) > limits.YAML_DEPTH:
            raise UserError(f"The study is nested deeper than the limit of {limits.YAML_DEPTH}.")
        is_path = where[-1:] in (("path",), ("catalog",)) and where[0] in ("data", "validation", "models")
        if isinstance(value, pd.DataFrame) and is_path:
            self.frames[name := f"the data frame at {'.'.join(where[:-1])}"] = value
            return name
        if isinstance(value, Mapping):
            return {str(key): self._convert(item, (*where, str(key))) for key, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
            return [self._convert(item, (*where, str(at))) for at, item in enumerate(value)]
        if isinstance(value, str | PathLike) and is_path and not fspath(value).startswith(PACKAGED):
            return str(Path(value).expanduser().absolute())
        if isinstance(value, pd.DataFrame):
            raise UserError(f"{'.'.join(where)}: a data frame goes under a table's `path`.")
        return None if value is None else str(value)

    def write(self, results: Path) -> Path:
        """As files in the cache, which a run needs so that its jobs can be anywhere. Gives the study file."""
        cache = Cache(results)
        cache.claim()
        folder = cache.root / "given"
        folder.mkdir(exist_ok=True)
        text = json.dumps(self.content, indent=1, ensure_ascii=False)  # YAML reads JSON
        for name, frame in self.frames.items():
            partial = folder / f"{name}.partial"
            _storable(name, frame, self._decimals.get(name)).to_parquet(partial, index=False)
            stored = f"{name.rpartition(' ')[2]}-{file_digest(partial)[:16]}.parquet"
            partial.replace(folder / stored)
            text = text.replace(json.dumps(name, ensure_ascii=False), json.dumps(stored, ensure_ascii=False))
        (folder / "study.yaml").write_text(text, "utf-8")
        return folder / "study.yaml"


def _storable(name: str, frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """With columns of one type each, which read back as the frame's own would."""
    if len({str(header) for header in frame}) < frame.shape[1]:
        raise UserError(f"{name}: two columns have the same name. Rename one.")
    columns = {}
    for header, column in frame.reset_index(drop=True).items():
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        with suppress(UserError, ValueError):  # lists and the like are left out
            columns[str(header)] = column.cat.rename_categories(cell_text) if categorical else plain(column, decimal)
    return pd.DataFrame(columns)
