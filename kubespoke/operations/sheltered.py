"""A `pulumi` that outlives us.

On a pipe, it would die at its next line of output once we were killed, with resources half made
and the stack locked. On files, it finishes its update.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from pulumi import automation
from pulumi.automation.errors import create_command_error


class ShelteredCommand(automation.PulumiCommand):
    def __init__(self, found: automation.PulumiCommand) -> None:
        self.command, self.version = found.command, found.version

    def run(
        self,
        args: list[str],
        cwd: str,
        additional_env: Mapping[str, str],
        on_output: Callable[[str], Any] | None = None,
        on_error: Callable[[str], Any] | None = None,
    ) -> automation.CommandResult:
        """It calls neither back. Progress comes through the engine's events."""
        argv = [self.command, "--non-interactive", *args]
        env = {**os.environ, **additional_env, "PULUMI_AUTOMATION_API": "true"}
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            # Not `subprocess.run`, which answers Ctrl-C by killing it.
            with subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            ) as process:
                code = process.wait()
            out.seek(0)
            err.seek(0)
            stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
        result = automation.CommandResult(stdout=stdout, stderr=stderr, code=code)
        if code:
            raise create_command_error(result)
        return result
