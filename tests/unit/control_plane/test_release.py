import json
import re

import pulumi
import pytest

from infra.errors import KubespokeError
from infra.protocol import access
from tests.fleets import edited
from tests.unit.mocks import FakeAccount, deploy, user_data


def hosts(stack):
    return [*stack.of("ec2.Instance"), *stack.of("ec2.LaunchTemplate")]


def specs(stack):
    return stack.one("kubespoke.Release")["specs"]


def test_no_host_launches_before_the_prepare_step(alpha):
    assert len(alpha.account.prepared) == 1
    assert [host.prepared_before for host in hosts(alpha)] == [True] * 7


def test_a_preview_prepares_nothing_but_shows_the_specs():
    stack = deploy("alpha", preview=True)
    assert stack.account.prepared == []
    assert specs(stack)["api"]["units"]["kube-apiserver"]["flags"]["goaway-chance"] == "0.001"


def test_all_that_user_data_and_specs_name_is_uploaded(alpha):
    [objects] = alpha.account.prepared
    for host in hosts(alpha):
        spec = json.loads(objects[re.search(r'"spec": "(.*?)"', user_data(host))[1]]())
        assert {*spec["agent"], *spec["programs"].values()} <= objects.keys()


def test_access_and_the_retention_of_logs_are_applied_beside_the_specs(tmp_path, alpha):
    mapped = {"arn:aws:iam::012345678901:role/New": ["ml"]}
    edits = {"clusters.alpha.access": mapped, "clusters.alpha.logs.days": 30}
    after = deploy("alpha", edited(tmp_path, edits))
    assert mapped.items() <= access.decode(after.one("s3.BucketObjectv2")["content"]).items()
    assert (alpha.account.log_days, after.account.log_days) == (400, 30)


def test_a_failed_prepare_step_is_a_plain_error():
    class Full(FakeAccount):
        def prepare(self, *_):
            raise KubespokeError("the disk is full")

    with pytest.raises(pulumi.RunError, match="the disk is full"):
        deploy("alpha", account=Full())


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        ({"defaults.kubernetes": "1.33.4"}, {"api", "pool-work"}),
        ({"clusters.alpha.control_plane.api_server_flags": {"v": "2"}}, {"api"}),
        ({"clusters.alpha.access": {"arn:aws:iam::012345678901:role/New": ["ml"]}}, set()),
        ({"clusters.alpha.logs.days": 30}, set()),
        ({"defaults.image": "ami-0fedcba9876543210"}, set()),
        ({"clusters.alpha.pools.work.max": 9, "clusters.alpha.wave": 5}, set()),
        ({"clusters.beta.max_nodes": 3000}, set()),
    ],
)
def test_a_spec_changes_only_with_what_it_runs(tmp_path, alpha, edits, changed):
    after = specs(deploy("alpha", edited(tmp_path, edits)))
    assert {host for host, spec in specs(alpha).items() if after[host] != spec} == changed
