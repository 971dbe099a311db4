"""A control plane on loopback: the real specs, prepare step, agent and programs, without systemd.

Each host gets a directory as its root and a loopback address of its own.
"""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import urllib.error
import urllib.request
from dataclasses import replace
from datetime import timedelta
from functools import cache
from ipaddress import IPv4Address
from pathlib import Path

from agent.api.shared_keys import install_shared_keys
from agent.boot.host import Host
from agent.boot.install import install
from agent.etcd.founding import applied_spec, founding
from control_plane.specs import render_specs
from infra.files import write_file
from infra.keys.certificates import issue
from infra.keys.proof import cluster_id
from infra.plan.spec import References
from tests.fleets import ROOT, edited, plan_of
from tests.waiting import eventually

HOST_PATHS = ("/etc/kubespoke", "/usr/local/bin", "/var/lib/etcd", "/var/log", "/run/kubespoke")


@cache
def _shared_opt():
    """Removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="kubespoke-programs-")


class Machine:
    def __init__(self, host):
        self.host = host
        self.processes = {}

    def localize(self, text):
        for path in HOST_PATHS:
            text = text.replace(path, str(self.host.path(path)))
        replacements = {
            "127.0.0.1": self.host.address,
            "/usr/bin/python3": sys.executable,
            "/opt/kubespoke/agent": f"{ROOT}:{sysconfig.get_path('purelib')}",
            "/tmp/flex-volumes": str(self.host.path("flex-volumes")),
        }
        for old, new in replacements.items():
            text = text.replace(old, new)
        return text

    def install(self):
        install(self.host)
        for path, text in self.host.spec.files.items():
            self.host.path(path).write_text(self.localize(text))

    def start(self, name, *extra, **variables):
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

    def start_daemon(self, name, *extra, **variables):
        """One of the agent's own servers, which listens by the time this returns."""
        self.start(name, *extra, **variables)
        address = (self.host.address, int(self.host.spec.units[name].flags["port"]))
        eventually(lambda: socket.create_connection(address).close() is None, interval=0.05)

    def journal(self, name):
        return self.host.path(f"{name}.log").read_text()

    def stop(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def boot_etcd(self):
        self.host = replace(self.host, spec=applied_spec(self.host))
        self.install()
        with founding(self.host):
            self.start("etcd")

    def boot_api(self, *others):
        self.install()
        install_shared_keys(self.host)
        # Kubernetes refuses to publish a loopback address as its own.
        own = (f"--bind-address={self.host.address}", "--endpoint-reconciler-type=none")
        self.start("kube-apiserver", *own)
        self.start("kubespoke-probe")
        eventually(lambda: self.probe() == 200, seconds=90)
        for name in others:
            self.start(name)

    def etcdctl(self, *arguments):
        argv = [self.host.path("/usr/local/bin/etcdctl-local"), *arguments]
        result = subprocess.run(argv, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode(errors="replace")

    def probe(self):
        return request(f"http://{self.host.address}:6080/readyz")[0]


class Cluster:
    """Programs are hundreds of megabytes, so all hosts find them in one `/opt`. Only with
    `uploading` do they pass through the bucket. The agent's own daemons need no `programs`."""

    def __init__(self, account, directory, edits, *, programs=True, uploading=False):
        self._programs, self._opt = programs, None if uploading else Path(_shared_opt().name)
        self.account, self.directory, self.machines = account, directory, []
        self._network = IPv4Address(f"127.{secrets.randbelow(200) + 20}.{secrets.randbelow(256)}.0")
        self._name = f"t{secrets.token_hex(4)}"
        self.plan = self._plan(edits)
        self.id = cluster_id(account.id, self.plan.region, self.plan.fleet, self.plan.name)
        self.bucket = self.plan.names.bucket(account.id)
        account.session.client("s3").create_bucket(Bucket=self.bucket)
        self.keyring = account.keyring(self.plan.names.secret_prefix)
        self.update(**edits)

    def update(self, **edits):
        """What a `pulumi up` after an edit does for hosts that launch later."""
        self.plan = self._plan(edits)
        self.specs, objects = render_specs(self.plan, self.account.id)
        if not self._programs:
            self.specs = {name: replace(spec, programs={}) for name, spec in self.specs.items()}
            objects = {}
        self.objects = self.prepare(self.specs.values(), objects)

    def prepare(self, specs, objects):
        """Gives the objects that are in the bucket."""
        shared = {key for spec in specs for key in spec.programs.values()} if self._opt else ()
        for key in shared:
            if not (program := self._opt / "kubespoke" / key).exists():
                write_file(program, objects[key](), 0o755)
        uploaded = {key: content for key, content in objects.items() if key not in shared}
        self.account.prepare(self.plan.names, uploaded)
        return uploaded

    def _plan(self, edits):
        version = {"defaults.kubernetes": edits.get("kubernetes", "1.34.3"), "name": self._name}
        access = {"clusters.alpha.access": edits.get("access", {})}
        sizes = {
            f"clusters.alpha.control_plane.{k}": v
            for k, v in edits.items()
            if k not in ("kubernetes", "access")
        }
        self.fleet_file = edited(self.directory, version | access | sizes)
        plan = plan_of("alpha", self.fleet_file)

        def on_loopback(store, first):
            members = (
                replace(m, address=self._network + first + i) for i, m in enumerate(store.members)
            )
            return replace(store, members=tuple(members))

        return replace(
            plan, etcd=on_loopback(plan.etcd, 10), events_etcd=on_loopback(plan.events_etcd, 20)
        )

    def machine(self, name):
        """A new host with blank disks."""
        members = {
            m.name: m.address for m in (*self.plan.etcd.members, *self.plan.events_etcd.members)
        }
        spec, number = self.specs[name], len(self.machines)
        references = References(
            region="us-east-1",
            bucket=self.bucket,
            spec=spec.key,
            spec_sha256=spec.sha256,
            balancer="api.elb.test",
        )
        host = Host(
            references=references,
            spec=spec,
            instance_id=f"i-{number}",
            address=str(members.get(name, self._network + 100 + number)),
            root=self.directory / f"{name}-{number}",
        )
        if self._opt:
            host.root.mkdir()
            host.path("opt").symlink_to(self._opt)
        self.machines.append(Machine(host))
        return self.machines[-1]

    def boot_etcd(self, *names):
        machines = [self.machine(name) for name in names]
        for machine in machines:
            machine.boot_etcd()
        return machines

    def tls(self, trust="kubernetes-ca", signer="kubernetes-ca"):
        """A strict client, with an administrator's certificate from `signer` if there is one."""
        context = ssl.create_default_context(cadata=self.keyring.bundle(trust))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if signer:
            authority = self.keyring.authority(signer)
            leaf = issue(
                authority,
                "tester",
                groups=["system:masters"],
                lifetime=timedelta(hours=1),
                client=True,
            )
            (pair := self.directory / "client.pem").write_text(leaf.certificate + leaf.key)
            context.load_cert_chain(pair)
        return context

    def api(self, machine, path, body=None, *, tls=None, token=None):
        url = f"https://{machine.host.address}:6443{path}"
        return request(url, body, tls=tls or self.tls(), token=token)

    def close(self):
        for machine in self.machines:
            machine.stop()
        # Programs and preallocated logs are large. The hosts' own logs stay, for reading.
        for machine in self.machines:
            for bulky in ("opt", "var/lib"):
                shutil.rmtree(machine.host.path(bulky), ignore_errors=True)


def request(url, body=None, *, tls=None, token=None):
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with opener.open(urllib.request.Request(url, data, headers), timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
