apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: stored}
spec:
  data: {source: table.csv, target: "y"}
  learner: {type: sklearn, estimator: sklearn.linear_model.LogisticRegression}
  search: {algorithm: random}
  workers: {count: 1}
  stop: {trials: 6}
