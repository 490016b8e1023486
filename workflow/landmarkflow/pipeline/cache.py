"""The cache: a folder for each job, named by its digest, written by one rename."""

import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from landmarkflow.errors import UserError
from landmarkflow.pipeline.files import read_json, write_json
from landmarkflow.pipeline.fingerprint import file_digest
from landmarkflow.pipeline.jobs import Job, Output, digest_of

MARKER = "job.json"  # of an entry: each file's size and digest, and how it came about
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n# landmarkflow's cache. It can be deleted.\n"


def address(job: Job) -> str:
    return f"{job.key.rule}/{job.digest}"


def file_name(output: str) -> str:
    return output.rstrip("/") if "." in output or output.endswith("/") else f"{output}.npz"


class Cache:
    def __init__(self, results: Path) -> None:
        self.root = results / "cache"
        self.partial = self.root / "partial"
        self.twins = self.root / "twins"  # the entry last made from each set of settings and input bytes

    def claim(self) -> None:
        """Create the folder, refusing one that something else made."""
        tag = self.root / "CACHEDIR.TAG"
        self.root.mkdir(parents=True, exist_ok=True)
        if any(self.root.iterdir()) and not tag.exists():
            raise UserError(f"{self.root} was not made by landmarkflow. Choose another results folder.")
        if not tag.exists():
            tag.write_text(_TAG)

    def path(self, output: Output) -> Path:
        return self.root / address(output.job) / file_name(output.name)

    def marker(self, entry: str) -> dict[str, Any]:
        return read_json(self.root / entry / MARKER, {})

    def digests(self, output: Output) -> dict[Path, str]:
        """Of the output's file, or of those in its folder, as they were written."""
        entry, name = address(output.job), file_name(output.name)
        files = self.marker(entry)["files"].items()
        return {self.root / entry / file: digest for file, (_, digest) in files if file.partition("/")[0] == name}

    def has(self, entry: str) -> bool:
        """Whether the entry is there, with files of the right sizes."""
        try:
            files = self.marker(entry)["files"].items()
            return all((self.root / entry / name).stat().st_size == size for name, (size, _) in files)
        except (OSError, KeyError, TypeError):
            return False

    def is_intact(self, entry: str) -> bool:
        """As `has`, and with the right content."""
        if not self.has(entry):
            return False
        files = self.marker(entry)["files"].items()
        return all(file_digest(self.root / entry / name) == digest for name, (_, digest) in files)

    def drop(self, entry: str) -> None:
        shutil.rmtree(self.root / entry, ignore_errors=True)

    @contextmanager
    def writing(self, entry: str, marker: dict[str, Any]) -> Iterator[Path]:
        """A folder to fill, which becomes the entry if nothing goes wrong. `marker` may be added to meanwhile."""
        folder = self.partial / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
            if "files" not in marker:
                paths = sorted(path for path in folder.rglob("*") if path.is_file())
                sums = {path.relative_to(folder).as_posix(): [path.stat().st_size, file_digest(path)] for path in paths}
                marker["files"] = sums
            write_json(marker, folder / MARKER)
            (self.root / entry).parent.mkdir(exist_ok=True)
            self.drop(entry)
            folder.rename(self.root / entry)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _twin_record(self, job: Job) -> Path:
        by_content = job.described(lambda output: list(self.digests(output).values()))
        return self.twins / digest_of([job.key.rule, by_content])

    def remember(self, job: Job) -> None:
        write_json(address(job), self._twin_record(job))

    def reuse_twin(self, job: Job) -> bool:
        """Takes over an entry whose inputs had other names but the same bytes, if there is one.

        So a new predictor that changes nobody's place in the cohort refits no other model.
        """
        twin = read_json(self._twin_record(job), None)
        if not twin or not self.is_intact(twin):
            return False
        with self.writing(address(job), {"files": self.marker(twin)["files"]}) as folder:
            shutil.copytree(self.root / twin, folder, copy_function=_link, dirs_exist_ok=True)
        return True

    def clean(self, kept: Collection[str]) -> tuple[int, int]:
        """Drop every entry but those `kept`. Gives how many went, and the bytes that this freed."""
        entries = [
            folder
            for folder in self.root.glob("*/*/")
            if re.fullmatch("[0-9a-f]{32}", folder.name) and f"{folder.parent.name}/{folder.name}" not in kept
        ]
        freed = 0
        for folder in entries:
            freed += sum(path.stat().st_size for path in folder.rglob("*") if path.stat().st_nlink == 1)
            shutil.rmtree(folder)
        for record in self.twins.glob("*"):
            if read_json(record, "") not in kept:
                record.unlink()
        return len(entries), freed


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # not every file system has hard links
        shutil.copy(source, destination)
