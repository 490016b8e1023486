rule trajectories:
    """Predict the profiles over time, with intervals from the replicates."""
    input:
        fits=reads("fits"),
        replicates=reads("replicates"),
        follow_ups=reads("follow_ups"),
        blends=reads("blends"),
        profiles=reads("profiles"),
        reach=reads("reach"),
        pairs=reads("pairs"),
    output:
        tables=cached("trajectories/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule observe:
    """Tabulate the chosen subjects' stays."""
    input:
        dataset=reads("dataset"),
    output:
        tables=cached("observe/{key}/tables.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule update:
    """Predict for the chosen subjects from each landmark."""
    input:
        model=reads("model"),
        cohorts=reads("cohorts"),
        follow_ups=reads("follow_ups"),
    output:
        tables=cached("update/{key}/tables.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule contrast:
    """Compare the mean risks under two values of a predictor."""
    input:
        cohort=reads("cohort"),
        fits=reads("fits"),
        archives=reads("archives"),
        follow_ups=reads("follow_ups"),
        blends=reads("blends"),
    output:
        tables=cached("contrast/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule carry:
    """Predict the first landmark's profiles from every landmark."""
    input:
        model=reads("model"),
        profiles=reads("profiles"),
    output:
        tables=cached("carry/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
