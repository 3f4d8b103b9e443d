"""The family of estimators that have scikit-learn's interface."""

FAMILY_NAME = "sklearn"
