# A Python function, with a budget and a conditional parameter. The winner's weights end up in model/.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: function
spec:
  metric: logloss
  learner:
    type: function
    function: objective:objective
    direction: minimize
    files: [objective.py]
    timeout: 1m
  space:
    rate: {type: float, low: 0.01, high: 10, log: true}
    decay: {type: float, low: 0.000001, high: 0.1, log: true}
    optimizer: {type: choice, values: [plain, momentum]}
    momentum: {type: float, low: 0.5, high: 0.95, step: 0.05, when: {optimizer: [momentum]}}
  search:
    budget: {min: 9, max: 243}
    startWith: [{rate: 1, decay: 0.0001, optimizer: plain}]
  stop:
    trials: 60
