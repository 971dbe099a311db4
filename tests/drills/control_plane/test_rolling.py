"""A changed spec and a plain `pulumi up`."""

import pytest

from tests.drills.reports import await_finding, said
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

    old = demo.settled("alpha")
    with (
        steady_client(demo, "alpha") as traffic,
        demo.rolled("alpha", flags("alpha", {"no-such-flag": "true"})),
    ):
        [doomed] = eventually(lambda: hosts("Pending:Wait"), interval=1)
        await_finding(demo, "alpha", "server-starting", doomed, "unknown flag: --no-such-flag")
        eventually(
            lambda: demo.refreshes("alpha")[0]["Status"] == "Failed", seconds=300, interval=3
        )
        eventually(lambda: not hosts("Pending:Wait"), seconds=180, interval=2)
        # The hosts that failed are gone, and their reason is not.
        report = await_finding(demo, "alpha", "refresh-failed", "unknown flag: --no-such-flag")
        assert not report["healthy"]
        assert "(template-unproven)" in said(report, "healing-held")
        assert hosts("InService") == old
    assert demo.refreshes("alpha")[0]["Status"] == "Successful"
    assert traffic.failures() == []
