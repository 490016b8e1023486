"""Each change recomputes what it must and no more, and ends with the tables of a cold run."""

import json
import os
import shutil

import pytest

from landmarkflow import UserError
from landmarkflow.pipeline import fingerprint
from landmarkflow.pipeline.messages import explain
from landmarkflow.pipeline.session import Session, clean
from landmarkflow.simulation.cohorts import SIMULATED_DATA
from tests.helpers import computed, published, run, run_file, tables, write_study

FRAMES = tables(200)
FRAMES["baseline.csv"] = FRAMES["baseline.csv"].assign(
    full=lambda t: t["x"] ** 2, gappy=lambda t: t["x"].where(t["id"] > 20)
)
MODELS = {"direct": {"method": "multinomial"}, "transition": {"method": "cox"}}
BASE = {"models": MODELS, "validation": {"folds": 2}, "bootstrap": {"replicates": 2}, "window": 3}
FITS = ("weigh", "fit", "bootstrap")
GATHERING = {
    "profiles from each landmark",
    "fitted models",
    "the whole model as tables",
    "verdicts",
    "saved model",
    "result tables",
    "report",
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    run(folder, FRAMES, **BASE)
    return folder


@pytest.fixture
def folder(first, tmp_path):
    """A copy of a finished run, in another place and with its file times scrambled."""
    return shutil.copytree(first, tmp_path / "moved", copy_function=shutil.copy)


def rerun(folder, **changes):
    warm, cold = (run(folder, results=name, **BASE | changes) for name in ("results", "cold"))
    assert published(warm) == published(cold)
    assert (warm.folder / "report.html").read_bytes() == (cold.folder / "report.html").read_bytes()
    shutil.rmtree(cold.folder)
    return warm


def test_moving_the_results_or_touching_the_data_computes_nothing(folder):
    (folder / "events.csv").touch()
    assert computed(rerun(folder)) == []


def test_a_new_title_or_a_renamed_file_only_redraws_the_report(folder):
    assert computed(rerun(folder, title="Another", page=True)) == ["report"]
    (folder / "events.csv").rename(folder / "renamed.csv")
    assert computed(
        rerun(folder, data=SIMULATED_DATA | {"histories": {"path": "renamed.csv", "layout": "events"}})
    ) == ["report"]


def test_a_new_landmark_computes_only_itself_and_going_back_nothing(folder):
    labels = set(computed(rerun(folder, landmarks=[0.5, 1]))) - GATHERING
    assert {label.partition(":")[0] for label in labels} == {"landmark 0.5"}
    results = rerun(folder)
    assert computed(results) == []
    assert set(results["predictions"]["landmark"]) == {1}


def test_a_horizon_inside_the_window_refits_no_transition_model(folder):
    results = rerun(folder, horizons=[1, 2, 3])
    assert {label.split()[3].rstrip(",") for label in computed(results, *FITS)} == {"direct", "reference"}
    assert "landmark 1: predictions of transition" in computed(results)


def test_a_new_target_leaves_the_others_and_the_cox_fits_alone(folder):
    labels = computed(rerun(folder, targets=["occupation", "first_exit"]), *FITS, "predict", "score")
    assert labels
    assert all("first_exit" in label for label in labels)
    assert not any("fit transition" in label or "bootstrap transition" in label for label in labels)


def test_a_new_model_leaves_the_others_alone_unless_it_changes_who_is_complete(folder):
    def refitted(predictors):
        results = rerun(folder, models=MODELS | {"third": {"method": "cox", "predictors": predictors}})
        return computed(results, *FITS, "predict")

    assert {"third" in label for label in refitted("x + full")} == {True}
    assert "landmark 1: fit direct" in refitted("x + gappy")


def test_more_replicates_compute_only_the_new_ones(folder):
    run(
        folder,
        **BASE | {"models": {}} | {"models": {"transition": MODELS["transition"]}, "bootstrap": {"replicates": 100}},
    )
    results = rerun(folder, models={"transition": MODELS["transition"]}, bootstrap={"replicates": 103})
    assert {label.rpartition(" ")[2] for label in computed(results, *FITS)} == {"101-103"}


def test_other_data_of_the_same_size_and_time_are_noticed(folder):
    path, before = folder / "baseline.csv", published(folder / "results")
    status = path.stat()
    path.write_text(path.read_text().replace(",0,", ",2,"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert published(rerun(folder)) != before
    assert "study data" in computed(folder / "results")


def test_an_upgraded_library_recomputes_everything(folder, monkeypatch):
    upgraded = fingerprint.library_versions() | {"numpy": "99"}
    monkeypatch.setattr(fingerprint, "library_versions", lambda: upgraded)
    assert {"study data", "landmark 1: fit direct"} <= set(computed(rerun(folder)))
    assert json.loads((folder / "results" / "provenance.json").read_text())["versions"]["numpy"] == "99"


def test_data_that_change_during_a_run_are_never_cached_under_the_old_name(folder):
    path = folder / "baseline.csv"
    path.write_text(planned := path.read_text() + "\n")
    session = Session.open(folder / "study.yaml", folder / "results")
    path.write_text(planned.replace(",0,", ",2,"))
    with pytest.raises(UserError, match="changed during the run"):
        session.compute(session.needed()[0])
    path.write_text(planned)
    assert "study data" in computed(rerun(folder))


def test_a_damaged_or_deleted_cache_is_rebuilt(folder):
    for name in ("weigh/*/censoring.npz", "tabulate/*/files/scores.csv"):
        path = next(folder.glob(f"results/cache/{name}"))
        path.write_bytes(bytes(path.stat().st_size))
    steps = computed(rerun(folder, bootstrap={"replicates": 3}))
    assert "landmark 1: censoring model" in steps
    assert "landmark 1: fit direct" not in steps
    assert computed(rerun(folder)) == ["result tables"]
    shutil.rmtree(folder / "results" / "cache")
    assert "study data" in computed(rerun(folder))


def test_outputs_of_what_was_removed_disappear(folder):
    assert "assumptions" in rerun(folder)
    results = rerun(folder, models={"direct": MODELS["direct"]})
    assert not {"assumptions", "baseline_hazards"} & set(results)
    assert set(results["predictions"]["model"]) == {"direct", "reference"}


def test_files_that_it_did_not_write_survive(folder):
    results = folder / "results"
    mine = [results / "tables" / "notes.txt", results / "cache" / "notes.txt", results / "tables" / "scores.csv"]
    for path in mine:
        path.write_text("mine")
    run(folder, **BASE | {"seed": 2})
    clean(results)
    assert [path.read_text() for path in (*mine[:2], results / "tables" / "scores.kept-1.csv")] == ["mine"] * 3
    for name in ("report.html", "tables/scores.csv", "cache/plan.json"):
        (other := folder / name.replace("/", "_") / name).parent.mkdir(parents=True)
        other.write_text("mine")
        with pytest.raises(UserError, match="landmarkflow"):
            run_file(folder / "study.yaml", folder / name.replace("/", "_"))
        assert other.read_text() == "mine"


def test_clean_keeps_just_what_the_last_run_used(folder):
    run(folder, **BASE | {"seed": 2})
    assert not clean(folder / "results").startswith("Removed 0")
    assert computed(run(folder, **BASE | {"seed": 2})) == []
    assert "landmark 1: fit direct" in computed(run(folder, **BASE))


def test_a_dry_run_says_why_and_changes_nothing(folder):
    before = {path: path.stat().st_mtime_ns for path in (folder / "results").rglob("*")}
    changed = write_study(folder, **BASE | {"models": MODELS | {"direct": {"method": "multinomial", "penalty": 2}}})
    explanation = explain(Session.open(changed, folder / "results"))
    assert "landmark 1: fit direct: method changed" in explanation
    assert "landmark 1: predictions of direct: follows from landmark 1: fit direct" in explanation
    assert "fit transition" not in explanation
    assert {path: path.stat().st_mtime_ns for path in (folder / "results").rglob("*")} == before
