"""A stack of the user's Pulumi project: previews, updates, destroys, and recovery from a kill."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pulumi import automation
from pulumi.automation.errors import create_command_error

from infra.errors import BadInputError, KubespokeError
from infra.fleet.settings import OUTPUT
from kubespoke.operations.clients.diagnostics import cause_of_failure
from kubespoke.operations.clients.lock import LockedError
from kubespoke.operations.clients.project import pin_toolchain, project_of

HUB = "hub"

Watch = Callable[[str], None]

_HOLDER = re.compile(r"created by \S*@(\S+) \(pid (\d+)\)")
_COLOUR = re.compile(r"<\{%.*?%\}>")
_SILENT_OPS = ("same", "read", "refresh")


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A stack's stored state."""

    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By URN."""
    ids: frozenset[str] = frozenset()
    settings: str | None = None
    unfinished: tuple[str, ...] = ()
    """The URNs whose creation began and was never recorded as done."""


class Engine:
    def __init__(self, fleet_file: Path, name: str) -> None:
        self.name = name
        self._stack = _open(fleet_file, name)
        self._workspace = self._stack.workspace

    def use(self, fleet_file: Path) -> None:
        self._workspace.env_vars = {"KUBESPOKE_FLEET": str(fleet_file)}

    def sizes(self) -> dict[str, int]:
        """How many resources each of the project's stacks holds."""
        with pulumi_errors(self.name, "list"):
            listed = self._workspace.list_stacks()
        return {each.name.rpartition("/")[2]: each.resource_count or 0 for each in listed}

    def create(self) -> None:
        with pulumi_errors(self.name, "create"):
            self._run("stack", "init", "--no-select")

    def saved(self) -> Saved:
        with pulumi_errors(self.name, "read"):
            state = self._stack.export_stack().deployment or {}
        resources, pending = state.get("resources") or [], state.get("pending_operations") or []
        roots = (each for each in resources if each["type"] == "pulumi:pulumi:Stack")
        return Saved(
            inputs={each["urn"]: each.get("inputs") or {} for each in resources},
            ids=frozenset(each["id"] for each in resources if "id" in each),
            settings=next(((root.get("outputs") or {}).get(OUTPUT) for root in roots), None),
            unfinished=tuple(op["resource"]["urn"] for op in pending if op["type"] == "creating"),
        )

    def preview(self, *, refresh: bool) -> list[automation.StepEventMetadata]:
        steps: list[automation.StepEventMetadata] = []
        with self._listening("preview", steps.append) as listen:
            self._stack.preview(refresh=refresh or None, color="never", on_event=listen)
        return steps

    def up(
        self,
        watch: Watch,
        *,
        refresh: bool = False,
        only: str | None = None,
        replace: Sequence[str] = (),
    ) -> None:
        """`only` is a name, which several resources may have."""
        ops, tell = set[str](), _telling(watch)

        def on_step(step: automation.StepEventMetadata) -> None:
            ops.add(step.op.value)
            tell(step)

        def update(*, refresh: bool, replace: Sequence[str]) -> None:
            with self._listening("update", on_step) as listen:
                self._stack.up(
                    refresh=refresh or None,
                    target=[_named(only)] if only else None,
                    target_dependents=bool(only),
                    replace=list(replace) or None,
                    color="never",
                    on_event=listen,
                )

        update(refresh=refresh, replace=replace)
        if "delete-replaced" in ops:
            self._drop_replaced()
        # What a killed update left is adopted as it is, which may not be as the fleet file has it.
        if ops & {"import", "import-replacement"}:
            update(refresh=False, replace=())

    def unprotect(self, urn: str) -> None:
        """Until the next update that includes it."""
        self._drop_replaced()
        with pulumi_errors(self.name, "unprotect"):
            self._run("state", "unprotect", urn, "--yes")

    def destroy(self, watch: Watch) -> None:
        self._drop_replaced()
        with pulumi_errors(self.name, "unprotect"):
            self._run("state", "unprotect", "--all", "--yes")
        with self._listening("destroy", _telling(watch)) as listen:
            self._stack.destroy(color="never", on_event=listen)

    def forget(self) -> None:
        """Empties the state, and deletes nothing."""
        with pulumi_errors(self.name, "empty"):
            state = self._stack.export_stack()
            state.deployment = {**(state.deployment or {}), "resources": []}
            self._stack.import_stack(state)

    def recover(self, wait: Watch, only: str | None = None) -> tuple[str, ...]:
        """After a kill. Gives the URNs that may have been made without the state knowing.

        `wait` is called, and should pause, for as long as the killed run's engine is still at it.
        """
        refresh = ["refresh", "--yes", "--skip-preview"]
        refresh += ["--target", _named(only)] if only else []
        with pulumi_errors(self.name, "refresh"):
            while pids := self._unless_locked_here(*refresh, "--skip-pending-creates"):
                if alive := [pid for pid in pids if _is_running(pid)]:
                    wait(
                        f"the last run's pulumi (process {alive[0]}) is still updating {self.name}"
                    )
                else:
                    self._run("cancel", "--yes")
            unfinished = self.saved().unfinished
            # Pulumi forgets all of them or none.
            if unfinished and (not only or all(urn.endswith(f"::{only}") for urn in unfinished)):
                self._run(*refresh, "--clear-pending-creates")
        return unfinished

    def _drop_replaced(self) -> None:
        """Pulumi 3.125 keeps a deleted resource for ever, if an import took its place."""
        with pulumi_errors(self.name, "tidy"):
            state = self._stack.export_stack()
            resources = (state.deployment or {}).get("resources") or []
            kept = [r for r in resources if not (r.get("delete") and r.get("pendingReplacement"))]
            if kept != resources:
                state.deployment = {**(state.deployment or {}), "resources": kept}
                self._stack.import_stack(state)

    def _unless_locked_here(self, *arguments: str) -> list[int]:
        """The processes that hold its lock. Whether another machine's still run, we cannot see."""
        try:
            self._run(*arguments)
        except automation.CommandError as error:
            holders = _HOLDER.findall(str(error))
            if {host for host, _ in holders} != {socket.gethostname()}:
                raise
            return [int(pid) for _, pid in holders]
        return []

    def _run(self, *arguments: str) -> None:
        """For what the Automation API has no call or no option."""
        space = self._workspace
        space.pulumi_command.run([*arguments, "--stack", self.name], space.work_dir, space.env_vars)

    @contextmanager
    def _listening(
        self, verb: str, on_step: Callable[[automation.StepEventMetadata], None]
    ) -> Iterator[Callable[[automation.EngineEvent], None]]:
        """A failure is told by the engine's own errors, without the rest of its output."""
        errors: list[str] = []

        def listen(event: automation.EngineEvent) -> None:
            if event.resource_pre_event:
                on_step(event.resource_pre_event.metadata)
            elif (said := event.diagnostic_event) and said.severity == "error":
                where = f"{said.urn.rpartition('::')[2]}: " if said.urn and "$" in said.urn else ""
                errors.append(where + _COLOUR.sub("", said.message).strip())

        with pulumi_errors(self.name, verb):
            try:
                yield listen
            except automation.CommandError as error:
                if not errors or isinstance(error, automation.ConcurrentUpdateError):
                    raise
                lines = [f"cannot {verb} the stack {self.name}:", *dict.fromkeys(errors)]
                raise KubespokeError("\n  ".join(lines)) from None


