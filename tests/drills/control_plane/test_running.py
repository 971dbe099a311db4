"""The demo fleet, as `make demo` leaves it."""

import base64
import json
from collections import Counter

import pytest


def test_the_demo_shows_its_commands_its_checks_and_what_to_try(demo):
    assert "$ pulumi up -s alpha" in demo.tour
    assert "alpha: healthy members: 3 of etcd, 1 of the events etcd" in demo.tour
    assert "sandbox exec -- kubectl --context alpha" in demo.tour.partition("Try next")[2]


def test_each_planned_host_runs_with_no_failed_unit(demo):
    hosts = demo.hosts()
    assert Counter((host["cluster"], host["role"]) for host in hosts) == {
        ("alpha", "api"): 3,
        ("alpha", "etcd"): 3,
        ("alpha", "events-etcd"): 1,
        ("alpha", "node"): 2,
        ("beta", "node"): 1,
        ("alpha", "monitor"): 1,
        ("beta", "monitor"): 1,
        ("beta", "api"): 1,
        ("beta", "etcd"): 1,
        ("beta", "events-etcd"): 1,
    }
    for host in hosts:
        assert demo.on(host["id"], "systemctl", "is-system-running", "--wait") == "running\n"


@pytest.mark.parametrize("cluster", ["alpha", "beta"])
def test_kubectl_reaches_the_cluster_through_its_load_balancer(demo, cluster):
    assert demo.kubectl(cluster, "get", "--raw", "/readyz") == "ok"
    server = demo.kubectl(cluster, "config", "view", "--minify", "-o=jsonpath={..server}")
    balancers = demo.aws("elbv2", "describe_load_balancers")["LoadBalancers"]
    assert server in [f"https://{b['DNSName']}" for b in balancers if cluster in b["DNSName"]]


def test_an_event_is_stored_in_the_events_etcd_and_not_in_the_main_one(demo):
    about = {"kind": "Pod", "namespace": "default", "name": "p"}
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": "e"},
        "involvedObject": about,
    }
    demo.kubectl("alpha", "create", "-f", "-", stdin=json.dumps(event))
    keys = ("etcdctl-local", "get", "/registry/", "--prefix", "--keys-only")
    assert "/registry/events/default/e" in demo.on("demo-alpha-events-etcd-0", *keys).split()
    main = demo.on("demo-alpha-etcd-0", *keys)
    assert "/registry/namespaces/default" in main
    assert "/registry/events/" not in main


def test_no_control_plane_host_is_a_node(demo):
    nodes = demo.kubectl("alpha", "get", "nodes", "-o=jsonpath={.items[*].metadata.name}").split()
    assert set(nodes) == {host["id"] for host in demo.hosts(cluster="alpha", role="node")}


def test_api_servers_and_members_are_spread_over_the_zones(demo):
    for role in ("api", "etcd"):
        hosts = demo.tagged("instances", cluster="alpha", role=role)
        assert len({host["Placement"]["AvailabilityZone"] for host in hosts}) == 3


@pytest.mark.parametrize("stack", ["hub", "alpha", pytest.param("beta", marks=pytest.mark.slow)])
def test_a_second_up_with_a_refresh_changes_nothing(demo, stack):
    assert " unchanged" in demo.up(stack, "--refresh", "--expect-no-changes")


def test_no_private_key_is_in_user_data_logs_tags_or_state(demo):
    needles = {"PRIVATE KEY"}
    for secret in demo.aws("secretsmanager", "list_secrets")["SecretList"]:
        stored = demo.aws("secretsmanager", "get_secret_value", SecretId=secret["Name"])
        for key in json.loads(stored["SecretString"]).get("keys", ()):
            # A PEM's first line of data is much the same in all keys; its second is not.
            needles.add(key["secret"].splitlines()[2 if "\n" in key["secret"] else 0])
            needles.add(base64.b64encode(key["secret"].encode()).decode()[-80:-8] or "PRIVATE KEY")
    assert len(needles) > 12

    texts = {stack: json.dumps(demo.exported(stack)) for stack in ("hub", "alpha", "beta")}
    texts |= {log.name: log.read_text(errors="replace") for log in (demo.state / "logs").iterdir()}
    texts |= {"demo": demo.tour, "tags": json.dumps(demo.aws("ec2", "describe_tags"))}
    for host in demo.hosts():
        user_data = demo.aws(
            "ec2", "describe_instance_attribute", InstanceId=host["id"], Attribute="userData"
        )
        texts[f"{host['id']} user data"] = base64.b64decode(user_data["UserData"]["Value"]).decode()
        logs = "journalctl --no-pager; find /var/log -name '*.log' -exec cat {} +"
        texts[f"{host['id']} logs"] = demo.on(host["id"], "sh", "-c", logs)
    assert all(texts[f"{host['id']} logs"].count("\n") > 20 for host in demo.hosts())
    assert [name for name, text in texts.items() if any(needle in text for needle in needles)] == []
