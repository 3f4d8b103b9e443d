import pytest

from tests.cluster.harness import SYSTEM, Namespace, Release


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "cluster":
            item.add_marker(pytest.mark.timeout(480))


@pytest.fixture(scope="session")
def system():
    return Release.create(SYSTEM)


@pytest.fixture
def release(system):
    """With the usual values, whatever an earlier test installed."""
    system.install()
    return system


@pytest.fixture
def create_team(system):
    created = []

    def make():
        created.append(Namespace.create())
        return created[-1]

    yield make
    for namespace in created:
        # pytest shows this only for a test that failed.
        print(namespace.kubectl("get", "tune,pods,events", check=False).stdout)
        namespace.kubectl("delete", "tune", "--all", "--wait=false", check=False)
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false", "--ignore-not-found")
    print(system.kubectl("logs", "deployment/kubetune-operator", "--tail=40", check=False).stdout)


@pytest.fixture
def team(release, create_team):
    return create_team()
