apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: stored}
spec:
  data: {source: table.csv, target: "y"}
  learner: {encoding: impact}
  search: {budget: {min: 3, max: 27}}
  workers: {count: 1}
  stop: {trials: 8}
