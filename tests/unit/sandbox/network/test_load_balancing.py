from dataclasses import replace

import pytest

from sandbox.network import dns, haproxy
from sandbox.network.balancers import Balancer, Listener, Probe, Target

A = Target(id="i-a", address="10.0.0.9", port=6443, zone="a")
B = Target(id="i-b", address="10.0.1.9", port=6443, zone="b")
PROBE = Probe(
    protocol="HTTPS",
    port=8443,
    path="/readyz?exclude=etcd",
    matcher="200-299",
    interval=5,
    timeout=3,
    healthy_threshold=2,
    unhealthy_threshold=4,
)
LISTENER = Listener(
    target_group="api",
    cuts_drained=False,
    port=443,
    probe=PROBE,
    targets=frozenset({A, B}),
    deregistration_delay=30,
    cuts_unhealthy=True,
)


def balancer(listener=LISTENER):
    addresses = {"a": "10.0.0.4", "b": "10.0.1.4"}
    return Balancer(name="api", dns_name="api.example", addresses=addresses, listeners=(listener,))


def test_the_name_has_the_address_of_each_zone():
    assert dns.records([balancer()]) == "10.0.0.4 api.example\n10.0.1.4 api.example\n"
    first, _ = balancer().addresses
    assert dns.records([balancer()], withdrawn=[first]) == "10.0.1.4 api.example\n"


def test_it_listens_on_each_address_and_fails_open():
    assert (
        "  bind 10.0.0.4:443\n"
        "  bind 10.0.1.4:443\n"
        "  use_backend open-443 if { nbsrv(probed-443) eq 0 }\n"
        "  default_backend probed-443\n"
    ) in haproxy.configuration(balancer())


def test_the_probe_is_the_target_groups_and_comes_from_the_targets_zone():
    assert (
        "  timeout check 3s\n"
        "  option httpchk\n"
        "  http-check send meth GET uri '/readyz?exclude=etcd' ver HTTP/1.1 hdr Host target\n"
        "  http-check expect status 200-299\n"
        "  server i-b_6443 10.0.1.9:6443 source 10.0.1.4 weight 100 check inter 5s rise 2"
        " fall 4 port 8443 check-ssl verify none ssl-max-ver TLSv1.2"
        " on-marked-down shutdown-sessions\n"
        "backend open-443\n"
    ) in haproxy.configuration(balancer(), healthy={haproxy.server(LISTENER, B)})


def test_a_tcp_probe_only_connects():
    plain = replace(LISTENER, probe=replace(PROBE, protocol="TCP", port=None), cuts_unhealthy=False)
    text = haproxy.configuration(balancer(plain), healthy={haproxy.server(plain, A)})
    assert "check inter 5s rise 2 fall 4\n" in text
    assert "http" not in text


def test_a_change_of_targets_needs_no_reload():
    fewer = replace(LISTENER, targets=frozenset({A}))
    assert haproxy.configuration(balancer(fewer)) == haproxy.configuration(balancer())


def test_a_new_target_has_no_weight_until_it_is_marked_down():
    commands = haproxy.register(balancer(), LISTENER, A)
    server = "set server probed-443/i-a_6443"
    assert commands[0].endswith(" weight 0")
    assert commands.index(f"{server} health down") < commands.index(f"{server} weight 100")


@pytest.mark.parametrize(
    ("before", "status", "check", "age", "after"),
    [
        ("initial", "DOWN", "L7STS", 19, "initial"),
        ("initial", "DOWN", "L7STS", 20, "unhealthy"),
        ("initial", "DOWN 1/2", "L7OK", 20, "initial"),
        ("initial", "UP", "L7OK", 10, "healthy"),
        ("healthy", "UP 1/4", "L4CON", 60, "healthy"),
        ("healthy", "DOWN", "L4CON", 60, "unhealthy"),
        ("unhealthy", "DOWN 1/2", "L7OK", 60, "unhealthy"),
    ],
)
def test_a_target_is_initial_until_enough_probes_agree(before, status, check, age, after):
    assert haproxy.verdict(before, {"status": status, "check_status": check}, PROBE, age) == after
