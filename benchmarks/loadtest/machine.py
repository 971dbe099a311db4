"""A host on loopback: the real agent and binaries, with a directory as its root and no systemd."""

import json
import os
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import agent
from agent.api.shared_keys import install_shared_keys
from agent.boot.host import Host
from agent.boot.install import install
from agent.etcd.bootstrap import applied_spec, bootstrapping
from control_plane.daemons import Cache
from infra.errors import KubespokeError
from infra.plan import ports
from infra.plan.spec import AGENT_DIRECTORY, REFERENCES_FILE
from sandbox.waiting import wait_for

HOST_PATHS = ("/etc/kubespoke", "/usr/local/bin", "/var/lib/etcd", "/var/log", "/run/kubespoke")
_PYTHON_PATH = f"{Path(agent.__file__).parent.parent}:{sysconfig.get_path('purelib')}"


class Machine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def localize(self, text: str) -> str:
        for path in HOST_PATHS:
            text = text.replace(path, str(self.host.path(path)))
        replacements = {
            "127.0.0.1": self.host.address,
            "/usr/bin/python3": sys.executable,
            AGENT_DIRECTORY: _PYTHON_PATH,
            "/tmp/flex-volumes": str(self.host.path("flex-volumes")),
        }
        for old, new in replacements.items():
            text = text.replace(old, new)
        return text

    def install(self) -> None:
        # Before they are written: a unit that already runs may read its files at any moment.
        files = {path: self.localize(text) for path, text in self.host.spec.files.items()}
        install(replace(self.host, spec=replace(self.host.spec, files=files)))

    def start(self, name: str, *extra: str, **variables: str) -> subprocess.Popen[bytes]:
        unit = self.host.spec.units[name]
        environment = {key: value for key, value in os.environ.items() if key.startswith("AWS_")}
        environment |= {key: self.localize(value) for key, value in unit.environment.items()}
        environment |= variables
        if unit.environment_file and (file := self.host.path(unit.environment_file)).exists():
            environment |= dict(line.split("=", 1) for line in file.read_text().splitlines())
        argv = [*map(self.localize, unit.arguments(self.host.address)), *extra]
        with self.host.path(f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(argv, env=environment, stdout=log, stderr=log)
        return self.processes[name]

    def start_daemon(self, name: str, *extra: str, **variables: str) -> None:
        """One of the agent's own servers, which listens by the time this returns."""
        self.start(name, *extra, **variables)
        address = (self.host.address, int(self.host.spec.units[name].flags["port"]))

        def listens() -> bool:
            self.check(name)
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        wait_for(f"{name} to listen", listens, 60)

    def check(self, name: str) -> None:
        if (code := self.processes[name].poll()) is not None:
            last = self.journal(name)[-1500:]
            raise KubespokeError(f"{name} ended with status {code}. Its log ends:\n{last}")

    def journal(self, name: str) -> str:
        return self.host.path(f"{name}.log").read_text()

    def stop(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def boot_etcd(self) -> None:
        self.host = replace(self.host, spec=applied_spec(self.host))
        self.install()
        with bootstrapping(self.host):
            self.start("etcd")

    def boot_api(self, *others: str) -> None:
        self.install()
        install_shared_keys(self.host)
        # Kubernetes refuses to publish a loopback address as its own.
        own = (f"--bind-address={self.host.address}", "--endpoint-reconciler-type=none")
        # Nor may a webhook's endpoint have one, so it is reached by its Service's external name.
        self.start("kube-apiserver", *own, "--enable-aggregator-routing=false")
        self.start("kubespoke-probe")
        self.await_ready("kube-apiserver", ports.API_PROBE)
        for name in others:
            self.start(name)

    def boot_cache(self, api: "Machine", *flags: str) -> None:
        self.install()
        address = f"{api.host.address}:{ports.API_SERVER}"
        self.host.write(REFERENCES_FILE, json.dumps({"balancer": address}))
        self.start_daemon(Cache.name, *flags)

    def await_ready(self, name: str, port: int) -> None:
        def is_ready() -> bool:
            self.check(name)
            with suppress(OSError):
                probe = HTTPConnection(self.host.address, port, timeout=20)
                probe.request("GET", "/readyz", headers={"Connection": "close"})
                with probe.getresponse() as response:
                    return response.status == 200
            return False

        wait_for(f"{name} to be ready", is_ready, 90, interval=0.25)
