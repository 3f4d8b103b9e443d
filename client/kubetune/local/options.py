"""The options of a local run that are not part of its spec."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunOptions:
    # A Redis URL, or None to keep the experiment in the run directory's database.
    server_url: str | None = None
    overwrite: bool = False
    force_resume: bool = False
    # Whether messages name the command's flags or the arguments of `tune`.
    is_command_line: bool = False
    # Directories that are prepended to the workers' import path.
    import_paths: tuple[str, ...] = ()
