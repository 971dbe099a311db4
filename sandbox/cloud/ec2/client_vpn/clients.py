"""What an endpoint gives its clients, and whom it shuts out. Nobody is ever connected."""

from typing import Any

from cryptography import x509
from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.client_vpn.model import find_endpoint
from sandbox.cloud.ec2.client_vpn.settings import find_certificate
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.mending import supply

MOST_REVOCATIONS = 20_000


@supply(EC2Response)
def export_client_vpn_client_configuration(call: Any) -> ActionResult:
    settings = find_endpoint(call).settings
    server = find_certificate(call, settings["ServerCertificateArn"])
    federated = any("FederatedAuthentication" in each for each in settings["AuthenticationOptions"])
    lines = [
        "client",
        "dev tun",
        f"proto {settings['TransportProtocol']}",
        f"remote {settings['DnsName'].removeprefix('*.')} {settings['VpnPort']}",
        "remote-random-hostname",
        "resolv-retry infinite",
        "nobind",
        "remote-cert-tls server",
        "cipher AES-256-GCM",
        "verb 3",
        f"<ca>\n{server.chain.decode().strip()}\n</ca>",
        *(["auth-user-pass", "auth-federate", "auth-retry interact"] if federated else []),
        "reneg-sec 0",
        f"verify-x509-name {server.common_name} name",
    ]
    return ActionResult({"ClientConfiguration": "\n".join(lines)})


@supply(EC2Response)
def import_client_vpn_client_certificate_revocation_list(call: Any) -> ActionResult:
    endpoint, text = find_endpoint(call), call.params["CertificateRevocationList"]
    try:
        revoked = x509.load_pem_x509_crl(text.encode())
    except ValueError:
        raise invalid("The certificate revocation list is not a list in PEM form") from None
    if len(revoked) > MOST_REVOCATIONS:
        message = f"A revocation list has at most {MOST_REVOCATIONS} entries"
        raise EC2ClientError("ClientVpnCertificateRevocationListLimitExceeded", message)
    endpoint.revocations = text
    return ActionResult({"Return": True})


@supply(EC2Response)
def export_client_vpn_client_certificate_revocation_list(call: Any) -> ActionResult:
    text = find_endpoint(call).revocations
    found = {"CertificateRevocationList": text, "Status": {"Code": "active"}}
    return ActionResult(found if text else {})


@supply(EC2Response)
def describe_client_vpn_connections(call: Any) -> ActionResult:
    find_endpoint(call)
    fields = {"connection-id": "ConnectionId", "username": "Username"}
    return ActionResult({"Connections": matching(call, [], fields)})


@supply(EC2Response)
def terminate_client_vpn_connections(call: Any) -> ActionResult:
    endpoint, user = find_endpoint(call), call.params.get("Username")
    if connection := call.params.get("ConnectionId"):
        message = f"{endpoint.id} has no connection {connection}"
        raise EC2ClientError("InvalidClientVpnConnection.IdNotFound", message)
    if user:
        message = f"{endpoint.id} has no connection of {user}"
        raise EC2ClientError("InvalidClientVpnConnection.UserNotFound", message)
    raise EC2ClientError("MissingParameter", "Give ConnectionId or Username")
