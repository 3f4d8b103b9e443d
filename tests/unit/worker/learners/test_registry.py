"""What the plugins answer without loading data."""

from typing import get_args

import pytest

from kubetune_core.spec import parse_spec
from kubetune_core.spec.learner import Learner
from kubetune_worker.learners.registry import PLUGINS, get_plugin
from tests.support.runs import UNIT_INTERVAL

DATA = {"data": {"source": "unused"}}


def test_each_learner_type_has_a_plugin():
    assert set(PLUGINS) == set(get_args(Learner.model_fields["type"].annotation))


def test_xgboost_resolves_aliases_in_its_default_space_and_effective_parameters():
    spec = parse_spec(DATA | {"learner": {"params": {"learning_rate": 0.1}}})
    plugin = get_plugin(spec)
    default_space = plugin.get_default_space(spec)
    assert "max_depth" in default_space and "eta" not in default_space
    assert plugin.parameter_aliases["reg_alpha"] == "alpha"
    assert plugin.is_boosting and spec.learner.get_display("binary").budget_unit == "round"


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        ({"type": "xgboost"}, True),
        ({"type": "sklearn", "estimator": "xgboost.XGBClassifier"}, False),
        ({"type": "function", "function": "train:objective"}, False),
        ({"type": "command", "command": ["train"]}, False),
    ],
)
def test_only_xgboost_interprets_the_device_parameter(learner, expected):
    fields = {"learner": learner | {"params": {"device": "cuda"}}, "space": {"subsample": UNIT_INTERVAL}}
    spec = parse_spec(DATA | fields)
    assert get_plugin(spec).requires_gpu(spec) == expected
