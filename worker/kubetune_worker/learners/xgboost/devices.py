"""Read the `device` parameter of a spec."""

from kubetune_core.spec import Spec


def requires_gpu(spec: Spec) -> bool:
    """Return whether the fixed `device`, or any tuned value of it, is a GPU."""
    devices = [spec.learner.params.get("device")]
    if spec.space and "device" in spec.space:
        devices += spec.space["device"].values or []
    return any(str(device).startswith(("cuda", "gpu")) for device in devices)
