def test_the_rules_of_all_groups_come_in_pages(ec2, vpc):
    ranges = [{"CidrIp": f"10.{n}.0.0/16"} for n in range(11)]
    ec2.authorize_security_group_ingress(
        GroupId=vpc.group, IpPermissions=[{"IpProtocol": "-1", "IpRanges": ranges}]
    )
    everything = ec2.describe_security_group_rules()["SecurityGroupRules"]
    ours = [rule for rule in everything if rule["GroupId"] == vpc.group]
    assert [rule["CidrIpv4"] for rule in ours] == ["0.0.0.0/0", *(r["CidrIp"] for r in ranges)]
    pages = ec2.get_paginator("describe_security_group_rules").paginate(
        Filters=[{"Name": "group-id", "Values": [vpc.group]}], PaginationConfig={"PageSize": 5}
    )
    assert [page["SecurityGroupRules"] for page in pages] == [ours[:5], ours[5:10], ours[10:]]


def test_a_made_up_token_and_an_oversized_page_are_refused(ec2, refused):
    with refused("InvalidPaginationToken"):
        ec2.describe_subnets(NextToken="made-up")
    with refused("InvalidParameterValue"):
        ec2.describe_route_tables(MaxResults=1000)


def test_a_calls_filters_hold_200_values_together(ec2, refused):
    ids = {"Name": "instance-id", "Values": [f"i-{n:08}" for n in range(200)]}
    ec2.describe_instances(Filters=[ids])
    with refused("FilterLimitExceeded"):
        ec2.describe_instances(Filters=[ids, {"Name": "tag-key", "Values": ["Name"]}])
