"""Process 1 of the sandbox: runs the emulated account, and makes real whatever that describes.

When it ends, for any reason, the kernel ends every host and drops every mount and link.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from infra.errors import KubespokeError
from sandbox import control
from sandbox.account import Account
from sandbox.hosts.machine import SHUTDOWN_SECONDS
from sandbox.hosts.metadata import MetadataService
from sandbox.hosts.rack import Rack
from sandbox.kernel.cgroups import Cgroup
from sandbox.network.addresses import CLOUD_PORT, METADATA, OPERATOR, ROUTER
from sandbox.network.appliance import Appliance
from sandbox.network.buckets import serve_buckets
from sandbox.network.dns import FAILOVER_SECONDS, Dns
from sandbox.network.firewall import Firewall
from sandbox.network.router import Router
from sandbox.processes import python
from sandbox.registry import server as registry
from sandbox.registry.store import Store
from sandbox.setbacks import Setbacks
from sandbox.state import State
from sandbox.toolchain.images import Images
from sandbox.workstation.environment import SYSTEM_PATH

PAUSE_SECONDS = 0.25


class Supervisor:
    def __init__(self, state: State, images: Images, cgroup: Cgroup) -> None:
        self._state = state
        self._images = images
        self._setbacks = Setbacks()
        self._turn = threading.Condition()
        self._up: Mapping[str, object] = {}
        self._zones: list[str] = []
        self._lost: dict[str, float] = {}  # since when, by zone
        self._appliances: dict[str, Appliance] = {}
        self._router = Router(state / "namespaces")
        self._firewall = Firewall(state.rules, images.appliance("nft"), self._router.is_free)
        self._router.connect("operator", [OPERATOR])
        self._cloud = _start_cloud(state)
        self._dns = Dns(state, images.appliance("dnsmasq"))
        self._buckets = serve_buckets(state, images.appliance("haproxy"))
        self._account = Account(f"http://{ROUTER}:{CLOUD_PORT}")
        self._rack = Rack(state, self._account, self._router, cgroup)
        self._metadata = MetadataService((METADATA, 80), self._rack.at, self._account)
        registry.serve(Store())
        commands = (self.fault, self.xid, self.zone_fault, self.hinder, self.settle)
        control.serve(state, {command.__name__: command for command in commands})

    def run(self) -> None:
        while self._cloud.poll() is None:
            with self._turn:
                began = time.monotonic()
                self._setbacks.attempt("reading the account", self._account.refresh)
                reading = time.monotonic() - began
                # Before the hosts, so that none boots ahead of its rules.
                self._setbacks.attempt("loading the rules", self._load_rules)
                self._setbacks.attempt("tending the hosts", self._rack.converge, self._lost)
                self._setbacks.attempt("tending the network", self._tend_network)
                self._setbacks.attempt("reporting health", self._report_health)
                self._setbacks.attempt("listing the hosts", self._publish)
                self._turn.notify_all()
            # The emulator serves one request at a time, and Pulumi should get most of the turns.
            time.sleep(max(PAUSE_SECONDS, min(4 * reading, 4)))
        logging.error("the emulated account has ended; see %s", self._state.log("cloud"))

    def fault(self, kind: str, instance_id: str) -> None:
        def booted_again() -> bool:
            successor = self._rack.machines.get(instance_id)
            return successor is not None and successor is not machine and instance_id in self._up

        with self._turn:
            if not (machine := self._rack.machines.get(instance_id)):
                raise KubespokeError("it is not running")
            self._rack.fault(kind, machine)
            self._publish()
            if kind in ("reboot", "power-cut", "wipe") and not self._turn.wait_for(
                booted_again, SHUTDOWN_SECONDS + 60
            ):
                raise KubespokeError("it did not boot again")

    def xid(self, instance_id: str, code: str) -> None:
        """Without a turn, so that a drill can time what follows."""
        if not (machine := self._rack.machines.get(instance_id)):
            raise KubespokeError("it is not running")
        logging.info("%s: Xid %s", instance_id, code)
        machine.raise_xid(int(code))

    def zone_fault(self, kind: str, zone: str) -> None:
        """A lost zone goes silent. The account still lists all that is in it, as AWS would."""
        with self._turn:
            logging.info("%s: %s", zone, kind)
            if losing := kind == "lose-zone":
                self._lost.setdefault(zone, time.monotonic())
            else:
                self._lost.pop(zone, None)
            self._load_rules()
            for machine in self._rack.machines.values():
                if machine.instance.zone == zone and machine.frozen != losing:
                    self._rack.fault("freeze" if losing else "thaw", machine)
            self._report_health()
            self._publish()

    def hinder(self, throttle: str, iam_delay: str) -> None:
        self._account.hinder(int(throttle), int(iam_delay))
        self._metadata.hindrance.throttle = int(throttle)

    def settle(self) -> None:
        with self._turn:
            self._account.refresh()
            self._load_rules()
            self._report_health()

    def _load_rules(self) -> None:
        self._firewall.converge(self._account.topology.without(self._lost))

    def _publish(self) -> None:
        zones = sorted({subnet.zone for subnet in self._account.topology.subnets.values()})
        if zones != self._zones:
            self._state.write("zones", zones)
            self._zones = zones
        if (up := self._rack.listing()) != self._up:
            self._state.write("hosts", up)
            self._up = up

    def _report_health(self) -> None:
        probes = defaultdict[str, dict[str, str]](dict)
        for appliance in self._appliances.values():
            for target_group, verdicts in appliance.probes.items():
                probes[target_group] |= verdicts
        frozen = {id_ for id_, machine in self._rack.machines.items() if machine.frozen}
        stranded = {id_ for id_, each in self._account.instances.items() if each.zone in self._lost}
        self._account.report(
            probes=probes,
            frozen=sorted(frozen | stranded),
            lost_zones=sorted(self._lost),
            s3_only=self._firewall.s3_only,
        )

    def _tend_network(self) -> None:
        balancers = self._account.balancers
        for name, appliance in list(self._appliances.items()):
            if name not in balancers or balancers[name].addresses != appliance.addresses:
                self._appliances.pop(name).remove()
        for name in balancers:
            self._setbacks.attempt(name, self._tend_balancer, name)
        noticed = time.monotonic() - FAILOVER_SECONDS
        withdrawn = [zone for zone, since in self._lost.items() if since < noticed]
        # AWS leaves out a zone that lacks a healthy target, unless all do.
        serving = [
            each
            for k, each in balancers.items()
            if k in self._appliances and self._appliances[k].serves
        ]
        named = {each.dns_name for each in serving}
        others = (each for each in balancers.values() if each.dns_name not in named)
        self._dns.converge([*serving, *others], withdrawn)

    def _tend_balancer(self, name: str) -> None:
        balancer = self._account.balancers[name]
        if name not in self._appliances:
            self._appliances[name] = Appliance(balancer, self._state, self._router, self._images)
        self._appliances[name].converge(balancer)


def _start_cloud(state: State) -> subprocess.Popen[bytes]:
    argv = python("sandbox.cloud", "--listen", f"{ROUTER}:{CLOUD_PORT}")
    argv += ["--consoles", str(state.log("any").parent)]
    with state.log("cloud").open("a") as log:
        cloud = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=log)
    if not (cloud.stdout and cloud.stdout.readline()):
        sys.exit(state.log("cloud").read_text())
    return cloud


def main(directory: str, appliances: str) -> None:
    state = State(Path(directory))
    # Anywhere else, the router would be the real machine's network.
    if os.getpid() != 1 or not state.claim:
        sys.exit("the supervisor is started by `kubespoke sandbox up`, in namespaces of its own")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    os.environ["PATH"] = SYSTEM_PATH
    cgroup = Cgroup(tuple(map(Path, state.claim.cgroups)))
    cgroup.create()
    images = Images(appliances=Path(appliances))
    supervisor = Supervisor(state, images, cgroup)
    print(CLOUD_PORT, flush=True)
    supervisor.run()
    os._exit(1)  # without waiting for the faults that are under way


if __name__ == "__main__":
    main(*sys.argv[1:])
