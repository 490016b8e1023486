"""The friendly names in a results folder. Only files that landmarkflow wrote are ever replaced or removed."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from landmarkflow.errors import UserError, first_few
from landmarkflow.pipeline.cache import read_json, write_json
from landmarkflow.pipeline.fingerprint import file_digest

PREVIOUS = "previous"


class Publication:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.record = results / ".published.json"  # outside the cache, which is disposable
        # The digests that each name may have. The record is written first, so a crash leaves no stranger.
        self.written: dict[str, list[str]] = read_json(self.record, {})

    def _ours(self, path: Path, name: str) -> bool:
        return path.is_file() and file_digest(path) in self.written.get(name, ())

    def withdraw(self) -> list[str]:
        """Move the last results to previous/, so that they never pass for those of a run that fails.

        Gives a message for each file that the user had changed; those are kept under a new name.
        """
        kept = []
        for name in self.written:
            path, older = self.results / name, self.results / PREVIOUS / name
            if self._ours(path, name):
                older.parent.mkdir(parents=True, exist_ok=True)
                path.replace(older if not older.exists() or self._ours(older, name) else _free_name(older))
                self._prune(path.parent)
            elif path.is_file():
                # Beside a Parquet folder, not in it, or it would be read as part of the table.
                folder = path.parent.parent if path.parent.suffix == ".parquet" else path.parent
                kept.append(f"{name} had been changed, and is kept as {path.rename(_free_name(folder / path.name))}.")
        return kept

    def refuse_strangers(self, names: list[str]) -> None:
        if strangers := [name for name in names if (self.results / name).exists() and name not in self.written]:
            raise UserError(
                f"{self.results} holds {first_few(strangers)}, which landmarkflow did not write and will not "
                "overwrite. Move it, or choose another results folder."
            )

    def publish(self, files: Mapping[str, Path], scratch: Path) -> None:
        """Copies, so that editing a result cannot reach the cache. The last name appears last."""
        self.refuse_strangers(list(files))
        digests, earlier = {name: file_digest(path) for name, path in files.items()}, list(self.written)
        for name, digest in digests.items():
            self.written[name] = sorted({*self.written.get(name, ()), digest})
        write_json(self.written, self.record)
        for name, path in files.items():
            (self.results / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(shutil.copy2(path, scratch), self.results / name)
        for name in earlier:
            if self._ours(older := self.results / PREVIOUS / name, name):
                older.unlink()
                self._prune(older.parent)
        self.written = {name: [digest] for name, digest in digests.items()}
        write_json(self.written, self.record)

    def _prune(self, folder: Path) -> None:
        with suppress(OSError):  # stops at the first folder that holds anything
            while folder != self.results:
                folder.rmdir()
                folder = folder.parent


def _free_name(path: Path) -> Path:
    return next(other for n in count(1) if not (other := path.with_stem(f"{path.stem}.kept-{n}")).exists())
