"""A default control plane loses its first zone, which also has the monitor and the VPN's subnet."""

import json
from contextlib import contextmanager

import pytest

from tests.drills.agent.test_access import session_of
from tests.drills.pods import ready_nodes, servers, start_servers
from tests.drills.reports import await_health, status
from tests.waiting import eventually

LOST = "us-east-1a"
POOL = {"instance_type": "m7i.xlarge", "min": 1, "max": 2}
FLEET = {
    "clusters.beta": None,
    "clusters.alpha.control_plane": None,
    "clusters.alpha.access": {"arn:aws:iam::123456789012:role/teams/Researcher": ["researchers"]},
    "clusters.alpha.pools": {
        "work": POOL | {"zone": LOST, "cidr": "10.64.16.0/22"},
        "other": POOL | {"zone": "us-east-1b", "cidr": "10.64.20.0/22"},
    },
}


def subscribe(driver):
    """Gives a function that says which alarms have reached the topic, each with its state."""
    topic = driver.operator("pulumi", "stack", "output", "-s", "alpha", "alerts_topic").strip()
    queue = driver.aws("sqs", "create_queue", QueueName=topic.rpartition(":")[2])["QueueUrl"]
    endpoint = topic.replace(":sns:", ":sqs:")
    driver.aws("sns", "subscribe", TopicArn=topic, Protocol="sqs", Endpoint=endpoint)
    alarms = set()

    def heard():
        found = driver.aws("sqs", "receive_message", QueueUrl=queue, MaxNumberOfMessages=10)
        for text in (json.loads(each["Body"])["Message"] for each in found.get("Messages", [])):
            if "ZoneDown" in text:
                alarm = json.loads(text)
                alarms.add((alarm["AlarmName"].rpartition("-")[0], alarm["NewStateValue"]))
        return alarms

    return heard


def zones(driver, role):
    """By instance."""
    listed = driver.tagged("instances", cluster="alpha", role=role)
    return {each["InstanceId"]: each["Placement"]["AvailabilityZone"] for each in listed}


@contextmanager
def one_nat_gateway(driver):
    """Routes every zone as `nat: single` would."""
    [first] = driver.tagged("route_tables", Name=f"demo-alpha-private-{LOST}")
    own = {
        table["RouteTableId"]: route["NatGatewayId"]
        for table in driver.tagged("route_tables", cluster="alpha")
        for route in table["Routes"]
        if "NatGatewayId" in route
    }

    def route_to(gateways):
        for table, nat in gateways.items():
            way_out = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}
            driver.aws("ec2", "replace_route", **way_out, NatGatewayId=nat)
        driver.run("network")

    route_to(dict.fromkeys(own, own[first["RouteTableId"]]))
    yield
    route_to(own)


@pytest.mark.slow
def test_sign_in_healing_and_joins_outlive_a_zone_and_someone_is_told(empty):
    with empty.editing(FLEET):
        empty.run("up", "-f", empty.fleet)
        lose_and_restore_a_zone(empty)


def lose_and_restore_a_zone(driver):
    before = driver.settled("alpha")
    [doomed] = (host for host, zone in zones(driver, "api").items() if zone == LOST)
    [survivor] = (host for host, zone in zones(driver, "node").items() if zone != LOST)
    eventually(lambda: len(ready_nodes(driver, "alpha")) == 2, seconds=240, interval=3)
    start_servers(driver, "alpha", {"job": survivor})
    [job] = servers(driver, "alpha")
    heard, researcher = subscribe(driver), session_of(driver, "Researcher")
    assert LOST in driver.run("fault", "lose-zone", "us-east-1z", succeeds=False)

    driver.run("fault", "lose-zone", LOST)
    silent = sorted(host["role"] for host in driver.hosts(frozen=True))
    assert silent == ["api", "etcd", "events-etcd", "monitor", "node"]

    # Auto Scaling replaces the zone's API host, whose successor must boot and be admitted.
    broken, *peers = driver.settled("alpha", without=[doomed])
    assert {broken, *peers} > before - {doomed}
    assert LOST not in zones(driver, "api").values()

    sign_in = (*researcher, "kubespoke", "kubeconfig", "alpha")
    with one_nat_gateway(driver):
        assert "sts-unavailable" in driver.operator(*sign_in, succeeds=False)
    driver.operator(*sign_in)
    whoami = driver.operator(*researcher, "kubectl", "--context=alpha", "auth", "whoami")
    assert "Researcher/ada" in whoami

    # EC2's checks pass on this host, so only a healer can have it replaced.
    driver.on(broken, "systemctl", "stop", "--no-block", "kube-apiserver")
    assert driver.settled("alpha", without=[broken]) > set(peers)

    driver.operator("kubespoke", "scale", "alpha", "other", 2)
    assert len(ready_nodes(driver, "alpha").keys() - {survivor}) == 1

    alarm = f"demo-alpha-{LOST}-ZoneDown"
    eventually(lambda: (alarm, "ALARM") in heard(), seconds=240, interval=3)
    assert heard() == {(alarm, "ALARM")}
    assert not status(driver, "alpha")["healthy"]

    driver.run("fault", "restore-zone", LOST)
    eventually(lambda: (alarm, "OK") in heard(), interval=3)
    eventually(lambda: len(ready_nodes(driver, "alpha")) == 3, seconds=240, interval=3)
    await_health(driver, "alpha")
    [after] = servers(driver, "alpha")
    assert after["status"]["containerStatuses"] == job["status"]["containerStatuses"]
