"""A plan is jobs that read each other's outputs. It says nothing of where or whether they run."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.schema import EXTERNAL, STUDY
from landmarkflow.study.targets import Target
from landmarkflow.study.targets.occupation import OCCUPATION

# A stage gives each output by name. One with a file ending, or a folder's slash, is a function that writes it.
Outputs = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Outputs])


@dataclass(frozen=True)
class Stage:
    label: str  # in the user's terms; {model} and {role} are filled in
    outputs: tuple[str, ...]
    audits: bool  # it can find a mistake in the study or its data without fitting a model


STAGES: dict[Callable[..., Outputs], Stage] = {}


def stage(label: str, *outputs: str, audits: bool = False) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        STAGES[function] = Stage(label, outputs, audits)
        return function

    return declare


@dataclass(frozen=True)
class Key:
    """Which job of a study this is. It stays the same when the job's settings change."""

    rule: str = ""
    role: str = STUDY
    landmark: float | None = None
    model: str = ""
    target: Target | None = None
    population: str = ""
    replicates: range | None = None


@dataclass(frozen=True)
class Given:
    """An argument that the job is named for by something else, as a file is by its digest."""

    value: Any
    identity: Any


@dataclass(frozen=True)
class Output:
    job: "Job"
    name: str


@dataclass(frozen=True, eq=False)
class Job:
    key: Key
    function: Callable[..., Outputs]
    arguments: dict[str, Any]  # settings, and outputs of other jobs, alone or in lists and mappings
    software: Mapping[str, Any]
    files: Mapping[str, str]  # the digests of the user's files that it reads
    megabytes: float  # of the data that it works on
    passes: float  # roughly how many fits it makes

    def __getitem__(self, name: str) -> Output:
        (declared,) = (output for output in self.stage.outputs if output.partition(".")[0].rstrip("/") == name)
        return Output(self, declared)

    @property
    def stage(self) -> Stage:
        return STAGES[self.function]

    @cached_property
    def inputs(self) -> list[Output]:
        return outputs_in(self.arguments)

    @cached_property
    def label(self) -> str:
        key, label = self.key, self.stage.label.format(model=self.key.model, role=self.key.role)
        if key.target and key.target != OCCUPATION:
            label += f" ({key.target.name})"
        if key.population:
            label += f", where {key.population}"
        if key.replicates:
            label += f", replicates {key.replicates.start + 1}-{key.replicates.stop}"
        if key.landmark is None:
            return label
        return f"landmark {key.landmark:.12g}{' (external)' if key.role == EXTERNAL else ''}: {label}"

    def described(self, name_output: Callable[[Output], Any]) -> dict[str, Any]:
        """All that its result depends on, as JSON values."""
        return {name: _plain(value, name_output) for name, value in self.arguments.items()} | dict(self.software)

    @cached_property
    def digest(self) -> str:
        """Of its settings, its software, and the same of everything before it, starting from the data's bytes."""
        return digest_of([self.key.rule, self.described(lambda output: [output.job.digest, output.name])])


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _plain(value: Any, name_output: Callable[[Output], Any]) -> Any:
    match value:
        case Output():
            return name_output(value)
        case Given():
            return _plain(value.identity, name_output)
        case BaseModel():
            return value.model_dump(mode="json")
        case Target():
            return value.name
        case StateGraph():
            return [value.states, value.edges]
        case dict():
            return [_plain(item, name_output) for item in value.items()]
        case list() | tuple() | range():
            return [_plain(item, name_output) for item in value]
    return value


def resolve(value: Any, read: Callable[[Any], Any], kind: type = Output) -> Any:
    """The value as a stage takes it, with each output in it read."""
    if isinstance(value, kind):
        return read(value)
    if isinstance(value, Given):
        return value.value
    if isinstance(value, dict):
        return {key: resolve(item, read, kind) for key, item in value.items()}
    return [resolve(item, read, kind) for item in value] if isinstance(value, list) else value


def outputs_in(value: Any) -> list[Output]:
    outputs: list[Output] = []
    resolve(value, outputs.append)
    return outputs


@dataclass
class Plan:
    software: Callable[[bool], Mapping[str, Any]] = lambda draws: {}  # what a job runs on, if it draws or not
    jobs: dict[Key, Job] = field(default_factory=dict)  # inputs come before what reads them
    published: dict[str, Output] = field(default_factory=dict)  # by name in the results folder
    tables: dict[Job, tuple[str, ...]] = field(default_factory=dict)  # those that each job has rows for
    summary: Output | None = None  # the closing words

    def add(
        self,
        function: Callable[..., Outputs],
        key: Key,
        /,
        *,
        rows_for: tuple[str, ...] = (),
        draws: bool = False,
        files: Mapping[str, str] | None = None,
        megabytes: float | None = None,
        passes: float = 1,
        **arguments: Any,
    ) -> Job:
        """The rule is by default the stage's name. A job that is planned already is shared."""
        key = replace(key, rule=key.rule or function.__name__)
        if key not in self.jobs:
            if megabytes is None:
                megabytes = max((output.job.megabytes for output in outputs_in(arguments)), default=0)
            self.jobs[key] = Job(key, function, arguments, self.software(draws), files or {}, megabytes, passes)
            if rows_for:
                self.tables[self.jobs[key]] = rows_for
        return self.jobs[key]

    @property
    def table_names(self) -> list[str]:
        return sorted({name for names in self.tables.values() for name in names})

    def publish_part(self, table: str, part: Output) -> None:
        """As one file of a Parquet folder."""
        folder = f"tables/{table}.parquet/"
        if part not in self.published.values():
            number = sum(name.startswith(folder) for name in self.published)
            self.published[f"{folder}part-{number:05}.parquet"] = part


def shards(total: int, size: int) -> list[range]:
    """Replicates in fixed runs, so that asking for more leaves the full shards as they are."""
    return [range(first, min(first + size, total)) for first in range(0, total, size)]
