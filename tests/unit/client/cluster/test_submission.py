from unittest.mock import Mock

import pytest

import kubetune
from kubetune.cluster import submission


@pytest.mark.parametrize(
    ("state", "source", "trial_limit", "is_refused"),
    [
        ("Succeeded", "s3://lake/rows.csv", 5, True),
        ("Succeeded", "s3://lake/rows.csv", 9, False),
        ("Succeeded", "sklearn://iris", 5, False),
        ("Running", "s3://lake/rows.csv", 5, False),
    ],
)
def test_resubmitting_is_refused_if_no_worker_would_check_the_data(
    state, source, trial_limit, is_refused, monkeypatch
):
    metadata = {"name": "nightly", "namespace": "team", "uid": "uid"}
    spec = {"data": {"source": source, "target": "y"}, "stop": {"trials": 5}}
    existing = {"metadata": metadata, "spec": spec, "status": {"state": state}}
    api = Mock(get_object=Mock(return_value=existing), set_field=Mock(return_value=existing))
    monkeypatch.setattr(submission, "connect_to_cluster", lambda *_: (api, "team"))
    experiment = kubetune.Experiment(
        metadata={"name": "nightly"}, spec=spec | {"stop": {"trials": trial_limit}}
    )
    if is_refused:
        with pytest.raises(
            kubetune.InputError, match=r"already succeeded, and data\.source may have changed"
        ):
            submission.submit(experiment)
    else:
        submission.submit(experiment)
    assert api.set_field.called != is_refused
