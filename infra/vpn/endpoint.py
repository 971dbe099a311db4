"""The hub's live Client VPN endpoint."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from botocore.exceptions import ClientError

from infra.aws.failures import code_of
from infra.errors import KubespokeError
from infra.plan.names import FLEET_TAG

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

_POLLS, _POLL_SECONDS = 60, 2


@dataclass(frozen=True)
class Endpoint:
    ec2: EC2Client
    id: str
    saml: bool = False

    @classmethod
    def find(cls, ec2: EC2Client, fleet: str) -> Self | None:
        # This call has no filter for tags.
        for page in ec2.get_paginator("describe_client_vpn_endpoints").paginate():
            for found in page["ClientVpnEndpoints"]:
                ours = {"Key": FLEET_TAG, "Value": fleet} in found.get("Tags", [])
                if ours and found["Status"]["Code"] not in ("deleting", "deleted"):
                    kinds = {option["Type"] for option in found["AuthenticationOptions"]}
                    saml = "federated-authentication" in kinds
                    return cls(ec2, found["ClientVpnEndpointId"], saml)
        return None

    def configuration(self) -> str:
        """An OpenVPN profile with no person's key in it."""
        exported = self.ec2.export_client_vpn_client_configuration(ClientVpnEndpointId=self.id)
        return exported["ClientConfiguration"]

    def revocation_list(self) -> str:
        """Empty if none was imported."""
        export = self.ec2.export_client_vpn_client_certificate_revocation_list
        return export(ClientVpnEndpointId=self.id).get("CertificateRevocationList", "")

    def import_revocation_list(self, pem: str) -> None:
        self.ec2.import_client_vpn_client_certificate_revocation_list(
            ClientVpnEndpointId=self.id, CertificateRevocationList=pem
        )

    def await_revocation_list(self) -> None:
        """An imported list is pending for a while before it takes effect."""
        export = self.ec2.export_client_vpn_client_certificate_revocation_list
        for _ in range(_POLLS):
            if export(ClientVpnEndpointId=self.id).get("Status", {}).get("Code") != "pending":
                return
            time.sleep(_POLL_SECONDS)
        raise KubespokeError(
            f"the revocation list of {self.id} is still pending, so no session was ended; try again"
        )

    def sessions(self) -> dict[str, list[str]]:
        """The ids of the live connections, by the name in their certificate."""
        sessions: dict[str, list[str]] = {}
        pages = self.ec2.get_paginator("describe_client_vpn_connections")
        for page in pages.paginate(ClientVpnEndpointId=self.id):
            for found in page["Connections"]:
                if found["Status"]["Code"] in ("active", "failed-to-terminate"):
                    name = found.get("CommonName", "")
                    sessions.setdefault(name, []).append(found["ConnectionId"])
        return sessions

    def end_session(self, connection: str) -> None:
        try:
            self.ec2.terminate_client_vpn_connections(
                ClientVpnEndpointId=self.id, ConnectionId=connection
            )
        except ClientError as error:
            # It may have ended by itself since it was listed.
            if code_of(error) != "InvalidClientVpnConnection.IdNotFound":
                raise
