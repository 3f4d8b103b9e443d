# Screen on a fifth of the rows, then confirm the best on all of them with three seeds.
# `kubetune validate examples/levels.yaml` estimates the cost.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: levels
spec:
  data:
    source: sklearn://breast_cancer
  search:
    algorithm: agile
    levels:
      - {dataFraction: 0.2, seeds: 1, timeLimit: 3s}
      - {dataFraction: 0.5, seeds: 2, timeLimit: 5s}
      - {dataFraction: 1, seeds: 3, timeLimit: 10s}
    # Prefer a configuration whose seeds agree.
    penalties: {spread: 0.5}
