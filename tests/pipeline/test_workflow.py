"""The workflow as a Snakemake user meets it, and what becomes of earlier results. All through the real Snakemake."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from landmarkflow import UserError, load_results, predict
from landmarkflow.pipeline.jobs import outputs_in
from landmarkflow.pipeline.session import Session
from tests.helpers import ROOT, cli, computed, events, published, run_file, tables, write_study

SMALL = {"validation": {"folds": 2}, "horizons": [2]}
PROFILE = ["--workflow-profile", ROOT / "profiles" / "default"]


def snakemake(folder, *arguments, status=0, profile=PROFILE, snakefile=ROOT / "Snakefile", **options):
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "2", "--snakefile", snakefile, *profile]
    if snakefile == ROOT / "Snakefile":
        command += ["--config", "study=study.yaml", "results=out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def everything(results):
    files = [path for path in results.rglob("*") if path.is_file() and path.name[0] != "."]
    return {path: path.read_bytes() for path in files if not {"cache", ".snakemake"} & set(path.parts)}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_study(folder, tables(200), **SMALL)
    snakemake(folder)
    return folder


@pytest.fixture
def folder(first, tmp_path):
    """A copy of a finished run, with its file times in another order."""
    return shutil.copytree(first, tmp_path / "moved", copy_function=shutil.copy)


def test_every_rule_names_what_its_stage_reads_and_writes(tmp_path):
    frames = tables(50)
    theirs = {"method": "imported", "path": "events.csv", "estimand": {"target": "occupation", "predictors": "x"}}
    models = {"a": {"method": "multinomial"}, "b": {"method": "intervals", "step": 1}, "theirs": theirs}
    models["blend"] = {"method": "blend", "of": ["a", "b"]}
    validation = {"by": "z", "external": {"histories": {"path": "events.csv", "layout": "events"}}}
    extras = {"updating": {"subjects": [1]}, "report": {"figures": "svg"}, "bootstrap": {"replicates": 1}}
    extras |= {"contrasts": {"z": {"z": [0, 1]}}, "landmarks": [0, 1]}
    study = Session.open(write_study(tmp_path, frames, models=models, validation=validation, **extras), None)
    simulation = Session.open(ROOT / "config" / "simulations" / "coverage.yaml", tmp_path, simulation=True)
    at_visits = {"histories": {"path": "events.csv", "layout": "visits", "end": 8}}
    visits = Session.open(write_study(tmp_path / "visits", frames, data=at_visits), None)
    planned = {}
    for job in (job for session in (study, visits, simulation) for job in session.plan.jobs.values()):
        reads, writes = planned.setdefault(job.key.rule, (set(), set()))
        reads.update(name for name, value in job.arguments.items() if outputs_in(value))
        writes.update(
            job[name.partition(".")[0].rstrip("/")].name.partition(".")[0].rstrip("/") for name in job.stage.outputs
        )
    text = "".join(path.read_text() for path in (ROOT / "workflow" / "rules").glob("*.smk"))
    declared = {
        rule.partition(":")[0]: (
            set(re.findall(r'(\w+)=reads\("\1"\)', rule)),
            set(re.findall(r"(\w+)=\S*cached", rule)),
        )
        for rule in text.split("rule ")[1:]
    }
    assert declared == planned


@pytest.mark.slow
def test_looking_shows_the_whole_workflow_and_changes_nothing(folder):
    before = everything(folder / "out")
    assert "Nothing to be done" in snakemake(folder, "-n")
    graph = snakemake(folder, "--rulegraph")
    assert all(
        f'"{rule}"' in graph for rule in ("ingest", "fit_direct", "fit_transitions", "propagate", "align", "report")
    )
    assert re.search(r"out/tables/scores.csv\t.*\tresults\t.*\tno update", snakemake(folder, "--summary"))
    assert "Missing metadata" not in snakemake(folder, "--report", "theirs.html")
    assert "report.html" in (folder / "theirs.html").read_text()
    assert "fit_direct" in snakemake(folder, "-nF")
    write_study(folder, **SMALL | {"title": "Another"})
    os.utime(folder / "study.yaml", (1, 1))
    planned = snakemake(folder, "-n")
    assert "rule report:" in planned
    assert "fit_direct" not in planned
    for arguments in (["-S"], ["-l"], ["--help"]):
        cli("run", "study.yaml", "--results", "out", "--", *arguments, cwd=folder)
    cli("run", "study.yaml", "--results", "out", "--", "--executor", "absent", cwd=folder, status=1)
    assert "still holds" in cli("run", "studdy.yaml", "--results", "out", cwd=folder, status=2).stderr
    assert everything(folder / "out") == before


@pytest.mark.slow
def test_forcerun_recomputes_a_rule_and_what_follows(folder):
    before = published(folder / "out")
    for path in folder.glob("out/cache/fit_direct/*/*"):
        path.touch()  # newer than all that was made from it
    assert "rule results:" in snakemake(folder, "--forcerun", "fit_direct")
    steps = computed(folder / "out")
    assert {"landmark 1: fit direct", "landmark 1: scores", "report"} <= set(steps)
    assert "landmark 1: fit transition" not in steps
    assert published(folder / "out") == before


@pytest.mark.slow
def test_until_stops_short_and_a_published_file_as_the_target_brings_all_up_to_date(folder):
    before = everything(folder / "out")
    write_study(folder, **SMALL | {"seed": 2})
    assert "published nothing" in snakemake(folder, "--until", "fit_direct")
    assert computed(folder / "out", "fit") == ["landmark 1: fit direct"]
    assert everything(folder / "out") == before
    snakemake(folder, "out/tables/scores.csv")
    assert published(folder / "out") == published(run_file(folder / "study.yaml", folder / "cold").folder)
    write_study(folder, **SMALL)  # going back, to files older than those published
    snakemake(folder, "out/tables/scores.csv")
    assert computed(folder / "out") == []
    assert everything(folder / "out") == before


def test_it_works_as_a_module_with_no_profile(first):
    folder = first.with_name("copied")  # Snakemake's own triggers would take a moved study for a changed one
    shutil.copytree(first, folder, ignore=shutil.ignore_patterns(".snakemake"))
    (folder / "clone").symlink_to(ROOT)
    (example,) = re.findall(r"```snakemake\n(.*?)```", (ROOT / "docs" / "snakemake.md").read_text(), re.S)
    (folder / "Snakefile").write_text(example)
    write_study(folder, **SMALL | {"title": "Another"})
    snakemake(folder, "mine.txt", profile=[], snakefile="Snakefile")
    assert (folder / "mine.txt").read_text().split() == [
        str(len(load_results(folder / "out")["scores"]) + 1),
        "out/tables/scores.csv",
    ]
    assert "<h1>Another" in (folder / "out" / "report.html").read_text()
    assert "Nothing to be done" in snakemake(folder, "mine.txt", profile=[], snakefile="Snakefile")


@pytest.mark.slow
def test_without_the_profile_a_failure_keeps_the_results(folder):
    before = everything(folder / "out")
    write_study(folder, {"events.csv": events(p="Dead 0, Well 1, Well 2")}, **SMALL)
    said = snakemake(folder, status=2, profile=["--workflow-profile", "none"])
    assert re.search(r"for subject p.*\n.*still holds the results of the run of .*study.yaml at 20", said)
    assert everything(folder / "out") == before


@pytest.mark.slow
def test_a_full_disk_while_publishing_keeps_the_results_whole_however_often(folder):
    before = everything(folder / "out")
    for title in ("Second", "Third"):
        write_study(folder, **SMALL | {"title": title})
        snakemake(folder, "--until", "report")
        limit = (300_000, 300_000)  # no file may grow past this, as a copy of the report does
        said = snakemake(
            folder, status=2, preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        )
        assert "Make room" in said
        assert everything(folder / "out") == before


@pytest.mark.slow
def test_a_zero_filled_file_in_the_cache_is_computed_again_and_not_published(folder):
    before = everything(folder / "out")
    for path in (
        next(folder.glob("out/cache/tabulate/*/files/scores.csv")),
        next(folder.glob("out/cache/score/*/tables.npz")),
    ):
        path.write_bytes(bytes(path.stat().st_size))
    (folder / "out" / "tables" / "scores.csv").unlink()
    snakemake(folder)
    assert "landmark 1: scores" in computed(folder / "out")
    assert everything(folder / "out") == before


def test_nobody_reads_half_a_set(folder, monkeypatch):
    earlier, moves, replace = load_results(folder / "out"), [], Path.replace
    file = write_study(folder, **SMALL | {"seed": 2})

    def crash_midway(path, target):
        moves.append(".publishing" in path.parts)
        if sum(moves) > 5:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash_midway)
        run_file(file, folder / "out")
    monkeypatch.setattr("landmarkflow.pipeline.publication._SECONDS_TO_SWITCH", 0)
    for read in (
        lambda: load_results(folder / "out"),
        lambda: earlier["scores"],
        lambda: predict(folder / "out", file),
    ):
        with pytest.raises(UserError, match="stopped while replacing"):
            read()
    assert published(run_file(file, folder / "out").folder) == published(run_file(file, folder / "cold").folder)
    assert not list(folder.rglob("*.kept-*"))
    with pytest.raises(UserError, match="A later run has replaced"):
        earlier["scores"]


@pytest.mark.slow
def test_one_study_does_not_silently_replace_anothers_results(first, tmp_path):
    for name in "ab":
        shutil.copytree(first, tmp_path / name, ignore=shutil.ignore_patterns("out", ".snakemake"))
    run_file(tmp_path / "a" / "study.yaml", tmp_path / "results" / "study")
    write_study(tmp_path / "b", **SMALL | {"title": "B"})
    assert "results of another study" in cli("run", "b/study.yaml", cwd=tmp_path, status=2).stderr
    assert (
        "will replace the results of" in cli("run", "b/study.yaml", "--results", "results/study", cwd=tmp_path).stdout
    )


def test_results_that_the_first_release_published_are_replaced_as_its_own(folder):
    record = folder / "out" / ".published.json"
    record.write_text(json.dumps(json.loads(record.read_text())["files"]))
    assert len(load_results(folder / "out")["scores"])
    run_file(write_study(folder, **SMALL | {"seed": 2}), folder / "out")
    assert not list(folder.rglob("*.kept-*"))


def test_predict_never_writes_over_a_studys_data_or_tables(folder):
    (folder / "new.csv").write_text("id,landmark,state,x,z\np,1,Well,0,1\n")
    for output in ("baseline.csv", "out/tables/scores.csv", "out/tables/predictions.parquet/more.parquet"):
        assert "Choose another" in cli("predict", "out", "new.csv", "--output", output, cwd=folder, status=2).stderr
    (folder / "mine.csv").write_text("an earlier output")
    cli("predict", "out", "new.csv", "--output", "mine.csv", cwd=folder)
