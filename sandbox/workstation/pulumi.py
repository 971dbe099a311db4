"""`pulumi` on the operator's machine: the real one, run in a stand-in for the project.

The engine writes each stack's salt to Pulumi.<stack>.yaml, beside Pulumi.yaml. In the real project
that would spoil the user's real stacks of the same names.
"""

import hashlib
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from infra.files import write_file

DIRECTORY_OPTIONS = ("-C", "--cwd")
PATH_OPTIONS = (
    "--config-file",
    "--event-log",
    "--file",
    "--import-file",
    "--out",
    "--plan",
    "--policy-pack",
    "--policy-pack-config",
    "--save-plan",
)
IMPORT_PATH_OPTIONS = ("-f", "-o")  # other commands have other uses for these letters


def relocate(arguments: Sequence[str], directory: Path) -> tuple[Path, list[str]]:
    """The directory that the arguments ask for, and arguments that mean the same anywhere."""
    path_options = PATH_OPTIONS + (IMPORT_PATH_OPTIONS if "import" in arguments else ())
    kept: list[str] = []
    paths: list[int] = []
    rest = iter(arguments)
    for argument in rest:
        option, equals, value = argument.partition("=")
        if argument.startswith("-C") and len(option) > 2:
            option, equals, value = "-C", "=", argument[2:]
        if argument == "--":
            kept += [argument, *rest]
        elif option not in DIRECTORY_OPTIONS + path_options:
            kept.append(argument)
        elif not (value := value if equals else next(rest, "")):
            kept.append(argument)  # Pulumi says what is missing
        elif option in DIRECTORY_OPTIONS:
            directory = directory / value
        elif "://" in value:  # such as where the Automation API listens for events
            kept += [option, value]
        else:
            kept += [option, value]
            paths.append(len(kept) - 1)
    for index in paths:
        kept[index] = str(directory / kept[index])
    return directory.resolve(), kept


def find_project(directory: Path) -> Path | None:
    files = (
        above / name
        for above in (directory, *directory.parents)
        for name in ("Pulumi.yaml", "Pulumi.yml")
    )
    return next(filter(Path.is_file, files), None)


def make_stand_in(project: Path, stand_ins: Path) -> Path:
    settings = YAML(typ="safe").load(project)
    if not isinstance(settings, dict):
        raise YAMLError("it does not describe a project")
    for leads_outside in ("backend", "stackConfigDir"):
        settings.pop(leads_outside, None)
    settings["main"] = str(project.parent / settings.get("main", ""))

    stand_in = stand_ins / hashlib.sha256(bytes(project)).hexdigest()[:12]
    stand_in.mkdir(parents=True, exist_ok=True)
    if isinstance(runtime := settings.get("runtime"), dict):
        _share_environment(runtime.get("options") or {}, project.parent, stand_in)
    # Another `pulumi` may be reading the file.
    content = json.dumps(settings, indent=2, default=str)
    write_file(stand_in / "Pulumi.yaml", content.encode(), 0o644)
    return stand_in


def _share_environment(options: dict[str, str], project: Path, stand_in: Path) -> None:
    """Makes `virtualenv` lead to the same place from the stand-in as from the project."""
    first = next(iter(Path(options.get("virtualenv", "")).parts), "/")
    if first == "..":
        options["virtualenv"] = str(project / options["virtualenv"])
    elif first != "/":
        with suppress(FileExistsError):
            (stand_in / first).symlink_to(project / first)


def main(pulumi: str, stand_ins: str, default_project: str, *arguments: str) -> None:
    directory, relocated = relocate(arguments, Path.cwd())
    if not directory.is_dir():
        sys.exit(f"error: {directory} is not a directory")
    if fleet := os.environ.get("KUBESPOKE_FLEET"):
        os.environ["KUBESPOKE_FLEET"] = str(Path(fleet).absolute())
    project = find_project(directory) or find_project(Path(default_project))
    try:
        os.chdir(make_stand_in(project, Path(stand_ins)) if project else directory)
    except YAMLError as error:
        sys.exit(f"error: cannot read {project}: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(pulumi, [pulumi, *relocated])


if __name__ == "__main__":
    main(*sys.argv[1:])
