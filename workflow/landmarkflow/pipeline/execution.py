"""Computing one job into the cache, in whichever process is given it."""

import errno
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landmarkflow import storage
from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Cache, address, file_name
from landmarkflow.pipeline.fingerprint import code_digests, data_digest, software
from landmarkflow.pipeline.jobs import STAGES, Job, Outputs, resolve

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class _Stored:
    path: Path


@dataclass(frozen=True)
class Task:
    """A job cut loose from its plan, so that it can be sent to a worker."""

    cache: Cache
    entry: str
    function: Callable[..., Outputs]
    arguments: dict[str, Any]
    software: Mapping[str, Any]
    files: Mapping[str, str]
    run: str

    @classmethod
    def of(cls, job: Job, cache: Cache, run: str) -> "Task":
        arguments = resolve(job.arguments, lambda output: _Stored(cache.path(output)))
        return cls(cache, address(job), job.function, arguments, job.software, job.files, run)

    def __call__(self) -> None:
        began, marker = time.monotonic(), dict[str, Any](run=self.run)
        with self.cache.writing(self.entry, marker) as folder:
            try:
                outputs = self.function(**resolve(self.arguments, lambda stored: storage.load(stored.path), _Stored))
            finally:
                self._refuse_other_inputs()
            for name in STAGES[self.function].outputs:
                path = folder / file_name(name)
                if name.endswith("/"):
                    path.mkdir()
                if callable(outputs[name]):
                    outputs[name](path)
                else:
                    storage.save(outputs[name], path)
            marker["seconds"] = time.monotonic() - began

    def _refuse_other_inputs(self) -> None:
        """What was read and run must be what the job is named for."""
        for path, digest in self.files.items():
            if data_digest(path) != digest:
                raise UserError(f"{path} changed during the run. Run the same command again.")
        if software(code_digests(), draws="report" in self.software["code"]) != self.software:
            raise UserError(
                "landmarkflow or a library is not the one that this run was planned with. Run the same command "
                "again; on a cluster, give every node the same environment."
            )
