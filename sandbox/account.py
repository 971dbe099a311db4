"""The emulated account, through its API: all that the sandbox knows of what to run."""

import base64
import json
import threading
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from sandbox.cloud import observations
from sandbox.cloud.changes import PATH
from sandbox.cloud.clients import OPERATOR_SECRET, SUPERVISOR
from sandbox.cloud.iam import hindrance
from sandbox.hosts.instances import Instance, Volume, read_instances, read_volumes
from sandbox.network.balancers import Balancer, read_balancers
from sandbox.network.survey import read_topology
from sandbox.network.topology import Topology


@dataclass(frozen=True, kw_only=True)
class Region:
    version: int
    instances: dict[str, Instance]
    volumes: dict[str, Volume]
    balancers: dict[str, Balancer]
    topology: Topology


class Account:
    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self.instances: dict[str, Instance] = {}
        self.volumes: dict[str, Volume] = {}
        self.balancers: dict[str, Balancer] = {}
        self.topology = Topology()
        self._regions: dict[str, Region] = {}
        self._clients: dict[tuple[str, str], Any] = {}
        self._making_client = threading.Lock()
        self._reported = b""

    def refresh(self) -> None:
        """Reads again the regions in which something has changed."""
        with urllib.request.urlopen(self.endpoint + PATH, timeout=60) as response:
            changes = json.load(response)
        for name, version in changes["regions"].items():
            if name not in self._regions or self._regions[name].version != version:
                self._regions[name] = self._read(name, version, changes["restarts"])
                regions = self._regions.values()
                self.instances = {k: v for each in regions for k, v in each.instances.items()}
                self.volumes = {k: v for each in regions for k, v in each.volumes.items()}
                self.balancers = {k: v for each in regions for k, v in each.balancers.items()}
                self.topology = Topology.joined(each.topology for each in regions)

    def report(
        self,
        probes: dict[str, dict[str, str]],
        frozen: list[str],
        *,
        lost_zones: Sequence[str] = (),
        s3_only: Sequence[str] = (),
    ) -> None:
        """Tells the account what its health checks and its network would find, if that is news."""
        observed = {
            "probes": probes,
            "frozen": frozen,
            "lost_zones": lost_zones,
            "s3_only": s3_only,
        }
        body = json.dumps(observed, sort_keys=True).encode()
        if body != self._reported:
            urllib.request.urlopen(self.endpoint + observations.PATH, body, timeout=60).close()
            self._reported = body

    def hinder(self, throttle: int, iam_delay: int) -> None:
        body = json.dumps({"throttle": throttle, "iam_delay": iam_delay}).encode()
        urllib.request.urlopen(self.endpoint + hindrance.PATH, body, timeout=60).close()

    def stop(self, instance: Instance) -> None:
        self._client("ec2", instance.region).stop_instances(InstanceIds=[instance.id])
        self.instances[instance.id] = replace(instance, running=False)

    def terminate(self, instance: Instance) -> None:
        ec2 = self._client("ec2", instance.region)
        # Termination protection is no help when the hardware is lost.
        ec2.modify_instance_attribute(
            InstanceId=instance.id, DisableApiTermination={"Value": False}
        )
        ec2.terminate_instances(InstanceIds=[instance.id])
        self.instances.pop(instance.id, None)

    def user_data(self, instance: Instance) -> bytes | None:
        attribute = self._client("ec2", instance.region).describe_instance_attribute(
            InstanceId=instance.id, Attribute="userData"
        )
        return base64.b64decode(attribute.get("UserData", {}).get("Value", "")) or None

    def target_lifecycle_state(self, instance: Instance) -> str | None:
        if "aws:autoscaling:groupName" not in instance.tags:
            return None
        found = self._client("autoscaling", instance.region).describe_auto_scaling_instances(
            InstanceIds=[instance.id]
        )["AutoScalingInstances"]
        stays = found and not found[0]["LifecycleState"].startswith("Terminating")
        return "InService" if stays else "Terminated"

    def role(self, instance: Instance) -> str | None:
        arn = self._role_arn(instance)
        return arn and arn.rpartition("/")[2]

    def credentials(self, instance: Instance) -> dict[str, str]:
        try:
            session = self._client("sts", instance.region).assume_role(
                RoleArn=self._role_arn(instance), RoleSessionName=instance.id
            )["Credentials"]
        except ClientError as error:
            if error.response["Error"]["Code"] != "AccessDenied":
                raise
            return {"Code": "AssumeRoleUnauthorizedAccess", "Message": "EC2 cannot assume the role"}
        return {
            "Code": "Success",
            "Type": "AWS-HMAC",
            "LastUpdated": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "AccessKeyId": session["AccessKeyId"],
            "SecretAccessKey": session["SecretAccessKey"],
            "Token": session["SessionToken"],
            "Expiration": f"{session['Expiration'].astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        }

    def _role_arn(self, instance: Instance) -> str | None:
        if not instance.profile:
            return None
        iam = self._client("iam", instance.region)
        profile = iam.get_instance_profile(InstanceProfileName=instance.profile)["InstanceProfile"]
        return next((role["Arn"] for role in profile["Roles"]), None)

    def _read(self, region: str, version: int, restarts: dict[str, int]) -> Region:
        ec2 = self._client("ec2", region)
        instances = {instance.id: instance for instance in read_instances(ec2, restarts)}
        running = {id_: instance for id_, instance in instances.items() if instance.running}
        balancers = read_balancers(self._client("elbv2", region), ec2, running)
        return Region(
            version=version,
            instances=instances,
            volumes={volume.id: volume for volume in read_volumes(ec2)},
            balancers={balancer.name: balancer for balancer in balancers},
            topology=read_topology(ec2),  # last, so that it covers each host and balancer above
        )

    def _client(self, service: Any, region: str) -> Any:
        with self._making_client:  # boto3's clients are safe to share, but not to make at once
            if (service, region) not in self._clients:
                self._clients[service, region] = boto3.client(
                    service,
                    region,
                    endpoint_url=self.endpoint,
                    aws_access_key_id=SUPERVISOR,
                    aws_secret_access_key=OPERATOR_SECRET,
                    config=Config(retries={"total_max_attempts": 1}),
                )
            return self._clients[service, region]
