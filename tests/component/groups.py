"""Auto Scaling groups in the emulated account. Their instances boot nothing."""

from tests.waiting import eventually


class Group:
    def __init__(self, cluster, name, role, size, data=None, **settings):
        self.name, self.ec2 = name, cluster.account.session.client("ec2")
        self.scaling = cluster.account.session.client("autoscaling")
        vpc = self.ec2.create_vpc(CidrBlock="127.250.0.0/24")["Vpc"]["VpcId"]
        place = {"CidrBlock": "127.250.0.0/24", "AvailabilityZone": "us-east-1a"}
        subnet = self.ec2.create_subnet(VpcId=vpc, **place)["Subnet"]
        tags = [{"Key": k, "Value": v} for k, v in cluster.plan.names.tags(role, role).items()]
        self._data = {
            "ImageId": cluster.plan.image,
            "InstanceType": "m7i.large",
            "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
            **(data or {}),
        }
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=self._data)
        self.scaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchTemplate={"LaunchTemplateName": name, "Version": "1"},
            VPCZoneIdentifier=subnet["SubnetId"],
            **{"MinSize": 0, "MaxSize": 8, "DesiredCapacity": size} | settings,
        )

    def described(self):
        answer = self.scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[self.name])
        return answer["AutoScalingGroups"][0]

    @property
    def desired(self):
        return self.described()["DesiredCapacity"]

    def ids(self, state="InService"):
        listed = self.described()["Instances"]
        return sorted(each["InstanceId"] for each in listed if each["LifecycleState"] == state)

    def at_rest(self):
        eventually(lambda: len(self.ids()) == self.desired, interval=0.05)
        return self.ids()

    def new_template(self):
        made = self.ec2.create_launch_template_version(
            LaunchTemplateName=self.name, LaunchTemplateData=self._data
        )
        version = str(made["LaunchTemplateVersion"]["VersionNumber"])
        self.scaling.update_auto_scaling_group(
            AutoScalingGroupName=self.name,
            LaunchTemplate={"LaunchTemplateName": self.name, "Version": version},
        )
