# A program in another language. It gets its parameters as arguments, and prints a line with its score.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: command
spec:
  learner:
    type: command
    command: [perl, descend.pl, "{rate}", "{momentum}", "{budget}", "{folder}/checkpoint"]
    direction: minimize
    files: [descend.pl]
    timeout: 1m
  space:
    rate: {type: float, low: 0.00001, high: 0.001, log: true}
    momentum: {type: float, low: 0, high: 0.95}
  search:
    budget: {min: 100, max: 2700}
  stop:
    trials: 60
