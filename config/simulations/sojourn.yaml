# In a large cohort, the Markov assumption is the error that remains.
title: A Weibull stay in the ill state, in 10,000 subjects
time_unit: years
states:
  Well: [Ill, Dead]
  Ill: [Well, Dead]
  Dead: []
landmarks: 1
horizons: [1, 3]
predictors: x1 + x2
replicates: 10
models:
  direct: {method: multinomial, predictors: x1 + x2 + sqrt(sojourn)}
  markov: {method: cox}
  semi_markov: {method: cox, clock: reset}
  equal_blend: {method: blend, of: [direct, markov], weights: equal}
  blend: {method: blend, of: [direct, markov]}
scenarios:
  weibull:
    subjects: 10000
    follow_up: 8
    covariates: {x1: normal, x2: binary}
    edges:
      Well->Ill: {rate: 0.35, effects: {x1: 0.5, x2: 0.4}}
      Well->Dead: {rate: 0.06, effects: {x1: 0.3}}
      Ill->Well: {rate: 0.4, shape: 0.5, effects: {x1: -0.3}}
      Ill->Dead: {rate: 0.25, shape: 0.5, effects: {x1: 0.3, x2: -0.4}}
    dropout: {rate: 0.08}
