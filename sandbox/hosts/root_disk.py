"""What a host's root disk has on top of the image: the work of an AMI's builder and cloud-init."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path

from sandbox.hosts.devices import driver_files
from sandbox.hosts.instances import Instance
from sandbox.network.addresses import RESOLVER_FILES
from sandbox.registry.server import HOST_FILES

# These would act on the real machine, or wait for hardware that is not there.
MASKED_UNITS = (
    "apt-daily-upgrade.timer",
    "apt-daily.timer",
    "console-getty.service",
    "dpkg-db-backup.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "fstrim.timer",
    "getty-static.service",
    "getty@.service",
    "proc-sys-fs-binfmt_misc.automount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "systemd-binfmt.service",
    "systemd-modules-load.service",
    "systemd-sysctl.service",
    "systemd-udev-trigger.service",
    "systemd-udevd.service",
)

# A node here shares its kernel and its disk with the real machine.
NODE_OVERRIDES = {
    "containerd": {"plugins": {"io.containerd.grpc.v1.cri": {"restrict_oom_score_adj": True}}},
    "kube-proxy": {"conntrack": {"maxPerCore": 0}},
    "kubelet": {
        "failSwapOn": False,
        "failCgroupV1": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "1Gi"},
    },
}

USER_DATA_UNIT = """\
[Unit]
Description=User data, once for each instance
After=network-online.target
ConditionPathExists=!/var/lib/cloud/user-data

[Service]
Type=oneshot
RemainAfterExit=yes
KillMode=process
StandardOutput=journal+console
ExecStart=/bin/sh /usr/lib/cloud/run-user-data
"""

# AWS asks callers of the metadata service to try again after a 503.
USER_DATA_SCRIPT = """\
set -eu
latest=$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest
ask() { curl -fsS --retry 20 --retry-delay 1 "$@"; }
token=$(ask -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$latest/api/token")
mkdir -p /var/lib/cloud
script=/var/lib/cloud/user-data
ask -H "X-aws-ec2-metadata-token: $token" "$latest/user-data" | gzip -dcf > $script
chmod 700 $script
[ "$(head -c 2 $script)" != '#!' ] || exec $script
"""


def create(disk: Path, instance: Instance, environment: Mapping[str, str]) -> None:
    files = {
        **{f"etc/{name}": text for name, text in RESOLVER_FILES.items()},
        **endpoint_files(environment),
        **driver_files(instance),
        **{f"etc/kubespoke/overrides/{k}.json": json.dumps(v) for k, v in NODE_OVERRIDES.items()},
        "etc/hostname": f"{instance.hostname}\n",
        "etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {instance.hostname}\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/systemd/journald.conf.d/shared.conf": "[Journal]\nReadKMsg=no\nSystemMaxUse=64M\n",
        "etc/systemd/system/cloud-final.service": USER_DATA_UNIT,
        "usr/lib/cloud/run-user-data": USER_DATA_SCRIPT,
    }
    links = {
        **dict.fromkeys(MASKED_UNITS, "/dev/null"),
        "default.target": "/lib/systemd/system/multi-user.target",
        "multi-user.target.wants/cloud-final.service": "../cloud-final.service",
    }
    partial = disk.with_suffix(".partial")
    write_files(partial, files)
    for name, target in links.items():
        link = partial / "etc/systemd/system" / name
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    partial.rename(disk)


def endpoint_files(environment: Mapping[str, str]) -> dict[str, str]:
    """They lead a host to the sandbox's AWS, metadata service and registry."""
    variables = " ".join(f"{name}={value}" for name, value in environment.items())
    defaults = f"[Manager]\nDefaultEnvironment={variables}\n"
    return HOST_FILES | {"etc/systemd/system.conf.d/aws.conf": defaults}


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)  # it may be a hard link into the cache
        (root / name).write_text(text)
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
