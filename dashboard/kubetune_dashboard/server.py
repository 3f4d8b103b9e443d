"""The server process: the Streamlit app and the download route, behind the authentication middleware.

`kubetune dashboard` starts this module by name, with `python -m`.
"""

import gc
import os
from contextlib import suppress
from functools import partial

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Route

from kubetune_dashboard.app import show_page
from kubetune_dashboard.auth import Authenticator, AuthMiddleware
from kubetune_dashboard.charts.common import BLUE
from kubetune_dashboard.data.runs import RunReader
from kubetune_dashboard.downloads import handle_download
from kubetune_dashboard.settings import SETTINGS_VARIABLE, Settings

# These options override the user's Streamlit configuration.
STREAMLIT_OPTIONS = {
    "browser.gatherUsageStats": False,
    # To print its welcome message, Streamlit requests this machine's address from an external service.
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "runner.postScriptGC": False,
    "theme.light.primaryColor": BLUE,
    "theme.dark.primaryColor": BLUE,
}


def run_server(settings: Settings) -> None:
    """Serve the dashboard until the process is interrupted."""
    authenticator = Authenticator(settings)
    reader = RunReader()

    def run_script() -> None:
        show_page(authenticator, reader)

    download_handler = partial(handle_download, authenticator, reader)
    app = st.App(
        run_script,
        routes=[Route(settings.base_path + "/download/{file_name}", download_handler)],
        middleware=[Middleware(AuthMiddleware, authenticator)],
    )
    address_options = {
        "server.address": settings.host,
        "server.port": settings.port,
        "server.baseUrlPath": settings.base_path,
    }
    # Parsing a long log triggers many garbage collections, which need not traverse the imported libraries.
    gc.freeze()
    with suppress(KeyboardInterrupt):
        app.run(config=STREAMLIT_OPTIONS | address_options)


if __name__ == "__main__":
    run_server(Settings.model_validate_json(os.environ.pop(SETTINGS_VARIABLE)))
