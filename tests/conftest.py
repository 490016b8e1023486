import os
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # before numpy loads, as in the workers
    os.environ[variable] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1] / "workflow"), os.getenv("PYTHONPATH")])
)

from hypothesis import HealthCheck, settings  # noqa: E402

import landmarkflow.models  # noqa: E402, F401  (lists the methods)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
