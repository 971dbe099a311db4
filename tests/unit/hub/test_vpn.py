import pulumi
import pytest

from infra.errors import KubespokeError
from tests.fleets import edited
from tests.unit.mocks import FakeAccount, Stack, deploy

PROVIDER = "arn:aws:iam::012345678901:saml-provider/Company"
SAML = {"hub.saml_provider": PROVIDER, "clusters.alpha.vpn_groups": ["vision", "Domain Admins"]}
GAMMA = {"clusters.gamma": {"cidr": "10.70.0.0/16", "max_nodes": 10}}


def inputs(stack):
    return {resource.urn: resource.inputs for resource in stack.all}


def test_the_tunnel_is_split_and_connections_are_logged(hub):
    endpoint = hub.one("ec2clientvpn.Endpoint")
    assert (endpoint["splitTunnel"], endpoint["clientCidrBlock"]) == (True, "10.2.0.0/22")
    assert endpoint["connectionLogOptions"] == {
        "enabled": True,
        "cloudwatchLogGroup": hub.one("cloudwatch.LogGroup")["name"],
    }
    assert hub.outputs["vpn_endpoint_id"] == endpoint.id


def test_each_access_subnet_has_the_one_summary_route(hub):
    subnets = [a["subnetId"] for a in hub.of("ec2clientvpn.NetworkAssociation")]
    assert [hub.by_id(subnet).name for subnet in subnets] == [
        f"hub-access-us-east-1{zone}" for zone in "abc"
    ]
    routes = [
        (r["targetVpcSubnetId"], r["destinationCidrBlock"]) for r in hub.of("ec2clientvpn.Route")
    ]
    assert routes == [(subnet, "10.64.0.0/10") for subnet in subnets]


def test_the_endpoints_group_lets_nothing_in_and_only_the_spokes_range_out(hub):
    rule = hub.one("vpc.SecurityGroupEgressRule")
    assert hub.one("ec2clientvpn.Endpoint")["securityGroupIds"] == [rule["securityGroupId"]]
    assert (rule["ipProtocol"], rule["cidrIpv4"]) == ("-1", "10.64.0.0/10")
    assert hub.of("vpc.SecurityGroupIngressRule") == []


def test_by_default_a_certificate_reaches_every_spoke(hub, alpha):
    endpoint, rule = hub.one("ec2clientvpn.Endpoint"), hub.one("ec2clientvpn.AuthorizationRule")
    assert endpoint["serverCertificateArn"] == hub.account.certificate
    assert endpoint["authenticationOptions"] == [
        {"type": "certificate-authentication", "rootCertificateChainArn": hub.account.certificate}
    ]
    assert (rule["targetNetworkCidr"], rule["authorizeAllGroups"]) == ("10.64.0.0/10", True)
    assert alpha.of("ec2clientvpn.AuthorizationRule") == []


def test_an_endpoint_gets_no_subnet_until_it_knows_who_is_revoked(hub):
    assert hub.account.enforced == [hub.one("ec2clientvpn.Endpoint").id]
    assert [a.enforced_before for a in hub.of("ec2clientvpn.NetworkAssociation")] == [True] * 3

    class Refusing(FakeAccount):
        def enforce_revocations(self, names, endpoint_id):
            raise KubespokeError("the import failed")

    stack = Stack(Refusing(), {})
    with pytest.raises(pulumi.RunError, match="the import failed"):
        deploy("hub", stack=stack)
    assert stack.of("ec2clientvpn.NetworkAssociation") == []


def test_with_saml_each_cluster_lets_its_own_groups_into_its_own_range(tmp_path):
    fleet = edited(tmp_path, SAML)
    hub = deploy("hub", fleet)
    endpoint = hub.one("ec2clientvpn.Endpoint")
    assert endpoint["authenticationOptions"] == [
        {"type": "federated-authentication", "samlProviderArn": PROVIDER}
    ]
    assert (hub.of("ec2clientvpn.AuthorizationRule"), hub.account.enforced) == ([], [])
    rules = deploy("alpha", fleet, hub=hub).of("ec2clientvpn.AuthorizationRule")
    assert [rule.inputs for rule in rules] == [
        {
            "clientVpnEndpointId": endpoint.id,
            "targetNetworkCidr": "10.64.0.0/16",
            "accessGroupId": g,
        }
        for g in ("Domain Admins", "vision")
    ]


@pytest.mark.parametrize(
    ("name", "account", "message"),
    [
        ("alpha", FakeAccount(saml_is_up=False), "with SAML, which the hub does not have yet"),
        ("hub", FakeAccount(id="999999999999"), "is not in account 999999999999"),
    ],
)
def test_saml_that_cannot_work_is_refused_before_anything_changes(tmp_path, name, account, message):
    stack = Stack(account, {})
    with pytest.raises(pulumi.RunError, match=message):
        deploy(name, edited(tmp_path, SAML), stack=stack)
    assert stack.all == []


def test_turning_the_vpn_off_removes_it_and_keeps_its_logs_and_all_else(tmp_path, hub):
    off = deploy("hub", edited(tmp_path, {"hub.vpn": False, "hub.vpn_cidr": None}))
    assert inputs(off) == {urn: kept for urn, kept in inputs(hub).items() if ":Vpn" not in urn}
    assert off.of("cloudwatch.LogGroup")
    assert (off.outputs["vpn_endpoint_id"], off.account.certificate) == ("", None)


@pytest.mark.parametrize("sign_in", [{}, SAML | {"defaults.vpn_groups": ["everyone"]}])
def test_a_third_cluster_changes_nothing_in_the_hub(tmp_path, sign_in):
    before = deploy("hub", edited(tmp_path, sign_in))
    assert inputs(deploy("hub", edited(tmp_path, sign_in | GAMMA))) == inputs(before)


@pytest.mark.parametrize("existing", [None, "arn:aws:acm:us-east-1:012345678901:certificate/7"])
def test_a_preview_prepares_nothing_but_finds_the_certificate_that_exists(existing):
    stack = deploy("hub", account=FakeAccount(certificate=existing), preview=True)
    assert (stack.account.certificate, stack.account.enforced) == (existing, [])
    shown = stack.one("ec2clientvpn.Endpoint").inputs.get("serverCertificateArn")
    assert shown == existing or (existing is None and not isinstance(shown, str))
