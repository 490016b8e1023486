"""Files as people really save them give the clean result, or a message that names the cause."""

import gzip
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st

from landmarkflow import UserError
from landmarkflow.data.dataset import ingest
from landmarkflow.data.selection import people_at, select
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Data

GRAPH = StateGraph.declare({"Well": ["Dead"], "Dead": []})
CLEAN = "id,end,died,bili,site\n007,1.5,1,0.25,Köln\n7,2,0,1.125,Bonn\n8,1250,1,,Köln\n9,4.25,0,12,Köln\n"
EXPECTED = {
    "007": (1.5, True, "0.25", "köln"),
    "7": (2, False, "1.125", "bonn"),
    "8": (1250, True, "", "köln"),
    "9": (4.25, False, "12", "köln"),
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def frame():
    rows = [line.split(",") for line in CLEAN.splitlines()]
    table = pd.DataFrame(rows[1:], columns=rows[0]).replace("", None)
    return table.astype({"end": float, "died": int, "bili": float})


def read(path, formula="bili + site", event=None, extra=(), origin=None, last="end", **options):
    entered = {"Dead": {"time": last, "status": "died", "event": event}}
    histories = {"path": str(path), "layout": "wide", "initial": "Well", "end": last, "entered": entered, **options}
    data = ingest(
        Data.model_validate({"histories": histories, "covariates": list(extra), "time_origin": origin}), GRAPH, "days"
    )
    people = people_at(data, 0, select(data, 0, [formula], impute=True).stays)
    labels = [[people[name].label(value).lower() for value in people[name].values] for name in formula.split(" + ")]
    return dict(zip(people.ids, zip(data.histories.end, data.histories.absorbed, *labels, strict=True), strict=True))


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return tmp_path / name

    return saved


RESAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in SEMICOLONS.splitlines()),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title rows": "Trial export, by id\n\n" + CLEAN,
    "a title that names the columns": "id,end,died\n" + CLEAN,
    "padded title rows": "Trial export,,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n8", "\n\n,,,,\n  \n8") + ",,,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,end", "ID,End").replace("bili", "BILI").replace("12,Köln", "12,KÖLN"),
    "a full stop after a level": CLEAN.replace("12,Köln", "12,Köln."),
    "a padded level": CLEAN.replace("12,Köln", "12,Köln\0"),
    "full-width letters": CLEAN.replace("12,Köln", "12,\uff2böln"),
    "missing as NA": CLEAN.replace(",,", ",NA,"),
    "missing as a dot": CLEAN.replace(",,", ",.,"),
    "missing as a dash": CLEAN.replace(",,", ",-,"),
    "missing as #N/A": CLEAN.replace(",,", ",#N/A,"),
    "word flags": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",no,"),
    "spaced thousands": CLEAN.replace("1250", "1 250"),
    "exponents": CLEAN.replace("1250", "1.25E+03"),
}


@pytest.mark.parametrize("kind", RESAVED)
def test_resaved_text(saved, kind):
    assert read(saved(RESAVED[kind])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message", "fix"),
    [
        (CLEAN.encode("cp1252"), "encoding: windows-1252", {"encoding": "windows-1252"}),
        (CLEAN.encode("utf-16"), "encoding: utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace("1250", '"1,250"'), "'1,250' could hold a decimal mark or a thousands", {"decimal": "."}),
        (SEMICOLONS.replace("1250", "1.250"), "'1.250' could hold", {"decimal": ","}),
        (CLEAN.replace(",1,", ",2,").replace(",0,", ",1,"), "unclear which value is the event", {"event": "2"}),
        (CLEAN.replace(",1,", ",dead,").replace(",0,", ",alive,"), "unclear which value", {"event": "Dead"}),
        (CLEAN.replace(",,", ",<5,"), r"'bili' has '<5' in data row 3 \(subject 8\)", {"na": ["<5"]}),
        (CLEAN.replace(",,", ",<5 µg/m²,"), "'bili' has '<5 µg/m²'", {"na": ["<5 µg/m²"]}),
        (
            SEMICOLONS.replace(";", "\t")
            .replace("1250", "1.250")
            .replace("1,5\t", "15E-1\t")
            .replace("4,25", "425E-2"),
            "'1.250' could",
            {"decimal": ","},
        ),
        (CLEAN.replace("id,", "patient,"), "there is no column 'id'", {"id": "patient"}),
    ],
)
def test_an_ambiguity_is_named_and_its_fix_works(saved, text, message, fix):
    with pytest.raises(UserError, match=message):
        read(saved(text))
    assert read(saved(text), **fix) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN.splitlines()[0], "no rows"),
        ("Title\n" + CLEAN.replace("1.125", "1,125"), "line 4 cannot be split"),
        (CLEAN.replace("Bonn", '"Bonn'), "line 3 cannot be split"),
        (CLEAN.replace("\n8,", "\nNaN,"), "Every row needs a subject id"),
        (CLEAN.replace("Köln", "AA", 1).replace("Köln", "Aa", 1).replace("Köln", "aa"), "differ only by letter case"),
        (CLEAN + "Total,9,1,3,\n", "is a summary and not a subject"),
        (CLEAN + "Total\n", "line 6 cannot be split"),
        (CLEAN.replace("site", "Bili"), "2 columns are called 'bili'"),
        (CLEAN.replace("\n8,", "\n,"), "Every row needs a subject id"),
        (CLEAN.replace("\n8,", "\n1.23457E+15,"), "rounded"),
        (CLEAN.replace("1250", "2020-01-01"), "time_origin"),
        (CLEAN.replace("0.25", "inf"), "'inf'"),
        (CLEAN.replace("Bonn", "KÖLN"), "differ only by letter case"),
    ],
)
def test_damage_is_named(saved, text, message):
    with pytest.raises(UserError, match=message):
        read(saved(text))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "2"}, "never holds '2'"),
        ({"factors": ["sit"]}, "Did you mean 'site'"),
        ({"date_format": "%d/%M/%Y"}, "minutes"),
    ],
)
def test_an_option_that_cannot_be_meant_is_refused(saved, options, message):
    with pytest.raises((UserError, ValueError), match=message):
        read(saved(CLEAN), **options)


