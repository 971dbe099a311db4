"""The one seam through which programs reach AWS outside Pulumi. Unit tests replace it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Protocol

import boto3
from botocore.config import Config

from infra.aws.buckets import blocks_public_buckets
from infra.aws.conforming import conform_bucket, conform_instances, conform_secret
from infra.aws.ec2 import tagged
from infra.aws.failures import credentials_of, plain_errors
from infra.aws.host_parts import HostPart, list_host_parts, unused_templates
from infra.aws.images import find_image
from infra.aws.lasting_buckets import create_backup_bucket, keep_logs_bucket
from infra.aws.reservations import Reservation, find_reservation
from infra.aws.session import SharedSession
from infra.aws.stored_credentials import store_credentials
from infra.errors import KubespokeError
from infra.fleet import Fleet
from infra.fleet.identities import require_account
from infra.keys.keyring import Keyring
from infra.keys.names import CLUSTER_KEYS, VPN_CA
from infra.plan.cluster import ClusterPlan
from infra.plan.company import CompanyRules
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ClusterNames, HubNames
from infra.release.bucket import Bucket
from infra.release.oidc import OidcIssuer
from infra.release.prepare import Objects, prepare
from infra.vpn.ca import VpnCa
from infra.vpn.endpoint import Endpoint
from infra.vpn.record import Record

PATIENT = Config(retries={"mode": "standard", "max_attempts": 5}, connect_timeout=10)
# A region that does not exist shows here, and nobody should wait half a minute to hear of it.
_FIRST_CALL = Config(retries={"mode": "standard", "total_max_attempts": 3}, connect_timeout=10)


class Account(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def partition(self) -> str: ...

    def has_hub(self, fleet: str) -> bool: ...

    def live_tags(self, cluster: str, having: str, value: str = "") -> list[dict[str, str]]:
        """The tags of each volume and host of a cluster, in any fleet, with the tag `having`."""

    def group_size(self, group: str) -> int:
        """How many instances an Auto Scaling group has or wants. 0 if there is no such group."""

    def cluster_cidrs(self, fleet: str) -> list[tuple[str, IPv4Network]]:
        """Each live cluster's name, with its VPC's primary CIDR."""

    def host_parts(self, names: ClusterNames) -> list[HostPart]: ...

    def delete_unused_templates(self, names: ClusterNames, keep: set[str]) -> list[str]: ...

    def root_device(self, image: str) -> str: ...

    def architecture(self, image: str) -> str | None:
        """In EC2's word. None if there is no such image."""

    def reservation(self, id_: str) -> Reservation | None: ...

    def role_arn(self, name: str) -> str | None:
        """With the path that the role was made with. None if there is no such role."""

    def blocks_public_buckets(self) -> bool: ...

    def has_released(self, names: ClusterNames, key: str) -> bool:
        """Whether a cluster's bucket exists, and holds this part of a release."""

    def prepare(self, names: ClusterNames, objects: Objects, rules: CompanyRules) -> None: ...

    def prepare_logs(self, names: ClusterNames, days: int, rules: CompanyRules) -> None: ...

    def store_credentials(
        self, names: ClusterNames, credentials: Mapping[str, str], rules: CompanyRules
    ) -> None: ...

    def tag_instances(self, plan: ClusterPlan) -> None:
        """Gives those that run already the fleet file's tags."""

    def publish_oidc(self, names: ClusterNames, issuer: str | None = None) -> None:
        """Shows AWS the service-account keys of a cluster, if it has pod roles.

        With the issuer's URL, it also writes the document that leads to them.
        """

    def has_saml_vpn(self, fleet: str) -> bool: ...

    def vpn_certificate(self, names: HubNames) -> str | None:
        """What `prepare_vpn` last gave. It changes nothing and reads no key."""

    def prepare_vpn(self, names: HubNames, rules: CompanyRules) -> str:
        """The ARN of the endpoint's certificate, made with its CA if they are missing."""

    def enforce_revocations(self, names: HubNames, endpoint_id: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class LiveAccount:
    session: boto3.Session
    caller: str
    """The ARN of whoever signed in."""

    @property
    def id(self) -> str:
        return self.caller.split(":")[4]

    @property
    def partition(self) -> str:
        return self.caller.split(":")[1]

    @classmethod
    def connect(cls, region: str, profile: str | None = None) -> "LiveAccount":
        with plain_errors(f"sign in to AWS in {region}"):
            session = SharedSession(region_name=region, profile_name=profile)
            credentials_of(session)
            caller = session.client("sts", config=_FIRST_CALL).get_caller_identity()
        return cls(session=session, caller=caller["Arn"])

    @classmethod
    def of(cls, planned: Fleet | ClusterPlan) -> "LiveAccount":
        account = cls.connect(planned.region)
        require_account(planned.account, account.id)
        return account

    def has_hub(self, fleet: str) -> bool:
        with plain_errors("find the hub"):
            ec2 = self.session.client("ec2", config=PATIENT)
            pages = ec2.get_paginator("describe_transit_gateways").paginate(
                Filters=[
                    {"Name": f"tag:{FLEET_TAG}", "Values": [fleet]},
                    {"Name": "state", "Values": ["available", "modifying"]},
                ]
            )
            return any(page["TransitGateways"] for page in pages)

    def live_tags(self, cluster: str, having: str, value: str = "") -> list[dict[str, str]]:
        with plain_errors(f"list the volumes and hosts of {cluster}"):
            ec2 = self.session.client("ec2", config=PATIENT)
            filters = {f"tag:{having}": [value]} if value else {"tag-key": [having]}
            return [
                each["Tags"]
                for kind in ("volume", "instance")
                for each in tagged(ec2, kind, {CLUSTER_TAG: cluster}, filters)
            ]

    def group_size(self, group: str) -> int:
        with plain_errors(f"describe the Auto Scaling group {group}"):
            scaling = self.session.client("autoscaling", config=PATIENT)
            answer = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[group])
        for found in answer["AutoScalingGroups"]:
            # Scale-in protection and standby keep instances beyond the desired capacity.
            states = (each["LifecycleState"] for each in found["Instances"])
            staying = sum(not state.startswith(("Terminat", "Detach")) for state in states)
            return max(found["DesiredCapacity"], staying)
        return 0

    def cluster_cidrs(self, fleet: str) -> list[tuple[str, IPv4Network]]:
        with plain_errors(f"list the VPCs of {fleet}"):
            ec2 = self.session.client("ec2", config=PATIENT)
            return [
                (vpc["Tags"][CLUSTER_TAG], IPv4Network(vpc["CidrBlock"]))
                for vpc in tagged(ec2, "vpc", {FLEET_TAG: fleet})
                if CLUSTER_TAG in vpc["Tags"]
            ]

    def host_parts(self, names: ClusterNames) -> list[HostPart]:
        with plain_errors(f"list the hosts, volumes and interfaces of {names.cluster}"):
            return list(list_host_parts(self.session.client("ec2", config=PATIENT), names))

    def delete_unused_templates(self, names: ClusterNames, keep: set[str]) -> list[str]:
        with plain_errors(f"clear away the unused launch templates of {names.cluster}"):
            ec2 = self.session.client("ec2", config=PATIENT)
            scaling = self.session.client("autoscaling", config=PATIENT)
            for id_ in (unused := sorted(unused_templates(ec2, scaling, names) - keep)):
                ec2.delete_launch_template(LaunchTemplateId=id_)
        return unused

    def root_device(self, image: str) -> str:
        with plain_errors(f"describe the image {image}"):
            ec2 = self.session.client("ec2", config=PATIENT)
            found = find_image(ec2, image)
        if not found:
            raise KubespokeError(
                f"the image {image} is not in {ec2.meta.region_name}; name one that is"
            )
        return str(found["RootDeviceName"])

    def architecture(self, image: str) -> str | None:
        with plain_errors(f"describe the image {image}"):
            found = find_image(self.session.client("ec2", config=PATIENT), image)
        return found["Architecture"] if found else None

    def reservation(self, id_: str) -> Reservation | None:
        with plain_errors(f"describe the capacity reservation {id_}"):
            return find_reservation(self.session.client("ec2", config=PATIENT), id_)

    def role_arn(self, name: str) -> str | None:
        with plain_errors(f"read the role {name}"):
            iam = self.session.client("iam", config=PATIENT)
            with suppress(iam.exceptions.NoSuchEntityException):
                return iam.get_role(RoleName=name)["Role"]["Arn"]
        return None

    def blocks_public_buckets(self) -> bool:
        with plain_errors("read the account's block on public buckets"):
            return blocks_public_buckets(self.session.client("s3control", config=PATIENT), self.id)

    def has_released(self, names: ClusterNames, key: str) -> bool:
        with plain_errors(f"read the release of {names.cluster}"):
            return Bucket(self.session.client("s3", config=PATIENT), names.bucket(self.id)).has(key)

    def keyring(self, prefix: str) -> Keyring:
        return Keyring(self.session.client("secretsmanager", config=PATIENT), prefix)

    def prepare(self, names: ClusterNames, objects: Objects, rules: CompanyRules) -> None:
        s3 = self.session.client("s3", config=PATIENT)
        with plain_errors(f"upload the release and keys of {names.cluster}"):
            bucket, keyring = Bucket(s3, names.bucket(self.id)), self.keyring(names.secret_prefix)
            prepare(bucket, objects, keyring, {**rules.tags, **names.tags()}, rules.kms_key)
            self._conform_secrets((names.secret_prefix + key for key in CLUSTER_KEYS), rules)
        with plain_errors(f"create the bucket for the backups of {names.cluster}"):
            name = names.backup_bucket(self.id)
            create_backup_bucket(s3, name, self.id, {**rules.tags, **names.tags("backups")})
            conform_bucket(s3, name, self.id, rules)

    def prepare_logs(self, names: ClusterNames, days: int, rules: CompanyRules) -> None:
        with plain_errors(f"set up the bucket for the logs of {names.cluster}"):
            s3, name = self.session.client("s3", config=PATIENT), names.logs_bucket(self.id)
            keep_logs_bucket(s3, name, self.id, {**rules.tags, **names.tags("logs")}, days)
            conform_bucket(s3, name, self.id, rules)

    def store_credentials(
        self, names: ClusterNames, credentials: Mapping[str, str], rules: CompanyRules
    ) -> None:
        with plain_errors(f"store the credentials of {names.cluster}'s receivers"):
            client = self.session.client("secretsmanager", config=PATIENT)
            store_credentials(client, credentials, {**rules.tags, **names.tags()}, rules.kms_key)
            self._conform_secrets(credentials, rules)

    def tag_instances(self, plan: ClusterPlan) -> None:
        with plain_errors(f"tag the instances of {plan.name}"):
            conform_instances(self.session.client("ec2", config=PATIENT), plan)

    def publish_oidc(self, names: ClusterNames, issuer: str | None = None) -> None:
        with plain_errors(f"publish the service-account keys of {names.cluster}"):
            s3 = self.session.client("s3", config=PATIENT)
            OidcIssuer(names, self.id).publish(s3, self.keyring(names.secret_prefix), issuer)

    def vpn_ca(self, names: HubNames) -> VpnCa:
        return VpnCa(
            names=names,
            keyring=self.keyring(names.secret_prefix),
            record=Record(
                self.session.client("s3", config=PATIENT), names.bucket(self.id), self.id
            ),
            acm=self.session.client("acm", config=PATIENT),
        )

    def vpn_endpoint(self, fleet: str) -> Endpoint | None:
        with plain_errors("find the VPN"):
            return Endpoint.find(self.session.client("ec2", config=PATIENT), fleet)

    def has_saml_vpn(self, fleet: str) -> bool:
        endpoint = self.vpn_endpoint(fleet)
        return endpoint is not None and endpoint.saml

    def vpn_certificate(self, names: HubNames) -> str | None:
        with plain_errors("find the VPN's certificate"):
            return next(iter(self.vpn_ca(names).server_certificates()), None)

    def prepare_vpn(self, names: HubNames, rules: CompanyRules) -> str:
        with plain_errors("prepare the VPN's keys"):
            certificate = self.vpn_ca(names).prepare(rules)
            s3 = self.session.client("s3", config=PATIENT)
            conform_bucket(s3, names.bucket(self.id), self.id, rules)
            self._conform_secrets([names.secret_prefix + VPN_CA], rules)
        return certificate

    def enforce_revocations(self, names: HubNames, endpoint_id: str) -> None:
        with plain_errors("give the VPN its revocation list"):
            endpoint = Endpoint(self.session.client("ec2", config=PATIENT), endpoint_id)
            self.vpn_ca(names).enforce(endpoint)

    def _conform_secrets(self, names: Iterable[str], rules: CompanyRules) -> None:
        client = self.session.client("secretsmanager", config=PATIENT)
        for name in names:
            conform_secret(client, name, rules)
