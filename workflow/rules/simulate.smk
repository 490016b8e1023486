rule simulate:
    """Run a shard of a scenario's replicates."""
    input:
        session.inputs,
    output:
        session.output("simulate"),
    log:
        session.log,
    resources:
        **session.resources,
    run:
        session.run(wildcards.key)


rule summarise:
    """Average over replicates."""
    input:
        session.inputs,
    output:
        session.output("summarise"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)
