# LightGBM through its scikit-learn interface, with the number of trees as the budget. Needs `pip install lightgbm`.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: lightgbm
spec:
  data:
    source: sklearn://diabetes
  learner:
    type: sklearn
    estimator: lightgbm.LGBMRegressor
  space:
    learning_rate: {type: float, low: 0.01, high: 0.3, log: true}
    num_leaves: {type: int, low: 2, high: 32, log: true}
    subsample: {type: float, low: 0.3, high: 1}
  search:
    budget: {min: 27, max: 243}
  stop:
    trials: 30
