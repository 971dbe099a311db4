"""A user's own Pulumi project: a fleet file, and a program that calls the installed package."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.config import Config

from infra.aws.failures import credentials_of, plain_errors
from infra.aws.images import DEBIAN_IMAGE
from infra.errors import BadInputError, KubespokeError
from infra.files import write_file
from infra.fleet import FleetError, load_fleet
from infra.fleet.model import FORMAT
from infra.fleet.schema import SCHEMA_TITLE, editor_schema
from infra.fleet.values import as_name
from infra.plan.addresses import ZONE_LETTERS
from infra.release.support import SUPPORTED
from infra.release.upstream import ETCD_VERSION
from kubespoke.operations.check import PLACEHOLDER_IMAGE
from kubespoke.operations.clients.project import pin_toolchain

_REGION = "us-east-1"
_SCHEMA = "fleet.schema.json"
_FLEET = """\
# yaml-language-server: $schema={schema}
# Every stack is built from this file. `kubespoke check` validates it and shows the plan.
format: {format}
name: "{name}"
{account}  # stops a run with another account's credentials
region: {region}
zones: [{zones}]

# Choose CIDRs that your other networks do not use: they cannot move once deployed.
hub:
  cidr: 10.0.0.0/20
  vpn_cidr: 10.2.0.0/22  # `kubespoke vpn issue NAME` lets a person in; `vpn: false` turns it off
  # saml_provider: arn:aws:iam::123456789012:saml-provider/Company  # then set vpn_groups
  # office_cidrs: [192.168.0.0/20]  # networks that you attach to the hub yourself
spokes_cidr: 10.64.0.0/10  # every cluster's CIDR lies inside it

# Any cluster key. A cluster's own value wins.
defaults:
  kubernetes: "{kubernetes}"
  binaries: upstream
  control_plane:
    etcd_version: "{etcd}"
  # {image_is} This prints the id of Debian 13's current image in your region:
  #   aws ssm get-parameter --region {region} --query Parameter.Value \\
  #     --name {image_parameter}
  image: {image}
  # access:  # IAM roles and users, and the Kubernetes groups that each gets
  #   arn:aws:iam::123456789012:role/Admin: [system:masters]

# A cluster's name is also its Pulumi stack's.
clusters:
  alpha:
    cidr: 10.64.0.0/16  # the control plane takes the first /20
    max_nodes: 500      # sizes the control plane; the pools' max must fit in it
    wave: 1             # rollout order
    # vpn_groups: [research]  # with SAML, the groups that may reach this cluster
    # control_plane: {{api_servers: 3, etcd_members: 3, events_etcd_members: 3}}
    pools:
      work: {{instance_type: m7i.4xlarge, zone: {zone}, cidr: 10.64.128.0/18, min: 0, max: 480}}
"""
_PULUMI = """\
name: "{name}"
description: Kubernetes clusters on AWS, built by kubespoke from fleet.yaml
runtime:
  name: python
  options:
    virtualenv: .venv
    toolchain: pip
"""
_MAIN = "import kubespoke\n\nkubespoke.deploy()\n"
_GITIGNORE = f"""\
# These follow the installed kubespoke. In a clone, `kubespoke init .` restores them.
/.venv
/{_SCHEMA}
__pycache__/
"""

# A project can be written without any of this, so nobody should wait long for it.
_BRIEF = Config(retries={"total_max_attempts": 1}, connect_timeout=3, read_timeout=5)


@dataclass(frozen=True, kw_only=True)
class AwsDefaults:
    account: str
    region: str
    zones: list[str]
    image: str


def init_project(directory: Path) -> dict[str, bool]:
    """Writes what is missing, and says of each file whether it is new."""
    name = as_name(directory.resolve().name) or "fleet"
    with suppress(FleetError):
        name = load_fleet(directory / "fleet.yaml").name
    fleet = _fleet(name, None if (directory / "fleet.yaml").exists() else aws_defaults(_REGION))
    try:
        return {
            "fleet.yaml": _create(directory / "fleet.yaml", fleet),
            _SCHEMA: _renew_schema(directory / _SCHEMA),
            **write_program(directory, name),
            ".gitignore": _create(directory / ".gitignore", _GITIGNORE),
        }
    except OSError as error:
        raise BadInputError(
            f"{directory}: {error.strerror}; name a directory that you may write to, with room"
        ) from None


def _fleet(name: str, found: AwsDefaults | None) -> str:
    zones = found.zones if found else [_REGION + letter for letter in "abc"]
    return _FLEET.format(
        schema=_SCHEMA,
        format=FORMAT,
        name=name,
        account=f'account: "{found.account}"' if found else '# account: "123456789012"',
        region=found.region if found else _REGION,
        zones=", ".join(zones),
        zone=zones[0],
        kubernetes=SUPPORTED[-1],
        etcd=ETCD_VERSION,
        image_parameter=DEBIAN_IMAGE,
        image=found.image if found else PLACEHOLDER_IMAGE,
        image_is="Pinned, so it changes only when you edit it." if found else "A placeholder.",
    )


def _renew_schema(path: Path) -> bool:
    """The one file that is replaced, if an earlier kubespoke wrote it."""
    schema = editor_schema().encode()
    if path.exists() and ((old := path.read_bytes()) == schema or SCHEMA_TITLE.encode() not in old):
        return False
    write_file(path, schema, 0o644)
    return True


def write_program(directory: Path, name: str) -> dict[str, bool]:
    """Writes those of Pulumi.yaml, __main__.py and the .venv link that are missing."""
    written = {
        "Pulumi.yaml": _create(directory / "Pulumi.yaml", _PULUMI.format(name=name)),
        "__main__.py": _create(directory / "__main__.py", _MAIN),
        ".venv": _link_environment(directory / ".venv"),
    }
    written["Pulumi.yaml"] |= pin_toolchain(directory)
    return written


def _create(path: Path, text: str) -> bool:
    """Whole or not at all, since the next run keeps what it finds."""
    if path.exists() or path.is_symlink():
        return False
    write_file(path, text.encode(), 0o644)
    return True


def _link_environment(link: Path) -> bool:
    """A link keeps this machine's path out of Pulumi.yaml, which is shared."""
    if link.exists():
        return False
    link.unlink(missing_ok=True)  # a link to an installation that has since moved
    link.symlink_to(sys.prefix, target_is_directory=True)
    return True


def aws_defaults(default_region: str) -> AwsDefaults | None:
    """None without credentials that work."""
    try:
        with plain_errors("read your AWS settings"):
            session = boto3.Session()
            credentials_of(session)
            region = session.region_name or default_region
            account = session.client("sts", region, config=_BRIEF).get_caller_identity()["Account"]
            image = session.client("ssm", region, config=_BRIEF).get_parameter(Name=DEBIAN_IMAGE)
            described = session.client("ec2", region, config=_BRIEF).describe_availability_zones()
    except KubespokeError:
        return None
    available = {z["ZoneName"] for z in described["AvailabilityZones"] if z["State"] == "available"}
    zones = [region + letter for letter in ZONE_LETTERS if region + letter in available]
    return AwsDefaults(
        account=account, region=region, zones=zones[:3], image=image["Parameter"]["Value"]
    )
