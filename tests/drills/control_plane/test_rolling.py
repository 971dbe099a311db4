"""A changed spec and a plain `pulumi up`."""

import pytest

from tests.drills.traffic import steady_client
from tests.waiting import eventually

pytestmark = pytest.mark.slow


def flags(cluster, given):
    return {f"clusters.{cluster}.control_plane.api_server_flags": given}


@pytest.mark.parametrize("cluster", ["alpha", "beta"])
def test_a_changed_flag_reaches_every_server_as_typed_and_no_request_fails(demo, cluster):
    text = "/tmp/a b \"c\" 'd' $HOME ${HOME} %h \\n ; é"
    command_line = "cat /proc/$(systemctl show --value -p MainPID kube-apiserver)/cmdline"
    old = demo.settled(cluster)
    with (
        steady_client(demo, cluster) as traffic,
        demo.rolled(cluster, flags(cluster, {"cert-dir": text})),
    ):
        for host in demo.settled(cluster, without=old):
            assert f"--cert-dir={text}" in demo.on(host, "sh", "-c", command_line).split("\0")
        assert demo.refreshes(cluster)[0]["Status"] == "Successful"
        traffic.wait_until_served_by(demo.hosts(cluster=cluster, role="api"))
    assert traffic.failures() == []
    assert traffic.requests("watch")
    assert traffic.failures("watch") == []


def test_a_flag_that_stops_the_server_leaves_the_old_ones_serving_until_it_is_put_back(demo):
    def hosts(state):
        listed = demo.group("alpha")["Instances"]
        return {host["InstanceId"] for host in listed if host["LifecycleState"] == state}

    def logs(host, unit):
        return demo.operator("kubespoke", "logs", host, "-u", unit, "-n", "20")

    old = demo.settled("alpha")
    with (
        steady_client(demo, "alpha") as traffic,
        demo.rolled("alpha", flags("alpha", {"no-such-flag": "true"})),
    ):
        [doomed] = eventually(lambda: hosts("Pending:Wait"), interval=1)
        eventually(lambda: "unknown flag" in logs(doomed, "kube-apiserver"), interval=3)
        assert "template-unproven" in logs(min(old), "kubespoke-healer").splitlines()[-1]
        eventually(lambda: doomed not in hosts("Pending:Wait"), seconds=180, interval=2)
        assert hosts("InService") == old
    assert demo.refreshes("alpha")[0]["Status"] == "Successful"
    assert traffic.failures() == []
