"""How soon a new node is Ready, the API servers are back after a fault, and `status` answers.

One small cluster serves for all. Each fault leaves what the next one needs, so none is undone.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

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
    control_plane: {api_servers: 2, etcd_members: 1, events_etcd_members: 1}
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
    while ready() != wanted and time.monotonic() - killed < 120:
        time.sleep(0.1)
print(time.monotonic() - killed)
"""
_ARRIVALS = ("exec", "--", "python", "-m", "benchmarks.arrivals")


def healing(scratch: Path) -> Iterator[Figure]:
    (fleet := scratch / "fleet.yaml").write_text(_FLEET)
    env = os.environ | {"KUBESPOKE_SANDBOX": str(scratch / "sandbox")}

    def sandbox(*arguments: str, saying: str = "") -> str:
        """The command must succeed, or with `saying`, print that."""
        argv = [str(KUBESPOKE), "sandbox", *arguments]
        ran = subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
        if saying not in ran.stdout or (ran.returncode and not saying):
            sys.exit(f"{' '.join(argv)} went wrong:\n{ran.stdout[-4000:]}{ran.stderr}")
        return ran.stdout

    def hosts() -> list[dict[str, str]]:
        return list(json.loads(sandbox("hosts")))

    def time_status(name: str, saying: str) -> Figure:
        started = time.monotonic()
        sandbox("exec", "--", "kubespoke", "status", saying=saying)
        return Figure(name=name, value=time.monotonic() - started, target=10, unit="s")

    try:
        sandbox("up", "-f", str(fleet))
        value = float(sandbox(*_ARRIVALS, "node"))
        yield Figure(name="a node's launch to Ready", value=value, target=45, unit="s")
        yield time_status("status with every host answering", "leader")

        host = next(each for each in hosts() if each["role"] == "api")
        script = ("python3", "-c", _KILL_AND_TIME, host["address"])
        value = float(sandbox("exec", "--on", host["id"], "--", *script))
        yield Figure(name="a killed API server is ready again", value=value, target=15, unit="s")

        lost = time.monotonic()
        sandbox("fault", "kill", host["id"])
        sandbox(*_ARRIVALS, "successor", host["id"])
        value = time.monotonic() - lost
        yield Figure(name="a lost API host's successor serves", value=value, target=90, unit="s")

        def freeze(*roles: str) -> None:
            for each in hosts():
                if each["role"] in roles:
                    sandbox("fault", "freeze", each["id"])

        freeze("etcd", "monitor")
        yield time_status("status with etcd and the monitor frozen", "etcd-0 is down")
        # API hosts last, since their group soon replaces a frozen one.
        freeze("events-etcd")
        freeze("api")
        yield time_status("status with the control plane frozen", "none of its hosts answers")
    finally:
        seconds(KUBESPOKE, "sandbox", "down", env=env)
