import functools
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

PEM = serialization.Encoding.PEM
NAME = x509.Name.from_rfc4514_string("CN=vpn.example.com")
NOW, DAY = datetime.now(UTC), timedelta(days=1)
KEY = rsa.generate_private_key(65537, 2048)
INVALID = "InvalidParameterValue"
NO_LOGS = {"Enabled": False}


def certificate_of(key):
    builder = x509.CertificateBuilder(NAME, NAME, key.public_key(), 1, NOW - DAY, NOW + DAY)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(PEM)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return {
        "Certificate": pem,
        "CertificateChain": pem,
        "PrivateKey": key.private_bytes(PEM, *plain),
    }


def mutual(arn):
    root = {"ClientRootCertificateChainArn": arn}
    return [{"Type": "certificate-authentication", "MutualAuthentication": root}]


def where(name, value):
    return {"Filters": [{"Name": name, "Values": [value]}]}


@pytest.fixture(scope="module")
def certificate(aws):
    return aws("acm").import_certificate(**certificate_of(KEY))["CertificateArn"]


@pytest.fixture
def create(ec2, certificate):
    def endpoint(**changes):
        request = {
            "ClientCidrBlock": "10.2.0.0/22",
            "ServerCertificateArn": certificate,
            "AuthenticationOptions": mutual(certificate),
            "ConnectionLogOptions": NO_LOGS,
        }
        return ec2.create_client_vpn_endpoint(**request | changes)["ClientVpnEndpointId"]

    return endpoint


@pytest.fixture
def vpn(ec2, create, vpc):
    """EC2's calls, aimed at a new endpoint."""

    class Aimed:
        id = create(VpcId=vpc.id, SecurityGroupIds=[vpc.group])

        def __getattr__(self, call):
            return functools.partial(getattr(ec2, call), ClientVpnEndpointId=self.id)

    return Aimed()


@pytest.fixture
def subnet(ec2, vpc):
    def make(cidr="10.0.8.0/27", zone="a"):
        made = ec2.create_subnet(VpcId=vpc.id, CidrBlock=cidr, AvailabilityZone=f"us-east-1{zone}")
        return made["Subnet"]["SubnetId"]

    return make


def shown(ec2, endpoint):
    return ec2.describe_client_vpn_endpoints(ClientVpnEndpointIds=[endpoint])["ClientVpnEndpoints"][
        0
    ]


def routes(vpn, **filters):
    found = vpn.describe_client_vpn_routes(**filters)["Routes"]
    return [(row["DestinationCidr"], row["TargetSubnet"], row["Origin"]) for row in found]


def test_an_endpoint_shows_its_settings_and_takes_changes(ec2, vpn, vpc, certificate):
    before = shown(ec2, vpn.id)
    assert before["Status"]["Code"] == "pending-associate"
    assert (before["VpcId"], before["SecurityGroupIds"]) == (vpc.id, [vpc.group])
    assert (before["TransportProtocol"], before["VpnPort"]) == ("udp", 443)
    (method,) = before["AuthenticationOptions"]
    assert method["MutualAuthentication"] == {"ClientRootCertificateChain": certificate}
    servers = {"Enabled": True, "CustomDnsServers": ["10.0.0.2"]}
    vpn.modify_client_vpn_endpoint(SplitTunnel=True, DnsServers=servers)
    assert shown(ec2, vpn.id) == before | {"SplitTunnel": True, "DnsServers": ["10.0.0.2"]}


def test_an_endpoint_is_found_by_its_tags(ec2, create, name):
    tags = [{"Key": "fleet", "Value": name}]
    first = create(TagSpecifications=[{"ResourceType": "client-vpn-endpoint", "Tags": tags}])
    second = create()

    def tagged():
        found = ec2.describe_client_vpn_endpoints(**where("tag:fleet", name))["ClientVpnEndpoints"]
        return [(row["ClientVpnEndpointId"], row["Tags"]) for row in found]

    assert tagged() == [(first, tags)]
    ec2.create_tags(Resources=[second], Tags=tags)
    ec2.delete_tags(Resources=[first], Tags=[{"Key": "fleet"}])
    assert tagged() == [(second, tags)]


@pytest.mark.parametrize(
    "change",
    [
        {"ClientCidrBlock": "10.2.0.0/23"},
        {"ClientCidrBlock": "10.32.0.0/11"},
        {"ServerCertificateArn": "arn:aws:acm:us-east-1:123456789012:certificate/none"},
        {"AuthenticationOptions": mutual("arn:aws:acm:us-east-1:123456789012:certificate/none")},
        {"ConnectionLogOptions": {"Enabled": True, "CloudwatchLogGroup": "none"}},
        {"ConnectionLogOptions": {"Enabled": True}},
        {"VpnPort": 8443},
    ],
)
def test_an_endpoint_that_aws_would_refuse_is_refused(create, vpc, refused, change):
    with refused(INVALID):
        create(VpcId=vpc.id, **change)


