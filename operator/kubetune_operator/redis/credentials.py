"""Manage each namespace's Redis ACL users, and the Secrets in that namespace that hold their passwords.

A namespace is the trust boundary: its users can access only the keys `kubetune:NAMESPACE:*`.
"""

import hashlib
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis

from kubetune_core.errors import StorageUnavailableError
from kubetune_core.kube.api import KubernetesApi
from kubetune_core.kube.names import SECRET, Manifest
from kubetune_core.storage.redis import NAMESPACES_KEY, READ_COMMANDS, WRITE_COMMANDS, call_redis
from kubetune_operator.redis.secrets import (
    add_url_credentials,
    decode_secret,
    generate_password,
    write_secret,
)
from kubetune_operator.resources.pods import STORAGE_SECRET
from kubetune_operator.settings import Settings

DASHBOARD_SECRET = "kubetune-dashboard"
ADMINISTRATOR_USER = "dashboard"


class Credentials(NamedTuple):
    # Changes when the Secret is recreated or the Redis URL changes. It is not derived from the password.
    revision: str
    password: str


class CredentialManager:
    def __init__(
        self, api: KubernetesApi, client: redis.Redis, settings: Settings, administrator_password: str | None
    ) -> None:
        self._api = api
        self._redis: Any = client
        self._settings = settings
        self._credentials_by_namespace: dict[str, Credentials] = {}
        self._desired_rules_by_user: dict[str, list[str]] = {}
        # The users whose desired rules have not been written to Redis yet.
        self._pending_users: set[str] = set()
        if administrator_password and settings.dashboard and settings.manage_users:
            self._declare_user(ADMINISTRATOR_USER, administrator_password, "%R~kubetune:*", READ_COMMANDS)

    def ensure_credentials(self, namespace: str) -> Credentials:
        """Create the namespace's Secrets if necessary, and return the workers' credentials.

        This does not contact Redis; `write_pending_users` creates the users. The result is cached until `resync`.
        """
        if namespace in self._credentials_by_namespace:
            return self._credentials_by_namespace[namespace]
        secret = self._api.get_object(SECRET, namespace, STORAGE_SECRET)
        password = unquote(urlsplit(decode_secret(secret).get("url", "")).password or "")
        if self._settings.manage_users:
            password = password or generate_password()
            secret = self._ensure_worker_user(namespace, secret, password)
            if self._settings.dashboard:
                self._ensure_dashboard_user(namespace)
        secret_uid = secret["metadata"]["uid"] if secret else ""
        revision = hashlib.sha256(f"{secret_uid} {self._settings.redis_url}".encode()).hexdigest()[:16]
        self._credentials_by_namespace[namespace] = Credentials(revision, password)
        return self._credentials_by_namespace[namespace]

    def write_pending_users(self) -> None:
        """Write the users that are new or changed to Redis."""
        for username in sorted(self._pending_users):
            self._run_acl_command("SETUSER", username, *self._desired_rules_by_user[username])
            self._pending_users.remove(username)

    def restore_users(self) -> None:
        """Recreate missing users, since Redis does not persist them across a restart.

        Raises:
            StorageUnavailableError: Redis does not respond, or rejects ACL commands.
        """
        call_redis(self._redis, self._redis.ping)
        if self._settings.manage_users:
            self._pending_users |= self._desired_rules_by_user.keys() - set(self._run_acl_command("USERS"))
            self.write_pending_users()

    def resync(self, active_namespaces: set[str]) -> None:
        """Invalidate the cached Secrets, and delete the users of inactive namespaces that have no Secret."""
        self._credentials_by_namespace.clear()
        members = call_redis(self._redis, lambda: self._redis.smembers(NAMESPACES_KEY))
        for namespace in {member.decode() for member in members} - active_namespaces:
            if not self._settings.is_watched(namespace):
                continue
            if self._api.get_object(SECRET, namespace, STORAGE_SECRET):
                self.ensure_credentials(namespace)
            else:
                self._remove_namespace(namespace)

    def _ensure_worker_user(self, namespace: str, secret: Manifest | None, password: str) -> Manifest | None:
        username = f"worker-{namespace}"
        values = {"url": add_url_credentials(self._settings.redis_url, username, password)}
        if decode_secret(secret) != values:
            secret = write_secret(self._api, namespace, STORAGE_SECRET, values)
        self._declare_user(username, password, f"~kubetune:{namespace}:*", READ_COMMANDS + WRITE_COMMANDS)
        return secret

    def _ensure_dashboard_user(self, namespace: str) -> None:
        password = decode_secret(self._api.get_object(SECRET, namespace, DASHBOARD_SECRET)).get("password")
        if not password:
            password = generate_password()
            write_secret(self._api, namespace, DASHBOARD_SECRET, {"password": password})
        self._declare_user(f"dashboard-{namespace}", password, f"%R~kubetune:{namespace}:*", READ_COMMANDS)

    def _declare_user(
        self, username: str, password: str, key_pattern: str, commands: Collection[str]
    ) -> None:
        password_hash = hashlib.sha256(password.encode()).hexdigest()
        # Commands are allowed individually: even the category `+@read` can list the keys of all namespaces.
        command_rules = [f"+{command}" for command in commands]
        rules = ["reset", "resetchannels", "on", f"#{password_hash}", key_pattern, *command_rules]
        if self._desired_rules_by_user.get(username) != rules:
            self._desired_rules_by_user[username] = rules
            self._pending_users.add(username)

    def _remove_namespace(self, namespace: str) -> None:
        for username in (f"worker-{namespace}", f"dashboard-{namespace}"):
            self._desired_rules_by_user.pop(username, None)
            self._pending_users.discard(username)
            if self._settings.manage_users:
                self._run_acl_command("DELUSER", username)
        call_redis(self._redis, lambda: self._redis.srem(NAMESPACES_KEY, namespace))

    def _run_acl_command(self, subcommand: str, *arguments: str) -> Any:
        try:
            return call_redis(
                self._redis, lambda: self._redis.execute_command(f"ACL {subcommand}", *arguments)
            )
        except redis.ResponseError:
            raise StorageUnavailableError(
                f"Redis rejects ACL {subcommand}. Set redis.manageUsers to false in the chart, "
                f"and create the Secret {STORAGE_SECRET} in each namespace."
            ) from None
