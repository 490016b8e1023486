import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import run, tables

TITLE = "</title><script>window.hacked = 1</script>"
ILL, LEVEL, MODEL = "<b>Ill</b> & 'co'", '=HYPERLINK("x")<img src=x onerror=window.hacked=1>', "@{origin}"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    frames = tables(400)
    frames = {name: frame.assign(id="patient" + frame["id"].astype(str)) for name, frame in frames.items()}
    frames["events.csv"]["state"] = frames["events.csv"]["state"].replace("Ill", ILL)
    frames["baseline.csv"]["z"] = frames["baseline.csv"]["z"].map({0: "-", 1: LEVEL})
    study = {
        "title": TITLE,
        "states": {"Well": [ILL, "Dead"], ILL: ["Well", "Dead"], "Dead": []},
        "landmarks": [1, 6],
        "models": {MODEL: {"method": "multinomial"}, "transition": {"method": "cox"}},
        "bootstrap": {"replicates": 5},
        "updating": {"subjects": ["patient2"]},
        "report": {"figures": ["svg", "pdf"]},
    }
    return run(tmp_path_factory.mktemp("page"), frames, **study)


@pytest.fixture(scope="module")
def browser():
    path = os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path and not os.getenv("REQUIRE_BROWSER"):
        pytest.skip("no browser: install chromium, or name one in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-component-update"]
        )


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_works_offline(browser, results, width):
    page, noise = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or noise.append(request.url))

    def choose(selector, value):
        page.select_option(selector, value)
        page.wait_for_selector("body[aria-busy=false]")
        return page.inner_text("#trajectories"), page.locator("#trajectories svg path").evaluate_all(
            "p => p.map(e => e.getAttribute('d'))"
        )

    page.goto((results.folder / "report.html").as_uri())
    page.wait_for_selector("body[aria-busy=false]")
    assert page.inner_text("h1") == page.title() == TITLE
    assert page.locator(".empty").count() == 0
    for figure in page.locator("figure").all():
        assert figure.locator("svg .role-mark > *, table td").count() > 1
        assert (results.folder / figure.locator("a.source").get_attribute("href")).is_file()
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    well, ill = (choose("#choices [name=origin]", origin) for origin in ("Well", ILL))
    assert well[1] != ill[1]
    assert f"given {ILL} at landmark 1" in ill[0]
    assert "Time after the landmark (years)" in ill[0]
    assert "Time (years)" in choose("#trajectories [name='time axis']", "absolute")[0]
    expected = results["trajectories"].query(
        "profile == 'low risk' and landmark == 1 and origin == @ILL and horizon == 3"
    )
    assert all(f"{value:.3f}" in page.inner_text("#trajectory_values") for value in expected["probability"])
    assert LEVEL in page.inner_text("#baseline")

    choose("#choices [name=landmark]", "6")
    choose("#choices [name=horizon]", "3")
    assert "past follow-up" in page.inner_text("#scores")
    assert page.evaluate("window.hacked") is None
    assert page.locator("main b, main img").count() == 0
    assert noise == []


def test_the_page_leads_with_the_verdict_and_holds_only_the_chosen_subjects(results):
    import base64
    import gzip
    import re

    html = (results.folder / "report.html").read_text()
    first_screen = html[html.index("<header>") : html.index("</header>")]
    row = results["verdicts"].query("family == 'primary'").iloc[0]
    assert f"{row['difference']:+.4f} ({row['lower']:+.4f} to {row['upper']:+.4f})" in first_screen
    assert "past follow-up" in first_screen
    data = "".join(
        gzip.decompress(base64.b64decode(packed)).decode() for packed in re.findall(r'data-exhibit="([^"]+)"', html)
    )
    assert set(re.findall(r"patient\d+", html + data)) == {"patient2"}


def test_it_says_when_neither_route_beats_the_reference(tmp_path):
    frames = tables(300)
    frames["baseline.csv"]["noise"] = frames["baseline.csv"]["id"] % 7
    assert (
        "neither clearly beats it"
        in (run(tmp_path, frames, predictors="noise", landmarks=0).folder / "report.html").read_text()
    )


def test_it_says_when_the_external_cohort_is_predicted_worse_than_by_the_reference(tmp_path):
    other = {f"other_{name}": frame for name, frame in tables(400, seed=2).items()}
    other["other_baseline.csv"]["x"] *= -1
    external = {
        "histories": {"path": "other_events.csv", "layout": "events"},
        "covariates": {"path": "other_baseline.csv"},
    }
    html = (run(tmp_path, tables(400) | other, validation={"external": external}).folder / "report.html").read_text()
    assert "direct and transition do clearly worse" in html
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
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in drawings)
    assert ILL in ElementTree.parse(results.folder / "figures" / "states.svg").getroot().itertext()