def test_an_endpoints_certificate_has_an_rsa_key(aws, create, refused):
    elliptic = aws("acm").import_certificate(
        **certificate_of(ec.generate_private_key(ec.SECP256R1()))
    )
    with refused(INVALID):
        create(ServerCertificateArn=elliptic["CertificateArn"])


def test_an_imported_certificate_is_listed_and_stays_while_it_is_used(aws, ec2, create, refused):
    acm, tags = aws("acm"), [{"Key": "role", "Value": "vpn"}]
    arn = acm.import_certificate(**certificate_of(KEY), Tags=tags)["CertificateArn"]
    listed = acm.list_certificates()["CertificateSummaryList"]
    assert (arn, "vpn.example.com") in [
        (row["CertificateArn"], row["DomainName"]) for row in listed
    ]
    assert acm.list_tags_for_certificate(CertificateArn=arn)["Tags"] == tags
    endpoint = create(AuthenticationOptions=mutual(arn))
    with refused("ResourceInUseException"):
        acm.delete_certificate(CertificateArn=arn)
    ec2.delete_client_vpn_endpoint(ClientVpnEndpointId=endpoint)
    acm.delete_certificate(CertificateArn=arn)


def test_logs_go_to_a_stream_that_exists(aws, ec2, create, name, refused):
    aws("logs").create_log_group(logGroupName=name)
    options = {"Enabled": True, "CloudwatchLogGroup": name}
    with refused(INVALID):
        create(ConnectionLogOptions=options | {"CloudwatchLogStream": "none"})
    logging = shown(ec2, create(ConnectionLogOptions=options))["ConnectionLogOptions"]
    (stream,) = aws("logs").describe_log_streams(logGroupName=name)["logStreams"]
    assert logging == options | {"CloudwatchLogStream": stream["logStreamName"]}


def test_federation_needs_a_provider_in_iam(aws, ec2, create, name, refused):
    arn = f"arn:aws:iam::123456789012:saml-provider/{name}"
    method = {
        "Type": "federated-authentication",
        "FederatedAuthentication": {"SAMLProviderArn": arn},
    }
    with refused(INVALID):
        create(AuthenticationOptions=[method])
    aws("iam").create_saml_provider(Name=name, SAMLMetadataDocument="x" * 1000)
    endpoint = create(AuthenticationOptions=[method])
    (found,) = shown(ec2, endpoint)["AuthenticationOptions"]
    assert found["FederatedAuthentication"] == {"SamlProviderArn": arn}
    profile = ec2.export_client_vpn_client_configuration(ClientVpnEndpointId=endpoint)
    assert "auth-federate" in profile["ClientConfiguration"].splitlines()


def test_an_association_brings_a_route_and_an_interface_and_takes_them_away(
    ec2, vpn, vpc, subnet, interfaces, refused
):
    target = subnet()
    association = vpn.associate_client_vpn_target_network(SubnetId=target)["AssociationId"]
    (network,) = vpn.describe_client_vpn_target_networks()["ClientVpnTargetNetworks"]
    assert (network["TargetNetworkId"], network["SecurityGroups"]) == (target, [vpc.group])
    assert shown(ec2, vpn.id)["Status"]["Code"] == "available"
    assert routes(vpn) == [("10.0.0.0/16", target, "associate")]
    (interface,) = interfaces()
    assert interface["Description"] == f"ClientVPN Endpoint resource, EndpointID: {vpn.id}"
    assert interface["RequesterManaged"]
    assert [group["GroupId"] for group in interface["Groups"]] == [vpc.group]
    with refused(INVALID):
        vpn.delete_client_vpn_endpoint()

    vpn.disassociate_client_vpn_target_network(AssociationId=association)
    assert routes(vpn) == interfaces() == []
    vpn.delete_client_vpn_endpoint()
    with refused("InvalidClientVpnEndpointId.NotFound"):
        shown(ec2, vpn.id)


def test_a_target_network_is_large_enough_and_alone_in_its_zone(
    vpn, vpc, create, ec2, subnet, refused
):
    with refused(INVALID):
        vpn.associate_client_vpn_target_network(SubnetId=vpc.subnets[0])
    target = subnet()
    vpn.associate_client_vpn_target_network(SubnetId=target)
    with refused("InvalidClientVpnDuplicateAssociationException"):
        vpn.associate_client_vpn_target_network(SubnetId=target)
    with refused("InvalidClientVpnSubnetId.DuplicateAz"):
        vpn.associate_client_vpn_target_network(SubnetId=subnet("10.0.9.0/27"))
    overlapping = create(ClientCidrBlock="10.0.64.0/22")
    with refused("InvalidClientVpnSubnetId.OverlappingCidr"):
        create(ClientCidrBlock="10.0.64.0/22", VpcId=vpc.id)
    with refused("InvalidClientVpnSubnetId.OverlappingCidr"):
        ec2.associate_client_vpn_target_network(ClientVpnEndpointId=overlapping, SubnetId=target)


