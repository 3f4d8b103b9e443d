"""The operator's entry point, `python -m kubetune_operator`."""

import logging
import os
import sys
import threading

from kubernetes import client, config

from kubetune_core.errors import KubetuneError
from kubetune_core.kube.api import KubernetesApi
from kubetune_core.kube.names import SECRET, Manifest
from kubetune_core.storage.redis import connect_redis
from kubetune_operator.controller import Controller
from kubetune_operator.monitoring import start_monitoring_server
from kubetune_operator.redis.credentials import CredentialManager
from kubetune_operator.redis.quota import StorageQuota
from kubetune_operator.redis.registry import ExperimentRegistry
from kubetune_operator.redis.secrets import (
    add_url_credentials,
    decode_secret,
    generate_password,
    write_secret,
)
from kubetune_operator.settings import Settings
from kubetune_operator.watcher import run_watcher

REDIS_PASSWORD_KEY = "redis-password"
ADMINISTRATOR_PASSWORD_KEY = "dashboard-password"


def ensure_passwords_secret(api: KubernetesApi, settings: Settings) -> Manifest:
    """Read or create the passwords Secret. Helm does not create it, so that the chart renders deterministically."""
    namespace, name = settings.namespace, settings.passwords_secret
    secret = api.get_object(SECRET, namespace, name)
    if secret is None and settings.create_passwords:
        passwords = {key: generate_password() for key in (REDIS_PASSWORD_KEY, ADMINISTRATOR_PASSWORD_KEY)}
        secret = write_secret(api, namespace, name, passwords)
    if secret is None or not decode_secret(secret).get(REDIS_PASSWORD_KEY):
        raise KubetuneError(f"there is no Secret {namespace}/{name} with the key {REDIS_PASSWORD_KEY}")
    return secret


def create_controller(api: KubernetesApi, settings: Settings) -> Controller:
    secret = ensure_passwords_secret(api, settings)
    # A value that was created from a file usually ends with a newline.
    passwords = {key: value.rstrip("\n") for key, value in decode_secret(secret).items()}
    redis_client = connect_redis(add_url_credentials(settings.redis_url, None, passwords[REDIS_PASSWORD_KEY]))
    return Controller(
        api,
        settings,
        CredentialManager(api, redis_client, settings, passwords.get(ADMINISTRATOR_PASSWORD_KEY)),
        ExperimentRegistry(redis_client, settings, installation_id=secret["metadata"]["uid"]),
        StorageQuota(redis_client, settings.namespace_cap_mb << 20),
    )


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # At level INFO, kopf logs every watch event.
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    settings = Settings.model_validate_json(os.environ["KUBETUNE_OPERATOR_SETTINGS"])

    # A kubeconfig is never used, so that the operator cannot modify a developer's current cluster by accident.
    configuration = client.Configuration(retries=1)
    config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    controller = create_controller(KubernetesApi(client.ApiClient(configuration)), settings)

    wildcard_address = "::" if ":" in os.environ["KUBERNETES_SERVICE_HOST"] else "0.0.0.0"
    start_monitoring_server(controller, settings.host or wildcard_address, settings.port)
    threading.Thread(target=controller.run_forever, name="controller", daemon=True).start()
    # kopf discovers the resource only once, and during installation it may not be served yet.
    controller.cache_synced.wait()
    run_watcher(controller, settings.namespaces)


if __name__ == "__main__":
    try:
        main()
    except KubetuneError as error:
        sys.exit(str(error))
