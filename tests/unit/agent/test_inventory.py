import asyncio
from contextlib import asynccontextmanager

import pytest

from agent.api.issuer import inventory, server
from agent.api.issuer.checks import RefusalError
from agent.api.issuer.ec2 import Instance
from agent.api.issuer.hosts import Hosts
from agent.api.issuer.reaper import UNLISTED_SECONDS, gone
from infra.errors import KubespokeError
from infra.keys.joining import Claim

HOSTS = Hosts(
    account="123456789012",
    bucket="b",
    roles={"nodes": "node"},
    tags={"cluster": "alpha"},
    role_tag="role",
    kubernetes_tag="version",
    kubernetes="1.34.3",
)
CLAIMS = [Claim(instance_id="i-1", address="10.0.0.1", profile="node")]


def instance(name="i-1", state="running", **tags):
    return Instance(id=name, state=state, address="10.0.0.1", tags=tags)


class FakeEc2:
    def __init__(self):
        self.asked, self.down = [], False

    def by_id(self, ids):
        self.asked.append(set(ids))
        if self.down:
            raise KubespokeError("throttled")
        return {name: instance(name) for name in ids if name != "i-late"}

    def alive_with(self, tags):
        return {}


@pytest.fixture
def rounds(monkeypatch):
    monkeypatch.setattr(inventory, "ROUND_SECONDS", 0)
    ec2 = FakeEc2()

    def run(*batches):
        async def main():
            made = inventory.Inventory(ec2, {})
            async with asynccontextmanager(made.rounds)(None):
                return [
                    await asyncio.gather(*map(made.look_up, batch), return_exceptions=True)
                    for batch in batches
                ]

        return asyncio.run(main())

    return ec2, run


def test_hosts_that_ask_together_share_a_lookup_and_only_the_unlisted_need_another(rounds):
    ec2, run = rounds
    names = [*(f"i-{number}" for number in range(150)), "i-late"]
    first, second = run(names, names)
    assert first == second == [*map(instance, names[:-1]), None]
    assert ec2.asked == [set(names), {"i-late"}]


def test_a_failed_lookup_is_no_verdict_and_later_rounds_still_come(rounds):
    ec2, run = rounds
    ec2.down = True
    refusals = [batch[0] for batch in run(["i-1"], ["i-1"])]
    assert [(each.status, each.reason) for each in refusals] == [(503, "ec2-unavailable")] * 2


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (None, "unknown-instance"),
        (instance(role="node"), "other-cluster"),
        (instance(cluster="alpha", role="api"), "other-role"),
        (instance(state="shutting-down", cluster="alpha", role="node"), "not-running"),
    ],
)
def test_ec2_must_bear_a_host_out(found, reason):
    with pytest.raises(RefusalError) as refusal:
        HOSTS.check(found, "node", CLAIMS)
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    "caller",
    ["arn:aws:sts::210987654321:assumed-role/nodes/i-1", "arn:aws:iam::123456789012:user/nodes"],
)
def test_a_namesake_of_the_nodes_role_is_no_node(caller):
    with pytest.raises(RefusalError, match="is no host of this cluster"):
        HOSTS.role_of(caller, CLAIMS)


@pytest.mark.parametrize(
    ("versions", "allowed"), [(["1.35.0", "1.9.12"], "1.9.12"), (["1.35.0", "", "x"], "1.34.3")]
)
def test_a_node_may_run_the_oldest_servers_release(versions, allowed):
    assert HOSTS.release(instance(version=each) for each in versions) == allowed


def test_an_unlisted_instance_is_gone_only_after_an_unbroken_absence():
    ended, since = gone(["i-1"], {}, {}, 0)
    assert (ended, gone(["i-1"], {}, since, UNLISTED_SECONDS)[0]) == ([], ["i-1"])
    _, since = gone(["i-1"], {"i-1": instance()}, since, 1)
    assert gone(["i-1"], {}, since, UNLISTED_SECONDS)[0] == []


def test_the_record_of_joins_forgets_the_instance_that_was_longest_silent(monkeypatch):
    monkeypatch.setattr(server, "MAX_INSTANCES", 2)
    record = server.Joins()
    for name in ("i-1", "i-2", "i-1", "i-3"):
        record.note(name, "granted", "")
    assert list(record.latest) == ["i-1", "i-3"]
