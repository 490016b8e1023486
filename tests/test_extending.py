"""A new method, target and metric are each one file, plus one line to list it."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from landmarkflow import load_results
from landmarkflow.models.propagation import exponential
from tests.helpers import EDGES, ROOT, cli, computed, probabilities, tables, write_study

ADDED = {"constant": "models", "absorbed": "study/targets", "absolute": "evaluation/metrics"}


def test_one_file_and_one_line_each(tmp_path):
    for name in ("workflow", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "Snakefile", tmp_path)
    for name, folder in ADDED.items():
        package = tmp_path / "workflow" / "landmarkflow" / folder
        shutil.copy(ROOT / "tests" / "extensions" / f"{name}.py", package)
        listing = (package / "__init__.py").read_text()
        (package / "__init__.py").write_text(re.sub(r"^(load_listed.*)\)$", rf'\1, "{name}")', listing, flags=re.M))
    models = {"direct": {"method": "multinomial"}, "steady": {"method": "constant", "extra_events": 0.5}}
    models["blend"] = {"method": "blend", "of": ["direct", "steady"]}
    frames = tables(1500, edges={name: {"rate": law["rate"]} for name, law in EDGES.items()})
    write_study(tmp_path, frames, models=models, targets="absorbed", landmarks=[0, 1], bootstrap={"replicates": 5})
    copy = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "workflow")}}
    cli("run", "study.yaml", "--results", "out", **copy)

    results = load_results(tmp_path / "out")
    assert [label for label in computed(results, "fit") if "steady" in label] == ["fit steady"]
    truth = exponential(3 * np.array([[[0, 0.4, 0.08], [0.35, 0, 0.25], [0, 0, 0]]]))[0, 0, 2]
    gone = probabilities(results, model="steady", origin="Well", outcome="gone", horizon=3)
    np.testing.assert_allclose(gone, truth, atol=0.03)
    assert gone.xs("held_out", level="evaluation").nunique() == 5
    assert results["trajectories"].query("model == 'steady'")["lower"].notna().all()
    assert "absolute" in set(results["comparison"]["metric"])
    assert results["verdicts"].query("family == 'primary'")["model_b"].item() == "steady"
    page = (results.folder / "report.html").read_text()
    assert "was a constant hazard for each transition" in page
    assert "whether follow-up has ended for good" in page

    (tmp_path / "new.csv").write_text("id,landmark,state,x,z\np,1,Well,0,1\n")
    cli("predict", "out", "new.csv", "--output", "predicted.csv", **copy)
    saved = pd.read_csv(tmp_path / "predicted.csv").query("model == 'steady' and outcome == 'gone' and horizon == 3")
    assert saved["probability"].item() == pytest.approx(gone.xs("apparent", level="evaluation").iloc[0])
