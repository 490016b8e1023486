"""R's .rds files, through rdata."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.readers.grid import Grid, from_frame, import_extra
from landmarkflow.errors import UserError
from landmarkflow.study.sources import TableSource

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class _Annotated:
    values: Any
    attributes: Attributes


def _floats(values: Any) -> np.ndarray:
    numbers = np.ma.filled(values.astype(float), np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _moments(seconds: Any, attributes: Attributes) -> pd.DatetimeIndex:
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pd.to_datetime(_floats(seconds), unit="s", utc=True).tz_convert(zone).tz_localize(None)


def _factor(codes: Any, attributes: Attributes) -> pd.Categorical:
    levels = pd.Series(np.ma.asarray(attributes["levels"]).tolist(), dtype="str")
    return pd.Categorical(levels.reindex(_floats(codes) - 1), categories=levels.dropna().unique())


def _frame(columns: Mapping[str, Any], attributes: Attributes) -> Grid:
    """Leaves out columns that are not one value per row, such as lists and matrices."""
    plain, labels, units = {}, {}, {}
    for name, column in columns.items():
        if isinstance(column, _Annotated):
            if (codes := column.attributes.get("labels")) is not None:
                labels[str(name)] = dict(zip(codes.values, codes[codes.dims[0]].values, strict=True))
            if (unit := column.attributes.get("units")) is not None:
                units[str(name)] = str(unit[0])
            column = column.values
        if getattr(column, "ndim", 0) == 2 and column.shape[1] == 1:  # as scale() leaves it
            column = np.asarray(column)[:, 0]
        if getattr(column, "ndim", 0) == 1:
            plain[str(name)] = pd.Series(column.tolist() if np.ma.isMaskedArray(column) else column)
    return replace(from_frame(pd.DataFrame(plain)), labels=labels, units=units)


def read_rds(source: TableSource, required: Sequence[str]) -> Grid:
    constructors = {
        "data.frame": _frame,
        "factor": _factor,
        "haven_labelled": _Annotated,
        "difftime": _Annotated,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
        "POSIXct": _moments,
    }
    with warnings.catch_warnings(action="ignore"):  # one for each subclass, such as msdata or tbl_df
        rdata = import_extra("rdata", "formats")
        content = rdata.read_rds(source.path, constructor_dict=constructors, default_encoding=source.encoding)
    if not isinstance(content, Grid):
        raise UserError("it does not hold a data frame. Write one with saveRDS().")
    return content
