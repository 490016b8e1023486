rule profiles:
    """Choose the example people."""
    input:
        session.inputs,
    output:
        session.output("profiles"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule bootstrap:
    """Refit one model to a shard of bootstrap replicates."""
    input:
        session.inputs,
    output:
        session.output("bootstrap"),
    log:
        session.log,
    resources:
        **session.resources,
    run:
        session.run(wildcards.key)


rule trace:
    """Predict the profiles from a fit or from a shard of refits."""
    input:
        session.inputs,
    output:
        session.output("trace"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule trajectories:
    """Turn the traces into curves with intervals."""
    input:
        session.inputs,
    output:
        session.output("trajectories"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
