rule ingest:
    """Read and audit the tables."""
    input:
        session.inputs,
    output:
        session.output("ingest"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule read_imported:
    """Read predictions made elsewhere."""
    input:
        session.inputs,
    output:
        session.output("read_imported"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule audit:
    """Count the transitions and note what was read in a particular way."""
    input:
        session.inputs,
    output:
        session.output("audit"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
