"""Authentication and sessions.

Every request passes `AuthMiddleware`, so no Streamlit session exists before sign-in. The dashboard stores no
credentials: Redis verifies the viewer's password, and its ACLs determine what the viewer can read.
"""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs, quote, urlsplit

import redis
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.storage.redis import connect_redis
from kubetune_dashboard.components.markup import render_template
from kubetune_dashboard.data.catalog import Catalog, DirectoryCatalog, RedisCatalog
from kubetune_dashboard.settings import Settings

SESSION_SECONDS = 12 * 3600
MAX_SESSIONS_PER_USER = 100
MAX_FORM_BYTES = 4096
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
ADMIN_USER = "dashboard"
NAMESPACE_USER_PREFIX = "dashboard-"
INVALID_CREDENTIALS_MESSAGE = "That namespace and password do not match."


@dataclass(frozen=True)
class Viewer:
    catalog: Catalog
    # The name on the sign-out button. None if sign-in is disabled.
    name: str | None = None
    # A value of `time.monotonic()`.
    expiry_time: float = float("inf")


class Authenticator:
    """Verifies credentials, and maps session tokens to viewers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._sessions: dict[str, Viewer] = {}
        self._anonymous_viewer = None if settings.sign_in else Viewer(_create_anonymous_catalog(settings))

    def find_viewer(self, headers: Mapping[str, str], cookies: Mapping[str, str]) -> Viewer | None:
        """Return the viewer of a request, or None if it has no valid session."""
        if self._anonymous_viewer:
            return self._anonymous_viewer
        viewer = self._sessions.get(cookies.get(get_cookie_name(headers), ""))
        return viewer if viewer and time.monotonic() < viewer.expiry_time else None

    def verify_credentials(self, namespace: str, password: str) -> Viewer:
        """Connect to Redis as the user of `namespace`, or as the administrator if it is empty.

        Raises:
            InputError: Redis rejects the credentials.
            StorageUnavailableError: Redis cannot be reached.
        """
        if not password or not re.fullmatch(r"[a-z0-9-]{0,63}", namespace):
            raise InputError(INVALID_CREDENTIALS_MESSAGE)
        user = NAMESPACE_USER_PREFIX + namespace if namespace else ADMIN_USER
        url = urlsplit(self.settings.redis_url or "")
        host = url.netloc.rpartition("@")[2]
        client = connect_redis(url._replace(netloc=f"{user}:{quote(password, safe='')}@{host}").geturl())
        try:
            client.ping()
        except redis.AuthenticationError:
            raise InputError(INVALID_CREDENTIALS_MESSAGE) from None
        except redis.RedisError:
            raise StorageUnavailableError("The store cannot be reached. Try again in a moment.") from None
        catalog = RedisCatalog(client, namespace or None)
        return Viewer(catalog, namespace or "all namespaces", time.monotonic() + SESSION_SECONDS)

    def create_session(self, viewer: Viewer) -> str:
        """Start a session and return its token. Delete expired sessions and the user's oldest excess ones."""
        now = time.monotonic()
        expired_tokens = [token for token, other in self._sessions.items() if other.expiry_time < now]
        user_tokens = [token for token, other in self._sessions.items() if other.name == viewer.name]
        excess_count = max(0, len(user_tokens) + 1 - MAX_SESSIONS_PER_USER)
        for token in expired_tokens + user_tokens[:excess_count]:
            self.delete_session(token)
        token = secrets.token_urlsafe(32)
        self._sessions[token] = viewer
        return token

    def delete_session(self, token: str) -> None:
        self._sessions.pop(token, None)


def _create_anonymous_catalog(settings: Settings) -> Catalog:
    if not settings.redis_url:
        return DirectoryCatalog(settings.run_directories)
    # A namespace's user has no permission to list the other namespaces.
    user = urlsplit(settings.redis_url).username or ""
    namespace = user.removeprefix(NAMESPACE_USER_PREFIX) if user.startswith(NAMESPACE_USER_PREFIX) else None
    return RedisCatalog(connect_redis(settings.redis_url), namespace)


