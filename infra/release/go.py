"""A pinned Go, which builds for the hosts and keeps its modules in kubespoke's cache."""

import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from infra.errors import KubespokeError
from infra.release.downloads import cache_directory, conda_forge, unpack

GO_VERSION = "1.26.3"
_PACKAGE = conda_forge(
    f"go-{GO_VERSION}-h1a1113d_0",
    "79ca91d63d14f0eb151a6e3e199b880e277e8485083f7001321b6c3178f877da",
)


def go(directory: Path, *arguments: str, watch: Callable[[str], None] | None = None) -> str:
    """What the command prints. `watch` is told each line as it comes."""
    program, lines = _program(), []
    # The rest of the environment stays, since it may name the proxy that modules come through.
    environment = os.environ | {
        "GOROOT": "",
        "GOPATH": str(cache_directory() / "go"),
        "GOMODCACHE": str(cache_directory() / "go/modules"),
        "GOCACHE": str(cache_directory() / "go/build"),
        "GOFLAGS": "-modcacherw -buildvcs=false -trimpath",
        "GOTOOLCHAIN": f"go{GO_VERSION}",
        "GOWORK": "off",
        "GOOS": "linux",
        "GOARCH": "amd64",
        "GOAMD64": "v1",
        "CGO_ENABLED": "0",
    }
    with subprocess.Popen(
        [program, *arguments],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if watch:
                watch(line.strip())
    if process.returncode:
        raise KubespokeError(f"`go {arguments[0]}` failed:\n{''.join(lines[-10:]).rstrip()}")
    return "".join(lines)


def _program() -> Path:
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return unpack(_PACKAGE) / "go/bin/go"
    # Any other Go fetches and verifies the version that GOTOOLCHAIN names, and hands over to it.
    if installed := shutil.which("go"):
        return Path(installed)
    raise KubespokeError("this kind of machine needs a Go of its own, 1.21 or later; install one")
