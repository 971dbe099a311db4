"""Debian trees: those that hosts boot from, and one with the network's binaries."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from infra.errors import KubespokeError
from infra.release.downloads import cache_directory
from sandbox.amis import debian_of
from sandbox.workstation.environment import SYSTEM_PATH

# Only what Debian's AMI has too, so that a host lacks here what it would lack on AWS.
HOST_PACKAGES = (
    "ca-certificates",
    "curl",
    "dbus",
    "e2fsprogs",
    "iproute2",
    "iputils-ping",
    "netbase",
    "openssl",
    "passwd",
    "procps",
    "python3",
    "systemd",
    "systemd-sysv",
    "udev",
    "util-linux",
)
# Unpacked, never installed: installing them would start their services on the user's machine.
APPLIANCE_PACKAGES = ("dnsmasq-base", "haproxy", "nftables")

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
MACHINE_PACKAGES = {"mmdebstrap": "mmdebstrap", "iproute2": "ip"}
_SUITES = {12: "bookworm", 13: "trixie"}


@dataclass(frozen=True)
class Tree:
    name: str
    variant: str
    packages: tuple[str, ...]
    debian: int = 12

    @property
    def recipe(self) -> list[str]:
        return [
            f"--variant={self.variant}",
            f"--include={','.join(self.packages)}",
            f"--keyring={KEYRING}",
            "--dpkgopt=force-unsafe-io",
            _SUITES[self.debian],
        ]

    @property
    def path(self) -> Path:
        digest = hashlib.sha256(" ".join(self.recipe).encode()).hexdigest()[:12]
        return cache_directory() / "images" / f"{self.name}-{digest}"


NETWORK = Tree("network", "extract", APPLIANCE_PACKAGES)


@dataclass(frozen=True, kw_only=True)
class Images:
    appliances: Path

    def appliance(self, name: str) -> list[str]:
        """The command that runs one of the network's binaries, on its own libraries."""
        libraries = [self.appliances / top / "x86_64-linux-gnu" for top in ("lib", "usr/lib")]
        return [
            str(libraries[0] / "ld-linux-x86-64.so.2"),
            *("--library-path", ":".join(map(str, libraries))),
            str(self.appliances / "usr/sbin" / name),
        ]


def build_images(report: Callable[[str], None]) -> Images:
    install_machine_packages(report)
    return Images(appliances=debian_tree(NETWORK, report))


def host_image(ami: str) -> Tree:
    return Tree("host", "minbase", HOST_PACKAGES, debian_of(ami))


def install_machine_packages(report: Callable[[str], None], more: Mapping[str, str] = {}) -> None:
    """`more` are packages, each with a binary that it has."""
    missing = [
        package
        for package, binary in {**MACHINE_PACKAGES, **more}.items()
        if not shutil.which(binary, path=SYSTEM_PATH)
    ]
    if not Path(KEYRING).exists():
        missing.append("debian-archive-keyring")
    if missing:
        report(f"installing {', '.join(missing)} with apt")
        apt = ["apt-get", "-o", "DPkg::Lock::Timeout=120"]
        # One unreachable third-party source fails an update that has done all that is needed.
        subprocess.run([*apt, "update"], stdin=subprocess.DEVNULL, capture_output=True)
        _run("install packages", [*apt, "install", "--yes", "--no-install-recommends", *missing])


def debian_tree(tree: Tree, report: Callable[[str], None]) -> Path:
    """Built unless the cache has it."""
    name, recipe, image = tree.name, tree.recipe, tree.path
    partial = image.with_suffix(".partial")
    image.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(image.with_suffix(".lock")):
        if not image.exists():
            install_machine_packages(report)
            report(f"building the {name} image from Debian {tree.debian}")
            # In namespaces of its own, an interrupted build leaves no process and no mount.
            isolated = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
            build = ["mmdebstrap", *recipe, str(partial), "http://deb.debian.org/debian"]
            try:
                shutil.rmtree(partial, ignore_errors=True)
                _run(f"build the {name} image", [*isolated, *build])
                partial.rename(image)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return image


@contextmanager
def building(trees: Collection[Tree], report: Callable[[str], None]) -> Iterator[None]:
    """In the background, so that the block can download meanwhile. They are there when it ends."""
    if trees:
        install_machine_packages(report)
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(debian_tree, tree, report) for tree in trees]
        yield
    for build in builds:
        build.result()


def _run(purpose: str, argv: list[str]) -> None:
    result = subprocess.run(
        argv,
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive", "PATH": SYSTEM_PATH},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
    )
    if result.returncode:
        last_lines = "\n".join(result.stdout.splitlines()[-10:])
        raise KubespokeError(f"cannot {purpose}; check the network, apt and disk:\n{last_lines}")