def _named(name: str) -> str:
    return f"**::{name}"


def _telling(watch: Watch) -> Callable[[automation.StepEventMetadata], None]:
    def tell(step: automation.StepEventMetadata) -> None:
        if step.op.value not in _SILENT_OPS:
            watch(f"{step.op.value} {step.type.rpartition(':')[2]} {step.urn.rpartition('::')[2]}")

    return tell


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


class DetachedCommand(automation.PulumiCommand):
    """A `pulumi` that outlives us.

    On a pipe, it would die at its next line of output once we were killed, with resources half made
    and the stack locked. On files, it finishes its update.
    """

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


def _open(fleet_file: Path, name: str) -> automation.Stack:
    if not shutil.which("pulumi"):
        raise KubespokeError("there is no `pulumi` on your PATH; install it, and log in")
    project = project_of(fleet_file) or Path.cwd()
    pin_toolchain(project)
    settings = {"KUBESPOKE_FLEET": str(fleet_file.absolute())}
    with pulumi_errors(name, "open"):
        workspace = _Workspace(work_dir=str(project), env_vars=settings)
        workspace.pulumi_command = DetachedCommand(workspace.pulumi_command)
        return automation.Stack.select(name, workspace)


class _Workspace(automation.LocalWorkspace):
    def select_stack(self, stack_name: str) -> None:
        """Each call names its stack. Selecting would redirect the user's next bare `pulumi up`."""


@contextmanager
def pulumi_errors(stack: str, verb: str) -> Iterator[None]:
    try:
        yield
    except automation.StackNotFoundError:
        raise BadInputError(
            f"Pulumi has no stack {stack}; run this in the fleet's project, "
            "logged in to the backend that holds it"
        ) from None
    except automation.CommandError as error:
        if isinstance(error, automation.ConcurrentUpdateError) or "currently locked" in str(error):
            raise LockedError(
                f"another update of {stack} is under way; wait for it, or if it was killed, "
                f"run `pulumi cancel -s {stack}`"
            ) from None
        said = cause_of_failure(str(error))
        raise KubespokeError("\n  ".join([f"cannot {verb} the stack {stack}:", *said])) from None
