import json
from pathlib import Path

import pytest

from kubetune_core.spec import parse_spec
from kubetune_operator.resources.deployments import build_deployment
from kubetune_operator.resources.groups import list_scale_targets, plan_experiment

# The objects that earlier operator versions created. A difference would restart running workers in an upgrade.
FIXTURE = json.loads(Path(__file__).with_name("expected_objects.json").read_text())


@pytest.mark.parametrize("case_name", FIXTURE["cases"])
def test_objects_are_unchanged_across_versions(case_name):
    case, default_templates = FIXTURE["cases"][case_name], FIXTURE["defaultTemplates"]
    experiment = case["experiment"]
    plan = plan_experiment(experiment, parse_spec(experiment["spec"]), default_templates)
    objects = []
    for name, _, replicas in list_scale_targets(experiment):
        group = plan.groups[name]
        deployment = build_deployment(
            experiment, name, group, default_templates, replicas=replicas, credentials_revision="revision"
        )
        objects += [*group.services, deployment]
    assert objects == case["objects"]
