"""The cache against the real API server, on loopback."""

import json
import random
import shutil
import subprocess
from collections import Counter

import pytest

from infra.plan.spec import ETCD_DATA_DIRECTORY
from tests.component.cache import Rig
from tests.drills.loopback.reflector import Reflector, versions
from tests.waiting import eventually

SPACES = ("one", "two")
LABELS = ("", "a", "!a", "a=1", "a!=1", "a in (1,2),b", "b notin (2)", "a=2,b=1")
FIELDS = ("", "", "metadata.name=c3", "metadata.name!=c3", "metadata.namespace=two")


class World:
    def __init__(self, rig, seed):
        self.rig, self.chance = rig, random.Random(seed)
        self.replicas = [rig.replica(), rig.replica()]
        self.pairs = []
        for _ in range(10):
            within = self.chance.choice(["", *(f"/namespaces/{space}" for space in SPACES)])
            selectors = {
                "labelSelector": self.chance.choice(LABELS),
                "fieldSelector": self.chance.choice(FIELDS),
            }
            path, habits = f"/api/v1{within}/configmaps", self.chance.random()
            clients = [
                Reflector(rig, servers, path, selectors, random.Random(habits))
                for servers in (self.replicas, [rig.api])
            ]
            self.pairs.append((path, *clients))
            for client in clients:
                client.start()

    def change(self, times):
        for _ in range(times):
            maps = f"/api/v1/namespaces/{self.chance.choice(SPACES)}/configmaps"
            name = f"c{self.chance.randrange(10)}"
            labels = {key: self.chance.choice(["1", "2", None]) for key in "ab"}
            body = {"metadata": {"name": name, "labels": labels}}
            method = self.chance.choice(["PATCH", "PATCH", "DELETE"])
            sent = body if method == "PATCH" else None
            if self.rig.ask(self.rig.api, f"{maps}/{name}", method=method, body=sent)[0] == 404:
                self.rig.write("POST", maps, body)

    def agrees(self):
        def same():
            for path, cached, direct in self.pairs:
                truth = versions(self.rig.ask(self.rig.api, path, **direct.selectors)[1]["items"])
                assert cached.state == direct.state == truth, (path, direct.selectors)
            return True

        eventually(same, seconds=90, interval=1)
        assert [cached.faults for _, cached, _ in self.pairs] == [[]] * len(self.pairs)


def restore(rig, snapshot):
    rig.api.stop()
    rig.etcd.stop()
    host = rig.etcd.host
    flags, data = host.spec.units["etcd"].flags, host.path(ETCD_DATA_DIRECTORY)
    shutil.rmtree(data)
    name, peer = flags["name"], flags["listen-peer-urls"]
    command = [
        *(host.path("/usr/local/bin/etcdutl"), "snapshot", "restore", snapshot),
        *(f"--data-dir={data}", f"--name={name}", f"--initial-cluster={name}={peer}"),
        *(f"--initial-advertise-peer-urls={peer}", "--bump-revision=1000000", "--mark-compacted"),
    ]
    subprocess.run(command, check=True, capture_output=True)
    rig.etcd.start("etcd")
    rig.api.boot_api()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_clients_of_the_cache_and_of_the_api_server_end_alike(new_cluster, tmp_path, seed):
    rig = Rig(new_cluster(etcd_members=1), {"configmaps": None}, SPACES)
    world = World(rig, seed)
    try:
        world.change(150)
        world.agrees()
        rig.etcd.etcdctl("snapshot", "save", snapshot := tmp_path / "snapshot")

        world.change(50)
        status = json.loads(rig.etcd.etcdctl("endpoint", "status", "-w=json"))
        rig.etcd.etcdctl("compact", str(status[0]["Status"]["header"]["revision"]))
        rig.api.stop()
        rig.api.boot_api()
        world.change(100)
        world.agrees()

        world.replicas.pop(0).stop()
        world.change(50)
        world.replicas.append(rig.replica())
        world.change(50)
        world.agrees()

        restore(rig, snapshot)
        world.agrees()
        world.change(100)
        world.agrees()
    finally:
        for _, *clients in world.pairs:
            for client in clients:
                client.ending = True
        rig.cluster.close()
    did = sum((cached.did for _, cached, _ in world.pairs), Counter())
    kinds = {"ADDED", "MODIFIED", "DELETED", "BOOKMARK", "list", "streaming list", "gone"}
    assert did.keys() == kinds
