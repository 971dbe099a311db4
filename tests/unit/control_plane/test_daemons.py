import json
from dataclasses import replace

import pytest

from control_plane import daemons
from control_plane.policies import allow
from control_plane.specs import render_specs
from control_plane.units import Daemon, Metrics
from infra.keys.names import CAS, CLUSTER_KEYS
from infra.plan.cache import CachePlan
from infra.plan.manifests import rule
from infra.plan.roles import API, ROLES, holders_of
from infra.plan.signals import Alert
from infra.protocol.monitor import PROMETHEUS_DRAFT
from spokes.addons import catalog
from spokes.addons.catalog import Found
from spokes.node_spec import node_specs
from tests.fleets import plan_of
from tests.unit.mocks import deploy, statements

ACCOUNT = "012345678901"


class Sweeper(Daemon):
    name = "kubespoke-sweeper"
    description = "Made up"
    module = "agent.api.gangs"
    roles = (API,)
    user = "system:kubespoke-sweeper"
    metrics = Metrics(job="sweeper", port=9999, series=["swept_total"])

    def statements(self, policies, role):
        yield allow("ec2:RebootInstances", ["*"])

    def rules(self):
        yield rule("", ["pods"], ["delete"])

    def alerts(self):
        yield Alert("NothingSwept", "info", "swept_total == 0", 60, "Nothing is swept")


def test_one_entry_gives_a_daemon_all_that_it_needs(alpha, monkeypatch):
    monkeypatch.setattr(daemons, "DAEMONS", [*daemons.DAEMONS, Sweeper])
    stack = deploy("alpha")
    specs, before = (each.one("kubespoke.Release")["specs"] for each in (stack, alpha))
    assert {host for host in specs if specs[host] != before[host]} == {"api", "monitor"}

    units, certificates = specs["api"]["units"], specs["api"]["certificates"]
    assert units[Sweeper.name]["command"][-1] == Sweeper.module
    assert units[Sweeper.name]["flags"]["client-key"].endswith("/kubespoke-sweeper-client.key")
    assert certificates["kubespoke-sweeper-client"]["common_name"] == Sweeper.user
    assert specs["api"]["agent"] != before["api"]["agent"]
    for reader in ("kubespoke-channel", "kubespoke-logs"):
        assert Sweeper.name in units[reader]["flags"]["units"].split(",")

    assert "ec2:RebootInstances" in [each["Action"] for each in statements(stack, "alpha-api")]
    objects = catalog.render(
        plan_of("alpha"), Found(account_id=ACCOUNT, partition="aws", nlb="nlb")
    )
    role, binding = (each for each in objects if each["metadata"]["name"] == "kubespoke:sweeper")
    assert (role["rules"][0]["verbs"], binding["subjects"][0]["name"]) == (["delete"], Sweeper.user)

    files = specs["monitor"]["files"]
    jobs = {job["job_name"]: job for job in json.loads(files[PROMETHEUS_DRAFT])["scrape_configs"]}
    assert jobs["sweeper"]["relabel_configs"][0]["replacement"].endswith(":9999")
    assert jobs["sweeper"]["metric_relabel_configs"][0]["regex"] == "swept_total"
    assert stack.one("vpc.SecurityGroupIngressRule", "alpha-monitor-to-api-9999")
    rules = json.loads(files["/etc/kubespoke/rules.json"])["groups"][0]["rules"]
    alerts = {each.get("alert"): each["expr"] for each in rules}
    assert "NothingSwept" in alerts
    assert "sweeper" in alerts["MonitorScrapeFailing"]


@pytest.fixture(scope="module")
def plan():
    cache = CachePlan(replicas=2, instance_type="m7i.large", resources={"nodes": None})
    newest = {"kubernetes": "1.37.3", "binaries": "upstream", "gang_scheduling": True}
    return replace(plan_of("alpha"), cache=cache, **newest)


@pytest.fixture(scope="module")
def specs(plan):
    """One of each role."""
    every = render_specs(plan, ACCOUNT)[0] | node_specs(plan, ACCOUNT)[0]
    hosts = {"etcd": "etcd-0", "events-etcd": "events-etcd-0", "node": "pool-work"}
    return {role: every[hosts.get(role, role)] for role in ROLES}


def test_no_host_has_a_certificate_for_system_masters(specs):
    assert [c for spec in specs.values() for c in spec.certificates.values() if c.groups] == []


@pytest.mark.parametrize("ca", CAS)
def test_a_rotation_visits_every_role_whose_spec_uses_that_ca(plan, specs, ca):
    def uses(spec):
        return ca in {c.authority for c in spec.certificates.values()}.union(*spec.trust.values())

    assert [role.name for role in holders_of(ca, plan)] == [r for r in specs if uses(specs[r])]


def test_every_key_has_a_holder(plan):
    assert all(holders_of(key, plan) for key in CLUSTER_KEYS)
