rule predict:
    """Predict every subject, apparent and held out, or an external cohort."""
    input:
        session.inputs,
    output:
        session.output("predict"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule imported:
    """Check imported predictions against a cohort."""
    input:
        session.inputs,
    output:
        session.output("imported"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule blend:
    """Mix the members' predictions."""
    input:
        session.inputs,
    output:
        session.output("blend"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule save_model:
    """Gather the fits that predict new people."""
    input:
        session.inputs,
    output:
        session.output("save_model"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule updating:
    """Follow the chosen subjects from landmark to landmark."""
    input:
        session.inputs,
    output:
        session.output("updating"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
