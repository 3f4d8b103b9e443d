apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: stored}
spec:
  data: {source: table.csv, target: "y", weight: weight}
  search: {algorithm: asha, budget: {min: 5, max: 40}}
  workers: {count: 1}
  stop: {trials: 6}
