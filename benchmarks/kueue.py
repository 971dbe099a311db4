"""Kueue beside a loopback control plane, with the add-ons' configuration, rights and webhooks.

No kubelet runs its Deployment here, so this mounts its files and gives its Service an address.
"""

import json
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address

from benchmarks.gang_plane import GangPlane
from benchmarks.loadtest.cluster import server_entry
from infra.files import write_file
from infra.protocol.kubeconfig import kubeconfig_for
from infra.protocol.objects import Object, true_conditions
from infra.protocol.queues import KUEUE_API, KUEUE_LEASE, KUEUE_NAMESPACE
from infra.release.addons import KUEUE
from kubespoke.operations.clients.kubernetes import path
from sandbox.toolchain import builds
from sandbox.waiting import wait_for
from spokes.addons.kueue import CERTIFICATE, CONFIG, CONFIG_FILE, NAME, SERVICE, WEBHOOK_PORT

LOG = "kueue"
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{KUEUE_NAMESPACE}/leases/{KUEUE_LEASE}"


@contextmanager
def kueue(plane: GangPlane) -> Iterator[None]:
    """Its queues are active by the time this yields."""

    def call(method: str, kind: str, name: str, body: Object | None = None) -> Object:
        return plane.objects.call(method, path(kind, KUEUE_NAMESPACE, name), body)

    folder, address = plane.api.host.path("kueue"), str(IPv4Address(plane.api.host.address) + 100)
    if not folder.exists():
        plane.objects.raw("DELETE", path("deployments", KUEUE_NAMESPACE, NAME))
        call("PATCH", "services", SERVICE, {"spec": {"externalName": address}})
    config = json.loads(call("GET", "configmaps", CONFIG)["data"][CONFIG_FILE])
    config |= {"health": {"healthProbeBindAddress": f"{address}:8081"}}
    config |= {"metrics": {"bindAddress": "0"}}
    config["webhook"] = {"host": address, "port": WEBHOOK_PORT, "certDir": str(folder)}
    token = call("POST", "serviceaccounts", f"{NAME}/token", {"spec": {}})["status"]["token"]
    access = kubeconfig_for("kueue", server_entry(plane.cluster, plane.api), {"token": token})
    for name, content in (("config", config), ("kubeconfig", access)):
        write_file(folder / name, json.dumps(content).encode(), 0o600)
    binary = builds.kueue(KUEUE.version).make(print) / "kueue"
    argv = [str(binary), f"--config={folder}/config", f"--kubeconfig={folder}/kubeconfig"]
    with plane.api.host.path(f"{LOG}.log").open("a") as log:
        process = plane.api.processes[LOG] = subprocess.Popen(argv, stdout=log, stderr=log)

    def certificate() -> Object | None:
        plane.api.check(LOG)
        return call("GET", "secrets", CERTIFICATE).get("data")

    def serves() -> bool:
        plane.api.check(LOG)
        queues = list(plane.objects.each(f"/apis/{KUEUE_API}/clusterqueues"))
        active = all("Active" in true_conditions(each) for each in queues)
        return bool(active and plane.objects.if_there("GET", _LEASE))

    try:
        for name, content in wait_for("Kueue's certificate", certificate, 120).items():
            write_file(folder / name, b64decode(content), 0o600)
        wait_for("Kueue's queues to be active", serves, 180, interval=0.25)
        yield
    finally:
        process.kill()
        process.wait()
        plane.objects.if_there("DELETE", _LEASE)  # or the next one would wait for it to run out
