"""Stands in for NVIDIA's and AWS's device plugins, which need real drivers. It runs in a container.

It speaks the kubelet's real protocol. The few messages are encoded by hand, as the image has gRPC
but no compiler for its definitions.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

SOCKETS = Path("/var/lib/kubelet/device-plugins")
GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
_CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"


def field(number: int, value: bytes | str) -> bytes:
    """A text or a message, of under 16 KiB."""
    content = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(content) & 0x7F | 0x80, len(content) >> 7]) + content


def devices(resource: str) -> list[str]:
    pattern = "driver-root/dev/nvidia[0-9]*" if resource == GPU else "dev/infiniband/uverbs*"
    return sorted(str(path).removeprefix("/driver-root") for path in Path("/").glob(pattern))


def allocation(resource: str, paths: list[str]) -> bytes:
    """For one container."""
    if resource == EFA:
        return b"".join(
            field(3, field(1, path) + field(2, path) + field(3, "rw")) for path in paths
        )
    # Without CDI, the real one leaves the devices to NVIDIA's runtime, which no host here has.
    if "cdi-cri" not in os.environ.get("DEVICE_LIST_STRATEGY", ""):
        return b""
    return b"".join(field(5, field(1, f"{_CDI_KIND}={Path(path).name}")) for path in paths)


def write_cdi_spec(paths: list[str]) -> None:
    listed = [
        {"name": Path(path).name, "containerEdits": {"deviceNodes": [{"path": path}]}}
        for path in paths
    ]
    spec = {"cdiVersion": "0.6.0", "kind": _CDI_KIND, "devices": listed}
    Path("/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json").write_text(json.dumps(spec))


def serve(resource: str) -> None:
    paths, socket = devices(resource), SOCKETS / f"{resource.rpartition('/')[2]}.sock"
    if not paths:
        sys.exit(f"this node has no {resource}")
    if resource == GPU:
        write_cdi_spec(paths)

    def list_and_watch(*_: object) -> Iterator[bytes]:
        yield b"".join(field(1, field(1, f"<{path}>") + field(2, "Healthy")) for path in paths)
        threading.Event().wait()

    def allocate(request: bytes, _: object) -> bytes:
        asked = re.findall(r"<(/dev/[\w/]+)>", request.decode("latin-1"))
        return field(1, allocation(resource, asked))

    handlers: dict[str, Any] = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)
    server = grpc.server(ThreadPoolExecutor(8), [service])
    socket.unlink(missing_ok=True)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    kubelet: Any = grpc.insecure_channel(
        f"unix:{SOCKETS}/kubelet.sock", [("grpc.default_authority", "localhost")]
    )
    request = field(1, "v1beta1") + field(2, socket.name) + field(3, resource)
    kubelet.unary_unary("/v1beta1.Registration/Register")(request, timeout=30)
    while socket.exists():  # a kubelet that starts removes it
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    serve(sys.argv[1])
