"""The family whose objective is a program. It gets arguments and environment variables, and prints its score."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec import Spec
from kubetune_core.state.identity import Identity
from kubetune_worker.identity.code import find_command_files, hash_files
from kubetune_worker.isolation.process_tree import adopt_orphans, describe_exit, kill_descendants
from kubetune_worker.learners.base import EvaluationError, Learner, LearnerConfig
from kubetune_worker.learners.objective import ObjectiveLearner, ObjectivePlugin, Trial
from kubetune_worker.learners.user_code import CodeChangedError, compute_code_fingerprint, get_listed_files

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")
# An argument that stands for --name=value, once for each active parameter.
_ALL_PARAMS = "{params}"
_TRIAL_ATTRIBUTES = ("budget", "data_fraction", "seed", "folder")
_SCORE_LINE = re.compile(rb"^[ \t]*score[ \t]*[=:](.*)$", re.MULTILINE)
_READ_BYTES = 1 << 16


class CommandPlugin(ObjectivePlugin):
    name = "command"

    def create_local_learner(self, config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
        return CommandLearner(config, temporary_directory)


class CommandLearner(ObjectiveLearner):
    def __init__(self, config: LearnerConfig, temporary_directory: Path | None) -> None:
        super().__init__(config, temporary_directory)
        self._command = config.spec.learner.command or []
        _check_command(self._command, config.spec)
        # The program or its script, if it is the user's own.
        file_arguments = [token for token in self._command[:2] if os.path.isfile(token)]  # noqa: PTH113 (accepts long names)
        scripts = [Path(token) for token in file_arguments if not Path(token).is_absolute()]
        self.fingerprint = compute_code_fingerprint(config, scripts)
        self._files = find_command_files(self._command) | get_listed_files(config)
        self._modification_times = self._read_modification_times()
        self.identity = self.add_data_source(Identity(files=hash_files(self._files)))
        adopt_orphans()

    def _read_modification_times(self) -> list[int | None]:
        return [path.stat().st_mtime_ns if path.exists() else None for path in self._files.values()]

    def _raise_if_code_changed(self) -> None:
        """Check the scripts before each evaluation: unlike a function's module, they are read again each time."""
        if (modification_times := self._read_modification_times()) != self._modification_times:
            if None in modification_times or hash_files(self._files) != self.identity.files:
                raise CodeChangedError
            self._modification_times = modification_times

    def run_objective(self, trial: Trial) -> list[float]:
        self._raise_if_code_changed()
        trial_values = {
            name: _format_value(value)
            for name in _TRIAL_ATTRIBUTES
            if (value := getattr(trial, name)) is not None
        }
        params = {name: _format_value(value) for name, value in trial.params.items()}
        environment = {
            "PYTHONUNBUFFERED": "1",
            **os.environ,
            "KUBETUNE_PARAMS": json.dumps(trial.params),
            **{f"KUBETUNE_{name.upper()}": text for name, text in trial_values.items()},
            **{_get_variable_name(name): text for name, text in params.items()},
        }
        arguments = list(_fill_placeholders(self._command, params, trial_values))
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as process:
            score_text = _find_last_score(_read_output(process))
        if process.returncode:
            raise EvaluationError(f"the command {describe_exit(process.returncode)}")
        if score_text is None:
            raise EvaluationError("the command gave no score: it should print a line such as score=0.93")
        try:
            return [float(token) for token in score_text.replace(b", ", b" ").split()]
        except ValueError:
            raise EvaluationError(
                "the command's last score line holds something other than numbers"
            ) from None


def _format_value(value: object) -> str:
    return str(value) if isinstance(value, str | Path) else json.dumps(value)


def _get_variable_name(name: str) -> str:
    return "KUBETUNE_PARAM_" + re.sub(r"[^A-Za-z0-9]", "_", name)


def _find_placeholders(argument: str) -> list[str]:
    """Return the placeholders' names. An argument with whitespace has none: in a script, a value would be code."""
    return [] if re.search(r"\s", argument) else _PLACEHOLDER.findall(argument)


def _fill_placeholders(
    command: list[str], params: dict[str, str], trial_values: dict[str, str]
) -> Iterator[str]:
    values = trial_values | params
    for argument in command:
        if argument == _ALL_PARAMS:
            yield from (f"--{name}={text}" for name, text in params.items())
        elif not (names := _find_placeholders(argument)):
            yield argument
        elif all(name in values for name in names):
            yield _PLACEHOLDER.sub(lambda match: values[match[1]], argument)


def _check_command(command: list[str], spec: Spec) -> None:
    path, program, space = "spec.learner.command", command[0], spec.space or {}
    if not shutil.which(program):
        advice = (
            "give each argument as an item of its own, since no shell splits them"
            if " " in program
            else f"a file in {Path.cwd()} is run as ./NAME, and must be executable"
        )
        raise InputError(f"{path}: there is no program {program!r}; {advice}")
    names = [*space, *spec.learner.params]
    names_by_variable: dict[str, str] = {}
    for name in names:
        if (other_name := names_by_variable.setdefault(_get_variable_name(name), name)) != name:
            raise InputError(
                f"{path}: {other_name!r} and {name!r} would both be {_get_variable_name(name)}; rename one"
            )
    known_names = [*names, *_TRIAL_ATTRIBUTES]
    for argument in command:
        if argument == _ALL_PARAMS:
            continue
        for name in _find_placeholders(argument):
            if name not in known_names:
                raise InputError(
                    f"{path}: {argument} names no parameter; {format_suggestion(name, known_names)}"
                )
            if name == "budget" and name not in names and not spec.search.budget.max:
                raise InputError(f"{path}: {argument} needs search.budget.max")
            if name in space and space[name].when and argument == f"{{{name}}}":
                raise InputError(
                    f"{path}: {argument} is left out while it is inactive, which would shift the arguments "
                    f"after it; write it as one argument with its option, such as --{name}={argument}"
                )


def _read_output(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Yield the output until the process exits. Then kill its descendants, which may hold the pipe open."""
    assert process.stdout
    pipe, chunk = process.stdout.fileno(), None
    while chunk != b"" and process.poll() is None:
        if select.select([pipe], [], [], 0.05)[0]:
            chunk = os.read(pipe, _READ_BYTES)
            yield chunk
    process.wait()
    kill_descendants()
    while select.select([pipe], [], [], 0)[0] and (chunk := os.read(pipe, _READ_BYTES)):
        yield chunk


def _find_last_score(output: Iterator[bytes]) -> bytes | None:
    """Return the value of the last score line. Copy `output` to standard output, whose tail the worker keeps."""
    matches: list[bytes] = []
    partial_line = b""
    for chunk in output:
        sys.stdout.buffer.write(chunk)
        # Progress bars end their lines with a carriage return.
        lines, _, partial_line = (partial_line + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        partial_line = partial_line[:_READ_BYTES]
        if b"score" in lines:
            matches = _SCORE_LINE.findall(lines) or matches
    matches = _SCORE_LINE.findall(partial_line) or matches
    return matches[-1] if matches else None
