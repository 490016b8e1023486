"""Run a study: snakemake --cores all [--config study=PATH results=DIR]"""

import sys
from pathlib import Path

# In a checkout, use the library beside this file. In a wheel, it is the package around it.
sys.path.insert(0, str(Path(str(workflow.current_basedir), "workflow")))

from landmarkflow.pipeline.rules import connect

session = connect(workflow, config)
reads, cached = session.reads, session.cached


wildcard_constraints:
    key="[0-9a-f]{32}",


# Snakemake removes a job's outputs before it runs and when it fails, unless the rule has no action.
# So `publish` does the work, and this rule stands for its files.
rule results:
    """The published results."""
    input:
        cached("published.json"),
    output:
        [report(page) for page in session.pages],
        session.published(folders=False),
        [directory(folder) for folder in session.published(folders=True)],
    localrule: True


rule publish:
    """Check the new results by digest, and put them in place of the old."""
    input:
        files=session.to_publish,
        request=session.request,
    output:
        cached("published.json"),
    log:
        cached("logs/jobs/publish.json"),
    localrule: True
    run:
        session.publish()


onsuccess:
    session.succeed()


onerror:
    session.fail()


include: "workflow/rules/data.smk"
include: "workflow/rules/cohort.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/predict.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/trajectories.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/simulate.smk"
