apiVersion: v2
name: kubetune
description: Hyperparameter tuning that is native to Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# The definition's rules use CEL's optional values.
kubeVersion: ">=1.30.0-0"
