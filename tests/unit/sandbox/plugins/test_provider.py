"""The Pulumi side of the plugin, against a made-up Terraform provider for the `host` type."""

from types import SimpleNamespace

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from infra.errors import KubespokeError
from sandbox.plugins.aws.provider import AwsProvider
from sandbox.plugins.aws.terraform import pack, unpack
from sandbox.plugins.properties import UNKNOWN, decode, encode, secret_keys
from sandbox.plugins.serving import PartialFailureError

URN = "urn:pulumi:alpha::kubespoke::kubespoke:index:Etcd$aws:ec2/host:Host::etcd"


def attribute(name):
    return SimpleNamespace(steps=[SimpleNamespace(WhichOneof=lambda _: "name", name=name)])


def problem(summary, name=""):
    return SimpleNamespace(
        severity=1, ERROR=1, summary=summary, detail="", attribute=attribute(name)
    )


def reply(state=None, diagnostics=()):
    value = SimpleNamespace(**pack(state))
    return SimpleNamespace(
        diagnostics=diagnostics,
        planned_state=value,
        new_state=value,
        requires_replace=[attribute("image_id")],
        planned_private=b"notes",
        private=b"notes",
        HasField=lambda _: False,
    )


class Hosts:
    """Holds one host, which needs an image, cannot change it, and does not boot from `bad`."""

    live = None

    def call(self, method, **fields):
        def given(name):
            return unpack(SimpleNamespace(**fields[name]))

        match method:
            case "ValidateResourceTypeConfig":
                missing = given("config")["image_id"] is None
                return reply(diagnostics=[problem("is required", "image_id")] * missing)
            case "PlanResourceChange":
                state = given("proposed_new_state")
                new = {} if given("prior_state") else {"id": UNKNOWN, "arn": UNKNOWN}
                return reply(state | new | {"tags_all": state["tags"]})
            case "ApplyResourceChange":
                self.live = unpack(fields["planned_state"]) | {"id": "h-1", "arn": "arn:h-1"}
                return reply(
                    self.live, [problem("did not boot")] * (self.live["image_id"] == "bad")
                )
            case "ReadResource":
                assert fields["private"] == b"notes"
                return reply(self.live)


@pytest.fixture
def hosts():
    return Hosts()


@pytest.fixture
def provider(host, hosts):
    return AwsProvider(hosts, SimpleNamespace(resource={"aws:ec2/host:Host": host}.get))


def create(provider, inputs, secret=(), **options):
    request = pb.CreateRequest(urn=URN, properties=encode(inputs, secret), **options)
    return provider.Create(request, None)


def test_a_check_reports_the_providers_objections_under_pulumis_names(provider):
    (failure,) = provider.Check(pb.CheckRequest(urn=URN), None).failures
    assert (failure.property, failure.reason) == ("imageId", "is required")


def test_a_preview_makes_nothing_and_leaves_unknown_only_what_is_computed(provider, hosts):
    outputs = decode(create(provider, {"imageId": "a"}, preview=True).properties)
    assert (outputs["imageId"], outputs["arn"], hosts.live) == ("a", UNKNOWN, None)


def test_the_preview_of_an_update_keeps_unchanged_outputs_known(provider):
    state = create(provider, {"imageId": "a"}).properties
    news = encode({"imageId": "a", "public": True})
    request = pb.UpdateRequest(urn=URN, olds=state, news=news, preview=True)
    outputs = decode(provider.Update(request, None).properties)
    assert (outputs["arn"], outputs["public"]) == ("arn:h-1", True)


def test_secret_inputs_and_sensitive_attributes_are_secret_outputs(provider):
    made = create(provider, {"imageId": "a", "password": "p", "tags": {"k": "v"}}, secret={"tags"})
    assert secret_keys(made.properties) == {"password", "tags", "tagsAll"}


@pytest.mark.parametrize(("defaults", "delete_first"), [(["name"], False), ([], True)])
def test_a_replacement_deletes_first_only_if_the_name_is_fixed(provider, defaults, delete_first):
    inputs = {"imageId": "a", "name": "etcd", "__defaults": defaults}
    state = create(provider, inputs).properties
    request = pb.DiffRequest(urn=URN, olds=state, news=encode(inputs | {"imageId": "b"}))
    diff = provider.Diff(request, None)
    assert (diff.replaces, diff.deleteBeforeReplace) == (["imageId"], delete_first)
    assert diff.detailedDiff["imageId"].kind == pb.PropertyDiff.UPDATE_REPLACE


def test_an_ignored_change_reaches_neither_the_diff_nor_the_resource(provider, hosts):
    change = {
        "urn": URN,
        "olds": create(provider, {"imageId": "a"}).properties,
        "news": encode({"imageId": "b", "public": True}),
    }
    diff = provider.Diff(pb.DiffRequest(**change, ignoreChanges=["imageId"]), None)
    assert (diff.diffs, diff.replaces) == (["public"], [])
    provider.Update(pb.UpdateRequest(**change, ignoreChanges=["imageId"]), None)
    assert (hosts.live["image_id"], hosts.live["public"]) == ("a", True)
    with pytest.raises(KubespokeError, match="imageId cannot be changed in place"):
        provider.Update(pb.UpdateRequest(**change), None)


def test_a_refresh_sees_drift_and_loss(provider, hosts):
    inputs = {"imageId": "a", "public": False}
    state = create(provider, inputs).properties
    request = pb.ReadRequest(urn=URN, id="h-1", properties=state, inputs=encode(inputs))
    hosts.live["public"] = True
    assert decode(provider.Read(request, None).inputs) == {"imageId": "a", "public": True}
    hosts.live = None
    assert provider.Read(request, None).id == ""


def test_a_resource_that_fails_halfway_keeps_its_id(provider):
    with pytest.raises(PartialFailureError, match="did not boot") as caught:
        create(provider, {"imageId": "bad"})
    detail = pb.ErrorResourceInitFailed()
    caught.value.status.details[0].Unpack(detail)
    assert (detail.id, decode(detail.properties)["arn"]) == ("h-1", "arn:h-1")


@pytest.mark.parametrize(
    ("change", "replaces"), [({"region": "b"}, ["region"]), ({"token": "t"}, [])]
)
def test_only_a_new_region_replaces_the_provider(provider, change, replaces):
    request = pb.DiffRequest(olds=encode({"region": "a"}), news=encode({"region": "a"} | change))
    assert provider.DiffConfig(request, None).replaces == replaces
