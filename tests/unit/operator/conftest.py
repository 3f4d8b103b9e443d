import pytest


@pytest.fixture
def experiment():
    metadata = {
        "name": "bank",
        "namespace": "team",
        "uid": "0f8fad5b-d9cb-469f-a165-70867728950e",
        "generation": 1,
    }
    return {"metadata": metadata}
