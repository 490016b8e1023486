checkpoint select:
    """Decide who is in a cohort. Later jobs are named by the answer, so they are planned after it."""
    input:
        session.inputs,
    output:
        session.output("select"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule cohort:
    """Cut the members' paths to the window and fix their covariates at the landmark."""
    input:
        session.inputs,
    output:
        session.output("cohort"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule censoring:
    """Fit the censoring model, to everyone and without each fold."""
    input:
        session.inputs,
    output:
        session.output("censoring"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule outcomes:
    """Label one target and weight the known outcomes."""
    input:
        session.inputs,
    output:
        session.output("outcomes"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule describe:
    """Tabulate the cohort, and where the targets disagree."""
    input:
        session.inputs,
    output:
        session.output("describe"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
