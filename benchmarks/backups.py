"""The agent's backup and restore against etcd's own tools and a plain copy, on loopback.

Each of the agent's runs is a process of its own, and its start counts against it.
"""

import os
import pickle
import sys
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from agent.boot.host import Host
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.disk import SCRATCH
from benchmarks.loadtest.account import loopback_account
from benchmarks.loadtest.cluster import Cluster
from benchmarks.loadtest.plans import plan_for
from benchmarks.measuring import Figure, seconds
from infra.plan.spec import BINARY_DIRECTORY, ETCD_MOUNT
from infra.protocol.backups import Catalog, snapshot_key
from sandbox.waiting import wait_for

SIZES_MB = (100, 1000)
ROUNDS = 3

_AGENT = """
import pathlib, pickle, re, sys
from agent.etcd import restoring, tasks
host, bucket, backup = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
if backup is None:
    tasks.backup(host, bucket)
else:
    etcd = {"token": "bench", "peers": host.spec.membership.peers, "revision": 10**12}
    catalog = tasks.Catalog(host.session.client("s3"), bucket)
    restoring.unpack_backup(host, catalog, *backup, etcd)
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
pathlib.Path(sys.argv[1]).write_text(peak)
"""


def backup_and_restore(scratch: Path) -> Iterator[Figure]:
    peaks: dict[str, list[float]] = {"backup": [], "restore": []}
    with loopback_account() as account, closing(Cluster(account, scratch, plan_for(10))) as cluster:
        host = cluster.boot_etcd("etcd-0")[0].host
        host.path(SCRATCH).mkdir()
        bucket = cluster.bucket  # it keeps no versions, which would fill the emulator's disk
        for size in SIZES_MB:
            _fill(Etcd(host.root, host.address), size)
            rounds = [_round(host, bucket, scratch) for _ in range(ROUNDS)]
            for name, peak in peaks.items():
                ours, tools, mib = map(median, zip(*(each[name] for each in rounds), strict=True))
                peak.append(mib)
                if size == SIZES_MB[-1]:
                    title = f"{name} of {size} MB ({ours:.1f} s) against the tools ({tools:.1f} s)"
                    yield Figure(name=title, value=ours / tools, target=1.5, unit="times")
    for name, (small, large) in peaks.items():
        title = f"the agent's memory in a {name}, from {small:.0f} MiB to {large:.0f} MiB"
        yield Figure(name=title, value=large / small, target=1.25, unit="times")


def _round(host: Host, bucket: str, scratch: Path) -> dict[str, tuple[float, float, float]]:
    """For each, the agent's seconds, the tools' seconds and the agent's peak MiB."""
    s3, binaries = host.session.client("s3"), host.path(BINARY_DIRECTORY)
    etcd, catalog, file = Etcd(host.root, host.address), Catalog(s3, bucket), scratch / "plain.db"
    tls = map("--{}={}".format, ("cacert", "cert", "key"), etcd.credentials)

    started = time.monotonic()
    seconds(binaries / "etcdctl", f"--endpoints={etcd.url}", *tls, "snapshot", "save", file)
    seconds(binaries / "etcdutl", "snapshot", "status", file)
    s3.upload_file(str(file), bucket, "plain.db")
    saved = time.monotonic()
    s3.download_file(bucket, "plain.db", str(file))
    seconds(binaries / "etcdutl", "snapshot", "restore", file, f"--data-dir={scratch}/plain")
    restored = time.monotonic()
    seconds("rm", "-r", file, scratch / "plain")

    def agent(backup: tuple[str, str, int] | None, tools: float) -> tuple[float, float, float]:
        (order := scratch / "order").write_bytes(pickle.dumps((replace(host), bucket, backup)))
        return seconds(sys.executable, "-c", _AGENT, order), tools, int(order.read_text()) / 1024

    taking = agent(None, saved - started)
    backup = catalog.read(catalog.names()[-1])
    unpacking = agent((snapshot_key(backup.name), backup.sha256, backup.revision), restored - saved)
    seconds("rm", "-r", host.path(f"{ETCD_MOUNT}/restore"))
    s3.delete_object(Bucket=bucket, Key="plain.db")
    catalog.delete(backup.name)
    return {"backup": taking, "restore": unpacking}


def _fill(etcd: Etcd, megabytes: int) -> None:
    """With objects of 6 KB, about the size of a pod."""

    def put() -> dict[str, dict[str, str]]:
        key, value = b"/registry/pods/" + os.urandom(8).hex().encode(), os.urandom(6000)
        return {"requestPut": {"key": b64encode(key).decode(), "value": b64encode(value).decode()}}

    def answers() -> bool:
        with suppress(EtcdError):
            return bool(etcd.call("maintenance/status"))
        return False

    wait_for("etcd to answer", answers, interval=0.1)
    while int(etcd.call("maintenance/status")["dbSize"]) < megabytes * 10**6:
        etcd.call("kv/txn", success=[put() for _ in range(128)], seconds=60)
