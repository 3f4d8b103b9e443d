"""The experiment spec."""

from kubetune_core.spec.experiment import Experiment, Spec
from kubetune_core.spec.loading import load_experiment, parse_spec

__all__ = ["Experiment", "Spec", "load_experiment", "parse_spec"]
