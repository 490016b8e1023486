# Which route is closest to the truth in a modest cohort? Run with: landmarkflow simulate THIS_FILE
title: The routes under Markov, sojourn-dependent and informatively censored histories
time_unit: years
states:
  Well: [Ill, Dead]
  Ill: [Well, Dead]
  Dead: []
landmarks: 1
horizons: [1, 3]
predictors: x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8
replicates: 100
models:
  direct_unpenalised: {method: multinomial, penalty: none}
  cox_unpenalised: {method: cox, penalty: none}
  direct: {method: multinomial}
  transition: {method: cox}
  semi_markov: {method: cox, clock: reset}
  equal_blend: {method: blend, of: [direct, transition], weights: equal}
  blend: {method: blend, of: [direct, transition]}
scenarios:
  markov: &markov
    subjects: 500
    follow_up: 8
    covariates: {x1: normal, x2: normal, x3: normal, x4: normal, x5: normal, x6: normal, x7: binary, x8: binary}
    correlation: 0.2
    edges:
      Well->Ill: &onset {rate: 0.35, effects: {x1: 0.5, x2: -0.3, x7: 0.4}}
      Well->Dead: &death {rate: 0.06, effects: {x1: 0.3, x3: 0.4}}
      Ill->Well: {rate: 0.4, effects: &recovery {x2: 0.3, x4: -0.3}}
      Ill->Dead: {rate: 0.25, effects: &fatality {x1: 0.3, x3: 0.3, x8: -0.4}}
    dropout: {rate: 0.08}
  sojourn:
    <<: *markov
    edges:
      Well->Ill: *onset
      Well->Dead: *death
      Ill->Well: {rate: 0.4, shape: 0.5, effects: *recovery}
      Ill->Dead: {rate: 0.25, shape: 0.5, effects: *fatality}
  informative_censoring:
    <<: *markov
    dropout: {rate: 0.04, by_state: {Ill: 9}, effects: {x1: 0.4}}