def get_cookie_name(headers: Mapping[str, str]) -> str:
    """Return the name of the session cookie, which ends with the port.

    Browsers share cookies between ports, and two clusters can be forwarded to two ports of localhost.
    """
    port = re.search(r":([0-9]+)$", _get_public_host(headers))
    return f"kubetune-session{port[1] if port else ''}"


def _get_public_host(headers: Mapping[str, str]) -> str:
    return headers.get("x-forwarded-host") or headers.get("host", "")


class AuthMiddleware:
    """Checks the origin, host and session of each request, and handles sign-in and sign-out."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator
        self._settings = authenticator.settings
        self._base_path = authenticator.settings.base_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == f"{self._base_path}/_stcore/health":
            await self._app(scope, receive, send)
            return
        response = await self._intercept_request(scope, receive)
        if response is None:
            # The origin is verified. Streamlit's own check would request this machine's address from an
            # external service, so it must not see the header.
            headers = [(name, value) for name, value in scope["headers"] if name != b"origin"]
            await self._app({**scope, "headers": headers}, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose(code=1008)(scope, receive, send)
        else:
            await response(scope, receive, send)

    async def _intercept_request(self, scope: Scope, receive: Receive) -> Response | None:
        """Return the middleware's response, or None to pass the request to the app."""
        connection = HTTPConnection(scope)
        headers, path, settings = connection.headers, scope["path"], self._settings
        origin = headers.get("origin")
        if origin and origin.partition("://")[2] not in (_get_public_host(headers), headers.get("host")):
            return PlainTextResponse("Refused: the request comes from another site.", 403)
        if not settings.sign_in:
            # Checking the host name prevents DNS rebinding.
            if connection.url.hostname in (*LOOPBACK_HOSTS, settings.host, *settings.allowed_hosts):
                return None
            return PlainTextResponse("Refused: open localhost, or name this host with --allow-host.", 403)
        is_post = scope.get("method") == "POST"
        if is_post and path == f"{self._base_path}/sign-in":
            return await self._handle_sign_in(Request(scope, receive))
        if is_post and path == f"{self._base_path}/sign-out":
            self._authenticator.delete_session(connection.cookies.get(get_cookie_name(headers), ""))
            return RedirectResponse(f"{self._base_path}/", 303)
        if self._authenticator.find_viewer(headers, connection.cookies):
            return None
        return self._render_form(connection, 200 if path.rstrip("/") == self._base_path else 401)

    async def _handle_sign_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                return self._render_form(request, 413, INVALID_CREDENTIALS_MESSAGE)
        fields = parse_qs(body.decode(errors="replace"))
        namespace = fields.get("namespace", [""])[0].strip()
        password = fields.get("password", [""])[0].strip()
        try:
            viewer = await run_in_threadpool(self._authenticator.verify_credentials, namespace, password)
        except InputError as error:
            return self._render_form(request, 401, str(error), namespace)
        except StorageUnavailableError as error:
            return self._render_form(request, 503, str(error), namespace)
        response = RedirectResponse(f"{self._base_path}/?{request.url.query}", 303)
        response.set_cookie(
            get_cookie_name(request.headers),
            self._authenticator.create_session(viewer),
            max_age=SESSION_SECONDS,
            path=self._base_path or "/",
            httponly=True,
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response

    def _render_form(
        self, request: HTTPConnection, status_code: int, error: str = "", namespace: str = ""
    ) -> Response:
        # The query string identifies the requested view, which opens after sign-in.
        action = f"{self._base_path}/sign-in?{request.url.query}"
        page = render_template("sign_in.html", action=action, error=error, namespace=namespace)
        return HTMLResponse(page, status_code, {"Cache-Control": "no-store", "X-Frame-Options": "DENY"})
