"""The files of the operator's machine: its binaries, its Pulumi backend and its resolver."""

import shlex
from importlib.metadata import version
from pathlib import Path

from infra.release.downloads import cache_directory
from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.network.addresses import RESOLVER_FILES
from sandbox.processes import python
from sandbox.state import DIRECTORY_VARIABLE, State
from sandbox.toolchain.binaries import PULUMI_VERSION, Toolchain


def furnish(state: State, toolchain: Toolchain, project: Path) -> dict[str, str]:
    """Writes the files, and returns the variables that lead to them."""
    for directory in ("bin", "etc", "kube", "pulumi/home", "pulumi/backend"):
        (state / directory).mkdir(parents=True)
    for name, text in RESOLVER_FILES.items():
        (state / "etc" / name).write_text(text)

    install_plugins(
        state / "pulumi/home", toolchain.language_host_directory, toolchain.kubernetes_provider
    )

    (state / "bin/kubectl").symlink_to(toolchain.kubectl)
    stand_ins = state / "pulumi/projects"
    pulumi = python("sandbox.workstation.pulumi", toolchain.pulumi, stand_ins, project)
    _script(state / "bin/pulumi", pulumi)

    return {
        DIRECTORY_VARIABLE: str(state.directory),
        "KUBESPOKE_ACCOUNT": ACCOUNT_ID,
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


def install_plugins(
    home: Path, language_host_directory: Path, kubernetes_provider: Path | None = None
) -> None:
    """Pulumi would also find them on PATH, but warns of each one, every time."""
    plugins = home / "plugins"
    language_host = plugins / f"language-python-v{PULUMI_VERSION}"
    language_host.mkdir(parents=True)
    for binary in language_host_directory.iterdir():
        (language_host / binary.name).symlink_to(binary)
    for name in ("aws", "kubernetes"):
        plugin = plugins / f"resource-{name}-v{version(f'pulumi-{name}')}/pulumi-resource-{name}"
        official = name == "kubernetes" and kubernetes_provider
        _script(plugin, [str(official)] if official else python(f"sandbox.plugins.{name}"))


def _script(path: Path, argv: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
    path.chmod(0o755)
