"""The official builds that `binaries: upstream` takes. Only nodes may be arm64."""

import hashlib
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from infra.errors import KubespokeError
from infra.plan.instance_types import Architecture
from infra.release.downloads import fetch
from infra.release.published import Published
from infra.release.support import minor_of

# An edit here puts the hosts of every `upstream` cluster behind their specs.
ETCD_VERSION = "3.6.18"
EARLIER_ETCD_VERSION = "3.5.37"
_CONTAINERD = "2.3.8"
_RUNC = "1.5.3"
_CNI_PLUGINS = "1.9.1"
_PROMETHEUS = "2.53.5"
_ALERTMANAGER = "0.28.1"
_BLACKBOX_EXPORTER = "0.26.0"
_NODE_EXPORTER = "1.9.1"


@dataclass(frozen=True, kw_only=True)
class UpstreamBinary:
    name: str
    version: str
    package: Published
    path: str | None = None
    """Where the binary is inside its archive, unless the download is the binary itself."""

    @property
    def key(self) -> str:
        """Where it is in a bucket. No mirror changes it, and naming it downloads nothing."""
        digest = hashlib.sha256(f"{self.package.url}\0{self.path or ''}".encode()).hexdigest()
        return f"release/{digest[:16]}/{self.name}-{self.version}"

    def fetch(self, mirror: str | None) -> Path:
        """Its download, in the cache."""
        return fetch(self.package.pin(mirror))

    def read(self, mirror: str | None) -> bytes:
        if self.path is None:
            return self.fetch(mirror).read_bytes()
        download = self.package.pin(mirror)
        # Nothing is unpacked, so no path in an archive can reach the disk.
        try:
            with tarfile.open(fetch(download)) as archive:
                for member in archive:
                    wanted = member.isfile() and member.name.removeprefix("./") == self.path
                    if wanted and (file := archive.extractfile(member)):
                        return file.read()
        except (tarfile.TarError, EOFError, zlib.error):
            pass
        raise KubespokeError(
            f"{download.url} matches its checksum, but is no archive that holds {self.path}; "
            f"check that it is a copy of {self.package.url}"
        )


UpstreamBinaries = tuple[UpstreamBinary, ...]


def default_etcd(kubernetes: str) -> str:
    return ETCD_VERSION if minor_of(kubernetes) >= 37 else EARLIER_ETCD_VERSION


def api_binaries(version: str) -> UpstreamBinaries:
    names = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
    return _kubernetes(version, "amd64", *names)


def kubelet_binaries(version: str, architecture: Architecture = "amd64") -> UpstreamBinaries:
    return _kubernetes(version, architecture, "kubelet", "kube-proxy")


def etcd_binaries(version: str) -> UpstreamBinaries:
    folder = f"etcd-v{version}-linux-amd64"
    package = _github("etcd-io/etcd", version, f"{folder}.tar.gz", "SHA256SUMS")
    return _each(package, version, f"{folder}/", "etcd", "etcdctl", "etcdutl")


def node_binaries(version: str, architecture: Architecture = "amd64") -> UpstreamBinaries:
    name = f"containerd-{_CONTAINERD}-linux-{architecture}.tar.gz"
    containerd = _github("containerd/containerd", _CONTAINERD, name, f"{name}.sha256sum")
    runc = _github("opencontainers/runc", _RUNC, f"runc.{architecture}", "runc.sha256sum")
    name = f"cni-plugins-linux-{architecture}-v{_CNI_PLUGINS}.tgz"
    plugins = _github("containernetworking/plugins", _CNI_PLUGINS, name, f"{name}.sha256")
    return (
        *kubelet_binaries(version, architecture),
        *_each(containerd, _CONTAINERD, "bin/", "containerd", "containerd-shim-runc-v2", "ctr"),
        UpstreamBinary(name="runc", version=_RUNC, package=runc),
        *_each(plugins, _CNI_PLUGINS, "", "ptp", "host-local", "loopback", "portmap"),
        _prometheus("node-exporter", "node_exporter", _NODE_EXPORTER, architecture=architecture),
    )


def monitor_binaries() -> UpstreamBinaries:
    """Under Debian's names, which the units use."""
    return (
        _prometheus("prometheus", "prometheus", _PROMETHEUS),
        _prometheus("prometheus-alertmanager", "alertmanager", _ALERTMANAGER),
        _prometheus("amtool", "alertmanager", _ALERTMANAGER, file="amtool"),
        _prometheus("prometheus-blackbox-exporter", "blackbox_exporter", _BLACKBOX_EXPORTER),
    )


def _kubernetes(version: str, architecture: Architecture, *names: str) -> UpstreamBinaries:
    directory = f"https://dl.k8s.io/release/v{version}/bin/linux/{architecture}"
    return tuple(
        UpstreamBinary(
            name=name,
            version=version,
            package=Published(directory=directory, name=name, checksums=f"{name}.sha256"),
        )
        for name in names
    )


def _prometheus(
    name: str, project: str, version: str, file: str = "", architecture: Architecture = "amd64"
) -> UpstreamBinary:
    folder = f"{project}-{version}.linux-{architecture}"
    package = _github(f"prometheus/{project}", version, f"{folder}.tar.gz", "sha256sums.txt")
    path = f"{folder}/{file or project}"
    return UpstreamBinary(name=name, version=version, package=package, path=path)


def _github(repository: str, version: str, name: str, checksums: str) -> Published:
    directory = f"https://github.com/{repository}/releases/download/v{version}"
    return Published(directory=directory, name=name, checksums=checksums)


def _each(package: Published, version: str, folder: str, *names: str) -> UpstreamBinaries:
    return tuple(
        UpstreamBinary(name=name, version=version, package=package, path=folder + name)
        for name in names
    )
