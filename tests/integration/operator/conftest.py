import pytest

from kubetune_operator.settings import Settings
from tests.support.kubernetes_api import FakeKubernetesApi
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    """A Redis server for one test, because ACL users and command statistics are global."""
    with RedisServer(tmp_path) as redis_server:
        yield redis_server


@pytest.fixture
def api():
    return FakeKubernetesApi()


@pytest.fixture
def settings(server):
    return Settings(
        namespace="kubetune",
        passwords_secret="passwords",
        create_passwords=True,
        namespaces=[],
        redis_url=server.url,
        manage_users=True,
        dashboard=True,
        pod_templates=[{"spec": {"containers": [{"name": "worker", "image": "kubetune:1"}]}}],
        resync_seconds=30,
    )
