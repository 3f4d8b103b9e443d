apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: stored}
spec:
  learner: {type: function, function: "objective:compute_loss"}
  space: {x: {type: float, low: -5, high: 5}}
  search: {algorithm: random}
  workers: {count: 1}
  stop: {trials: 6}
