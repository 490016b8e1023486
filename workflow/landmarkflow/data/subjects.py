"""Joining tables by subject."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.table import Table
from landmarkflow.errors import UserError, first_few
from landmarkflow.study.limits import FEWEST_CLUSTERS
from landmarkflow.study.names import fold, value_key


def number_subjects(table: Table) -> tuple[pd.Index, np.ndarray]:
    """The ids in order, and each row's place among them."""
    codes, distinct = pd.factorize(table.ids)
    order = pd.DataFrame({"length": distinct.str.len(), "id": distinct}).sort_values(["length", "id"]).index
    return distinct[order], np.argsort(order)[codes]


def match_ids(table: Table, ids: pd.Index) -> np.ndarray:
    """Each row's position in `ids`, or -1. Ids that match only once tidied are an error, not a guess."""
    position = ids.get_indexer(table.ids)
    if (position < 0).any():
        strangers = table.ids[position < 0].drop_duplicates()
        unmatched = ids[np.bincount(position[position >= 0], minlength=len(ids)) == 0]
        tidied = [pd.Series(part).map(value_key) for part in (strangers.str.replace(",", "."), unmatched)]
        if (near := tidied[0].isin(tidied[1])).any():
            example = unmatched[(tidied[1] == tidied[0][near].iloc[0]).to_numpy()][0]
            raise table.error(
                f"subject {first_few(strangers[near])} is written differently in the histories "
                f"('{example}'). Ids are text, so leading zeros, decimals, exponents and letter case must agree."
            )
    return position


def holder(name: str, key: str, tables: Sequence[Table]) -> Table:
    for table in tables:
        if name in table:
            return table
    raise UserError(f"`{key}: {name}` names no column of {first_few(t.source.path for t in tables)}.")


def row_per_subject(table: Table, name: str, values: np.ndarray, ids: pd.Index) -> np.ndarray:
    """For a column that each subject has one value of: a row that holds it, or -1."""
    subject, row = match_ids(table, ids), np.full(len(ids), -1)
    given = np.flatnonzero(~np.isnan(values) & (subject >= 0))
    row[subject[given]] = given
    if (varies := values[given] != values[row[subject[given]]]).any():
        raise table.error(f"'{name}' has several values for subject {first_few(table.ids[given[varies]])}.")
    return row


def read_clusters(name: str, tables: Sequence[Table], ids: pd.Index) -> np.ndarray:
    """Each subject's cluster, numbered in order of its first member. A blank is a cluster of one."""
    table = holder(name, "cluster", tables)
    codes, values = table.categories(name)
    spelt = pd.factorize(np.array(values if name in table.factors else list(map(fold, values)), object))[0]
    codes = np.append(spelt, np.nan)[codes]
    given = np.append(codes, np.nan)[row_per_subject(table, name, codes, ids)]
    cluster, distinct = pd.factorize(np.where(np.isnan(given), -1 - np.arange(len(ids)), given))
    if len(distinct) < FEWEST_CLUSTERS:
        raise table.error(f"`cluster: {name}` has {len(distinct)} value(s). Intervals need at least {FEWEST_CLUSTERS}.")
    return cluster
