"""Logs reach the bucket under the hosts' own roles, and outlive the hosts."""

import json

import pytest

from tests.waiting import eventually


def archived(demo, host, *options):
    report = demo.operator("kubespoke", "logs", host, "--archived", "--json", *options)
    return "\n".join(entry["message"] for entry in json.loads(report)["journal"])


def test_each_kind_of_control_plane_host_ships_its_journal_and_requests_are_audited(demo):
    for role in ("etcd", "events-etcd", "monitor"):
        [host] = demo.hosts(cluster="beta", role=role)
        assert "kubespoke-boot" in archived(demo, host["id"], "--unit=kubespoke-boot")
    assert "operator:" in demo.operator("kubespoke", "audit", "beta", "--user=operator")


@pytest.mark.slow
def test_a_host_that_is_replaced_ships_its_last_request_and_its_shutdown(demo):
    [host] = demo.settled("beta")
    # Nothing but the flush at shutdown can ship what follows.
    slowly = "s/--interval=[0-9]*/--interval=3600/"
    demo.on(host, "sed", "-i", slowly, "/etc/systemd/system/kubespoke-logs.service")
    demo.on(host, "sh", "-c", "systemctl daemon-reload && systemctl restart kubespoke-logs")
    metrics = ("curl", "-sf", f"{demo.hosts(id=host)[0]['address']}:9443")
    eventually(lambda: float(demo.on(host, *metrics).split()[-1]))
    demo.kubectl("beta", "get", "secret", "the-last-one", "--ignore-not-found")
    demo.aws(
        "autoscaling",
        "terminate_instance_in_auto_scaling_group",
        InstanceId=host,
        ShouldDecrementDesiredCapacity=False,
    )
    demo.settled("beta", without={host})
    assert "secrets/the-last-one" in demo.operator("kubespoke", "audit", "beta", "--user=operator")
    assert "Stopped kube-apiserver" in archived(demo, host, "--unit=kube-apiserver")
    assert "(from the logs bucket)" in demo.operator("kubespoke", "logs", host)
