# Any scikit-learn estimator, by its import path. This one has a default space, and is screened on part of the rows.
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata:
  name: svm
spec:
  data:
    source: sklearn://digits
  learner:
    type: sklearn
    estimator: sklearn.svm.SVC
  stop:
    trials: 30
