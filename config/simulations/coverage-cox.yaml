# The same question for a penalised Cox model with continuous predictors, one of them useless.
title: Coverage of a Cox model's bootstrap intervals at 1,000 subjects
time_unit: years
states:
  Well: [Ill, Dead]
  Ill: [Well, Dead]
  Dead: []
landmarks: 1
horizons: [1, 3]
predictors: x1 + x2 + x3 + treated
replicates: 100
bootstrap: {replicates: 200}
models:
  transition: {method: cox}
scenarios:
  markov:
    subjects: 1000
    follow_up: 8
    covariates: {x1: normal, x2: normal, x3: normal, treated: binary}
    edges:
      Well->Ill: {rate: 0.4, effects: {x1: 0.5, treated: -0.5}}
      Well->Dead: {rate: 0.08, effects: {x1: 0.3, x2: 0.4}}
      Ill->Well: {rate: 0.35, effects: {x1: -0.3, treated: 0.4}}
      Ill->Dead: {rate: 0.25, effects: {x2: 0.4, treated: -0.4}}
    dropout: {rate: 0.06, by_state: {Ill: 2}}
