"""A program that puts the hub and every cluster in one stack."""

import pulumi
import pulumi_aws as aws

import kubespoke

fleet = kubespoke.load_fleet()
account = kubespoke.connect(fleet.region)
plans = {name: kubespoke.plan_cluster(fleet, name) for name in fleet.clusters}
for name, plan in plans.items():
    kubespoke.Spoke.guard(name, plan, account)  # so that a refusal precedes the hub's changes too

profile = pulumi.Config("aws").get("profile")
provider = aws.Provider("fleet", region=fleet.region, profile=profile)
options = pulumi.ResourceOptions(providers=[provider])
hub = kubespoke.Hub("hub", kubespoke.plan_hub(fleet), account, options)
for name, plan in plans.items():
    spoke = kubespoke.Spoke(name, plan, hub.link, account, options)
    pulumi.export(name, spoke.outputs["api_url"])
