# Three clinics tune one model without pooling their rows. First: python make_parties.py
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {name: clinics}
spec:
  data: {target: diagnosis, positive: malignant}
  federation:
    parties:
      - {name: north, source: north.csv}
      - {name: south, source: south.csv}
      - {name: west, source: west.csv}
  stop: {trials: 30}
