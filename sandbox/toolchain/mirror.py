"""A download mirror in upstream's layout, filled with what can be built here.

runc needs a C toolchain, and the monitor's binaries take long to build and run the same either
way. So but for Alertmanager, whose packaged build cannot start alone, those are Debian's.
"""

import hashlib
import io
import tarfile
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from infra.files import write_file
from infra.release import catalog
from infra.release.debian import DEBIAN_12, DEBIAN_13, debian
from infra.release.downloads import cache_directory, make_once
from infra.release.published import Published
from infra.release.upstream import UpstreamBinary
from sandbox.toolchain import builds
from sandbox.toolchain.builds import Build

_BUILDS: dict[str, Callable[[str], Build]] = {
    "dl.k8s.io": builds.kubernetes,
    "github.com/etcd-io/etcd": builds.etcd,
    "github.com/containerd/containerd": builds.containerd,
    "github.com/containernetworking/plugins": builds.cni_plugins,
    "github.com/prometheus/alertmanager": builds.alertmanager,
}
_FOR_ARM64 = {
    "runc": catalog.PackagedBinary(
        name="runc",
        version="1.1.5",
        path="usr/sbin/runc",
        package=debian(
            DEBIAN_12,
            "r/runc/runc_1.1.5+ds1-1+deb12u1",
            "9cd43580a5e01bbcb57b662aa94df63914ffde088e9f739324cf0d6fb87c38c0",
            "arm64",
        ),
    ),
    "node-exporter": catalog.PackagedBinary(
        name="node-exporter",
        version="1.9.0",
        path="usr/bin/prometheus-node-exporter",
        package=debian(
            DEBIAN_13,
            "p/prometheus-node-exporter/prometheus-node-exporter_1.9.0-1+b4",
            "1717bb967ca111dda6ce39c12d1da934cef37045a68905fa67e3150e9b65df1e",
            "arm64",
        ),
    ),
}


def mirror_directory() -> Path:
    """Downloads are remembered by their address, so other pins must lead to another."""
    pins = sorted(builds.MODULES.glob("*/go.mod"))
    inputs = [*(pin.read_text(encoding="utf-8") for pin in pins), *map(str, _packaged().values())]
    return cache_directory() / "mirror" / hashlib.sha256("".join(inputs).encode()).hexdigest()[:12]


def mirror_url() -> str:
    return mirror_directory().as_uri()


def publish(binaries: Sequence[UpstreamBinary], report: Callable[[str], None]) -> None:
    """Builds what the mirror lacks of them. An archive holds those that are named together."""
    for build in filter(None, map(_build_of, binaries)):
        build.path  # noqa: B018  # refuses a version before the others have taken minutes
    for package, members in groupby(binaries, lambda binary: binary.package):
        _publish(package, list(members), report)


def _publish(
    package: Published, members: Sequence[UpstreamBinary], report: Callable[[str], None]
) -> None:
    def make(target: Path) -> None:
        if members[0].path is None:
            target.write_bytes(_content(members[0], report))
        else:
            with tarfile.open(target, "w:gz", compresslevel=1) as archive:
                for member in members:
                    entry, content = tarfile.TarInfo(str(member.path)), _content(member, report)
                    entry.size, entry.mode = len(content), 0o755
                    archive.addfile(entry, io.BytesIO(content))
        digest = hashlib.sha256(target.read_bytes()).hexdigest()
        # One file may serve all architectures.
        checksums = folder / package.checksums
        lines = checksums.read_text().splitlines() if checksums.exists() else []
        lines = [
            *(line for line in lines if line.split()[1] != package.name),
            f"{digest}  {package.name}",
        ]
        write_file(checksums, "".join(f"{line}\n" for line in lines).encode(), 0o644)

    folder = mirror_directory() / package.directory.partition("://")[2]
    make_once(folder / package.name, make)


def _content(binary: UpstreamBinary, report: Callable[[str], None]) -> bytes:
    if build := _build_of(binary):
        return (build.make(report) / Path(binary.path or binary.name).name).read_bytes()
    return (_FOR_ARM64 if _is_arm64(binary) else _packaged())[binary.name].read(None)


def _build_of(binary: UpstreamBinary) -> Build | None:
    site = binary.package.directory.partition("://")[2]
    found = (build for start, build in _BUILDS.items() if site.startswith(f"{start}/"))
    build = next((build(binary.version) for build in found), None)
    return build.for_arm64() if build and _is_arm64(binary) else build


def _is_arm64(binary: UpstreamBinary) -> bool:
    return "arm64" in binary.package.url


def _packaged() -> dict[str, catalog.PackagedBinary]:
    node = catalog.node_binaries(catalog.PACKAGED_KUBERNETES[-1])
    return {each.name: each for each in (*node, *catalog.monitor_binaries())}
