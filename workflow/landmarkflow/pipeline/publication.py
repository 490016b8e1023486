"""The results that a user reads. They stay until a whole new set is ready, and only landmarkflow's own are replaced."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from landmarkflow.errors import UserError, first_few
from landmarkflow.pipeline.files import read_json, write_json
from landmarkflow.pipeline.fingerprint import file_digest

RECORD = ".published.json"  # outside the cache, which is disposable
_SECONDS_TO_SWITCH = 2


class DamagedError(Exception):
    """A file to be published is not as it was written."""


class Publication:
    """A results folder as it was when this was made."""

    def __init__(self, results: Path) -> None:
        self.results = results
        record = read_json(results / RECORD, {})
        if "files" not in record:  # version 0.1.0 recorded nothing else
            record = {"files": record}
        self.files: dict[str, list[str]] = record["files"]  # the digests that each name may have
        self.run: dict[str, Any] = record.get("run", {})
        self.switching: bool = record.get("switching", False)

    @classmethod
    def settled(cls, results: Path) -> "Publication":
        """For reading. Waits out the moment in which a run puts its files in place."""
        deadline = time.monotonic() + _SECONDS_TO_SWITCH
        while (publication := cls(results)).switching:
            if time.monotonic() > deadline:
                raise UserError(publication.holding)
            time.sleep(0.05)
        return publication

    def refuse_if_replaced(self) -> None:
        if Publication.settled(self.results).files != self.files:
            raise UserError(f"A later run has replaced the results in {self.results}. Load them again.")

    @property
    def holding(self) -> str:
        """Which run the folder holds, if any."""
        if self.switching:
            return f"A run stopped while replacing the results in {self.results}. Run it again to complete them."
        if not any((self.results / name).exists() for name in self.files):
            return ""
        which = f"the run of {self.run['study']} at {self.run['time']}" if self.run else "an earlier run"
        return f"{self.results} still holds the results of {which}."

    def is_ours(self, name: str) -> bool:
        path = self.results / name
        return path.is_file() and file_digest(path) in self.files.get(name, ())

    def is_of(self, plan: str) -> bool:
        """Whether the folder holds just what this plan gives."""
        return self.run.get("plan") == plan and not self.switching and all(map(self.is_ours, self.files))

    def other_study(self, study: Path) -> Path | None:
        """The study file behind these results, if that is another one. The two may have moved together."""
        places = [self.results / self.run["from_results"], Path(self.run["study"])] if self.run else []
        earlier = next((place for place in places if place.is_file()), None)
        return earlier.resolve() if earlier and not earlier.samefile(study) else None

    def refuse_strangers(self, names: Iterable[str]) -> None:
        if strangers := [name for name in names if (self.results / name).exists() and name not in self.files]:
            raise UserError(
                f"{self.results} holds {first_few(strangers)}, which landmarkflow did not write and will not "
                "overwrite. Move it, or choose another results folder."
            )

    def publish(self, files: Mapping[str, tuple[Path, str]], plan: str, study: Path, data: Iterable[str]) -> list[str]:
        """`files` gives each name's source and digest. Returns a message for each file that the user had changed.

        All that needs room or can be wrong is done aside. Then the files are put in place by renames alone.
        """
        self.refuse_strangers(files)
        run = {"plan": plan, "study": str(study), "data": list(data), "time": time.strftime("%Y-%m-%d %H:%M:%S")}
        with suppress(ValueError):  # on another drive
            run["from_results"] = os.path.relpath(study.resolve(), self.results.resolve())
        run.setdefault("from_results", str(study))
        aside = self.results / ".publishing"
        try:
            shutil.rmtree(aside, ignore_errors=True)
            for name, (source, digest) in files.items():
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                (self.results / name).parent.mkdir(parents=True, exist_ok=True)
                if file_digest(shutil.copyfile(source, aside / name)) != digest:
                    raise DamagedError(source)
            digests = {name: [digest] for name, (_, digest) in files.items()}
            write_json({"files": digests, "run": run}, aside / RECORD)
            changed = [name for name in self.files if (self.results / name).is_file() and not self.is_ours(name)]
            either = {name: [*self.files.get(name, ()), *digests.get(name, ())] for name in self.files | digests}
            write_json({"files": either, "run": self.run, "switching": True}, self.results / RECORD)

            kept = [f"{name} had been changed, and is kept as {self._keep(name)}." for name in changed]
            for name in files:
                (aside / name).replace(self.results / name)
            for name in self.files.keys() - files.keys():
                self._remove(self.results / name)
            (aside / RECORD).replace(self.results / RECORD)
        finally:
            shutil.rmtree(aside, ignore_errors=True)
        return kept

    def _keep(self, name: str) -> Path:
        """Beside a Parquet folder and not in it, or it would be read as part of the table."""
        path = self.results / name
        beside = (path.parent.parent if path.parent.suffix == ".parquet" else path.parent) / path.name
        names = (beside.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
        return path.rename(next(free for free in names if not free.exists()))

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        if path.parent.is_dir() and {left.name for left in path.parent.iterdir()} <= {".snakemake_timestamp"}:
            shutil.rmtree(path.parent)
