"""Run a study: snakemake --cores all [--config study=PATH results=DIR]"""

import sys
from pathlib import Path

# In a checkout, use the library beside this file. In a wheel, it is the package around it.
sys.path.insert(0, str(Path(workflow.basedir, "workflow")))

from landmarkflow.pipeline.snakefile import connect

session = connect(workflow, config)


workdir: str(session.results)


wildcard_constraints:
    key="[0-9a-f]{32}",


rule publish:
    """Give the cached results their friendly names. With no output, this always runs."""
    input:
        session.first_wanted,
        lambda wildcards: session.wanted(checkpoints.select),
    log:
        session.publish_log,
    localrule: True
    run:
        session.publish()


onerror:
    session.fail()


include: "workflow/rules/ingest.smk"
include: "workflow/rules/cohort.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/predict.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/trajectories.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/simulate.smk"
