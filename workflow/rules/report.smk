rule tables:
    """Join the result tables."""
    input:
        session.inputs,
    output:
        session.output("tables"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule scripts:
    """Bundle the chart libraries for offline use."""
    input:
        session.inputs,
    output:
        session.output("scripts"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule figures:
    """Write the charts as files."""
    input:
        session.inputs,
    output:
        session.output("figures"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule report:
    """Write the page."""
    input:
        session.inputs,
    output:
        session.output("report"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)
