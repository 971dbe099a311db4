import re
from contextlib import suppress

import pytest
from ruamel.yaml import YAML

from infra.fleet import FleetError
from spokes.addons.catalog import Found, render
from spokes.addons.pod_roles import with_pod_role
from spokes.pod_policies import storage_policy
from tests.fleets import ROOT, edited, plan_of
from tests.unit.mocks import deploy

FLEET, POD = map(
    YAML(typ="safe", pure=True).load,
    re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/pod-roles.md").read_text()),
)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    roles = FLEET["clusters"]["alpha"]["pod_roles"]
    return edited(tmp_path_factory.mktemp("fleet"), {"clusters.alpha.pod_roles": roles})


@pytest.fixture(scope="module")
def mapped(fleet, hub):
    return deploy("alpha", fleet, hub=hub)


def test_pod_roles_add_resources_and_change_none(alpha, mapped):
    before, after = ({r.urn: r for r in stack.all} for stack in (alpha, mapped))
    assert all(after[urn].inputs == resource.inputs for urn, resource in before.items())
    assert sorted((r.kind, r.name) for urn, r in after.items() if urn not in before) == [
        ("iam.OpenIdConnectProvider", "alpha"),
        ("iam.Role", "alpha/vision/exporter"),
        ("iam.Role", "alpha/vision/trainer"),
        ("iam.RolePolicy", "alpha/vision/trainer"),
        ("iam.RolePolicyAttachment", "alpha/vision/exporter/123456789012:policy/Exports"),
        ("kubespoke.PodRoles", "alpha"),
        ("s3.Bucket", "alpha-oidc"),
        ("s3.BucketPolicy", "alpha-oidc"),
        ("s3.BucketPublicAccessBlock", "alpha-oidc"),
    ]


def test_the_keys_are_published_before_the_provider_is_made_and_not_in_a_preview(fleet, mapped):
    assert mapped.account.published == ["alpha"]
    policy = mapped.one("s3.BucketPolicy", "alpha-oidc")
    assert policy in mapped.needed_by(mapped.one("iam.OpenIdConnectProvider"))
    assert deploy("alpha", fleet, preview=True).account.published == []


def test_each_account_is_told_of_the_role_that_the_cluster_made_or_was_given(fleet, mapped):
    told = {
        each["metadata"]["name"]: each["data"]["AWS_ROLE_ARN"]
        for each in render(
            plan_of("alpha", fleet), Found(account_id=mapped.account.id, partition="aws", nlb="nlb")
        )
        if each["metadata"]["name"].startswith("aws-role-")
    }
    made = mapped.one("iam.Role", "alpha/vision/trainer")["name"]
    assert told["aws-role-trainer"] == f"arn:aws:iam::{mapped.account.id}:role/{made}"
    assert told["aws-role-loader"] == "arn:aws:iam::123456789012:role/Loader"


def test_the_manual_shows_what_a_pod_is_given():
    container = {"name": "main", "image": "example.com/trainer:1"}
    plain = {"serviceAccountName": "trainer", "containers": [container]}
    assert with_pod_role(plain) == with_pod_role(POD["spec"]) == POD["spec"]
    assert list(container) == ["name", "image"]


def test_a_pod_keeps_its_own_settings_and_they_win():
    own = {"envFrom": [{"secretRef": {"name": "s"}}], "volumeMounts": [{"name": "v"}]}
    pod = with_pod_role({"initContainers": [own], "containers": [], "volumes": [{"name": "v"}]})
    [container] = pod["initContainers"]
    assert container["envFrom"][0]["configMapRef"]["name"] == "aws-role-default"
    assert container["envFrom"][1:] == own["envFrom"]
    for named in (container["volumeMounts"], pod["volumes"]):
        assert [each["name"] for each in named] == ["v", "aws-token"]


@pytest.mark.parametrize("reads", [0, 20])
def test_the_longest_places_that_a_fleet_file_takes_fit_a_roles_policy(tmp_path, reads):
    for length in range(128, 0, -4):
        write = [f"s3://{n:063}/{'f' * length}" for n in range(20)]
        entry = {"write": write, "read": [f"s3://{n:03}" for n in range(reads)]}
        with suppress(FleetError):
            plan = plan_of("beta", edited(tmp_path, {"clusters.beta.pod_roles": {"a/b": entry}}))
            break
    assert length < 128
    assert len(storage_policy(plan.pod_roles[0], "aws-us-gov").replace(" ", "")) <= 10_240
