rule fit_direct:
    """Fit a model of the state at each horizon, to everyone and without each fold."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        censorings=reads("censorings"),
        folds=reads("folds"),
        fold_censorings=reads("fold_censorings"),
    output:
        fit=cached("fit_direct/{key}/fit.npz"),
        by_fold=cached("fit_direct/{key}/by_fold.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule fit_transitions:
    """Fit a model of the transitions, to everyone and without each fold."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        censorings=reads("censorings"),
        folds=reads("folds"),
        fold_censorings=reads("fold_censorings"),
    output:
        fit=cached("fit_transitions/{key}/fit.npz"),
        by_fold=cached("fit_transitions/{key}/by_fold.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule fit_reference:
    """Fit the model without predictors, to everyone and without each fold."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        censorings=reads("censorings"),
        folds=reads("folds"),
        fold_censorings=reads("fold_censorings"),
    output:
        fit=cached("fit_reference/{key}/fit.npz"),
        by_fold=cached("fit_reference/{key}/by_fold.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule inner_folds:
    """Refit and predict without pairs of folds, for a blend that learns its weights."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        folds=reads("folds"),
    output:
        predictions=cached("inner_folds/{key}/predictions.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule bootstrap:
    """Refit a model to one shard of replicates."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        censorings=reads("censorings"),
    output:
        fits=cached("bootstrap/{key}/fits.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    run:
        session.run(wildcards.key)


rule inspect:
    """Tabulate a model's slopes, unshrunk ratios, hazards and assumption checks."""
    input:
        dataset=reads("dataset"),
        cohorts=reads("cohorts"),
        censorings=reads("censorings"),
        fit=reads("fit"),
        follow_ups=reads("follow_ups"),
    output:
        tables=cached("inspect/{key}/tables.npz"),
        unshrunk=cached("inspect/{key}/unshrunk.npz"),
        hazards=cached("inspect/{key}/hazards.parquet"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule gather_model:
    """Gather what predicting for new people needs."""
    input:
        fits=reads("fits"),
        follow_ups=reads("follow_ups"),
        blends=reads("blends"),
        ranges=reads("ranges"),
        reaches=reads("reaches"),
    output:
        fitted=cached("gather_model/{key}/fitted.npz"),
    log:
        session.log,
    localrule: True
    run:
        session.run(wildcards.key)


rule pack_replicates:
    """Make a compact copy of the replicates, for intervals."""
    input:
        shards=reads("shards"),
    output:
        archive=cached("pack_replicates/{key}/archive.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule save_model:
    """Write the model file."""
    input:
        model=reads("model"),
        replicates=reads("replicates"),
    output:
        saved=cached("save_model/{key}/saved.npz"),
        model=cached("save_model/{key}/model.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule specify:
    """Tabulate the intercepts, bases, baselines and imputation."""
    input:
        model=reads("model"),
    output:
        tables=cached("specify/{key}/tables.npz"),
        steps=cached("specify/{key}/steps.csv"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
