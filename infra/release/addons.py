"""The releases of the add-ons. Each one's Go module holds its manifests as well as its source."""

import zipfile
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from infra.plan.manifests import Manifest
from infra.release.downloads import Download, fetch


@dataclass(frozen=True, kw_only=True)
class Release:
    module: str
    version: str
    sha256: str
    """Of the module's zip."""
    repository: str
    tag: str = ""
    """Of its image, if that is not its version."""

    @property
    def image(self) -> str:
        return f"{self.repository}:{self.tag or f'v{self.version}'}"

    @property
    def download(self) -> Download:
        escaped = "".join(f"!{each.lower()}" if each.isupper() else each for each in self.module)
        url = f"https://proxy.golang.org/{escaped}/@v/v{self.version}.zip"
        return Download(url=url, sha256=self.sha256)

    def manifests(self, prefix: str, mirror: str | None) -> list[Manifest]:
        """The objects in the files whose paths begin so."""
        start = f"{self.module}@v{self.version}/{prefix}"
        return deepcopy(_read(fetch(self.download.through(mirror)), start))


KUEUE = Release(
    module="sigs.k8s.io/kueue",
    version="0.17.8",
    sha256="d2f4b9bfeb22df63bba7b893cfe187cde855ad316b0625e010a04e022f43348e",
    repository="registry.k8s.io/kueue/kueue",
)
METRICS_SERVER = Release(
    module="sigs.k8s.io/metrics-server",
    version="0.9.0",
    sha256="cfca13655abaceab95e8c226cab8885ff43c3d8d7115f8cbe15288857c35c507",
    repository="registry.k8s.io/metrics-server/metrics-server",
)
NETWORK_POLICIES = Release(
    module="sigs.k8s.io/kube-network-policies",
    version="1.1.0",
    sha256="8bb1503e4798d5c70a323aa18a83742aa239fd96245f9e45e1a519df14d31461",
    repository="registry.k8s.io/networking/kube-network-policies",
)
EBS_CSI = Release(
    module="github.com/kubernetes-sigs/aws-ebs-csi-driver",
    version="1.63.0",
    sha256="3877a4fda85aaa47f4b11fe559897ac7305505583012bec3aad0f38bc7882524",
    repository="public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver",
)
LOAD_BALANCER_CONTROLLER = Release(
    module="sigs.k8s.io/aws-load-balancer-controller/v3",
    version="3.8.0",
    sha256="6e4535d6644b8efbf3817fd4581184e72b06bfed7d4daf3d40e2e20759d9a865",
    repository="public.ecr.aws/eks/aws-load-balancer-controller",
)
DCGM_EXPORTER = Release(
    module="github.com/NVIDIA/dcgm-exporter",
    version="0.0.0-20260715173009-181290c399d4",  # its tags are no Go versions
    sha256="97ca4a83ffbca9b0df10c674e5bded66507bce88e7e5c240c6847abab4077c00",
    repository="nvcr.io/nvidia/k8s/dcgm-exporter",
    tag="4.6.0-4.8.3-distroless",
)


@cache
def _read(module: Path, start: str) -> list[Manifest]:
    with zipfile.ZipFile(module) as archive:
        files = [
            archive.read(name) for name in sorted(archive.namelist()) if name.startswith(start)
        ]
    # ruamel.yaml would take a quarter of a minute over Kueue's schemas.
    return [each for file in files for each in yaml.load_all(file, yaml.CSafeLoader) if each]
