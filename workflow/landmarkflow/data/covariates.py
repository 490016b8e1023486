"""Covariates: telling numbers from categories, and what was known at a landmark."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from landmarkflow.data.histories import last_by, run_ends, run_starts
from landmarkflow.data.pasts import Past
from landmarkflow.data.table import Table
from landmarkflow.errors import UserError, first_few, suggestion
from landmarkflow.storable import storable
from landmarkflow.study import limits
from landmarkflow.study.names import FLAGS, fold, level_key, number_text, value_key

_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}"
_NUMBER_WITH_UNIT = r"[$\x{20ac}\x{a3}]? ?-?\d[\d.,]* ?[^\d\s]{0,8}"


@storable
@dataclass(frozen=True)
class Column:
    values: np.ndarray  # floats, NaN where missing; for a factor, indices into `levels`
    levels: tuple[str, ...] | None = None

    def take(self, rows: np.ndarray | slice) -> "Column":
        return Column(self.values[rows], self.levels)

    def label(self, value: float) -> str:
        if np.isnan(value):
            return ""
        return number_text(value) if self.levels is None else self.levels[int(value)]


@storable
@dataclass(frozen=True)
class People:
    """What is known about some people at one moment. Columns go by their folded names."""

    ids: np.ndarray
    columns: dict[str, Column]
    unusable: dict[str, str] = field(default_factory=dict)  # why a column cannot be used
    baselines: dict[str, str] = field(default_factory=dict)  # the level that a column's others are compared with
    pasts: dict[str, Past] = field(default_factory=dict)  # a column's measurements so far, where they are needed
    lenient: bool = False  # an expression without a value, such as log(0), is missing and not a mistake
    newcomers: bool = False  # not the study's own, so they may lack a level that a condition names

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Column:
        if fold(name) in self.unusable:
            raise UserError(self.unusable[fold(name)])
        if fold(name) not in self.columns:
            raise UserError(
                f"no table has a column '{name}'. {suggestion(name, self.columns)} A text value needs quotes."
            )
        return self.columns[fold(name)]

    def only(self, names: Sequence[str]) -> "People":
        return People(self.ids, {name: self[name] for name in names}, pasts=self.pasts, newcomers=self.newcomers)

    def take(self, rows: np.ndarray | slice) -> "People":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        pasts = {name: past.take(rows) for name, past in self.pasts.items()}
        return replace(self, ids=self.ids[rows], columns=columns, pasts=pasts)


@storable
@dataclass(frozen=True)
class Measurements:
    """Non-missing values in order of subject and time, or without times one value per subject."""

    column: Column
    subject: np.ndarray | None = None
    time: np.ndarray | None = None
    expires: np.ndarray | None = None

    def first(self, subjects: int) -> Column:
        if self.subject is None:
            return self.column
        values, rows = np.full(subjects, np.nan), run_starts(self.subject)
        values[self.subject[rows]] = self.column.values[rows]
        return Column(values, self.column.levels)

    def past(self, landmark: float, tolerance: float, subjects: int) -> Past:
        """What was known from the outset counts as measured at time 0."""
        if self.subject is None or self.time is None:
            return Past.single(landmark, self.column.values)
        rows = self.time <= landmark + tolerance
        times = np.where(np.isneginf(self.time[rows]), min(landmark, 0), self.time[rows])
        return Past.of(landmark, self.subject[rows], times, self.column.values[rows], subjects)

    def known_at(self, landmark: float, tolerance: float, subjects: int) -> Column:
        if self.subject is None or self.time is None:
            return self.column
        rows = np.flatnonzero(self.time <= landmark + tolerance)
        rows = rows[run_ends(self.subject[rows])]
        if self.expires is not None:
            rows = rows[self.expires[rows] >= landmark - tolerance]
        values = np.full(subjects, np.nan)
        values[self.subject[rows]] = self.column.values[rows]
        return Column(values, self.column.levels)

    def along(self, who: np.ndarray, when: np.ndarray, tolerance: float) -> tuple[Column, Past]:
        """`known_at` and `past` for subjects at times of their own."""
        if self.subject is None or self.time is None:
            column = self.column.take(who)
            known = np.flatnonzero(~np.isnan(column.values))
            return column, Past.of(when, known, when[known], column.values[known], len(who))
        first, last = np.searchsorted(self.subject, who), last_by(self.subject, self.time, who, when + tolerance)
        fresh = (last >= first) & (True if self.expires is None else self.expires[last] >= when - tolerance)
        past = Past(when, np.nan_to_num(self.time, neginf=0), self.column.values, first, last + 1 - first)
        return Column(np.where(fresh, self.column.values[last], np.nan), self.column.levels), past


@dataclass(frozen=True)
class CovariateRows:
    table: Table
    subject: np.ndarray  # -1 for someone without a history
    time: np.ndarray  # -inf for what is known from the outset
    order: np.ndarray  # among rows at one time, the highest wins; equal ones must agree
    max_age: float | None
    keys: tuple[str, ...]  # the columns that are not covariates
    fault: str = ""  # why none of the others can be used
    repeats: bool = False  # each row has its subject's whole history, so a column that differs has no time


def read_column(table: Table, name: str) -> Column:
    """Numbers or a factor. A column that is partly both is an error, because either reading would mislead."""
    exact = name in table.factors
    labels = table.labels(name)
    if not exact and not labels:
        numbers, stray = table.parse(name)
        if not stray.any():
            return Column(numbers)
    codes, values = table.categories(name)
    if labels:
        named = np.array([value_key(value) in labels for value in values] + [False])[codes]
        if not named.any() and not exact:
            return Column(table.numbers(name))
        if (~named & (codes >= 0)).any() and not exact:
            raise table.cell_error(
                name,
                named,
                "Only some values have labels. List codes for missing under `na:`, or the column under `factors:`.",
            )
        values = [labels.get(value_key(value), value) for value in values]
    elif not exact and not all(value_key(value) in FLAGS for value in values[:100]):
        _refuse_numbers(table, name, codes, values, numbers, stray)
    if len(values) > 10 * limits.FACTOR_LEVELS:
        raise table.error(id_like(name, len(values)))
    return _factor(table, name, codes, values, exact)


def _refuse_numbers(
    table: Table, name: str, codes: np.ndarray, values: list[str], numbers: np.ndarray, stray: np.ndarray
) -> None:
    categories = f"If they are categories, add `factors: [{name}]` beside `path`."
    numeric, text = np.isfinite(numbers), pd.Series(values, dtype="str")
    distinct, limits_of_detection = len(np.unique(numbers[numeric])), text.str.fullmatch(r"[<>]=? ?[\d.,]+").sum()
    if numeric.sum() >= stray.sum() or (distinct and 2 * (distinct + limits_of_detection) >= len(values)):
        raise table.cell_error(
            name, stray, f"Its other values are numbers. Correct it, or list it under `na:`. {categories}"
        )
    if len(values) > 5 and text.str.fullmatch(_NUMBER_WITH_UNIT).mean() > 0.8:
        raise table.cell_error(name, stray, f"Write numbers without units or symbols. {categories}")
    if len(values) > 10 and text.str.fullmatch(_DATE).all():
        raise table.cell_error(name, codes >= 0, f"A date is not a predictor; use a year or an age. {categories}")


def id_like(name: str, levels: int) -> str:
    return (
        f"'{name}' has {levels:,} distinct values, so it looks like an id or free text, not a factor "
        f"(the limit is {limits.FACTOR_LEVELS} levels). Leave it out, or group its values."
    )


def _told_apart_by_case(values: list[str]) -> list[str]:
    """Spellings whose case may be their meaning: all that a column has, or three of two letters (AA, Aa, aa)."""
    spellings: dict[str, set[str]] = {}
    for value in values:
        spellings.setdefault(fold(value), set()).add(" ".join(value.split()))
    for key, spelt in spellings.items():
        if len(spelt) > 1 == len(spellings) or (len(spelt) > 2 == len(key) and key not in FLAGS):
            return sorted(spelt)
    return []


def _factor(table: Table, name: str, codes: np.ndarray, values: list[str], exact: bool) -> Column:
    """Spellings of one level are merged under the commonest. Levels keep the file's own order, or are sorted."""
    declared = table.levels(name)
    keys = values if exact else [level_key(value) for value in values]
    if not exact and {FLAGS.get(value_key(key)) for key in keys} == {False, True}:
        keys = [str(int(FLAGS[value_key(key)])) for key in keys]
    elif not exact and (doubtful := _told_apart_by_case(values)):
        raise table.error(
            f"some values of '{name}' differ only by letter case ({first_few(doubtful)}). "
            f"If they are distinct, add `factors: [{name}]` beside `path`."
        )
    counts = Counter(dict(enumerate(np.bincount(codes[codes >= 0], minlength=len(values)))))
    spelling: dict[str, str] = {}
    for index in sorted(counts, key=lambda index: (-counts[index], values[index])):
        spelling.setdefault(keys[index], values[index])
    place = {level: position for position, level in reversed(list(enumerate(declared)))}
    ordered = sorted(spelling, key=lambda key: (place.get(spelling[key], len(declared)), key))
    order = {key: position for position, key in enumerate(ordered)}
    recode = np.array([*(order[key] for key in keys), np.nan], float)
    return Column(recode[codes], tuple(spelling[key] for key in order))


