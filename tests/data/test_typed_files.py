"""Typed files are read by their types."""

from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings

from landmarkflow import UserError
from landmarkflow.data.codes import read_status
from landmarkflow.data.covariates import read_column
from landmarkflow.data.dataset import ingest
from landmarkflow.data.dates import read_dates
from landmarkflow.data.readers.statistical import _from_catalog
from landmarkflow.data.table import Table
from landmarkflow.pipeline.fingerprint import data_digest
from landmarkflow.study.sources import Data, TableSource
from tests.data.test_files import CLEAN, EXPECTED, read
from tests.data.test_layouts import CHAIN, histories, stays
from tests.helpers import ROOT


def opened(path, **options):
    return Table.read(TableSource(path=str(path), **options))


def test_parquet_decimals_long_ids_and_unreadable_columns(tmp_path):
    columns = {
        "id": pa.array([Decimal(2**60 + 1), Decimal(7)], pa.decimal128(30, 2)),
        "other": pa.array([2**60 + 1, None]),
        "age": pa.array([Decimal("67.900"), None]),
        "huge": pa.array([Decimal(10**30), None], pa.decimal128(38, 0)),
        "nested": pa.array([[1], [2, 3]]),
        "blob": pa.array([b"\xff", b""]),
        "spell": pa.array([36 * 3600, 0], pa.duration("s")),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    table = opened(path, decimal=",")
    assert table.ids.tolist() == [str(2**60 + 1), "7"]
    assert table.text("other")[0] == str(2**60 + 1)
    np.testing.assert_equal([table.numbers("age"), table.numbers("spell")], [[67.9, np.nan], [1.5, 0]])
    for name in ("nested", "blob"):
        with pytest.raises(UserError, match=f"column '{name}'"):
            table.column(name)


def test_a_partitioned_folder_keeps_its_keys_as_text_and_is_digested_whole(tmp_path):
    folder = tmp_path / "parts"
    pd.DataFrame({"id": ["007", "7"], "x": [1.5, 2], "odd": 1}).to_parquet(folder, partition_cols=["id"])
    before = data_digest(str(folder))
    (folder / "_SUCCESS").touch()
    assert data_digest(str(folder)) == before
    pd.DataFrame({"x": [3], "late": [1], "odd": "text"}).to_parquet(folder / "id=7" / "zz.parquet")
    table = opened(folder)
    assert list(zip(table.ids, table.numbers("x"), strict=True)) == [("007", 1.5), ("7", 2), ("7", 3)]
    assert table.numbers("late")[2] == 1
    assert data_digest(str(folder)) != before


def test_ids_that_pandas_stores_as_a_range(tmp_path):
    pd.DataFrame({"x": [1, 2]}, pd.RangeIndex(5, 7, name="id")).to_parquet(path := tmp_path / "t.parquet")
    assert opened(path).ids.tolist() == ["5", "6"]


@pytest.mark.parametrize(
    ("labels", "event", "censored", "meaning"),
    [
        ({1: "No", 2: "Yes"}, [], None, [0, 1]),
        ({1: "No", 2: "Yes"}, ["Yes"], None, [0, 1]),
        ({1: "No", 2: "Yes"}, ["2"], ["1"], [0, 1]),
        ({0: "Dead", 1: "Alive"}, ["dead"], None, [1, 0]),
        ({0: "Dead", 1: "Alive"}, [], None, None),
    ],
)
def test_a_status_is_read_by_its_labels(tmp_path, labels, event, censored, meaning):
    frame = pd.DataFrame({"id": [1, 2], "status": list(labels)})
    pyreadstat.write_sav(frame, str(path := tmp_path / "t.sav"), variable_value_labels={"status": labels})
    with nullcontext() if meaning else pytest.raises(UserError, match="1 may mean that nothing happened"):
        assert read_status(opened(path), "status", event, censored).tolist() == meaning


def test_r_classes_are_decoded_or_refused_by_name():
    table = opened(ROOT / "tests" / "frozen" / "classes.rds")
    np.testing.assert_equal(table.numbers("spss"), [50, np.nan, 60, np.nan])
    assert table.text("big").fillna("").tolist() == ["9007199254740993", "5", "", "-3"]
    assert read_column(table, "text").levels == ("Beta", "Alpha")
    assert table.cells("weeks").days_per_unit == 7
    day, moment = read_dates(table, ["day", "moment"])
    assert (day.clock[0], moment.clock[0], moment.offset[0]) == pytest.approx((18262, 18262.5, -5 / 24))
    for name, cause in (("month", "class yearmon"), ("surv", "class Surv"), ("list", "R list"), ("twice", "2 columns")):
        with pytest.raises(UserError, match=cause):
            table.column(name)


@pytest.mark.parametrize(
    ("ending", "display", "stored"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915),
        ("dta", "%-dD_m_Y", 21915),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 21915 * 86400e3),
        ("dta", "%tm", 720),
        ("dta", "%tq", 240),
        ("xpt", "DDMMYYP10.", 21915),
        ("xpt", "E8601DT19.", 21915 * 86400),
        ("sav", "EDATE10", 159_690 * 86400),
    ],
)
def test_dates_in_any_display_format(tmp_path, ending, display, stored):
    write = {"dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav}[ending]
    frame = pd.DataFrame({"id": [1, 2], "day": [stored, np.nan], "unused": [1e18, 0]})
    write(frame, str(path := tmp_path / f"t.{ending}"), variable_format={"day": display, "unused": display})
    np.testing.assert_equal(read_dates(opened(path), ["day"])[0].clock, [18262, np.nan])


def test_a_catalog_matches_formats_with_a_width_or_is_refused():
    catalog = {"$A.": {"1": "Male"}, "STAGE": {1.0: "early"}}
    assert _from_catalog(catalog, {"sex": "$A6.", "stage": "stage8.2", "id": "6."}) == {
        "sex": catalog["$A."],
        "stage": catalog["STAGE"],
    }
    with pytest.raises(UserError, match="no column uses any format"):
        _from_catalog(catalog, {"id": "6."})


def test_encoding_reaches_the_statistical_readers(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"id": [1], "site": ["Koxln"]}), str(path := tmp_path / "t.xpt"))
    path.write_bytes(path.read_bytes().replace(b"Koxln", "Köln ".encode("cp1252")))
    with pytest.raises(UserError, match="`encoding: windows-1252`"):
        opened(path)
    for encoding in ("windows-1252", "latin1", "latin-1"):
        assert opened(path, encoding=encoding).text("site")[0] == "Köln"


