# The workload of mlr3's report "Asynchronous Optimization Runtime Benchmarks". It downloads its data.
# Bank Marketing is by S. Moro, R. Laureano and P. Cortez (UCI Machine Learning Repository, CC BY 4.0).
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: bank-marketing
spec:
  data:
    source: openml://1461
  validation: {holdout: 0.2, folds: 3}
  metric: auc
  learner:
    encoding: impact
  space:
    eta: {type: float, low: 0.0001, high: 1, log: true}
    max_depth: {type: int, low: 1, high: 20}
    colsample_bytree: {type: float, low: 0.1, high: 1}
    colsample_bylevel: {type: float, low: 0.1, high: 1}
    subsample: {type: float, low: 0.1, high: 1}
    lambda: {type: float, low: 0.001, high: 1000, log: true}
    alpha: {type: float, low: 0.001, high: 1000, log: true}
  search:
    algorithm: asha
    budget: {min: 9, max: 2187, factor: 3}
  stop:
    time: 5m
  workers:
    count: 2