def test_new_groups_reach_every_interface(ec2, vpn, vpc, subnet, interfaces):
    for target in (subnet(), subnet("10.0.9.0/27", "b")):
        vpn.associate_client_vpn_target_network(SubnetId=target)
    group = ec2.create_security_group(VpcId=vpc.id, GroupName="new", Description="new")["GroupId"]
    vpn.apply_security_groups_to_client_vpn_target_network(VpcId=vpc.id, SecurityGroupIds=[group])
    assert [[each["GroupId"] for each in row["Groups"]] for row in interfaces()] == [[group]] * 2


def test_a_route_leads_through_an_associated_subnet_and_not_to_the_clients(vpn, subnet, refused):
    target = subnet()
    route = {"DestinationCidrBlock": "10.64.0.0/10", "TargetVpcSubnetId": target}
    with refused("InvalidClientVpnActiveAssociationNotFound"):
        vpn.create_client_vpn_route(**route)
    vpn.associate_client_vpn_target_network(SubnetId=target)
    vpn.create_client_vpn_route(**route)
    assert routes(vpn, **where("origin", "add-route")) == [("10.64.0.0/10", target, "add-route")]
    with refused("InvalidClientVpnDuplicateRoute"):
        vpn.create_client_vpn_route(**route)
    with refused(INVALID):
        vpn.create_client_vpn_route(**route | {"DestinationCidrBlock": "10.0.0.0/8"})
    with refused(INVALID):
        vpn.delete_client_vpn_route(**route | {"DestinationCidrBlock": "10.0.0.0/16"})
    vpn.delete_client_vpn_route(**route)
    with refused("InvalidClientVpnRouteNotFound"):
        vpn.delete_client_vpn_route(**route)


def test_a_rule_admits_one_group_or_everyone(vpn, refused):
    def rules(**filters):
        found = vpn.describe_client_vpn_authorization_rules(**filters)["AuthorizationRules"]
        return [(row["GroupId"], row["AccessAll"]) for row in found]

    spokes = {"TargetNetworkCidr": "10.64.0.0/10"}
    vpn.authorize_client_vpn_ingress(**spokes, AuthorizeAllGroups=True)
    vpn.authorize_client_vpn_ingress(**spokes, AccessGroupId="ml")
    assert rules() == [("", True), ("ml", False)]
    assert rules(**where("group-id", "ml")) == [("ml", False)]
    with refused("InvalidClientVpnDuplicateAuthorizationRule"):
        vpn.authorize_client_vpn_ingress(**spokes, AccessGroupId="ml")
    with refused(INVALID):
        vpn.authorize_client_vpn_ingress(**spokes)
    vpn.revoke_client_vpn_ingress(**spokes, RevokeAllGroups=True)
    assert rules() == [("ml", False)]
    with refused("InvalidClientVpnEndpointAuthorizationRuleNotFound"):
        vpn.revoke_client_vpn_ingress(**spokes, RevokeAllGroups=True)


def test_a_revocation_list_comes_back_as_it_was_given(vpn, refused):
    export = vpn.export_client_vpn_client_certificate_revocation_list
    load = vpn.import_client_vpn_client_certificate_revocation_list
    assert "CertificateRevocationList" not in export()
    builder = x509.CertificateRevocationListBuilder(NAME, NOW, NOW + DAY)
    text = builder.sign(KEY, hashes.SHA256()).public_bytes(PEM).decode()
    load(CertificateRevocationList=text)
    with refused(INVALID):
        load(CertificateRevocationList="nonsense")
    assert export()["CertificateRevocationList"] == text


def test_the_configuration_names_the_endpoint_and_its_authority(vpn):
    text = vpn.export_client_vpn_client_configuration()["ClientConfiguration"]
    assert f"remote {vpn.id}.prod.clientvpn.us-east-1.amazonaws.com 443\n" in text
    assert f"<ca>\n{certificate_of(KEY)['CertificateChain'].decode()}</ca>" in text
    assert "verify-x509-name vpn.example.com name" in text


def test_nobody_is_connected(vpn, refused):
    assert vpn.describe_client_vpn_connections()["Connections"] == []
    with refused("InvalidClientVpnConnection.IdNotFound"):
        vpn.terminate_client_vpn_connections(ConnectionId="cvpn-connection-0123456789abcdef0")
