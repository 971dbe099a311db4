"""Running the plain commands that a person would type, and telling that person about it."""

import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from infra.errors import KubespokeError
from kubespoke.operations.clients.diagnostics import cause_of_failure
from kubespoke.operations.reporter import Reporter


class Command(Protocol):
    @property
    def argv(self) -> list[str]: ...

    @property
    def env(self) -> dict[str, str]: ...


class ShellReporter(Reporter, Protocol):
    def command(self, line: str) -> None: ...


@dataclass(frozen=True)
class Shell:
    """Runs commands on the operator's machine, or on a host."""

    wrap: Callable[[Sequence[str], str | None], Command]

    def run(
        self,
        *argv: str,
        on: str | None = None,
        stdin: str = "",
        watch: Callable[[str], None] | None = None,
    ) -> str:
        command, lines = self.wrap(argv, on), []
        with subprocess.Popen(
            command.argv,
            env=command.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            assert process.stdin is not None
            assert process.stdout is not None
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(stdin)
            for line in process.stdout:
                lines.append(line)
                if watch:
                    watch(line)
        if process.returncode:
            cause = cause_of_failure("".join(lines))
            raise KubespokeError("\n".join([f"`{shlex.join(argv)}` failed:", *cause]))
        return "".join(lines)

    def kubectl(self, cluster: str, *argv: str, stdin: str = "") -> str:
        return self.run(
            "kubectl", "--context", cluster, "--request-timeout=10s", *argv, stdin=stdin
        )
