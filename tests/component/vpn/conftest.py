import secrets
from functools import cache, partial
from unittest import mock

import pytest
from typer.testing import CliRunner

from infra.aws.account import PATIENT
from infra.plan.company import CompanyRules
from infra.plan.names import HubNames
from kubespoke.cli.vpn import app
from tests.fleets import edited


class Hub:
    """A fleet of its own, for which a test does what the hub's program would."""

    def __init__(self, account, directory):
        self.account, self.directory = account, directory
        self.names = HubNames(f"f{secrets.token_hex(4)}", "us-east-1")
        self.ec2, self.s3 = account.session.client("ec2"), account.session.client("s3")
        self.bucket = self.names.bucket(account.id)
        self.edit({})

    def edit(self, edits):
        edited(self.directory, {"name": self.names.fleet} | edits)

    def tagged(self, kind):
        tags = [{"Key": key, "Value": value} for key, value in self.names.tags("vpn").items()]
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": tags}]}

    def up(self, authentication=None):
        arn = self.account.prepare_vpn(self.names, CompanyRules())
        certificates = {
            "Type": "certificate-authentication",
            "MutualAuthentication": {"ClientRootCertificateChainArn": arn},
        }
        self.endpoint_id = self.ec2.create_client_vpn_endpoint(
            ClientCidrBlock="10.2.0.0/22",
            ServerCertificateArn=arn,
            AuthenticationOptions=[authentication or certificates],
            ConnectionLogOptions={"Enabled": False},
            **self.tagged("client-vpn-endpoint"),
        )["ClientVpnEndpointId"]
        if not authentication:
            self.account.enforce_revocations(self.names, self.endpoint_id)
        return self

    def down(self):
        self.ec2.delete_client_vpn_endpoint(ClientVpnEndpointId=self.endpoint_id)

    def run(self, *arguments, input=None):
        with mock.patch.object(type(self.account), "connect", return_value=self.account):
            return CliRunner().invoke(app, arguments, input=input)

    def ok(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.exception
        return result.stdout

    def refusal(self, *arguments):
        error = self.run(*arguments).exception
        return error.exit_code, str(error)

    def revocation_list(self):
        export = self.ec2.export_client_vpn_client_certificate_revocation_list
        return export(ClientVpnEndpointId=self.endpoint_id).get("CertificateRevocationList")


@pytest.fixture
def hub(account, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Building a client takes longer than all the calls that a command makes with it.
    client = cache(partial(account.session.client, config=PATIENT))
    monkeypatch.setattr(account.session, "client", lambda service, **_: client(service))
    return Hub(account, tmp_path)
