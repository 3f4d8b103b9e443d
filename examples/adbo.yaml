# Model-based search, until the gain still possible is below the noise of cross-validation.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: adbo
spec:
  data:
    source: sklearn://diabetes
  search:
    algorithm: adbo
    adbo: {startPoints: 16}
  stop:
    converged: true
    # Convergence may never be shown, so keep a hard limit.
    time: 1m