def test_excel_errors_uncomputed_formulas_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        [],
        [None, "id", "site", "broken", "sum", "fine"],
        [None, 1, "A", "#DIV/0!", 1, 1],
        [None, 2, None, 2, "=1+1", 2],
    ):
        book.active.append(row)
    book.active.append([None, None, None, "#DIV/0!"])
    book.active.merge_cells("C3:C4")
    book.save(path := tmp_path / "t.xlsx")
    table = opened(path)
    assert (table.text("site").tolist(), table.numbers("fine").tolist()) == (["A", "A"], [1, 2])
    for name, cause in (("broken", "'#DIV/0!' in data row 1"), ("sum", "formula without a value' in data row 2")):
        with pytest.raises(UserError, match=cause):
            table.numbers(name)
    np.testing.assert_equal(opened(path, na="#DIV/0!").numbers("broken"), [np.nan, 2])


@pytest.mark.parametrize(
    ("mark", "name", "separator"), [("\t", "t.tsv", None), ("\t", "t.txt", "tab"), ("^", "t.csv", "^")]
)
def test_a_separator_that_the_header_does_not_show(tmp_path, mark, name, separator):
    text = CLEAN.replace(",", mark).replace("\n", f"{mark}x\n").replace("x\n", "a,b,c,d,e,f,g,h\n", 1)
    (tmp_path / name).write_text(text, "utf-8")
    assert read(tmp_path / name, separator=separator) == EXPECTED


@pytest.mark.parametrize(
    ("began", "days"),
    [
        (pd.Timestamp("2020-01-01"), 30.5),  # on the same clock as the end
        (pd.Timestamp("2020-01-01", tz="UTC"), 30.5 + 5 / 24),
        (pd.Timestamp("2019-11-01 12:00", tz="America/New_York"), 91 + 1 / 24),
    ],
)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_time_zones_give_the_same_times_from_text_and_types(tmp_path, ending, began, days):
    row = {"id": "a", "began": began, "end": pd.Timestamp("2020-01-31 12:00", tz="America/New_York"), "died": 1, "x": 1}
    getattr(pd.DataFrame([row]), f"to_{ending}")(path := tmp_path / f"t.{ending}")
    assert read(path, "x", origin="began")["a"][0] == pytest.approx(days)


