"""The report's file, without a browser."""

import base64
import gzip
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import landmarkflow
from landmarkflow import UserError
from landmarkflow.report.diagram import layers
from landmarkflow.report.results import level_rank
from landmarkflow.study.graph import StateGraph
from tests.helpers import run, tables
from tests.report.awkward import ILL, LEVEL, MODEL, awkward_study


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    figures = {"formats": ["svg", "pdf"], "origins": "Well", "profiles": "high risk"}
    return awkward_study(tmp_path_factory.mktemp("page"), report={"figures": figures})


def unpacked(html):
    return "".join(
        gzip.decompress(base64.b64decode(text)).decode() for text in re.findall(r'data-exhibit="([^"]+)"', html)
    )


def test_the_page_leads_with_the_verdict_and_holds_only_the_chosen_subjects(results):
    html = (results.folder / "report.html").read_text()
    first_screen = html[html.index("<header>") : html.index("</header>")]
    row = results["verdicts"].query("family == 'primary'").iloc[0]
    assert f"{row['difference']:+.4f} ({row['lower']:+.4f} to {row['upper']:+.4f})" in first_screen
    assert all(words in first_screen for words in ("past follow-up", "400 people", "the AUC is 0.", "use this"))
    assert set(re.findall(r'href="[^"#]*#([^"]+)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
    assert not re.findall(r'href="(?![#?]|data:)', html[: html.index("<script")])
    data = unpacked(html)
    assert set(re.findall(r"patient\d+", html + data)) == {"patient2"}


def test_it_says_when_neither_route_beats_the_reference(tmp_path):
    frames = tables(300)
    frames["baseline.csv"]["noise"] = frames["baseline.csv"]["id"] % 7
    assert (
        "neither clearly beats it"
        in (run(tmp_path, frames, page=True, predictors="noise", landmarks=0).folder / "report.html").read_text()
    )


def test_it_says_when_the_external_cohort_is_predicted_worse_than_by_the_reference(tmp_path):
    other = {f"other_{name}": frame for name, frame in tables(400, seed=2).items()}
    other["other_baseline.csv"]["x"] *= -1
    other["other_baseline.csv"]["z"] = other["other_baseline.csv"]["z"].mask(np.arange(400) < 40)
    external = {
        "histories": {"path": "other_events.csv", "layout": "events"},
        "covariates": {"path": "other_baseline.csv"},
    }
    html = (
        run(tmp_path, tables(400) | other, page=True, validation={"external": external}, missing="impute").folder
        / "report.html"
    ).read_text()
    assert "direct and transition do clearly worse" in html
    assert "external people are not predicted" in html
    assert "For the external cohort, direct, transition, flexible and blend predicted occupation clearly worse" in html


def test_no_cell_can_become_a_formula_and_loading_undoes_the_guard(results):
    import csv

    for path in (results.folder / "tables").glob("*.csv"):
        for cell in (cell for row in csv.reader(path.read_text().splitlines()) for cell in row):
            if cell.startswith(("=", "@", "+", "-")):
                assert float(cell) <= 0
    assert {LEVEL, "-"} <= set(results["baseline"]["level"])
    assert MODEL in set(results["scores"]["model"])


def test_every_chart_is_also_a_file(results):
    drawings = sorted((results.folder / "figures").glob("*.svg"))
    assert {"states", "trajectories", "calibration", "updating", "differences"} <= {
        path.stem.split("-")[0] for path in drawings
    }
    assert {path.stem for path in drawings if path.stem.startswith("trajectories")} == {
        f"trajectories-occupation-{landmark}-well-high-risk" for landmark in (1, 6)
    }
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in drawings)
    assert ILL in ElementTree.parse(results.folder / "figures" / "states.svg").getroot().itertext()


def test_figures_for_an_unknown_profile_are_refused(tmp_path):
    with pytest.raises(UserError, match="'high' is not among the study's profiles"):
        run(tmp_path, tables(30), report={"figures": {"profiles": "high"}})


def test_without_a_bootstrap_no_risk_is_said_to_have_an_interval(tmp_path):
    html = (run(tmp_path, tables(150), page=True, models={"cox": {"method": "cox"}}).folder / "report.html").read_text()
    assert "bootstrap interval" not in unpacked(html)
    assert "Predicting {event}" in unpacked(html)


def test_one_person_is_followed_from_each_landmark(results):
    first = results["profiles"].query("profile == 'high risk' and landmark == 1 and origin == 'Well'")
    people = pd.DataFrame(
        {"id": "p", "state": "Well", "landmark": [1, 6]} | dict(first[["variable", "value"]].to_numpy())
    )
    predicted = landmarkflow.predict(results, people).query(
        "model == 'transition' and horizon == 1 and outcome == 'Dead'"
    )
    carried = (
        results["profile_updates"]
        .query("profile == 'high risk'")
        .merge(predicted[["model", "origin", "horizon", "outcome"]].head(1))
    )
    assert carried["probability"].tolist() == pytest.approx(predicted["probability"].tolist())


def test_ranges_are_in_order_of_their_numbers():
    assert sorted(["20-40", "missing", ">40", "<=20", "40"], key=level_rank) == [
        "<=20",
        "20-40",
        "40",
        ">40",
        "missing",
    ]


def test_states_stand_in_layers_whatever_leads_back():
    graph = StateGraph.declare({"A": ["B", "Gone", "C"], "B": ["A", "C"], "C": ["B", "Dead"], "Gone": [], "Dead": []})
    assert layers(graph) == [0, 1, 2, 3, 3]
