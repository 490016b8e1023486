rule simulate:
    """Run one shard of simulated cohorts through the models."""
    output:
        results=cached("simulate/{key}/results.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    run:
        session.run(wildcards.key)


rule summarise:
    """Average over the simulated cohorts."""
    input:
        results=reads("results"),
    output:
        files=directory(cached("summarise/{key}/files")),
        summary=cached("summarise/{key}/summary.txt"),
        provenance=cached("summarise/{key}/provenance.json"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)
