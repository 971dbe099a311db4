"""The etcd commands against real members on loopback.

The operator's steps and the hosts' tasks are the real ones, called in one process. What stands in
is what loopback lacks: systemd, block devices, EC2 and Pulumi.
"""

import itertools
import json
import shutil
import threading
import time
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress
from dataclasses import replace

from agent.api import tasks as api_tasks
from agent.channel.routes import Asked, routes_of
from agent.channel.task import perform
from agent.etcd import bootstrap, disk, service, tasks
from agent.etcd.client import Etcd, EtcdError
from infra.plan.spec import ETCD_DATA_DIRECTORY, ETCD_MOUNT, SPEC_FILE
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.lock import operator_lock
from kubespoke.operations.etcd.instances import Parts
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.etcd.state import read_etcd
from tests.waiting import eventually


class InterruptedRunError(Exception):
    pass


class Yard:
    """Also stands in for `Instances`, `Channels` and the reporter."""

    def __init__(self, cluster, patch):
        self.cluster, self.machines, self.launched_as = cluster, {}, {}
        self.said, self.stop_at = [], None
        self._patch(patch)

    def _patch(self, patch):
        def machine(host):
            return next(m for m in self.machines.values() if m.host.root == host.root)

        def open_volume(host):
            for directory in (ETCD_DATA_DIRECTORY, disk.SCRATCH):
                host.path(directory).mkdir(mode=0o700, exist_ok=True)

        def start_services(host):
            running = machine(host).processes.get("etcd")
            if not running or running.poll() is not None:
                launched, machine(host).host = machine(host).host, host  # with the applied spec
                machine(host).start("etcd", "--unsafe-no-fsync")
                machine(host).host = launched

        def hold(host):
            machine(host).stop()

        def await_ready(host):
            machine(host).boot_api()

        patch.setattr(disk, "is_unformatted", lambda host: not host.path(ETCD_MOUNT).exists())
        patch.setattr(disk, "erase", lambda host: host.path(ETCD_MOUNT).mkdir(parents=True))
        patch.setattr(disk, "open_volume", open_volume)
        patch.setattr(disk, "filesystem_gib", lambda host: 64)
        patch.setattr(bootstrap, "start_services", start_services)
        patch.setattr(service, "start", bootstrap.boot_member)
        patch.setattr(service, "stop", lambda host: machine(host).stop())
        patch.setattr(service, "await_boot", lambda host: None)
        patch.setitem(tasks.TASKS, "stop", service.stop)
        patch.setitem(api_tasks.TASKS, "hold", hold)
        patch.setitem(api_tasks.TASKS, "await_ready", await_ready)

    def launch(self, *names):
        """New hosts, each on its member's volume."""
        for name in names:
            old, new = self.machines.get(name), self.cluster.machine(name)
            self.machines[name], self.launched_as[name] = new, self.cluster.plan
            new.host.write(SPEC_FILE, new.host.spec.encode().decode())
            if old:
                old.stop()
                if old.host.path(ETCD_MOUNT).exists():
                    new.host.path(ETCD_MOUNT).parent.mkdir(parents=True)
                    old.host.path(ETCD_MOUNT).rename(new.host.path(ETCD_MOUNT))
            if name == "api":
                new.boot_api()
            else:
                bootstrap.boot_member(new.host)

    def wipe(self, *names):
        for name in names:
            self.machines[name].stop()
            shutil.rmtree(self.machines[name].host.path(ETCD_MOUNT))
        for name in names:
            bootstrap.boot_member(self.machines[name].host)

    def lose_host(self, name):
        self.machines[name].stop()
        del self.launched_as[name]

    def close(self):
        self.cluster.close()

    def etcd(self, name):
        return Etcd(self.machines[name].host.root, self.machines[name].host.address)

    def put(self, key, value="v", member="etcd-0"):
        self.etcd(member).call("kv/put", key=_text(key), value=_text(value))

    def keys(self, prefix, member="etcd-0"):
        ends = {"key": _text(prefix), "range_end": _text(prefix + "\x7f")}
        found = self.etcd(member).call("kv/range", keys_only=True, **ends).get("kvs", [])
        return {b64decode(each["key"]).decode() for each in found}

    def well(self, store="etcd"):
        plan = self.cluster.plan

        def healthy():
            seen = read_etcd(self, getattr(plan, store.replace("-", "_")), self.hosts(store), 8)
            assert len(seen.healthy) == seen.voters == len(seen.members), seen
            return seen

        return eventually(healthy)

    def wait_for_a_leader(self):
        eventually(lambda: self.do(lambda care: care.read("etcd").has_quorum))

    @contextmanager
    def care(self):
        account, plan = self.cluster.account, self.cluster.plan
        self.said = []
        with operator_lock(account, plan.names, "a test") as lock:
            parts = {"instances": self, "channels": self, "reporter": self}
            yield EtcdSession(account=account, plan=plan, lock=lock, **parts)

    def do(self, command, *arguments, stop_at=None, **options):
        """`stop_at` cuts the command off just before the step with that number, from 0."""
        self.stop_at = stop_at
        with self.care() as care:
            return command(care, *arguments, **options)

    @property
    def steps(self):
        return [line[2:] for line in self.said if line.startswith("- ")]

    @contextmanager
    def writing(self):
        """Writes through any member all the while. Afterwards each has every acknowledged key."""
        acknowledged, done, prefix = set(), threading.Event(), f"/written/{time.time_ns()}/"

        def write():
            for number in itertools.count():
                if done.wait(0.1):
                    return
                members = [name for name in list(self.machines) if name.startswith("etcd-")]
                with suppress(EtcdError):
                    self.put(f"{prefix}{number}", member=members[number % len(members)])
                    acknowledged.add(f"{prefix}{number}")

        (writer := threading.Thread(target=write)).start()
        try:
            eventually(lambda: acknowledged)
            yield
        finally:
            done.set()
            writer.join()
        for member in self.well().members:
            assert acknowledged <= self.keys(prefix, member.name)

    # As the reporter

    def note(self, line):
        if line.startswith("- ") and len(self.steps) == self.stop_at:
            raise InterruptedRunError(line)
        self.said.append(line)

    def progress(self, line):
        pass

    # As Instances

    def hosts(self, *roles):
        names = self.cluster.plan.names
        return [
            FleetHost(id=name, address=machine.host.address, name=name, role=role, names=names)
            for name, machine in self.machines.items()
            if (role := name.rstrip("-0123456789")) in roles and name in self.launched_as
        ]

    def parts(self, store, member):
        if plan := self.launched_as.get(member):
            return Parts(image=plan.image, instance_type=plan.etcd.instance_type, volume_gib=64)
        return Parts(volume_gib=64 if member in self.machines else None)

    def snapshot(self, member):
        return [f"snap-{member}"]

    def renew(self, member, watch):
        self.launch(member)

    # As Channels

    def to(self, host):
        return _Channel(self.machines[host.id].host if host.id in self.launched_as else None)

    def run(self, host, task, /, **arguments):
        return _wired(perform(replace(self.machines[host.id].host), task, _wired(arguments)))


class _Channel:
    def __init__(self, host):
        self.host = host

    def ask(self, path, parameters=None, seconds=30):
        if self.host is None:
            raise UnavailableError("nothing came back")
        [route] = (each for each in routes_of(self.host.spec.role, []) if each.path == path)
        asked = Asked(root=self.host.root, address=self.host.address, data=parameters or {})
        return _wired(route.answer(asked))


def _wired(data):
    return json.loads(json.dumps(data))


def _text(text):
    return b64encode(text.encode()).decode()
