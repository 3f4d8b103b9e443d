# The smallest experiment. It runs as it is with `kubetune run` and with `kubectl apply -f`.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: breast-cancer
spec:
  data:
    source: sklearn://breast_cancer
  stop:
    time: 15s
