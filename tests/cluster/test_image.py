"""The image's libraries, as a pod sees them."""

import json
import sys

from tests.cluster.harness import ROOT, run_command


def run_in_image(release, source):
    return release.kubectl("exec", "deployment/kubetune-operator", "--", "python", "-c", source)


def test_the_image_has_the_library_versions_of_this_environment_and_no_nccl(release):
    script = ROOT / "image" / "pins.py"
    expected_pins = run_command(sys.executable, script).split()
    assert any(pin.startswith("xgboost==") for pin in expected_pins)
    assert run_in_image(release, script.read_text()).split() == expected_pins

    source = "import importlib.metadata as m, json; print(json.dumps([d.name for d in m.distributions()]))"
    names = json.loads(run_in_image(release, source))
    assert [name for name in names if name.startswith(("xgboost", "nvidia"))] == ["xgboost"]