def collect(name: str, sources: Sequence[CovariateRows], ids: np.ndarray) -> Measurements:
    """One covariate from every table that has it."""
    columns, levels = _on_shared_levels(name, sources)
    parts = []
    for rows, values in zip(sources, columns, strict=True):
        kept = ~np.isnan(values) & (rows.subject >= 0)
        if (undated := kept & np.isnan(rows.time)).any():
            raise rows.table.cell_error(name, undated, "A measurement needs a time.")
        time = rows.time[kept]
        expires = time + rows.max_age if rows.max_age else np.full(len(time), np.inf)
        parts.append((rows.subject[kept], time, rows.order[kept], values[kept], expires))
    subject, time, order, values, expires = (np.concatenate(part) for part in zip(*parts, strict=True))
    if len(sources) == 1 and np.isneginf(time).all():
        baseline = np.full(len(ids), np.nan)
        baseline[subject] = values
        if (baseline[subject] == values).all():
            return Measurements(Column(baseline, levels))
    if len(sources) > 1 or not _ascending(subject, time, order):
        sort = np.lexsort((order, time, subject))
        subject, time, order, values, expires = (a[sort] for a in (subject, time, order, values, expires))
    if (clash := ~run_starts(subject, time, order) & run_starts(values)).any():
        raise UserError(
            f"{first_few(rows.table.source.path for rows in sources)}: '{name}' has different values at one "
            f"time for subject {first_few(ids[subject[clash]])}. Keep one of them."
        )
    measured = Measurements(Column(values, levels), subject, time, expires if np.isfinite(expires).any() else None)
    if (np.isneginf(time) | ~run_starts(subject, values)).all():  # only ever repeated, so it cannot grow old
        return Measurements(measured.first(len(ids)))
    return measured


