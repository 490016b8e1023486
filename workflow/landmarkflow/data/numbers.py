"""Numbers as people write them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.errors import UserError

MISSING = ["", "na", "n/a", "n.a.", "nan", "null", ".", "#n/a", "<na>", "nat", "\\n"]
# In a column of categories these may be real levels.
MISSING_NUMBER = [*MISSING, "-", "--", "\u2013", "\u2014", "?", "missing", "unknown"]

_SPACED_GROUPS = "[+-]?[0-9]{1,3}([ '\u00a0\u202f][0-9]{3})+([.,][0-9]+)?"


def _decimal(mark: str) -> str:
    return rf"[+-]?([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"


def _grouped(mark: str) -> str:
    """Digits in thousands, where `mark` is the decimal mark and the other one separates the groups."""
    return rf"[+-]?[1-9][0-9]{{0,2}}([{_other(mark)}][0-9]{{3}})+([{mark}][0-9]+)?"


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def shows_mark(text: pd.Series, mark: str) -> bool:
    """Whether some cell is a number only if `mark` is the decimal mark."""
    readable = text.str.fullmatch(f"{_decimal(mark)}|{_grouped(mark)}")
    other = _other(mark)
    return bool((readable & ~text.str.fullmatch(f"{_decimal(other)}|{_grouped(other)}")).any())


def parse_numbers(
    text: pd.Series, decimal: str | None, separator: str, file_shows: Callable[[str], bool]
) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which cells are neither a number nor missing.

    Without `decimal`, 1,234 and 1.234 are read by the mark that other cells of the file show to be the
    decimal one, and only ever as decimals: a thousands mark is never assumed.
    """
    if (
        decimal == "."
        or (decimal is None and shows_mark(text.head(200), "."))
        or not text.str.contains(".", regex=False).any()
    ):
        try:
            values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
            return values, np.isinf(values)
        except pa.ArrowInvalid:
            pass
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct, dtype="str").str.replace("\u2212", "-")
    spaced = cells.str.fullmatch(_SPACED_GROUPS)
    cells[spaced] = cells[spaced].str.replace("[^0-9.,+-]", "", regex=True)
    mark = decimal or _infer_mark(cells, separator, file_shows)
    grouped = cells.str.fullmatch(_grouped(mark))
    cells[grouped] = cells[grouped].str.replace(_other(mark), "")
    readable = cells.str.fullmatch(_decimal(mark)).to_numpy()
    values = np.full(len(cells) + 1, np.nan)  # the last is for missing cells, whose code is -1
    values[:-1][readable] = cells[readable].str.replace(",", ".").to_numpy(object).astype(float)
    stray = np.append(~readable & ~cells.str.lower().isin(MISSING_NUMBER).to_numpy(), False)
    return values[codes], (stray | np.isinf(values))[codes]


def _infer_mark(cells: pd.Series, separator: str, file_shows: Callable[[str], bool]) -> str:
    marks = [mark for mark in ".," if shows_mark(cells, mark)]
    for mark in ".,":
        either_way = cells[cells.str.fullmatch(_decimal(mark)) & cells.str.fullmatch(_grouped(_other(mark)))]
        if either_way.empty or marks == [mark]:
            continue
        usual = mark == "." and separator != ";" and not file_shows(",")
        if marks or not (usual or (file_shows(mark) and not file_shows(_other(mark)))):
            raise UserError(
                f"'{either_way.iloc[0]}' could hold a decimal mark or a thousands mark. "
                'Beside `path`, say which is the decimal one: `decimal: "."` or `decimal: ","`.'
            )
        marks = [mark]
    return marks[0] if marks else "."
