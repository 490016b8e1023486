rule align:
    """Compare the models' estimands."""
    input:
        session.inputs,
    output:
        session.output("align"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule score:
    """Score every model and every pair."""
    input:
        session.inputs,
    output:
        session.output("score"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule diagnose:
    """Calibration, agreement, support and balance."""
    input:
        session.inputs,
    output:
        session.output("diagnose"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule assumptions:
    """Test a Cox model's assumptions and export its hazards."""
    input:
        session.inputs,
    output:
        session.output("assumptions"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule verdicts:
    """Test each pair of models over all landmarks, and recommend one."""
    input:
        session.inputs,
    output:
        session.output("verdicts"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)
