"""Jobs, and the content-addressed cache of what they made."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from landmarkflow.errors import UserError

MARKER = "job.json"
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n# landmarkflow's cache. It can be deleted.\n"


@dataclass(frozen=True)
class Job:
    """Named by a hash of its stage, settings, inputs and software. The other fields change no result."""

    stage: str
    settings: dict[str, Any]
    inputs: dict[str, str]  # addresses, by role
    software: dict[str, Any]
    label: str  # in the user's terms; stays the same from run to run
    megabytes: float = 0  # of the data that it works on
    passes: float = 1  # roughly how many fits it makes
    context: dict[str, str] = field(default_factory=dict)  # where files are

    @cached_property
    def key(self) -> str:
        identity = json.dumps([self.stage, self.settings, self.inputs, self.software])
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

    @property
    def address(self) -> str:
        return f"{self.stage}/{self.key}"


class Cache:
    def __init__(self, results: Path) -> None:
        self.root = results / "cache"
        self.partial = self.root / "partial"

    def claim(self) -> None:
        """Create the folder, refusing one that something else made."""
        tag = self.root / "CACHEDIR.TAG"
        self.root.mkdir(parents=True, exist_ok=True)
        if any(self.root.iterdir()) and not tag.exists() and not (self.root / "lock").exists():
            raise UserError(f"{self.root} was not made by landmarkflow. Choose another results folder.")
        if not tag.exists():
            tag.write_text(_TAG)

    def has(self, job: Job) -> bool:
        """Whether the entry is there and whole."""
        folder = self.root / job.address
        try:
            sizes = json.loads((folder / MARKER).read_bytes())["files"]
            return all((folder / name).stat().st_size == size for name, size in sizes.items())
        except (OSError, ValueError, KeyError):
            return False

    @contextmanager
    def writing(self, job: Job) -> Iterator[Path]:
        """A folder to fill, which becomes the entry by one rename if nothing goes wrong."""
        folder, final = self.partial / uuid.uuid4().hex, self.root / job.address
        folder.mkdir(parents=True)
        try:
            yield folder
            files = {path.name: path.stat().st_size for path in folder.iterdir()}
            (folder / MARKER).write_text(json.dumps({"stage": job.stage, "label": job.label, "files": files}))
            final.parent.mkdir(exist_ok=True)
            shutil.rmtree(final, ignore_errors=True)
            folder.rename(final)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def clean(self, kept: Collection[str]) -> tuple[int, int]:
        """Drop every entry but those at the addresses `kept`. Gives how many went, and their bytes."""
        entries = [
            folder
            for folder in self.root.glob("*/*")
            if re.fullmatch("[0-9a-f]{32}", folder.name) and f"{folder.parent.name}/{folder.name}" not in kept
        ]
        freed = sum(path.stat().st_size for folder in entries for path in folder.iterdir())
        for folder in entries:
            shutil.rmtree(folder)
        return len(entries), freed


def write_json(value: object, path: Path) -> None:
    """By rename, so that a crash leaves the old content or the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(json.dumps(value))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_json(path: Path, default: Any) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return default
