"""R's .rds files, through rdata. Each column is converted alone, by its class."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.readers.grid import SECONDS_PER_DAY, Cells, Grid, import_extra, moments, or_fault, typed
from landmarkflow.errors import UserError
from landmarkflow.study.sources import TableSource

Attributes = Mapping[str, Any]

_DAYS = {"secs": 1 / SECONDS_PER_DAY, "mins": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7}
_DAYS |= {
    "s": _DAYS["secs"],
    "min": _DAYS["mins"],
    "h": 1 / 24,
    "d": 1,
    "week": 7,
    "month": 365.25 / 12,
    "year": 365.25,
}
# These only annotate plain values.
_PLAIN_CLASSES = {"AsIs", "labelled", "noquote", "glue", "avector", "vctrs_vctr", "POSIXt", "matrix", "array"}
_PLAIN_CLASSES |= {"numeric", "double", "integer", "character", "logical", "ordered", "IDate", "hms"}


def read_rds(source: TableSource, required: Sequence[str]) -> Grid:
    rdata = import_extra("rdata", "formats")
    with warnings.catch_warnings(action="ignore"):  # one for each class that it is not asked to construct
        parsed = rdata.parser.parse_file(source.path, extension=".rds")
        encoding = source.encoding or parsed.extra.encoding or "utf-8"
        convert = rdata.conversion.SimpleConverter({}, default_encoding=encoding).convert
        attributes = convert(parsed.object.attributes) if parsed.object.attributes else {}
        if "data.frame" not in attributes.get("class", ()):
            raise UserError("it does not hold a data frame. Write one with saveRDS().")
        columns = zip(map(str, attributes["names"]), parsed.object.value, strict=True)
        return Grid([or_fault(name, partial(_column, name, column, convert)) for name, column in columns])


def _column(name: str, column: Any, convert: Callable[[Any], Any]) -> Cells:
    attributes = convert(column.attributes) if column.attributes else {}
    classes = [str(kind) for kind in attributes.get("class", ()) if kind not in _PLAIN_CLASSES]
    decoder = next((_DECODERS[kind] for kind in classes if kind in _DECODERS), None)
    if classes and not decoder:
        raise UserError(f"has R's class {classes[0]}, which cannot be read. Convert it to numbers, text or dates.")
    if column.info.type.name not in ("LGL", "INT", "REAL", "STR") or np.prod(attributes.get("dim", [0])[1:]) > 1:
        raise UserError("is an R list or matrix, not one value per row. Unpack it.")
    values = _text(column, convert) if column.info.type.name == "STR" else column.value
    if decoder:
        return decoder(name, values, attributes | {"labels": _labels(column, convert)})
    return _plain(name, values)


def _text(vector: Any, convert: Callable[[Any], Any]) -> np.ndarray:
    values = np.array([convert(string) for string in vector.value], object)
    if any(isinstance(value, bytes) for value in values):
        raise UserError("has text that cannot be decoded. Beside `path`, add an encoding, as in `encoding: latin1`.")
    return values


def _labels(column: Any, convert: Callable[[Any], Any]) -> dict[Any, str]:
    """haven's `labels` is a vector of codes whose names are their labels. rdata drops the names of a text vector."""
    node = column.attributes
    while node.tag is not None:
        vector, rest = node.value
        if convert(node.tag) == "labels" and vector.attributes:
            codes = convert(replace(vector, attributes=None)).tolist()
            return dict(zip(codes, map(str, convert(vector.attributes)["names"]), strict=True))
        node = rest
    return {}


def _plain(name: str, values: np.ndarray) -> Cells:
    if values.dtype.kind in "if":
        return Cells(name, pd.Series(_floats(values)))
    return typed(name, pd.Series(values.tolist(), dtype="str" if values.dtype == object else object))


def _floats(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(float), np.nan)


def _factor(name: str, codes: np.ndarray, attributes: Attributes) -> Cells:
    levels = pd.Series(np.ma.asarray(attributes["levels"]).tolist(), dtype=object)
    if levels.map(type).eq(bytes).any():
        raise UserError("has levels that cannot be decoded. Beside `path`, add an encoding, as in `encoding: latin1`.")
    categories = pd.Categorical(levels.reindex(_floats(codes) - 1), categories=levels.dropna().unique())
    return typed(name, pd.Series(categories))


def _labelled(name: str, values: np.ndarray, attributes: Attributes) -> Cells:
    cells = _plain(name, values)
    column = pd.Series(cells.values)
    missing = column.isin(np.asarray(attributes.get("na_values", ())).tolist())
    if "na_range" in attributes:
        missing |= column.between(*attributes["na_range"])
    return replace(cells, values=column.mask(missing), labels=attributes["labels"])


def _integer64(name: str, values: np.ndarray, attributes: Attributes) -> Cells:
    """bit64 keeps the integer's bits in a double, and the least integer for NA."""
    integers = np.ma.getdata(values).astype(float).view(np.int64)
    return typed(name, pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)))


def _quantity(name: str, values: np.ndarray, attributes: Attributes) -> Cells:
    units = attributes["units"]
    return replace(
        _plain(name, values),
        days_per_unit=None if len(units["denominator"]) else _DAYS.get(" ".join(units["numerator"])),
    )


def _instants(name: str, seconds: np.ndarray, attributes: Attributes) -> Cells:
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return Cells(name, moments(_floats(seconds), "1970", 1).dt.tz_localize("UTC").dt.tz_convert(zone))


_DECODERS: dict[str, Callable[[str, np.ndarray, Attributes], Cells]] = {
    "factor": _factor,
    "haven_labelled": _labelled,
    "labelled_spss": _labelled,
    "integer64": _integer64,
    "POSIXct": _instants,
    "units": _quantity,
    "Date": lambda name, days, _: Cells(name, moments(_floats(days), "1970", SECONDS_PER_DAY)),
    "difftime": lambda name, values, known: replace(_plain(name, values), days_per_unit=_DAYS[known["units"][0]]),
}
