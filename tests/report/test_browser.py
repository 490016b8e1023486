"""The report as a reader uses it: a lone file, offline, in real browsers."""

import io
import json
import os
import re
import shutil
import subprocess
import unicodedata
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from websockets.sync.client import connect

from tests.report.awkward import ILL, LEVEL, MODEL, TITLE, awkward_study

DRAWN = "body[aria-busy=false]"


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path and not os.getenv("REQUIRE_BROWSER"):
        pytest.skip(f"{names[0]} is not installed")
    return path


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return awkward_study(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def address(results, tmp_path_factory):
    return shutil.copy(results.folder / "report.html", tmp_path_factory.mktemp("mailed") / "alone.html").as_uri()


@pytest.fixture(scope="module")
def opened(address):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"), args=flags)
        page, noise = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}).new_page(), []
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or noise.append(sent.url))
        page.goto(address)
        yield page, noise


@pytest.fixture
def page(opened):
    """One page serves all, since drawing it takes seconds."""
    page, noise = opened
    page.evaluate("history.pushState(null, '', location.pathname); dispatchEvent(new Event('popstate'))")
    page.wait_for_selector(DRAWN)
    yield page
    assert noise == []


def choose(page, name, value, within="#choices"):
    page.select_option(f"{within} [name='{name}']", value)
    page.wait_for_selector(DRAWN)


def saved(page, figure, kind):
    with page.expect_download() as download:
        page.click(f"#{figure} button:text-is('{kind}')")
    return download.value.path().read_bytes()


def test_every_figure_is_drawn_and_text_stays_text(page, results):
    assert page.inner_text("h1") == page.title() == TITLE
    assert page.locator(".empty").count() == 0
    assert (
        min(page.locator("figure").evaluate_all("all => all.map(f => f.querySelectorAll('.role-mark > *, td').length)"))
        > 0
    )
    choose(page, "origin", ILL)
    assert f"from {ILL} at landmark 1" in page.inner_text("#trajectories")
    choose(page, "time axis", "absolute", "#trajectories")
    assert "Time (years)" in page.inner_text("#trajectories")
    expected = results["trajectories"].query(
        "profile == 'low risk' and landmark == 1 and origin == @ILL and horizon == 3"
    )
    assert all(f"{value:.3f}" in page.inner_text("#trajectory_values") for value in expected["probability"])
    assert LEVEL in page.inner_text("#baseline")
    assert page.evaluate("window.hacked") is None
    assert page.locator("main b, main img, header b").count() == 0


def test_ratios_are_numbers_and_a_bar_tells_its_estimate(page, results):
    row = results["effects"].query("model == 'transition' and landmark == 1 and term == 'x'").iloc[0]
    words = f"{row['ratio']:.2f} ({row['lower']:.2f} to {row['upper']:.2f})"
    assert words in page.inner_text("#hazard_ratio_table")
    bar = page.locator("#hazard_ratios .mark-rule.role-mark line").nth(1)
    bar.dispatch_event("pointermove")
    assert words in page.inner_text("#vg-tooltip-element")
    assert not re.search(r"[-\u2212]0\.0+\b", page.inner_text("main"))


def test_the_address_keeps_the_selection_through_reload_and_back(page):
    choose(page, "landmark", "6")
    choose(page, "horizon", "3")
    assert "past follow-up" in page.inner_text("#scores")
    page.reload()
    page.wait_for_selector(DRAWN)
    assert "past follow-up" in page.inner_text("#scores")
    page.go_back()
    page.wait_for_selector(DRAWN)
    assert "landmark 6, horizon 1" in page.inner_text("#scores")
    assert page.input_value("#choices [name=horizon]") == "1"
    assert "\u2020" in page.inner_text("#trajectory_values table")
    assert "weak" in page.inner_text("#weak_cells table")


