rule ingest:
    """Read and audit one cohort's tables."""
    input:
        files=session.data_files,
    output:
        dataset=cached("ingest/{key}/dataset.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule audit:
    """Note how the data were read, and count the transitions."""
    input:
        dataset=reads("dataset"),
    output:
        tables=cached("audit/{key}/tables.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule split:
    """Draw the folds, once for the whole study."""
    input:
        dataset=reads("dataset"),
    output:
        folds=cached("split/{key}/folds.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule read_imported:
    """Read predictions that were made elsewhere."""
    input:
        files=session.data_files,
        dataset=reads("dataset"),
    output:
        rows=cached("read_imported/{key}/rows.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
