rule align:
    """Check that each pair of models answers the same question."""
    input:
        estimands=reads("estimands"),
    output:
        pairs=cached("align/{key}/pairs.npz"),
        tables=cached("align/{key}/tables.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule score:
    """Score every model, and compare every pair."""
    input:
        cohort=reads("cohort"),
        predictions=reads("predictions"),
        outcomes=reads("outcomes"),
        folds=reads("folds"),
        pairs=reads("pairs"),
    output:
        evidence=cached("score/{key}/evidence.npz"),
        answering=cached("score/{key}/answering.npz"),
        tables=cached("score/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule diagnose:
    """Tabulate calibration, agreement and support, and write out the predictions."""
    input:
        cohort=reads("cohort"),
        predictions=reads("predictions"),
        outcomes=reads("outcomes"),
        follow_up=reads("follow_up"),
        extrapolated=reads("extrapolated"),
        pairs=reads("pairs"),
    output:
        tables=cached("diagnose/{key}/tables.npz"),
        rows=cached("diagnose/{key}/rows.parquet"),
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
        evidence=reads("evidence"),
        answering=reads("answering"),
    output:
        tables=cached("verdicts/{key}/tables.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule by_subgroup:
    """Score and calibrate within subgroups and sites."""
    input:
        cohort=reads("cohort"),
        predictions=reads("predictions"),
        outcomes=reads("outcomes"),
        folds=reads("folds"),
        trained=reads("trained"),
    output:
        tables=cached("by_subgroup/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule list_outcomes:
    """Write out each subject's outcomes, weights and fold."""
    input:
        cohort=reads("cohort"),
        outcomes=reads("outcomes"),
        folds=reads("folds"),
    output:
        rows=cached("list_outcomes/{key}/rows.parquet"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