def test_midnights_are_whole_days_apart_across_summer_time(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,began,end,died,x\na,2020-03-01T00:00-05:00,2020-03-31T00:00-04:00,1,1")
    assert read(path, "x", origin="began")["a"][0] == 30


@pytest.mark.parametrize("placeholder", ["9999-12-31", "ongoing", "00/00/0000"])
def test_a_placeholder_among_dates(tmp_path, placeholder):
    (path := tmp_path / "t.csv").write_text(f"id,began,end,died,x\na,2020-03-01,{placeholder},0,1")
    with pytest.raises(UserError, match=f"'{placeholder}'.*`na:`"):
        read(path, "x", origin="began")


FORMATS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", decimal=",", index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "folder": lambda frame, path: frame.to_parquet(path, partition_cols=["id"]),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: pyreadstat.write_dta(frame, str(path)),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
    "rds": lambda frame, path: rdata.write_rds(path, frame.astype(dict.fromkeys(frame.select_dtypes("str"), object))),
}


def layouts(frame):
    """A cohort's stays in every layout, each with its keys."""
    first, end = frame.drop_duplicates("id"), frame.groupby("id")["stop"].max()
    seen = pd.concat(
        [first.assign(time=first["start"], state=first["from"]), frame.assign(time=frame["stop"], state=frame["to"])]
    )
    yield seen[["id", "time", "state"]], {"layout": "events"}
    yield frame.rename(columns={"to": "dest"}), {"layout": "intervals", "to": "dest"}
    counting = frame.assign(event=frame["to"].where(frame["to"] != frame["from"], "censor")).drop(
        columns=["from", "to"]
    )
    yield counting, {"layout": "intervals", "to": "event", "initial": "A", "censored": "censor"}
    exits = [
        (who, start, stop, a, CHAIN.states[b], float(CHAIN.states[b] == to))
        for who, start, stop, a, to in frame.itertuples(index=False)
        for b in CHAIN.destinations(CHAIN.states.index(a))
    ]
    yield (
        pd.DataFrame(exits, columns=["id", "Tstart", "Tstop", "from", "dest", "status"]),
        {"layout": "msdata", "to": "dest"},
    )
    entered = frame[frame["from"] != frame["to"]].pivot(index="id", columns="to", values="stop")
    wide = entered.reindex(index=end.index, columns=list("BCD")).assign(last=end).reset_index()
    yield (
        wide,
        {"layout": "wide", "initial": "A", "end": "last", "entered": {state: {"time": state} for state in "BCD"}},
    )
    long = wide.melt(["id", "last"], var_name="endpoint", value_name="time")
    long = long.assign(cnsr=long["time"].isna().astype(float), time=long["time"].fillna(long["last"]))
    yield long, {"layout": "endpoints", "initial": "A", "status": "cnsr", "event": 0}
    if ((frame["start"] < frame["stop"]) | (frame["from"] == frame["to"])).all():
        visits = seen[["id", "time", "state"]].assign(last=seen["id"].map(end))
        yield visits, {"layout": "visits", "end": "last", "between_visits": "one_transition"}


@settings(max_examples=8)
@given(histories(CHAIN))
@pytest.mark.slow
def test_one_cohort_in_every_layout_and_format(tmp_path_factory, frame):
    frame = frame.assign(start=frame["start"] * 1.25, stop=frame["stop"] * 1.25)
    folder, expected = tmp_path_factory.mktemp("formats"), list(frame.itertuples(index=False, name=None))
    for number, (table, keys) in enumerate(layouts(frame)):
        for ending, write in FORMATS.items():
            write(table.reset_index(drop=True).rename_axis(columns=None), path := folder / f"{number}.{ending}")
            data = ingest(Data.model_validate({"histories": {"path": str(path), **keys}}), CHAIN, "days")
            assert [(who, start, stop, a, b or a) for who, start, stop, _, a, b in stays(data)] == expected, path.name
