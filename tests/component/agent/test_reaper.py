"""The issuer's reaper, with a real API server and the emulator's EC2."""

import asyncio
import json

import pytest
from botocore.exceptions import EndpointConnectionError

from agent.api.issuer import reaper
from agent.api.issuer.ec2 import Ec2
from control_plane.daemons import Issuer
from infra.errors import KubespokeError
from infra.plan.spec import INSTANCE_ID_FILE, certificate_file, key_file, trust_file
from tests.component.addons import apply_all
from tests.component.instances import as_instance, launch, start_issuer
from tests.waiting import eventually

UNLISTED = "i-0123456789abcdef0"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(etcd_members=1)


@pytest.fixture(scope="module")
def server(cluster):
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    machine = as_instance(cluster, cluster.machine("api"), "api")
    machine.boot_api()
    apply_all(cluster, machine, Issuer(cluster.plan).rbac())
    return machine


def nodes(cluster, server):
    listed = json.loads(cluster.api(server, "/api/v1/nodes?resourceVersion=0")[1])
    return {node["metadata"]["name"] for node in listed["items"]}


def register(cluster, server, name, *, ready="Unknown"):
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    node = {"metadata": {"name": name}, "spec": {"unschedulable": True}, "status": status}
    assert cluster.api(server, "/api/v1/nodes", node)[0] == 201
    eventually(lambda: name in nodes(cluster, server), interval=0.05)
    return name


def terminated(cluster):
    instance = launch(cluster, "node")
    cluster.account.session.client("ec2").terminate_instances(InstanceIds=[instance])
    return instance


def sweep(server, client):
    path = server.host.path
    one = reaper.Reaper(
        ec2=Ec2(client),
        api=f"https://{server.host.address}:6443",
        trust=path(trust_file("kubernetes")),
        certificate=path(certificate_file("kubespoke-issuer-client")),
        key=path(key_file("kubespoke-issuer-client")),
        instance_id_file=path(INSTANCE_ID_FILE),
        interval=0,
    )
    asyncio.run(one.sweep())


def test_only_a_whole_answer_removes_a_node_that_ec2_no_longer_lists(cluster, server, monkeypatch):
    monkeypatch.setattr(reaper, "UNLISTED_SECONDS", 0)
    register(cluster, server, UNLISTED)

    def emptied(parsed, **_):
        parsed["Reservations"] = []

    def cut_short(parsed, **_):
        if pages:
            raise EndpointConnectionError(endpoint_url="ec2")
        pages.append(parsed)
        parsed["NextToken"] = parsed["Reservations"][0]["ReservationId"]

    pages = []
    for fault, message in ((emptied, "leaves out this very host"), (cut_short, "gave no answer")):
        client = cluster.account.session.client("ec2")
        client.meta.events.register("after-call.ec2.DescribeInstances", fault)
        with pytest.raises(KubespokeError, match=message):
            sweep(server, client)
        assert cluster.api(server, f"/api/v1/nodes/{UNLISTED}")[0] == 200
    sweep(server, cluster.account.session.client("ec2"))
    assert cluster.api(server, f"/api/v1/nodes/{UNLISTED}")[0] == 404


def test_the_issuer_removes_a_node_only_if_it_is_unready_and_its_instance_has_ended(
    cluster, server
):
    stopped = launch(cluster, "node")
    cluster.account.session.client("ec2").stop_instances(InstanceIds=[stopped])
    kept = {
        register(cluster, server, launch(cluster, "node")),
        register(cluster, server, stopped),
        register(cluster, server, terminated(cluster), ready="True"),
        register(cluster, server, "i-0fedcba9876543210"),
        register(cluster, server, "simulated"),
    }
    ended = register(cluster, server, terminated(cluster))
    start_issuer(cluster, "--sweep-interval=0.1", machine=server)
    eventually(lambda: ended not in nodes(cluster, server))
    later = terminated(cluster)  # its removal shows that the first sweep is over
    assert cluster.api(server, "/api/v1/nodes", {"metadata": {"name": later}})[0] == 201
    eventually(lambda: later in server.journal("kubespoke-issuer"))
    assert kept <= nodes(cluster, server)


def test_a_reaper_logs_a_403_and_works_once_it_has_its_role(cluster, server, tmp_path):
    pair = cluster.certificate("late-reaper")
    (file := tmp_path / "client.pem").write_text(pair.certificate + pair.key)
    ended = register(cluster, server, terminated(cluster))
    if running := server.processes.get("kubespoke-issuer"):
        running.kill()
        running.wait()
    flags = (f"--client-certificate={file}", f"--client-key={file}", "--sweep-interval=0.1")
    start_issuer(cluster, *flags, machine=server)
    eventually(lambda: "GET /api/v1/nodes: 403" in server.journal("kubespoke-issuer"))
    assert ended in nodes(cluster, server)

    rbac, about = "/apis/rbac.authorization.k8s.io/v1", {"name": "late-reaper"}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "patch", "delete"]}
    binding = {"roleRef": about | {"kind": "ClusterRole"}, "subjects": [about | {"kind": "User"}]}
    for kind, body in (("clusterroles", {"rules": [rule]}), ("clusterrolebindings", binding)):
        assert cluster.api(server, f"{rbac}/{kind}", {"metadata": about} | body)[0] == 201
    eventually(lambda: ended not in nodes(cluster, server))
