# Start from what another run has learned. First make that run, from the project's root:
#   kubetune run examples/breast-cancer.yaml
# In a cluster, name the experiment instead of its directory: transferFrom: [breast-cancer]
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: transfer
spec:
  data:
    source: sklearn://wine
  search:
    algorithm: hyperband-transfer
    budget: {min: 9, max: 243}
    transferFrom: [../runs/breast-cancer]
  stop:
    trials: 50
