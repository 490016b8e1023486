"""The manual's examples work, its links lead somewhere, and imports run one way."""

import ast
import re
import shlex

import pytest
import yaml

from landmarkflow.simulation import starter
from landmarkflow.simulation.scenario import Simulation
from landmarkflow.study.loading import load
from landmarkflow.study.schema import Study
from tests.helpers import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    """Shell and Python blocks run in order. A YAML block is laid over the starter study and validated."""
    monkeypatch.chdir(tmp_path)
    for language, text in blocks(page):
        if language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                assert program == "landmarkflow"
                cli(*arguments)
        elif language == "python":
            exec(text, {})
        elif language == "yaml":
            given = yaml.safe_load(text)
            kind, base = (Simulation, {}) if "scenarios" in given else (Study, yaml.safe_load(starter.STUDY))
            (tmp_path / "example.yaml").write_text(
                yaml.safe_dump({k: v for k, v in base.items() if k not in given}) * bool(set(base) - set(given)) + text
            )
            load(tmp_path / "example.yaml", kind)
    for link in re.findall(r"\]\(([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link


def test_imports_run_one_way():
    layers = ["study", "data", "models", "evaluation", "simulation", "report", "pipeline"]
    for index, layer in enumerate(layers):
        for file in (ROOT / "workflow" / "landmarkflow" / layer).rglob("*.py"):
            modules = {
                node.module for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)
            }
            assert not {name.split(".")[1] for name in modules if name.startswith("landmarkflow.")} & set(
                layers[index + 1 :]
            ), file
