apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: stored}
spec:
  data: {target: "y", positive: "yes"}
  federation: {parties: [{name: north, source: north.csv}, {name: south, source: south.csv}]}
  search: {algorithm: random, budget: {max: 9}}
  workers: {count: 1}
  stop: {trials: 6}
