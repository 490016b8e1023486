"""The package as users install it. Opt in with `pytest -m install` or `pytest -m slurm`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import CLASSIC, ROOT, published, tables, write_study


def call(*command, cwd, status=0):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(folder, source, extras=""):
    call(sys.executable, "-m", "venv", "env", cwd=folder)
    pip = folder / "env" / "bin" / "pip"
    if source == "wheel":
        call(pip, "wheel", "--no-deps", ROOT, cwd=folder)
        url = next(folder.glob("*.whl")).as_uri()
    else:  # the last commit; older pips refuse a URL without a host
        url = ROOT.as_uri().replace("file://", "git+file://localhost")
    call(pip, "install", "--constraint", ROOT / "requirements.lock", f"landmarkflow{extras} @ {url}", cwd=folder)
    return folder / "env" / "bin" / "landmarkflow"


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run_writes_a_report(tmp_path, source):
    landmarkflow = install(tmp_path, source)
    call(landmarkflow, "init", "my study", cwd=tmp_path)
    call(landmarkflow, "run", "study.yaml", cwd=tmp_path / "my study")
    assert "Illness, recovery and death" in (tmp_path / "my study" / "results" / "study" / "report.html").read_text()
    assert "`slurm` extra" in call(landmarkflow, "run", "study.yaml", "--slurm", cwd=tmp_path / "my study", status=2)


@pytest.mark.slurm
def test_slurm_gives_the_tables_of_a_local_run(tmp_path):
    landmarkflow = install(tmp_path, "wheel", "[slurm]")
    study = write_study(tmp_path / "my study", tables(500), models=CLASSIC, bootstrap={"replicates": 150})
    call(landmarkflow, "run", study, "--results", "local", cwd=study.parent)
    slurm = ["bash", Path(__file__).with_name("start-slurm.sh"), tmp_path / "slurm"]
    call(*slurm, landmarkflow, "run", study, "--results", "cluster", "--slurm", cwd=study.parent)
    assert (tmp_path / "slurm" / "completed").read_text().count("bootstrap") == 6
    assert published(study.parent / "cluster") == published(study.parent / "local")

    # From a checkout, with a results folder that is relative.
    checkout = tmp_path / "checkout"
    call("git", "clone", ROOT, checkout, cwd=tmp_path)
    snakemake = [landmarkflow.with_name("snakemake"), "--profile", "profiles/slurm", "--config", f"study={study}"]
    call(*slurm[:-1], tmp_path / "slurm2", *snakemake, cwd=checkout)
    assert (tmp_path / "slurm2" / "completed").read_text().count("bootstrap") == 6
    assert published(checkout / "results" / "study") == published(study.parent / "local")

    refused = [landmarkflow, "run", study, "--slurm", "--", "--default-resources", "slurm_partition=nowhere"]
    assert "nowhere" in call(*slurm[:-1], tmp_path / "slurm3", *refused, cwd=tmp_path, status=1)
