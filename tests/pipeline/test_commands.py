"""The real commands, through Snakemake and the worker processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import landmarkflow
from tests.helpers import ROOT, cli, command, computed, events, published, run_file, tables, write_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study file, and the tables that it gives."""
    folder = tmp_path_factory.mktemp("study")
    file = write_study(folder, tables(300), bootstrap={"replicates": 10})
    return file, published(run_file(file, folder / "expected"))


def test_init_check_run_and_clean_in_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "my study: {1} #é"
    cli("init", folder)
    assert "already holds" in cli("init", folder, status=2).stderr
    with (folder / "study.yaml").open("a") as file:
        file.write("bootstrap: {replicates: 0}\n")
    assert "No problems found" in cli("check", "study.yaml", cwd=folder).stdout
    assert "Would compute" in cli("run", "study.yaml", "--dry-run", cwd=folder).stdout
    assert len(list(folder.iterdir())) == 3
    done = cli("run", "study.yaml", cwd=folder)
    assert "landmark 2: fit direct" in done.stdout
    assert done.stdout.endswith(f"Report: {folder / 'results' / 'study' / 'report.html'}\n")
    assert not done.stderr
    assert len(list(folder.iterdir())) == 4
    assert "Removed 0" in cli("clean", "study.yaml", cwd=folder).stdout


@pytest.mark.slow
def test_plain_snakemake_in_a_fresh_checkout_notices_edited_code_and_nothing_else(study, tmp_path):
    for name in ("workflow", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    results = tmp_path / "results" / "study"

    def snakemake(file=study[0], status=0):
        done = subprocess.run(
            [sys.executable, "-m", "snakemake", "--cores", "all", "--config", f"study={file}"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    snakemake()
    assert published(results) == study[1]
    shutil.rmtree(tmp_path / ".snakemake")
    with (tmp_path / "workflow" / "landmarkflow" / "report" / "page.css").open("a") as file:
        file.write("/* edited */")
    snakemake()
    assert sorted(computed(results)) == ["chart scripts", "report"]
    source = tmp_path / "workflow" / "landmarkflow" / "models" / "censoring.py"
    source.write_text(source.read_text().replace('PENALTIES = ("auto"', "PENALTIES = (0.1"))
    snakemake()
    assert published(results) != study[1]

    bad = write_study(tmp_path / "bad", tables(20))
    refused = snakemake(bad, status=2).stderr
    assert "Traceback" not in refused
    assert "holds the results of another study" in refused


@pytest.mark.slow
def test_the_python_api_on_one_core_gives_the_same_tables(study, tmp_path):
    assert published(landmarkflow.run(study[0], tmp_path, cores=1)) == study[1]
    with pytest.raises(
        landmarkflow.UserError, match=r"no table has a column 'zz'(.|\n)*still holds the results of the run of"
    ):
        landmarkflow.run(write_study(tmp_path / "bad", tables(20), predictors="zz"), tmp_path)


def test_check_reports_all_problems_at_once(tmp_path):
    frames = tables(20)
    frames["events.csv"] = pd.concat([frames["events.csv"], events(p="Dead 0, Well 1, Well 2")])
    frames["baseline.csv"] = pd.concat([frames["baseline.csv"], pd.DataFrame([{"id": 1, "x": "<5", "z": 1}])])
    assert "3 problems" in cli("check", write_study(tmp_path, frames), status=2).stderr
    done = cli(
        "check",
        write_study(tmp_path, tables(20), profiles={"p": {"x": "high", "z": 1}}, updating={"subjects": 99}),
        status=2,
    )
    assert "2 problems" in done.stderr
    assert "in Well" in done.stdout


def test_a_terminal_without_a_states_letters_gets_escapes(tmp_path):
    frames = {"events.csv": events(p="Guéri 0, Guéri 2")}
    data = {"histories": {"path": "events.csv", "layout": "events"}}
    file = write_study(tmp_path, frames, states={"Guéri": ["Mort"], "Mort": []}, data=data, predictors="none")
    assert r"Gu\xe9ri" in cli("check", file, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.slow
def test_plain_snakemake_escapes_such_letters_too(tmp_path):
    file = write_study(tmp_path, tables(100), models={"modèle": {"method": "cox"}})
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "all", "--snakefile", ROOT / "Snakefile"]
    snakemake += ["--workflow-profile", ROOT / "profiles" / "default", "--config", f"study={file}"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(snakemake, cwd=tmp_path, env=ascii_only, capture_output=True, text=True, check=True)
    assert r"fit mod\xe8le" in done.stdout


def start(file, results, **options):
    return subprocess.Popen(
        command("run", file, "--results", results),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


@pytest.mark.parametrize(
    "how", ["kill", *(pytest.param(how, marks=pytest.mark.slow) for how in ("ctrl-c", "full disk"))]
)
def test_the_same_command_resumes(study, tmp_path, how):
    if how == "full disk":  # no file may grow past this, which the chart scripts do
        limit = (200_000, 200_000)
        done = cli(
            "run",
            study[0],
            "--results",
            tmp_path,
            status=2,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )
        assert "Make room" in done.stderr
    else:
        with start(study[0], tmp_path, start_new_session=True) as process:
            while not list(tmp_path.glob("cache/fit_*/*/job.json")):
                assert process.poll() is None
                time.sleep(0.01)
            if how == "kill":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGINT)
            assert "Traceback" not in process.communicate()[0]
        assert process.returncode == {"kill": -9, "ctrl-c": 130}[how]
    assert not (tmp_path / "report.html").exists()
    cli("run", study[0], "--results", tmp_path)
    assert published(tmp_path) == study[1]
    assert how == "full disk" or "study data" not in computed(tmp_path)


@pytest.mark.slow
def test_two_runs_into_one_folder_take_turns(study, tmp_path):
    with start(study[0], tmp_path) as one, start(study[0], tmp_path) as two:
        said = one.communicate()[0] + two.communicate()[0]
    assert (one.returncode, two.returncode) == (0, 0), said
    assert "Computed 0 steps" in said
    assert published(tmp_path) == study[1]
