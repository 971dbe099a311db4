def from_group(group, description):
    pair = {"GroupId": group, "Description": description}
    return [{"IpProtocol": "tcp", "FromPort": 1, "ToPort": 2, "UserIdGroupPairs": [pair]}]


def test_a_rule_that_names_a_group_keeps_its_description_and_can_be_changed(ec2, vpc, refused):
    other = ec2.create_security_group(VpcId=vpc.id, GroupName="b", Description="b")["GroupId"]
    (rule,) = ec2.authorize_security_group_ingress(
        GroupId=vpc.group, IpPermissions=from_group(vpc.group, "peers")
    )["SecurityGroupRules"]
    assert rule["Description"] == "peers"
    with refused("InvalidPermission.Duplicate"):
        ec2.authorize_security_group_ingress(
            GroupId=vpc.group, IpPermissions=from_group(vpc.group, "the same peers")
        )

    rule_id = rule["SecurityGroupRuleId"]
    new = {"IpProtocol": "-1", "ReferencedGroupId": other}
    ec2.modify_security_group_rules(
        GroupId=vpc.group,
        SecurityGroupRules=[{"SecurityGroupRuleId": rule_id, "SecurityGroupRule": new}],
    )
    (rule,) = ec2.describe_security_group_rules(SecurityGroupRuleIds=[rule_id])[
        "SecurityGroupRules"
    ]
    assert (rule["IpProtocol"], rule["ReferencedGroupInfo"]["GroupId"]) == ("-1", other)
    assert "Description" not in rule
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=other)


def test_a_rule_that_was_revoked_is_missed_by_its_id(ec2, vpc, refused):
    (rule,) = ec2.authorize_security_group_egress(
        GroupId=vpc.group, IpPermissions=from_group(vpc.group, "peers")
    )["SecurityGroupRules"]
    request = {"GroupId": vpc.group, "SecurityGroupRuleIds": [rule["SecurityGroupRuleId"]]}
    ec2.revoke_security_group_egress(**request)
    with refused("InvalidSecurityGroupRuleId.NotFound"):
        ec2.revoke_security_group_egress(**request)


def test_a_subnet_and_a_group_can_go_only_after_their_instances(ec2, vpc, run, refused):
    instance = run(SubnetId=vpc.subnets[0], SecurityGroupIds=[vpc.group])
    with refused("DependencyViolation"):
        ec2.delete_subnet(SubnetId=vpc.subnets[0])
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=vpc.group)
    ec2.terminate_instances(InstanceIds=[instance])
    ec2.delete_subnet(SubnetId=vpc.subnets[0])
    ec2.delete_security_group(GroupId=vpc.group)


def test_a_nat_gateway_holds_an_address_of_its_subnet_until_it_is_deleted(ec2, vpc, interfaces):
    elastic = ec2.allocate_address(Domain="vpc")["AllocationId"]
    gateway = ec2.create_nat_gateway(SubnetId=vpc.subnets[1], AllocationId=elastic)["NatGateway"]
    assert gateway["NatGatewayAddresses"][0]["PrivateIp"] == "10.0.1.4"
    ec2.delete_nat_gateway(NatGatewayId=gateway["NatGatewayId"])
    assert interfaces() == []
    assert not ec2.describe_addresses(AllocationIds=[elastic])["Addresses"][0].get("AssociationId")


def test_a_table_has_a_route_to_s3_while_it_is_associated_with_the_endpoint(ec2, vpc):
    table = ec2.create_route_table(VpcId=vpc.id)["RouteTable"]["RouteTableId"]
    endpoint = ec2.create_vpc_endpoint(VpcId=vpc.id, ServiceName="com.amazonaws.us-east-1.s3")[
        "VpcEndpoint"
    ]["VpcEndpointId"]

    def targets():
        (shown,) = ec2.describe_route_tables(RouteTableIds=[table])["RouteTables"]
        return [route["GatewayId"] for route in shown["Routes"]]

    ec2.modify_vpc_endpoint(VpcEndpointId=endpoint, AddRouteTableIds=[table])
    assert targets() == ["local", endpoint]
    ec2.modify_vpc_endpoint(VpcEndpointId=endpoint, RemoveRouteTableIds=[table])
    assert targets() == ["local"]


def test_a_group_named_like_an_id_and_a_restricted_block_are_refused(ec2, refused):
    vpc = ec2.create_vpc(CidrBlock="172.29.0.0/16")["Vpc"]["VpcId"]
    with refused("InvalidParameterValue"):
        ec2.create_security_group(VpcId=vpc, GroupName="sg-api", Description="d")
    ec2.associate_vpc_cidr_block(VpcId=vpc, CidrBlock="172.30.0.0/16")
    with refused("InvalidVpc.Range"):
        ec2.associate_vpc_cidr_block(VpcId=vpc, CidrBlock="172.31.0.0/16")
