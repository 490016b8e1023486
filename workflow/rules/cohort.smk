rule select:
    """Decide who is in the cohort at a landmark, and cut their paths to the window."""
    input:
        dataset=reads("dataset"),
    output:
        cohort=cached("select/{key}/cohort.npz"),
        tables=cached("select/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule describe:
    """Tabulate the cohort, and choose the profiles."""
    input:
        cohort=reads("cohort"),
        folds=reads("folds"),
    output:
        ranges=cached("describe/{key}/ranges.npz"),
        profiles=cached("describe/{key}/profiles.npz"),
        tables=cached("describe/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule weigh:
    """Fit the censoring model, to everyone and without each fold."""
    input:
        dataset=reads("dataset"),
        cohort=reads("cohort"),
        folds=reads("folds"),
    output:
        censoring=cached("weigh/{key}/censoring.npz"),
        by_fold=cached("weigh/{key}/by_fold.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule follow_up:
    """Find how far follow-up reaches."""
    input:
        cohort=reads("cohort"),
    output:
        follow_up=cached("follow_up/{key}/follow_up.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule label:
    """Label one target and weight the known outcomes."""
    input:
        cohort=reads("cohort"),
        censoring=reads("censoring"),
        trained=reads("trained"),
    output:
        outcomes=cached("label/{key}/outcomes.npz"),
        reach=cached("label/{key}/reach.npz"),
        extrapolated=cached("label/{key}/extrapolated.npz"),
        tables=cached("label/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
