rule fit:
    """Fit one model, to everyone and without each fold."""
    input:
        session.inputs,
    output:
        session.output("fit"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule nested:
    """Refit and predict without pairs of folds, for a blend that learns its weights."""
    input:
        session.inputs,
    output:
        session.output("nested"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule effects:
    """Tabulate a model's slopes, and refit it unshrunk for ratios with intervals."""
    input:
        session.inputs,
    output:
        session.output("effects"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
