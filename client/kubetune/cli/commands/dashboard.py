"""`kubetune dashboard`"""

import os
import re
import socket
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.variables import STORAGE_VARIABLE


def dashboard(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN...", help="Run directories, or one redis:// URL. Default: $KUBETUNE_STORE."
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[str, typer.Option(help="The address to listen on. Needs --sign-in.")] = "127.0.0.1",
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Ask each viewer for a namespace and its password.")
    ] = False,
    base_path: Annotated[str, typer.Option(help="The path under which a proxy serves the page.")] = "",
    allow_host: Annotated[
        list[str] | None, typer.Option(help="The name of a proxy on this machine, such as a JupyterHub's.")
    ] = None,
) -> None:
    """Watch, explore and compare runs in a browser."""
    from kubetune_core.storage import is_server_url, open_storage
    from kubetune_dashboard import INSTALL_COMMAND
    from kubetune_dashboard.settings import SETTINGS_VARIABLE, Settings

    if not find_spec("streamlit"):
        raise KubetuneError(f"the dashboard is not installed: {INSTALL_COMMAND}")
    runs = runs or [url for url in [os.environ.get(STORAGE_VARIABLE)] if url]
    if not runs:
        raise InputError("name a run directory or a redis:// URL")
    url = next(filter(is_server_url, runs), None)
    if url and len(runs) > 1:
        raise InputError("name either run directories or one redis:// URL")
    if sign_in and not url:
        raise InputError("--sign-in needs a redis:// URL, since Redis checks the passwords")
    if not sign_in and host not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(f"--host {host} would show the runs to the whole network; it needs --sign-in")
    base_path = f"/{base_path.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w-][\w.-]*)*", base_path, re.ASCII):
        raise InputError(f"--base-path takes a path such as /kubetune, got {base_path!r}")
    for run in runs:
        # This connects to no server: the page reports one that is down.
        open_storage(run, "any").close()
    _require_free_port(host, port)

    settings = Settings(
        run_directories=[] if url else runs,
        redis_url=url,
        sign_in=sign_in,
        host=host,
        port=port,
        base_path=base_path,
        allowed_hosts=allow_host or [],
    )
    print(f"The dashboard is at http://localhost:{port}{base_path}/ (Ctrl+C stops it)", flush=True)
    # -P keeps a file in the working directory from shadowing a library.
    command = [sys.executable, "-P", "-m", "kubetune_dashboard.server"]
    os.execve(sys.executable, command, os.environ | {SETTINGS_VARIABLE: settings.model_dump_json()})


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from None
