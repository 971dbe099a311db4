"""Hosts live on their roles' policies, and on nothing more."""

import json
from contextlib import contextmanager

import pytest

from infra.plan.names import ClusterNames
from tests.waiting import eventually


def denials(demo, role):
    lines = (demo.state / "logs/cloud.log").read_text().splitlines()
    return [line for line in lines if " denied " in line and f"assumed-role/{role}/" in line]


@contextmanager
def without(demo, role, action):
    name = {"RoleName": role, "PolicyName": "host"}
    whole = demo.aws("iam", "get_role_policy", **name)["PolicyDocument"]
    kept = [statement for statement in whole["Statement"] if statement["Action"] != action]
    assert len(kept) < len(whole["Statement"])
    demo.aws(
        "iam", "put_role_policy", **name, PolicyDocument=json.dumps(whole | {"Statement": kept})
    )
    try:
        yield
    finally:
        demo.aws("iam", "put_role_policy", **name, PolicyDocument=json.dumps(whole))


def test_no_role_was_denied_anything_that_its_control_plane_asked_for(demo):
    names = ClusterNames("demo", "alpha", "us-east-1")
    for role in ("api", "etcd", "events-etcd", "monitor"):
        assert denials(demo, names.role(role)) == []


@pytest.mark.slow
def test_a_host_cannot_boot_while_its_role_lacks_one_permission(demo):
    role = ClusterNames("demo", "beta", "us-east-1").role("api")
    [old] = demo.settled("beta")
    with without(demo, role, "secretsmanager:GetSecretValue"):
        demo.run("fault", "kill", old)
        denied = eventually(lambda: denials(demo, role), seconds=120, interval=1)
        assert "not authorized to perform: secretsmanager:GetSecretValue" in denied[0]
        [new] = demo.hosts(cluster="beta", role="api")
        journal = ("journalctl", "--unit", "kubespoke-boot")
        eventually(lambda: "AccessDeniedException" in demo.on(new["id"], *journal), interval=1)
        demo.on(new["id"], "systemctl", "is-active", "kube-apiserver", succeeds=False)
    demo.settled("beta", without=[old])
    demo.wait_until_serving("beta")
