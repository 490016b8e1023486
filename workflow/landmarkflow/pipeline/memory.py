"""Following a plan in this process, computing only what is asked for and writing nothing."""

from typing import Any

from landmarkflow.errors import UserError
from landmarkflow.pipeline.jobs import Job, Output, Outputs, resolve


class Memory:
    def __init__(self) -> None:
        self._outcomes: dict[Job, Outputs | UserError] = {}

    def get(self, wanted: Any) -> Any:
        """An output's value, or those of a list or mapping of outputs."""
        return resolve(wanted, self._read)

    def run(self, job: Job) -> Outputs:
        if job not in self._outcomes:
            try:
                self._outcomes[job] = job.function(**self.get(job.arguments))
            except UserError as mistake:
                self._outcomes[job] = mistake
        if isinstance(outcome := self._outcomes[job], UserError):
            raise outcome
        return outcome

    def _read(self, output: Output) -> Any:
        return self.run(output.job)[output.name]
