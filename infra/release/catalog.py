"""The builds that `binaries: packaged` offers, for x86-64 hosts."""

from dataclasses import dataclass

from infra.release.downloads import Download, conda_forge

ETCD_VERSION = "3.5.16"

_KUBERNETES_SERVER = {
    "1.32.2": ("h6d84b8b_0", "bbed8b69ea99bac5f6c0319de9db88ba70c9de3bfecae2224e2b1b0c4ee24c43"),
    "1.32.3": ("h6d84b8b_0", "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d"),
    "1.33.2": ("h90cef28_0", "8276d0ac84c5d383b6b4552eaa43d593a8a15c8fc4c9a4bc5cc4b07f02cd02f2"),
    "1.33.4": ("hc050d84_0", "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9"),
    "1.34.0": ("h6950dcc_0", "4c17b091d4a19ee33caf4bb0a693f200acdef2509956cbdf400f7fce4b35852a"),
    "1.34.3": ("h6950dcc_0", "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907"),
}
PACKAGED_KUBERNETES = tuple(_KUBERNETES_SERVER)
"""Oldest first."""

_DEBIAN_ETCD = "https://deb.debian.org/debian/pool/main/e/etcd"
_ETCD_SERVER = Download(
    url=f"{_DEBIAN_ETCD}/etcd-server_{ETCD_VERSION}-4_amd64.deb",
    sha256="0875921bb0d023f2af9b8e15cdfbe417a03e65731345fb832c40f9c2dd72967b",
)
_ETCD_CLIENT = Download(
    url=f"{_DEBIAN_ETCD}/etcd-client_{ETCD_VERSION}-4_amd64.deb",
    sha256="7eb67e305ba2ce523a5a0b29bf88750ded3f724769c7111a83382b7909f9977b",
)


@dataclass(frozen=True, kw_only=True)
class PackagedProgram:
    name: str
    version: str
    package: Download
    path: str
    """Where the program is inside its package."""


def etcd_programs() -> tuple[PackagedProgram, ...]:
    return tuple(
        PackagedProgram(name=name, version=ETCD_VERSION, package=package, path=f"usr/bin/{name}")
        for name, package in (("etcd", _ETCD_SERVER), ("etcdctl", _ETCD_CLIENT))
    )


def api_programs(version: str) -> tuple[PackagedProgram, ...]:
    build, sha256 = _KUBERNETES_SERVER[version]
    package = conda_forge(f"kubernetes-server-{version}-{build}", sha256)
    return tuple(
        PackagedProgram(name=name, version=version, package=package, path=f"bin/{name}")
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
    )
