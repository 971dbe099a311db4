"""Pulumi, the Terraform provider and kubectl, at pinned builds."""

import platform
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from infra.errors import KubespokeError
from infra.release.downloads import Download, conda_forge, unpack
from sandbox.toolchain import builds
from sandbox.toolchain.images import Images, build_images

PULUMI_VERSION = "3.125.0"
PULUMI = conda_forge(
    f"pulumi-core-{PULUMI_VERSION}-ha8f183a_0",
    "37482b5b8b6b31e5f822fde7d46cad144c4f26160a06777fc77d4441c2cd433c",
)
PULUMI_PYTHON = conda_forge(
    f"pulumi-sdk-python-{PULUMI_VERSION}-ha8f183a_0",
    "7eb2ddff2c79a037aaa7d361311f50c5bb29c3e8bd1b2931f3aa8cf0fe72b552",
)
AWS_PROVIDER = conda_forge(
    "terraform-provider-aws-6.46.0-h520bb56_0",
    "63a69da2df254f8d5c4ce76162ad9b1f56f065877875d35cf95828fa5e6af7a7",
)
KUBECTL = conda_forge(
    "kubernetes-client-1.34.3-h6950dcc_0",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
)


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    pulumi: Path
    language_host_directory: Path
    aws_provider: Path
    kubernetes_provider: Path | None
    """The official one. Without it, the sandbox's own stands in."""
    kubectl: Path
    images: Images | None


def install(
    *, with_images: bool, report: Callable[[str], None], built: bool = False, kubernetes: str = ""
) -> Toolchain:
    """`built` takes Pulumi and its Kubernetes provider from their modules, and kubectl too if
    `kubernetes` names a version."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise KubespokeError(
            f"the sandbox has no pinned tools for {platform.system()} {platform.machine()}; "
            "run it on Linux on x86-64, in a virtual machine if need be"
        )
    abandoned = threading.Event()
    with ThreadPoolExecutor() as pool:
        try:
            packages = [
                pool.submit(_unpack, download, report, abandoned)
                for download in (PULUMI, PULUMI_PYTHON, AWS_PROVIDER, KUBECTL)
            ]
            images = build_images(report) if with_images else None
            pulumi, language_host, provider, kubectl = (each.result() for each in packages)
        finally:
            abandoned.set()  # or Ctrl-C would wait for the downloads
    pulumi, kubectl, official = pulumi / "bin", kubectl / "bin", None
    if built:
        pulumi = builds.PULUMI.make(report)
        official = builds.KUBERNETES_PROVIDER.make(report) / "pulumi-resource-kubernetes"
        kubectl = builds.kubernetes(kubernetes).make(report) if kubernetes else kubectl
    return Toolchain(
        pulumi=pulumi / "pulumi",
        language_host_directory=language_host / "bin",
        aws_provider=next(provider.glob("plugins/**/terraform-provider-aws_v*")),
        kubernetes_provider=official,
        kubectl=kubectl / "kubectl",
        images=images,
    )


def _unpack(download: Download, report: Callable[[str], None], abandoned: threading.Event) -> Path:
    name = download.name.rsplit("-", 1)[0]
    announced = -1

    def progress(received: int, expected: int) -> None:
        nonlocal announced
        if abandoned.is_set():
            raise CancelledError
        if (hundreds := received // 100_000_000) > announced:
            announced = hundreds
            size = f" of {expected // 1_000_000}" if expected else ""
            report(f"downloading {name}: {received // 1_000_000}{size} MB")

    return unpack(download, progress)
