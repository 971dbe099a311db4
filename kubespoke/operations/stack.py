"""A stack of the user's own Pulumi project, through the Automation API."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pulumi import automation

from infra.errors import BadInputError, KubespokeError
from kubespoke.operations.diagnostics import cause_of_failure
from kubespoke.operations.toolchain import pin_toolchain


def open_stack(fleet_file: Path, name: str) -> automation.Stack:
    """The project is the one that `pulumi` would take from here, or else the fleet file's."""
    if not shutil.which("pulumi"):
        raise KubespokeError("there is no `pulumi` on your PATH; install it, and log in")
    folders = (Path.cwd(), *Path.cwd().parents, *fleet_file.absolute().parents)
    project = next((each for each in folders if (each / "Pulumi.yaml").is_file()), Path.cwd())
    pin_toolchain(project)
    settings = {"KUBESPOKE_FLEET": str(fleet_file.absolute())}
    with pulumi_errors(name, "open"):
        workspace = _Workspace(work_dir=str(project), env_vars=settings)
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
            raise KubespokeError(
                f"another update of {stack} is under way; wait for it, or if it was killed, "
                f"run `pulumi cancel -s {stack}`"
            ) from None
        said = cause_of_failure(str(error))
        raise KubespokeError("\n  ".join([f"cannot {verb} the stack {stack}:", *said])) from None
