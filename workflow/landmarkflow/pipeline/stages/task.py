"""A job as a stage sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from landmarkflow import storage
from landmarkflow.data.cohort import Cohort
from landmarkflow.errors import UserError
from landmarkflow.evaluation.folds import Folds, assign_folds
from landmarkflow.pipeline.cache import Cache, Job
from landmarkflow.pipeline.data_files import FILE_KEYS
from landmarkflow.pipeline.fingerprint import data_digest
from landmarkflow.study.methods import FITTED_METHODS, FittedMethod
from landmarkflow.study.schema import Validation

RESULT = "result.npz"

# Whatever is under "tables" joins the result table of that name.
Stored = dict[str, Any]


@dataclass(frozen=True)
class Task:
    job: Job
    cache: Cache
    folder: Path  # for further files

    def __getitem__(self, setting: str) -> Any:
        return self.job.settings[setting]

    def __contains__(self, role: str) -> bool:
        return role in self.job.inputs

    def path(self, role: str, name: str = RESULT) -> Path:
        return self.cache.root / self.job.inputs[role] / name

    def read(self, role: str, key: str | None = None) -> Any:
        """What an input stored under `key`, by default the role's own name."""
        return storage.load(self.path(role), key or role)

    def group(self, prefix: str, key: str) -> dict[str, Any]:
        """`read` for each role that starts with the prefix, by the rest of the role."""
        roles = [role for role in self.job.inputs if role.startswith(f"{prefix} ")]
        return {role.removeprefix(f"{prefix} "): self.read(role, key) for role in roles}

    @cached_property
    def cohort(self) -> Cohort:
        return self.read("cohort")

    @cached_property
    def folds(self) -> Folds:
        if not self["folds"]:  # an external cohort is never split
            return Folds(np.zeros((1, len(self.cohort)), np.int8), 0)
        return assign_folds(self.cohort, Validation.model_validate(self["folds"]["validation"]), self["folds"]["seed"])

    @property
    def method(self) -> FittedMethod:
        return FITTED_METHODS[self["method"]["method"]].model_validate(self["method"])

    @property
    def question(self) -> tuple[str, tuple[float, ...]]:
        return self["target"], tuple(self["horizons"])

    def with_paths(self, source: dict[str, Any]) -> dict[str, Any]:
        """A table's settings name its files by digest; this puts their paths back."""
        return source | {key: self.job.context[source[key]] for key in FILE_KEYS if source[key]}

    @contextmanager
    def unchanged_files(self) -> Iterator[None]:
        """What is read must be what the job was named for."""
        try:
            yield
        finally:
            for name, path in self.job.context.items():
                if data_digest(path) != name.split()[0]:
                    raise UserError(f"{path} changed during the run. Run the same command again.")


STAGES: dict[str, Callable[[Task], Stored]] = {}


def stage(function: Callable[[Task], Stored]) -> Callable[[Task], Stored]:
    STAGES[function.__name__] = function
    return function