def _ascending(subject: np.ndarray, time: np.ndarray, order: np.ndarray) -> bool:
    later = (time[1:] > time[:-1]) | ((time[1:] == time[:-1]) & (order[1:] >= order[:-1]))
    return bool(((subject[1:] > subject[:-1]) | ((subject[1:] == subject[:-1]) & later)).all())


def _on_shared_levels(name: str, sources: Sequence[CovariateRows]) -> tuple[list[np.ndarray], tuple[str, ...] | None]:
    columns = [read_column(rows.table, name) for rows in sources]
    if len(columns) == 1 or all(column.levels is None for column in columns):
        return [column.values for column in columns], columns[0].levels
    if any(column.levels is None and not np.isnan(column.values).all() for column in columns):
        paths = first_few(rows.table.source.path for rows in sources)
        raise UserError(f"{paths}: '{name}' holds numbers in one table and categories in another. Rename one.")
    key = str if any(name in rows.table.factors for rows in sources) else level_key
    spelling = {key(level): level for column in reversed(columns) for level in column.levels or ()}
    ordered = [column for rows, column in zip(sources, columns, strict=True) if rows.table.levels(name)]
    keys = list(
        dict.fromkeys([*(key(level) for column in ordered for level in column.levels or ()), *sorted(spelling)])
    )
    recoded = [recode(column, [keys.index(key(level)) for level in column.levels or ()]) for column in columns]
    return recoded, tuple(spelling[key] for key in keys)


def recode(column: Column, new_codes: Sequence[float]) -> np.ndarray:
    """A factor's values with each level replaced by its new code."""
    return np.array([*new_codes, np.nan], float)[np.nan_to_num(column.values, nan=-1).astype(int)]
