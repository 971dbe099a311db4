"""Pods take their addresses from the /28 prefixes of the node's interface, which the VPC routes."""

import json
import subprocess
from typing import Any

from botocore.exceptions import ClientError

from agent.boot.aws import MANY_RETRIES
from agent.boot.host import Host, run
from agent.node.metadata import metadata
from infra.errors import KubespokeError
from infra.files import replacing
from infra.protocol.node import CNI_DIRECTORY, NFTABLES_DIRECTORY, NodeSettings
from infra.waiting import poll

_METADATA_LAG_SECONDS = 60
_NETWORKD = "/etc/systemd/networkd.conf.d/kubespoke.conf"


def set_up_pod_network(host: Host, settings: NodeSettings) -> None:
    prefixes = claim_prefixes(host, settings.prefixes)
    # Or a restart of systemd-networkd would delete the routes below.
    host.write(_NETWORKD, "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n")
    for prefix in prefixes:
        # Or a packet for an address that no pod has would go back out to the VPC.
        run("ip", "route", "replace", "unreachable", prefix)
    network = cni_config(prefixes, _mtu(host.address), host_ports="portmap" in host.spec.programs)
    host.write(f"{CNI_DIRECTORY}/10-kubespoke.conflist", json.dumps(network, indent=2) + "\n")
    for name, key in settings.nftables.items():
        if not (file := host.path(f"{NFTABLES_DIRECTORY}/{name}")).exists():
            with replacing(file, 0o755) as draft:
                host.bucket.download(key, draft)


def claim_prefixes(host: Host, wanted: int) -> list[str]:
    """The launch template asks for them. A node that came up with too few asks for the rest."""
    interface = f"network/interfaces/macs/{metadata('mac')}"

    def held() -> list[str]:
        return sorted(metadata(f"{interface}/ipv4-prefix").split())

    if (missing := wanted - len(held())) > 0:
        try:
            host.session.client("ec2", config=MANY_RETRIES).assign_private_ip_addresses(
                NetworkInterfaceId=metadata(f"{interface}/interface-id"), Ipv4PrefixCount=missing
            )
        except ClientError as error:
            raise KubespokeError(
                f"this node has {wanted - missing} of its {wanted} prefixes for pods, and EC2 "
                f"gives it no more ({error.response['Error']['Message']}); it stays out of the "
                "cluster until its subnet has a free /28 and its type allows that many"
            ) from error
    for _ in poll(_METADATA_LAG_SECONDS):
        if len(prefixes := held()) >= wanted:
            return prefixes
    raise KubespokeError("EC2 gave this node prefixes for pods, but its metadata has none")


def cni_config(prefixes: list[str], mtu: int, *, host_ports: bool) -> dict[str, Any]:
    addresses = {
        "type": "host-local",
        # One set, of which a pod gets one address. It would get one from each of several.
        "ranges": [[{"subnet": prefix} for prefix in prefixes]],
        "routes": [{"dst": "0.0.0.0/0"}],
        # Under /run, so that a power cut leaks no address.
        "dataDir": "/run/kubespoke/pod-addresses",
    }
    ptp = {"type": "ptp", "ipMasq": False, "mtu": mtu, "ipam": addresses}
    portmap = {"type": "portmap", "backend": "nftables", "capabilities": {"portMappings": True}}
    plugins = [ptp, portmap] if host_ports else [ptp]
    return {"cniVersion": "1.0.0", "name": "kubespoke", "plugins": plugins}


def _mtu(address: str) -> int:
    shown = subprocess.check_output(["ip", "-json", "address", "show", "to", address])
    return next(int(link["mtu"]) for link in json.loads(shown) if "mtu" in link)
