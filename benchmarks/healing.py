"""How soon the API servers are back after a fault, and how soon `status` says what is wrong."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.commands import KUBESPOKE
from benchmarks.measuring import ROOT, Figure, seconds

_FLEET = """\
name: bench
region: us-east-1
zones: [us-east-1a, us-east-1b, us-east-1c]
hub: {cidr: 10.0.0.0/20, vpn_cidr: 10.2.0.0/22}
spokes_cidr: 10.64.0.0/10
clusters:
  alpha:
    kubernetes: "1.34.3"
    image: ami-0123456789abcdef0
    binaries: packaged
    timers: fast
    gang_scheduling: false
    cidr: 10.64.0.0/16
    max_nodes: 10
    control_plane: {api_servers: 3, etcd_members: 3, events_etcd_members: 1}
    pools:
      work: {instance_type: m7i.xlarge, zone: us-east-1a, cidr: 10.64.16.0/22, min: 1, max: 4}
"""
# On the host itself, so that the time to enter the sandbox does not count.
_KILL_AND_TIME = """
import subprocess, sys, time, urllib.request
def ready():
    try:
        return bool(urllib.request.urlopen(f"http://{sys.argv[1]}:6080/readyz", timeout=5))
    except OSError:
        return False
subprocess.run(["systemctl", "kill", "--signal=KILL", "kube-apiserver"], check=True)
killed = time.monotonic()
for wanted in (False, True):
    while ready() != wanted and time.monotonic() - killed < 300:
        time.sleep(0.1)
print(time.monotonic() - killed)
"""
_QUORUM = ("bench-alpha-etcd-0", "bench-alpha-etcd-1")
_SETTLED = ("python", "-m", "kubespoke.operations.settling", "bench", "alpha", "us-east-1")


def healing(scratch: Path) -> Iterator[Figure]:
    (fleet := scratch / "fleet.yaml").write_text(_FLEET)
    env = os.environ | {"KUBESPOKE_SANDBOX": str(scratch / "sandbox")}

    def sandbox(*arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        argv = [str(KUBESPOKE), "sandbox", *arguments]
        return subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True, check=check)

    def servers() -> list[dict[str, Any]]:
        return [host for host in json.loads(sandbox("hosts").stdout) if host["role"] == "api"]

    def is_settled() -> bool:
        return sandbox("exec", "--", *_SETTLED, check=False).returncode == 0

    def time_status(name: str, expected: str) -> Figure:
        started = time.monotonic()
        printed = sandbox("exec", "--", "kubespoke", "status", check=False).stdout
        if expected not in printed:
            sys.exit(f"status did not say {expected!r}:\n{printed}")
        return Figure(name=name, value=time.monotonic() - started, target=10, unit="s")

    try:
        seconds(KUBESPOKE, "sandbox", "up", "-f", fleet, env=env)
        _until(lambda: not sandbox("exec", "--", "kubespoke", "status", check=False).returncode)
        yield time_status("status of a healthy cluster", "alpha is healthy")

        host = servers()[0]
        script = ("python3", "-c", _KILL_AND_TIME, host["address"])
        value = float(sandbox("exec", "--on", host["id"], "--", *script).stdout)
        yield Figure(name="a killed API server is ready again", value=value, target=15, unit="s")

        _until(is_settled)
        before, lost = servers(), time.monotonic()
        sandbox("fault", "kill", host["id"])
        _until(lambda: any(each not in before for each in servers()))
        _until(is_settled)
        value = time.monotonic() - lost
        yield Figure(name="a lost API host's successor serves", value=value, target=90, unit="s")

        every = json.loads(sandbox("hosts").stdout)
        first = [servers()[0], *(h for h in every if h["name"] in _QUORUM)]
        for each in first:
            sandbox("fault", "freeze", each["id"])
        yield time_status("status with three hosts frozen and no quorum", "etcd-1 is down")
        for each in every:
            if each not in first:
                sandbox("fault", "freeze", each["id"])
        yield time_status("status with every host frozen", "none of its hosts answers")
    finally:
        seconds(KUBESPOKE, "sandbox", "down", env=env)


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the cluster did not come to rest in 10 minutes")
        time.sleep(2)  # each look starts Python, on the cores that the hosts need