def test_a_decimal_comma_leaves_a_workbooks_real_numbers_alone(tmp_path):
    write_excel(frame().assign(bili=["0,25", 1.125, None, 12]), tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", decimal=",") == EXPECTED


def test_a_fault_in_an_unused_column_does_not_matter(saved):
    assert read(saved(CLEAN.replace(",,", ",<5,")), "site")["8"] == (1250, True, "köln")


def test_a_column_that_defines_the_history_is_no_predictor(saved):
    with pytest.raises(UserError, match="cannot be a predictor"):
        read(saved(CLEAN), "died")


def test_an_id_like_predictor_is_refused(saved):
    with pytest.raises(UserError, match="looks like an id"):
        read(saved("id,end,died,name\n" + "".join(f"{i},1,1,p{i}x\n" for i in range(3000))), "name")


def write_excel(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=2)
        book.sheets["Data"]["A1"] = "Trial export"


def labelled(writer):
    labels = {"site": {1: "Bonn", 2: "Köln"}, "died": {0: "censored", 1: "dead"}}
    return lambda table, path: writer(table.assign(site=[2, 1, 2, 2]), str(path), variable_value_labels=labels)


WRITERS = {
    "t.csv.gz": lambda table, path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "t.parquet": lambda table, path: table.astype({"site": "category", "died": bool}).set_index("id").to_parquet(path),
    "t.xlsx": write_excel,
    "t.dta": labelled(pyreadstat.write_dta),
    "t.sav": labelled(pyreadstat.write_sav),
    "t.xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
    "t.rds": lambda table, path: rdata.write_rds(
        path, table.astype({"id": object, "site": object}).astype({"site": "category"})
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_its_damaged_copy(tmp_path, name):
    WRITERS[name](frame(), path := tmp_path / name)
    assert read(path) == EXPECTED
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(UserError, match=name):
        read(path)


def test_single_precision_is_read_as_written(tmp_path):
    table = frame().rename(columns={"end": "last"}).assign(bili=np.float32([0.1, 2, 3, 4]))
    table.to_stata(tmp_path / "t.dta", write_index=False, version=118)
    assert read(tmp_path / "t.dta", last="last")["007"][2] == "0.1"


def test_a_missing_extra_gives_the_install_command(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(UserError, match="pip install pyreadstat"):
        read(saved("", "t.sav"))


def test_ids_join_across_formats_but_never_by_guessing(saved, tmp_path):
    pd.DataFrame({"id": [7.0, 8.0], "age": [50, 60]}).to_parquet(path := tmp_path / "b.parquet")
    found = read(saved(CLEAN.replace("007", "6")), "age", extra=[{"path": str(path)}])
    assert {who: row[2] for who, row in found.items()} == {"6": "", "7": "50", "8": "60", "9": ""}
    with pytest.raises(UserError, match=r"written differently in the histories \('007'\)"):
        read(saved(CLEAN.replace("\n7,", "\n6,")), "age", extra=[{"path": str(path)}])


@pytest.mark.parametrize(
    ("start", "end", "options"),
    [
        ("2020-02-01", "2020-03-02", {}),
        ("01/02/2020", "02/03/2020", {"date_format": "%d/%m/%Y"}),
        ("14.02.2020", "15.03.2020", {}),
        ("2/14/2020", "3/15/2020", {}),
        ("01/04/2020", "01/05/2020", {"date_format": "%d/%m/%Y"}),
        ("01feb2020", "02mar2020", {}),
        ("2020-02-01 12:00", "2020-03-02 12:00:00", {}),
    ],
)
def test_dates_become_time_since_each_subjects_origin(saved, start, end, options):
    assert read(saved(f"id,start,end,died,x\na,{start},{end},1,1\n"), "x", origin="start", **options)["a"][0] == 30


def test_day_and_month_are_never_guessed(saved):
    with pytest.raises(UserError, match="day-month or month-day"):
        read(saved("id,start,end,died,x\na,01/02/2020,02/03/2020,1,1\n"), "x", origin="start")


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(CLEAN)),
            st.integers(0, 4),
            st.binary(max_size=2) | st.sampled_from([b'"', b",", b"\n", b";", b"-", b"e999", b"\r"]),
        ),
        min_size=1,
        max_size=4,
    )
)
@pytest.mark.slow
def test_arbitrary_damage_is_read_or_refused_but_never_a_crash(tmp_path, edits):
    content = CLEAN.encode()
    for at, length, new in edits:
        content = content[:at] + new + content[at + length :]
    (path := tmp_path / "t.csv").write_bytes(content)
    try:
        found = ingest(
            Data.model_validate(
                {
                    "histories": {
                        "path": str(path),
                        "layout": "wide",
                        "initial": "Well",
                        "entered": {"Dead": {"time": "end", "status": "died"}},
                    }
                }
            ),
            GRAPH,
            "days",
        )
    except UserError as error:
        assert "t.csv" in str(error)
    else:
        assert np.isfinite(found.histories.end).all()
