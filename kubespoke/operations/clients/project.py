"""The user's Pulumi project: where it is, and the one setting that kubespoke needs in it."""

import io
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from infra.errors import KubespokeError
from infra.files import write_file
from infra.fleet.file import nearest_project


def project_of(fleet_file: Path) -> Path | None:
    """The one that `pulumi` would take from here, or else the fleet file's."""
    return nearest_project(Path.cwd()) or nearest_project(fleet_file.absolute().parent)


def pin_toolchain(project: Path) -> bool:
    """Says whether Pulumi.yaml had to change. An environment of the project's own is left alone.

    Unless told otherwise, Pulumi takes uv or Poetry if any folder above the project has their lock
    file. They would make the environment match that file, and so empty it through the `.venv` link.
    """
    file, yaml = (project / "Pulumi.yaml").resolve(), YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    try:
        settings = yaml.load(file)
        options = settings["runtime"]["options"]
        if "toolchain" in options or not (project / options["virtualenv"]).is_symlink():
            return False
    except (OSError, YAMLError, LookupError, TypeError):
        return False  # it names no environment, or Pulumi will say what is wrong with it
    options["toolchain"] = "pip"
    yaml.dump(settings, content := io.BytesIO())
    try:
        write_file(file, content.getvalue(), file.stat().st_mode & 0o777)
    except OSError as error:
        raise KubespokeError(
            f"cannot write {file}: {error.strerror}; add `toolchain: pip` under its "
            "runtime.options, or Pulumi may empty kubespoke's installation"
        ) from error
    return True
