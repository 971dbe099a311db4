from dataclasses import replace

import pulumi
import pytest

from control_plane.api.version_guard import guard_versions
from infra.errors import BadInputError
from tests.fleets import edited, plan_of
from tests.unit.mocks import FakeAccount, Stack, deploy

PLAN = plan_of("alpha")


def running(servers, nodes=(), fleet="demo"):
    def tags(role, version):
        own = {"kubespoke:fleet": fleet, "kubespoke:kubernetes": version}
        return PLAN.names.tags(role, role) | own | {"kubespoke:pool": "work"}

    hosts = [*(tags("api", v) for v in servers), *(tags("node", v) for v in nodes)]
    return FakeAccount(live=[*hosts, PLAN.names.tags("api", "api")])  # the last is a root volume


@pytest.mark.parametrize(
    ("servers", "nodes", "wanted", "reason"),
    [
        (["1.32.3"], [], "1.34.3", "skips a minor version: the API servers run 1.32; go to 1.33"),
        (["1.32.3", "1.33.4"], [], "1.34.3", "finish the upgrade to 1.33 first"),
        (["1.34.0"], [], "1.33.4", "is older than the API servers, which run 1.34"),
        (["1.34.3"], ["1.32.2"] * 2 + ["1.33.4"], "1.35.0", "2 nodes of pool work, on 1.32"),
        ([], ["1.34.3"], "1.33.4", "is older than 1 node of pool work, on 1.34; use 1.34"),
    ],
)
def test_a_version_that_cannot_run_beside_the_hosts_is_refused(servers, nodes, wanted, reason):
    with pytest.raises(BadInputError, match=f"clusters.alpha.kubernetes: {wanted} .*{reason}"):
        guard_versions(replace(PLAN, kubernetes=wanted), running(servers, nodes))


@pytest.mark.parametrize(
    ("account", "wanted"),
    [
        (running([]), "1.32.2"),
        (running(["1.33.4"], ["1.32.2"]), "1.34.3"),
        (running(["1.34.3"], ["1.34.3"]), "1.34.0"),
        (running(["1.33.4", "1.34.3"], ["1.34.3"]), "1.34.3"),
        (running(["1.33.4", "1.34.3"], ["1.34.3"]), "1.33.4"),
        (running(["1.32.3"], fleet="other"), "1.34.3"),
    ],
    ids=["founding", "step", "patch back", "finishing", "taking back", "another fleet"],
)
def test_a_version_within_the_skew_is_let_through(account, wanted):
    guard_versions(replace(PLAN, kubernetes=wanted), account)


def test_the_program_refuses_by_the_tags_that_it_gave_its_hosts(tmp_path):
    old = deploy("alpha", edited(tmp_path, {"defaults.kubernetes": "1.32.3"}))
    hosts = [each["tagSpecifications"][0]["tags"] for each in old.of("ec2.LaunchTemplate")]
    versions = {tags["kubespoke:role"]: tags.get("kubespoke:kubernetes") for tags in hosts}
    assert (versions["api"], versions["node"]) == ("1.32.3", "1.32.3")
    stack = Stack(FakeAccount(live=hosts), {})
    with pytest.raises(pulumi.RunError, match=r"go to 1\.33 first"):
        deploy("alpha", stack=stack)
    assert (stack.all, stack.account.prepared) == ([], [])
