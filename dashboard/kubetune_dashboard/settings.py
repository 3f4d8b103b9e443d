"""The settings that `kubetune dashboard` passes to the server process."""

from pydantic import BaseModel

# The settings can contain a Redis password. Other users can read a command line, but not the environment.
SETTINGS_VARIABLE = "KUBETUNE_DASHBOARD"


class Settings(BaseModel):
    run_directories: list[str] = []
    redis_url: str | None = None
    sign_in: bool = False
    host: str
    port: int
    # Empty, or a path with a leading slash and no trailing slash.
    base_path: str = ""
    allowed_hosts: list[str] = []