def test_a_menu_keeps_the_focus_and_a_table_stays_open(page):
    page.click("#calibration summary")
    for menu in ("#choices [name=outcome]", "#scores [name=outcomes]"):
        page.focus(menu)
        for _ in range(2):
            page.keyboard.press("ArrowDown")
            page.wait_for_selector(DRAWN)
        assert page.locator(menu).evaluate("menu => [menu.selectedIndex, menu === document.activeElement]") == [2, True]
    assert page.is_visible("#calibration details table")
    assert all("outcome Well" in page.inner_text(f"#{name}") for name in ("calibration", "calibration_measures"))


def test_a_chart_and_a_table_are_saved_as_shown(page, results):
    choose(page, "origin", ILL)
    words = " ".join(ElementTree.fromstring(saved(page, "trajectories", "SVG")).itertext())
    assert all(text in words for text in ("All outcomes for one profile", f"from {ILL} at", MODEL, "Dead"))
    assert saved(page, "calibration", "PNG").startswith(b"\x89PNG")
    table = pd.read_csv(io.BytesIO(saved(page, "scores", "CSV")))
    expected = results["scores"].query("evaluation == 'held_out' and landmark == 1 and origin == @ILL and horizon == 1")
    assert sorted(table["estimate"]) == pytest.approx(sorted(expected.query("outcome == 'all'")["estimate"]), abs=1e-4)
    assert f"'{MODEL}" in set(table["Model"])


def test_a_landmarks_marker_is_its_own_forecast(page, results):
    choose(page, "model", "transition", "#updating")
    table = pd.read_csv(io.BytesIO(saved(page, "updating", "CSV")))
    for row in results["updating"].query("model == 'transition'").itertuples():
        shown = table[(table["Predicted"] == f"from {row.landmark}") & (table["Time"] == row.time)]
        assert shown.loc[shown["Outcome"] == row.outcome, "probability"].item() == pytest.approx(
            row.probability, abs=1e-4
        )


def test_paper_holds_every_column_and_no_stranded_heading(page):
    pages = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages]
    printed = re.sub(r"\s", "", unicodedata.normalize("NFKC", "".join(pages)))
    page.wait_for_selector(DRAWN)
    cells = page.locator(".content :is(th, td)").all_inner_texts()
    assert len(cells) > 500
    assert [cell for cell in cells if re.sub(r"\s", "", cell) not in printed] == []
    assert not {text.splitlines()[-1].strip() for text in pages} & set(page.locator("h2, h3").all_inner_texts())


def test_a_phone_needs_no_sideways_scrolling_and_keeps_row_labels(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.querySelector('#trajectories svg')?.getAttribute('width') < 390")
    page.wait_for_selector(DRAWN)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#trajectory_values .scroll").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
    assert page.locator("#trajectory_values tbody th").first.bounding_box()["x"] > 0
    page.set_viewport_size({"width": 1280, "height": 800})


def test_firefox_draws_it(address, tmp_path):
    """Playwright cannot drive a stock Firefox, so this speaks WebDriver BiDi."""
    command = [program("firefox-esr", "firefox"), "--headless", "--profile", tmp_path, "--remote-debugging-port=0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": str(tmp_path)}
    ) as firefox:
        try:
            endpoint = next(line.split()[-1] for line in firefox.stderr if "BiDi listening" in line)
            with connect(f"{endpoint}/session", proxy=None) as socket:

                def ask(method, **params):
                    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                    return json.loads(socket.recv(timeout=90))["result"]

                ask("session.new", capabilities={})
                tab = ask("browsingContext.create", type="tab")["context"]
                ask("browsingContext.navigate", context=tab, url=f"{address}?horizon=3", wait="complete")
                script = f"""(async () => {{
                    while (!document.querySelector("{DRAWN}")) await new Promise((resume) => setTimeout(resume, 100));
                    const blank = [...document.querySelectorAll("figure")].filter((f) => !f.querySelector("g, td"));
                    return blank.length + " " + document.querySelector("#scores figcaption").innerText;
                }})()"""
                found = ask("script.evaluate", expression=script, target={"context": tab}, awaitPromise=True)
        finally:
            firefox.terminate()
    assert re.match(r"0 Predicting .* horizon 3", found["result"]["value"])
