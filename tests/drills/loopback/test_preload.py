"""A preload by the real ctr and containerd, from a mirror and a registry that have no image."""

import base64
import os
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agent.boot.host import Host
from agent.node import ecr
from agent.node.configs import as_toml
from agent.node.preload import preload
from infra.files import write_file
from infra.plan.spec import BINARY_DIRECTORY
from infra.protocol.node import REGISTRIES_DIRECTORY
from infra.release.catalog import node_binaries
from sandbox.toolchain import builds
from spokes.node_configs import mirror

IMAGE = "127.0.0.1:1/train:1"
# These would look outside their directory: at the kernel, or at another runtime's sockets.
DISABLED = (
    *(
        f"io.containerd.snapshotter.v1.{name}"
        for name in ("aufs", "btrfs", "devmapper", "erofs", "overlayfs", "zfs")
    ),
    *("io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"),
    *("io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"),
)
NO_OVERLAY = """
[[plugins."io.containerd.transfer.v1.local".unpack_config]]
platform = "linux/amd64"
snapshotter = "native"
"""


def packaged(name):
    return next(each for each in node_binaries("1.34.3") if each.name == name).read(None)


def built(name):
    return (builds.containerd("2.3.8").make(print) / name).read_bytes()


@pytest.fixture(params=[packaged, built])
def host(request):
    # Not under pytest's own, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as root:
        host = Host(references=None, spec=None, instance_id="i-1", address="", root=Path(root))
        for name in ("containerd", "ctr"):
            write_file(host.path(f"/real/{name}"), request.param(name), 0o755)
        recorded = f'#!/bin/sh\necho "$@" >{root}/argv\nexec {root}/real/ctr "$@"\n'
        host.write(f"{BINARY_DIRECTORY}/ctr", recorded, 0o755)
        owner, socket = (
            {"uid": os.getuid(), "gid": os.getgid()},
            f"{root}/run/containerd/containerd.sock",
        )
        config = {"version": 2, "root": f"{root}/lib", "state": f"{root}/run/containerd"}
        config |= {"grpc": owner | {"address": socket}, "ttrpc": owner | {"address": f"{socket}.t"}}
        host.write("/config.toml", as_toml(config | {"disabled_plugins": DISABLED}) + NO_OVERLAY)
        with subprocess.Popen(
            [f"{root}/real/containerd", f"--config={root}/config.toml"]
        ) as daemon:
            yield host
            daemon.kill()


@pytest.fixture
def registry():
    """Makes one that asks for a password. Gives its address, and what it was then shown."""
    servers = []

    def start():
        shown = set()

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                shown.add(given := self.headers["Authorization"])
                self.send_response(404 if given else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="registry"')
                self.end_headers()

            do_GET = do_HEAD  # noqa: N815

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", shown

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("mirrored", [True, False])
def test_only_ecr_sees_its_password(host, registry, monkeypatch, capsys, mirrored):
    monkeypatch.setattr(ecr, "login", lambda image: "AWS:hunter2")
    (own, own_saw), (other, other_saw) = registry(), registry()
    hosts = f'server = "{own}"\n{mirror(other) * mirrored}'
    host.write(f"{REGISTRIES_DIRECTORY}/_default/hosts.toml", hosts)
    preload(host, [IMAGE])
    assert f"cannot preload {IMAGE}" in capsys.readouterr().out
    assert "hunter2" not in host.path("/argv").read_text()
    assert own_saw == {f"Basic {base64.b64encode(b'AWS:hunter2').decode()}"}
    assert other_saw == ({None} if mirrored else set())
    assert [each.name for each in host.path("/run").iterdir()] == ["containerd"]
