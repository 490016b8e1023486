"""Predictors that tell the future, wild values, baselines, and who needs `since`."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from landmarkflow import UserError
from landmarkflow.data.covariates import read_column
from landmarkflow.data.screening import screen, wild_values
from landmarkflow.data.selection import select
from landmarkflow.data.table import Table
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import TableSource
from tests.helpers import GRAPH, MORTAL_GRAPH, dataset, events, mortality, tables

FRAMES = tables(800)
ROWS = FRAMES["events.csv"]


def screened(formula, column=None, baselines=None, known=(), population="", impute=False):
    baseline = FRAMES["baseline.csv"].assign(c=lambda t: 0 if column is None else t["id"].map(column))
    data = dataset(FRAMES | {"baseline.csv": baseline})
    return screen(data, 1, select(data, 1, [formula], [population], impute), [formula], baselines or {}, known)


def entered(state):
    return ROWS[ROWS["state"] == state].groupby("id")["time"].min().reindex(range(1, 801))


def with_slips(column):
    return column ^ column.index.isin(column.index[column][:3])


@pytest.mark.parametrize(
    "column",
    [
        entered("Ill").notna() * 1,
        with_slips(entered("Dead").notna()) * 1,
        entered("Dead").isna().map({True: "alive", False: "cancer"}).mask(entered("Dead") > 6, "other"),
        (entered("Dead") < 3) * 1,
        entered("Ill"),
        (entered("Dead").notna() * 1).mask(lambda own: own.index % 10 == 0),
        entered("Dead").notna().map({True: "yes", False: "no"}).mask(lambda own: own.index % 10 == 0, "not sure"),
        entered("Ill")
        .map(lambda time: "none" if np.isnan(time) else ["sibling", "other"][int(time * 99) % 2])
        .mask(lambda own: own.index % 7 == 0, "none"),
        -365.25 * ROWS.groupby("id")["time"].max(),
        ROWS.query("state == 'Ill'").groupby("id").size().reindex(range(1, 801), fill_value=0),
    ],
    ids=[
        "ever ill",
        "with slips",
        "cause of death",
        "dead by 3",
        "time of onset",
        "with blanks",
        "with a doubtful level",
        "donor",
        "follow-up in days",
        "episodes",
    ],
)
def test_a_column_that_restates_a_later_transition_is_refused(column):
    with pytest.raises(UserError, match="'c' tells the future"):
        screened("x + c", column)
    screened("x + c", column, known=["C"])


def test_a_population_may_not_tell_the_future_either():
    with pytest.raises(UserError, match="'c' tells the future"):
        screened("x", entered("Dead").notna() * 1, population="c == 0")


def test_the_past_and_very_strong_predictors_are_not_refused():
    assert screened("x + c + sojourn + previous_state", (entered("Ill") <= 1) * 1) == []
    for seed in range(20):
        random = np.random.default_rng(seed)
        x, carrier = random.normal(size=300), random.random(300) < 0.1
        frames = mortality(random.exponential(np.exp(3 - 2.5 * x - 4 * carrier)), 5, x=x, carrier=carrier * 1)
        data = dataset(frames, MORTAL_GRAPH)
        assert screen(data, 0, select(data, 0, ["x + carrier"]), ["x + carrier"], {}, ()) == []


@pytest.mark.parametrize("wild", [[], [999], [-99], [999] * 30, [-99, 998, 999]])
def test_wild_values(wild):
    tame = np.random.default_rng(1).normal(60, 8, 300)
    assert wild_values(np.concatenate([tame, wild, [np.nan]])) == sorted(set(wild))


def test_a_code_among_flags_or_grades_is_wild():
    assert wild_values(np.append(np.arange(100) % 2, 999.0)) == [999]
    assert wild_values(np.append(np.arange(100) % 4 + 1, 9.0)) == [9]


def test_many_small_sites_do_not_tell_the_future():
    for seed in range(30):
        random = np.random.default_rng(seed)
        frames = mortality(random.exponential(60, 500), 5, site=[f"s{i}" for i in random.integers(100, size=500)])
        data = dataset(frames, MORTAL_GRAPH)
        assert screen(data, 0, select(data, 0, ["site"]), ["site"], {}, ()) == []


def test_skewed_and_rare_values_are_not_wild():
    random = np.random.default_rng(1)
    assert sum(bool(wild_values(random.lognormal(size=500))) for _ in range(200)) < 0.05 * 200
    assert wild_values(np.arange(500.0) // 499) == wild_values(random.poisson(0.1, 500) * 1.0) == []


def test_wild_values_and_heavy_imputation_are_cautions():
    x = FRAMES["baseline.csv"].set_index("id")["x"]
    assert "c has the value 999," in screened("c", x.mask(x.index == entered("Dead").idxmax(), 999))[0]
    assert "imputed: c for 2" in screened("c", x.mask(x.index % 4 == 0), impute=True)[0]
    assert screened("c", x.mask(x.index % 40 == 0), impute=True) == []


@pytest.mark.parametrize(
    ("baselines", "message"), [({"x": "1"}, r"not a factor.*factor\(x\)"), ({"z": "2"}, "has no level '2'")]
)
def test_mistakes_in_baselines(baselines, message):
    with pytest.raises(UserError, match=message):
        screened("x + factor(z)", baselines=baselines)


@pytest.mark.parametrize("ending", ["rds", "dta", "sav", "parquet", "csv"])
def test_a_factor_keeps_its_files_order_of_levels(tmp_path, ending):
    levels, codes, path = ["Obs", "Lev", "Lev+5FU"], [10, 1, 2, 10], tmp_path / f"arms.{ending}"
    labels = dict(zip([1, 2, 10], levels, strict=True))
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "rx": pd.Categorical([labels[code] for code in codes], levels)})
    if ending == "rds":
        rdata.write_rds(path, frame.astype({"rx": pd.CategoricalDtype(pd.Index(levels, dtype=object))}))
    elif ending in ("dta", "sav"):
        getattr(pyreadstat, f"write_{ending}")(frame.assign(rx=codes), str(path), variable_value_labels={"rx": labels})
    else:
        getattr(frame, f"to_{ending}")(path)
    column = read_column(Table.read(TableSource(path=str(path))), "rx")
    assert list(column.levels) == (sorted(levels) if ending == "csv" else levels)
    assert [column.label(value) for value in column.values] == frame["rx"].tolist()


ONWARD = StateGraph.declare({"Well": ["Ill"], "Ill": ["Dead"], "Dead": []})


@pytest.mark.parametrize(
    ("graph", "starts", "known"),
    [
        (ONWARD, ["Well", "Ill"], [True, False]),
        (ONWARD, ["Ill", "Ill"], [False, False]),
        (GRAPH, ["Well", "Well"], [True, True]),
        (GRAPH, ["Well", "Ill"], [False, False]),
    ],
)
def test_a_prevalent_cases_sojourn_is_unknown(graph, starts, known):
    data = dataset({"events.csv": events(**{f"p{i}": f"{s} 0, {s} 5" for i, s in enumerate(starts)})}, graph)
    assert np.isfinite(data.since).tolist() == known
    if not all(known):
        with pytest.raises(UserError, match="set `since:`"):
            select(data, 1, ["sojourn"])
