# Do 95% bootstrap intervals cover the truth? With one binary predictor the multinomial model is saturated,
# so both routes are correctly specified.
title: Coverage of bootstrap intervals at 1,000 subjects
time_unit: years
states:
  Well: [Ill, Dead]
  Ill: [Well, Dead]
  Dead: []
landmarks: 1
horizons: [1, 3]
predictors: treated
replicates: 100
bootstrap: {replicates: 200}
scenarios:
  markov:
    subjects: 1000
    follow_up: 8
    covariates: {treated: binary}
    edges:
      Well->Ill: {rate: 0.4, effects: {treated: -0.5}}
      Well->Dead: {rate: 0.08, effects: {treated: -0.3}}
      Ill->Well: {rate: 0.35, effects: {treated: 0.4}}
      Ill->Dead: {rate: 0.25, effects: {treated: -0.4}}
    dropout: {rate: 0.06, by_state: {Ill: 2}}
