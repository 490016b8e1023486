rule tabulate:
    """Join the result tables."""
    input:
        parts=reads("parts"),
    output:
        tables=cached("tabulate/{key}/tables.npz"),
        files=directory(cached("tabulate/{key}/files")),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule bundle:
    """Bundle the chart libraries for offline use."""
    output:
        scripts=cached("bundle/{key}/scripts.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule draw_figures:
    """Write the charts as files."""
    input:
        tables=reads("tables"),
    output:
        files=directory(cached("draw_figures/{key}/files")),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule report:
    """Write the page."""
    input:
        tables=reads("tables"),
        scripts=reads("scripts"),
    output:
        report=cached("report/{key}/report.html"),
        summary=cached("report/{key}/summary.txt"),
        provenance=cached("report/{key}/provenance.json"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)
