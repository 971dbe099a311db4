"""Images made of packaged binaries: stand-ins for those that kubespoke names, and a user's own."""

import io
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath

from infra.errors import BadInputError
from infra.image_names import full_name
from infra.release.downloads import Download, unpack
from sandbox.network.addresses import CLOUD_PORT, ROUTER
from sandbox.registry.store import Store
from sandbox.toolchain.images import Tree, debian_tree
from sandbox.workstation.environment import host_endpoints

COREDNS = Download(
    url="https://conda.anaconda.org/conda-forge/linux-64/coredns-1.8.4-ha8f183a_0.tar.bz2",
    sha256="c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
)

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+")
_ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
}


def add_stand_ins(store: Store, report: Callable[[str], None]) -> None:
    busybox = debian_tree(Tree("busybox", "extract", ("busybox-static",)), report) / "bin/busybox"
    coredns = unpack(COREDNS) / "bin/coredns"

    def shell(layer: tarfile.TarFile) -> None:
        layer.add(busybox, "bin/busybox")
        for applet in subprocess.check_output([busybox, "--list"], text=True).split():
            if applet != "busybox":
                _add(layer, f"bin/{applet}", tarfile.SYMTYPE, link="busybox")
        _add(layer, "tmp", tarfile.DIRTYPE, mode=0o1777)
        _add(layer, "root", tarfile.DIRTYPE, mode=0o700)
        for path, text in _ACCOUNTS.items():
            _add(layer, path, tarfile.REGTYPE, mode=0o644, content=text.encode())

    def dns(layer: tarfile.TarFile) -> None:
        layer.add(coredns, "coredns")

    # Like the real one, it ends on SIGTERM, which a process 1 does only if it catches that.
    waits = f"trap exit TERM; sleep {2**31 - 1} & wait"
    pause = {"Entrypoint": ["/bin/sh", "-c", waits], "User": "65535:65535"}
    store.add("registry.k8s.io/pause:3.10", busybox, shell, pause)
    store.add("docker.io/library/busybox:1.37.0", busybox, shell, {"Cmd": ["sh"]})
    server = {"Entrypoint": ["/coredns"], "User": "65532:65532"}
    store.add("registry.k8s.io/coredns/coredns:v1.12.1", coredns, dns, server)


def add_built_image(
    store: Store, name: str, binary: Path, path: str, *, as_command: bool = False
) -> None:
    """One static binary, as in a distroless image. It is told of the sandbox as a host is.

    `as_command` is for an image that runs as root, and whose pods name the binary themselves.
    """
    endpoints = host_endpoints(f"http://{ROUTER}:{CLOUD_PORT}")
    # Go's SDK makes the STS client for a pod's role before it has read the common address.
    endpoints["AWS_ENDPOINT_URL_STS"] = endpoints["AWS_ENDPOINT_URL"]
    config: dict[str, object] = {"Env": list(map("=".join, endpoints.items()))}
    config |= {"Cmd": [path]} if as_command else {"Entrypoint": [path], "User": "65532:65532"}
    store.add(name, binary, lambda layer: layer.add(binary, path.lstrip("/")), config)


def add_device_plugin(
    store: Store, name: str, resource: str, report: Callable[[str], None]
) -> None:
    script = {"/plugin.py": Path(__file__).with_name("device_plugin.py")}
    config = {"Entrypoint": ["python3", "/plugin.py", resource]}
    add_debian_image(store, name, ["python3-grpcio"], script, report, config)


def add_debian_image(
    store: Store,
    name: str,
    packages: Iterable[str],
    copies: Mapping[str, Path],
    report: Callable[[str], None],
    config: Mapping[str, object] | None = None,
    *,
    debian: int = 12,
) -> str:
    """Debian with these packages, and with files or folders copied to paths in it."""
    name, packages = full_name(name), tuple(sorted({"ca-certificates", *packages}))
    for package in packages:
        if not _PACKAGE.fullmatch(package):
            raise BadInputError(f"{package!r} is no Debian package's name; give one such as curl")
    for target, source in copies.items():
        if not source.exists():
            raise BadInputError(f"{source} does not exist; name a file or folder to copy")
        if not target.startswith("/") or ".." in PurePosixPath(target).parts:
            raise BadInputError(f"{target!r} is no path in an image; give one such as /app")
    tree = debian_tree(Tree("container", "minbase", packages, debian), report)

    def fill(layer: tarfile.TarFile) -> None:
        for top in sorted(tree.iterdir()):
            layer.add(top, top.name, recursive=top.name != "dev")
        for target, source in copies.items():
            layer.add(source.resolve(), target.lstrip("/") or ".", filter=_owned_by_root)

    stamps = [(target, _stamps(source)) for target, source in copies.items()]
    store.add(name, (tree, stamps), fill, config or {"Cmd": ["bash"]})
    return name


def _stamps(source: Path) -> list[tuple[Path, int]]:
    files = [source.resolve(), *sorted(source.rglob("*"))]
    return [(file, file.lstat().st_ctime_ns) for file in files]


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry


def _add(
    layer: tarfile.TarFile,
    path: str,
    kind: bytes,
    *,
    mode: int = 0o777,
    link: str = "",
    content: bytes = b"",
) -> None:
    entry = tarfile.TarInfo(path)
    entry.type, entry.mode, entry.linkname, entry.size = kind, mode, link, len(content)
    layer.addfile(entry, io.BytesIO(content))
