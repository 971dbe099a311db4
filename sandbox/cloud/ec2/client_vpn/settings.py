"""An endpoint's settings: checked as a call gives them, and returned as AWS shows them."""

from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from moto.acm.models import acm_backends
from moto.iam.models import iam_backends
from moto.logs.models import logs_backends

from sandbox.cloud.ec2.client_vpn.model import Row
from sandbox.cloud.ec2.errors import invalid

DEFAULTS: Row = {
    "Description": "",
    "VpnProtocol": "openvpn",
    "TransportProtocol": "udp",
    "VpnPort": 443,
    "SplitTunnel": False,
    "SessionTimeoutHours": 24,
    "DisconnectOnSessionTimeout": True,
    "EndpointIpAddressType": "ipv4",
    "TrafficIpAddressType": "ipv4",
    "ClientConnectOptions": {"Enabled": False},
    "ClientLoginBannerOptions": {"Enabled": False},
    "ClientRouteEnforcementOptions": {"Enforced": False},
}
CHOICES = {
    "TransportProtocol": ("tcp", "udp"),
    "VpnPort": (443, 1194),
    "SessionTimeoutHours": (8, 10, 12, 24),
}


def read_settings(call: Any, endpoint_id: str) -> Row:
    """Those that a call to create or to modify an endpoint sets."""
    given = call.params
    settings = {name: given[name] for name in DEFAULTS if name in given}
    for name, choices in CHOICES.items():
        if given.get(name, choices[0]) not in choices:
            raise invalid(f"{name} must be one of {choices}")
    if arn := given.get("ServerCertificateArn"):
        settings["ServerCertificateArn"] = find_certificate(call, arn).arn
    if "AuthenticationOptions" in given:
        methods = given["AuthenticationOptions"]
        settings["AuthenticationOptions"] = [_authentication(call, each) for each in methods]
    if "ConnectionLogOptions" in given:
        settings["ConnectionLogOptions"] = _logging(
            call, given["ConnectionLogOptions"], endpoint_id
        )
    if "DnsServers" in given:
        servers = given["DnsServers"]
        if not isinstance(servers, list):  # a modification wraps them
            servers = servers.get("CustomDnsServers", []) if servers.get("Enabled") else []
        if len(servers) > 2:
            raise invalid("An endpoint has at most two DNS servers")
        settings["DnsServers"] = servers
    if portal := given.get("SelfServicePortal"):
        url = f"https://self-service.clientvpn.amazonaws.com/endpoints/{endpoint_id}"
        settings["SelfServicePortalUrl"] = url if portal == "enabled" else None
    return settings


def find_certificate(call: Any, arn: str) -> Any:
    held = acm_backends[call.current_account][call.region]._certificates.get(arn)
    if held is None:
        raise invalid(f"Certificate not found: {arn}")
    key = x509.load_pem_x509_certificate(held.cert).public_key()
    if not isinstance(key, rsa.RSAPublicKey) or key.key_size not in (1024, 2048):
        raise invalid(f"Certificate {arn} must have an RSA key of 1024 or 2048 bits")
    return held


def _authentication(call: Any, method: Row) -> Row:
    kind = {"Type": method.get("Type")}
    if kind["Type"] == "certificate-authentication":
        arn = method.get("MutualAuthentication", {}).get("ClientRootCertificateChainArn")
        root = {"ClientRootCertificateChain": find_certificate(call, arn).arn}
        return kind | {"MutualAuthentication": root}
    if kind["Type"] == "federated-authentication":
        given = method.get("FederatedAuthentication", {})
        providers = iam_backends[call.current_account][call.partition].list_saml_providers()
        for arn in {given.get("SAMLProviderArn"), *given.values()}:
            if all(provider.arn != arn for provider in providers):
                raise invalid(f"SAML provider not found: {arn}")
        shown = {name.replace("SAML", "Saml"): arn for name, arn in given.items()}
        return kind | {"FederatedAuthentication": shown}
    raise NotImplementedError(f"authentication of the type {kind['Type']}")


def _logging(call: Any, options: Row, endpoint_id: str) -> Row:
    if not options.get("Enabled"):
        return {"Enabled": False}
    logs = logs_backends[call.current_account][call.region]
    name, stream = options.get("CloudwatchLogGroup", ""), options.get("CloudwatchLogStream")
    if name not in logs.groups:
        raise invalid(f"The log group '{name}' does not exist")
    if not stream:
        stream = f"{endpoint_id}-{call.region}"
        if stream not in logs.groups[name].streams:
            logs.create_log_stream(name, stream)
    elif stream not in logs.groups[name].streams:
        raise invalid(f"The log stream '{stream}' does not exist in '{name}'")
    return {"Enabled": True, "CloudwatchLogGroup": name, "CloudwatchLogStream": stream}
