"""Generate passwords, and read and write the Secrets that hold them."""

import base64
import secrets
from urllib.parse import quote, urlsplit

from kubetune_core.kube.api import KubernetesApi
from kubetune_core.kube.names import SECRET, Manifest


def generate_password() -> str:
    return secrets.token_hex(24)


def add_url_credentials(url: str, username: str | None, password: str) -> str:
    """Return `url` with these credentials. If `username` is None, the one in `url` is kept."""
    parts = urlsplit(url)
    user_info = f"{username or parts.username or ''}:{quote(password, safe='')}"
    address = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{user_info}@{address}").geturl()


def decode_secret(secret: Manifest | None) -> dict[str, str]:
    """Return the Secret's values by key, or an empty mapping if `secret` is None."""
    if secret is None:
        return {}
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


def write_secret(api: KubernetesApi, namespace: str, name: str, values: dict[str, str]) -> Manifest:
    metadata = {"namespace": namespace, "name": name, "labels": {"app.kubernetes.io/name": "kubetune"}}
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return api.apply_object(SECRET, SECRET.build_manifest(metadata, data=data))
