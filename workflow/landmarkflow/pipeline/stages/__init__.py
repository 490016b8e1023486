"""Each stage is a function from a job's inputs to the values that it stores."""

from pathlib import Path

from landmarkflow import storage
from landmarkflow.errors import UserError
from landmarkflow.pipeline.cache import Cache, Job
from landmarkflow.pipeline.fingerprint import code_digests
from landmarkflow.pipeline.plan import software
from landmarkflow.pipeline.stages import cohorts, evaluating, fitting, reporting, tracing  # noqa: F401
from landmarkflow.pipeline.stages.task import RESULT, STAGES, Task


def execute(results: Path, job: Job) -> None:
    cache = Cache(results)
    with cache.writing(job) as folder:
        storage.save(STAGES[job.stage](Task(job, cache, folder)), folder / RESULT)
        if software(job.stage, code_digests()) != job.software:
            raise UserError(
                "landmarkflow or a library is not the one that this run was planned with. Run the same command "
                "again; on a cluster, give every node the same environment."
            )
