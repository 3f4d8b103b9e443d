"""Print the requirements that the image installs, from pyproject.toml."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
requirements = project["dependencies"]
for extra in ("cluster", "operator", "dashboard", "s3", "gcs"):
    requirements += project["optional-dependencies"][extra]
for requirement in requirements:
    if not requirement.startswith("kubetune"):
        print(requirement)
