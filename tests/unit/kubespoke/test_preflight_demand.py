from collections import Counter

from kubespoke.operations.preflight.hosts import hosts_of
from tests.fleets import LARGE, edited, plan_of
from tests.unit.mocks import deploy


def test_preflight_counts_every_host_and_disk_that_the_stack_can_launch(tmp_path):
    fleet = edited(tmp_path, {"clusters.frontier.cache.resources": {"pods": "all"}}, LARGE)
    stack = deploy("frontier", fleet)
    types, gib = Counter(), sum(volume["size"] for volume in stack.of("ebs.Volume"))
    for host in stack.of("ec2.Instance"):
        types[host["instanceType"]] += 1
        gib += host["rootBlockDevice"]["volumeSize"]
    for group in stack.of("autoscaling.Group"):
        template = stack.by_id(group["launchTemplate"]["id"])
        count = group["maxSize"] + ("instanceRefresh" in group.inputs)
        types[template["instanceType"]] += count
        gib += count * template["blockDeviceMappings"][0]["ebs"]["volumeSize"]

    counted = list(hosts_of(plan_of("frontier", fleet)))
    assert Counter(each.instance_type for each in counted for _ in range(each.count)) == types
    assert sum(each.count * (each.root_gib + each.data_gib) for each in counted) == gib
