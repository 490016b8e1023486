"""Stata, SPSS and SAS, through ReadStat."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.readers.grid import SECONDS_PER_DAY, Cells, Grid, import_extra, moments, or_fault, typed
from landmarkflow.errors import UserError, first_few
from landmarkflow.study.sources import TableSource

# Dates are numbers with a display format. ReadStat's lists of those are short, and one odd date stops its whole read.
# By kind of file: patterns for the start of a format, each with an epoch (None for a duration) and seconds per unit.
_SAS = (
    ("DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX)|(E|B|IS)8601(D[TNZX]|LX)|NLDATM|EURDFDT", "1960", 1),
    (
        r"(DATE|DDMMYY|MMDDYY|YYMM|MMYY|YYMON|MONYY|YYQ|JULIAN|WEEKDAT|WORDDAT|(E|B|IS)8601DA|NLDATE[A-Z]*|EURDF(D[DE]|MY))"
        r"(DD)?[BCDNPSEX]?[\d.]*$",
        "1960",
        SECONDS_PER_DAY,
    ),
    (r"(TIME|HHMM|MMSS|HOUR)[\d.]*$", None, 1),
)
_SPSS = (("[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS", "1582-10-14", 1), ("[DM]?TIME", None, 1))
_STATA = (("%-?T?D", "1960", SECONDS_PER_DAY), ("%-?TC", "1960", 0.001))
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}  # in each period since 1960
_KINDS = {
    ".dta": ("dta", _STATA),
    ".sav": ("sav", _SPSS),
    ".zsav": ("sav", _SPSS),
    ".sas7bdat": ("sas7bdat", _SAS),
    ".xpt": ("xport", _SAS),
}
ENDINGS = tuple(_KINDS)


def read_statistical(source: TableSource, required: Sequence[str]) -> Grid:
    pyreadstat = import_extra("pyreadstat", "formats")
    kind, time_formats = _KINDS[Path(source.path).suffix.lower()]
    try:
        read = getattr(pyreadstat, f"read_{kind}")
        frame, meta = read(source.path, encoding=source.encoding, disable_datetime_conversion=True)
        catalog = pyreadstat.read_sas7bcat(source.catalog, encoding=source.encoding)[1] if source.catalog else None
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise UserError(
                "its text cannot be decoded. Beside `path`, name its encoding, as in `encoding: windows-1252`."
            ) from None
        raise
    formats = {name: meta.original_variable_types.get(name) or "" for name in frame}
    labels = _from_catalog(catalog.value_labels, formats) if catalog else meta.variable_value_labels

    def column(name: str) -> Cells:
        values = frame[name].astype(np.float32) if meta.readstat_variable_types[name] == "float" else frame[name]
        cells = typed(name, values)
        if name in labels or not pd.api.types.is_float_dtype(cells.values):
            return replace(cells, labels=labels.get(name, {}))
        return _as_time(cells, formats[name], time_formats)

    return Grid([or_fault(name, partial(column, name)) for name in frame])


def _as_time(cells: Cells, display: str, time_formats: Sequence[tuple[str, str | None, float]]) -> Cells:
    counts = np.asarray(cells.values)
    if period := re.match("%-?t([mqh])", display):
        months = np.datetime64("1960-01") + (counts * _STATA_MONTHS[period[1]]).astype("timedelta64[M]")
        return replace(cells, values=pd.Series(months.astype("datetime64[ms]")))
    for pattern, epoch, seconds in time_formats:
        if re.match(pattern, display.upper()):
            if epoch is None:
                return replace(cells, days_per_unit=seconds / SECONDS_PER_DAY)
            return replace(cells, values=moments(counts, epoch, seconds))
    return cells


def _from_catalog(catalog: dict[str, Any], formats: dict[str, str]) -> dict[str, Any]:
    def bare(name: str) -> str:
        return name.upper().rstrip("0123456789.")  # a width follows the name, which cannot end in a digit

    by_name = {bare(name): labels for name, labels in catalog.items()}
    labels = {name: by_name[bare(used)] for name, used in formats.items() if bare(used) in by_name}
    if not labels:
        raise UserError(
            f"no column uses any format of its `catalog` ({first_few(by_name) or 'it has none'}). "
            "Name the catalog that came with this table, or remove the key."
        )
    return labels
