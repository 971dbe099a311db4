"""The files of the operator's machine: its programs, its Pulumi backend and its resolver."""

import shlex
from pathlib import Path

from infra.release.downloads import cache_directory
from sandbox.network.addresses import RESOLVER_FILES
from sandbox.processes import python
from sandbox.state import DIRECTORY_VARIABLE, State
from sandbox.toolchain.programs import Toolchain


def furnish(state: State, toolchain: Toolchain, project: Path) -> dict[str, str]:
    """Writes the files, and returns the variables that lead to them."""
    for directory in ("bin", "etc", "kube", "pulumi/home", "pulumi/backend"):
        (state / directory).mkdir(parents=True)
    for name, text in RESOLVER_FILES.items():
        (state / "etc" / name).write_text(text)

    programs = state / "bin"
    for program in (toolchain.kubectl, *toolchain.language_host_directory.iterdir()):
        (programs / program.name).symlink_to(program)
    stand_ins = state / "pulumi/projects"
    scripts = {
        "pulumi": python("sandbox.workstation.pulumi", toolchain.pulumi, stand_ins, project),
        "pulumi-resource-aws": python("sandbox.plugins.aws"),
    }
    for name, argv in scripts.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
        (programs / name).chmod(0o755)

    return {
        DIRECTORY_VARIABLE: str(state.directory),
        "KUBESPOKE_CACHE": str(cache_directory()),
        "KUBESPOKE_TERRAFORM_PROVIDER_AWS": str(toolchain.aws_provider),
        "KUBECONFIG": str(state / "kube/config"),
        "KUBECACHEDIR": str(state / "kube/cache"),
        "PULUMI_HOME": str(state / "pulumi/home"),
        "PULUMI_BACKEND_URL": f"file://{state / 'pulumi/backend'}",
        "PULUMI_CONFIG_PASSPHRASE": "sandbox",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
