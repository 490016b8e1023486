rule propagate:
    """Carry the cohort through a model's transitions, apparent and held out."""
    input:
        cohort=reads("cohort"),
        fit=reads("fit"),
        by_fold=reads("by_fold"),
        folds=reads("folds"),
        follow_up=reads("follow_up"),
    output:
        predictions=cached("propagate/{key}/predictions.npz"),
        estimand=cached("propagate/{key}/estimand.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule predict:
    """Predict the cohort by a direct model or the reference, apparent and held out."""
    input:
        cohort=reads("cohort"),
        fit=reads("fit"),
        by_fold=reads("by_fold"),
        folds=reads("folds"),
        follow_up=reads("follow_up"),
    output:
        predictions=cached("predict/{key}/predictions.npz"),
        estimand=cached("predict/{key}/estimand.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule blend:
    """Learn a blend's weights, and mix its members."""
    input:
        cohort=reads("cohort"),
        members=reads("members"),
        outcomes=reads("outcomes"),
        folds=reads("folds"),
        fold_censorings=reads("fold_censorings"),
        inner=reads("inner"),
    output:
        predictions=cached("blend/{key}/predictions.npz"),
        estimand=cached("blend/{key}/estimand.npz"),
        weights=cached("blend/{key}/weights.npz"),
        tables=cached("blend/{key}/tables.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule imported:
    """Hold predictions made elsewhere to the same checks."""
    input:
        cohort=reads("cohort"),
        rows=reads("rows"),
        follow_up=reads("follow_up"),
    output:
        predictions=cached("imported/{key}/predictions.npz"),
        estimand=cached("imported/{key}/estimand.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule predict_external:
    """Predict the external cohort by the fit to the whole study."""
    input:
        cohort=reads("cohort"),
        fit=reads("fit"),
        follow_ups=reads("follow_ups"),
    output:
        predictions=cached("predict_external/{key}/predictions.npz"),
        estimand=cached("predict_external/{key}/estimand.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)


rule blend_external:
    """Mix the external cohort's predictions by the study's weights."""
    input:
        members=reads("members"),
        weights=reads("weights"),
        extrapolated=reads("extrapolated"),
    output:
        predictions=cached("blend_external/{key}/predictions.npz"),
        estimand=cached("blend_external/{key}/estimand.npz"),
    log:
        session.log,
    resources:
        **session.resources,
    localrule: session.small
    run:
        session.run(wildcards.key)
