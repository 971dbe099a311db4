"""The operator's end of the channel to a host's agent."""

import ssl
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from agent.channel.protocol import FORMAT
from infra.aws.account import LiveAccount, plain_errors
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import KeyPair, issue
from infra.keys.names import HOST_AUTHORITIES, OPERATOR_CA
from infra.plan import ports
from infra.plan.spec import read_versioned
from kubespoke.operations.authorities import operator_name, published_bundle
from kubespoke.operations.hosts import FleetHost
from kubespoke.operations.reach import call, trusting

LIFETIME = timedelta(minutes=15)


@dataclass(frozen=True, kw_only=True)
class Channel:
    host: FleetHost
    tls: ssl.SSLContext

    def ask(self, path: str, parameters: dict[str, str]) -> dict[str, Any]:
        query = f"{path}?{urlencode(parameters)}"
        status, content = call(self.host.address, ports.AGENT, self.tls, query)
        try:
            answer = read_versioned(content, FORMAT, f"the answer of {self.host.id}")
        except ValueError:
            raise KubespokeError(
                f"{self.host.id} answered {path} with HTTP {status}; "
                "use the kubespoke that launched it"
            ) from None
        if status != 200:
            kind = BadInputError if status == 400 else KubespokeError
            raise kind(f"{self.host.id}: {answer['message']}")
        return answer


def channel_to(account: LiveAccount, host: FleetHost) -> Channel:
    if host.role not in HOST_AUTHORITIES:
        raise BadInputError(
            f"{host.id} has no operator channel; "
            f"name a host whose role is one of {', '.join(HOST_AUTHORITIES)}"
        )
    # Only its own role's authority: an events member could sign any address with its key.
    tls = trusting(published_bundle(account, host.names, HOST_AUTHORITIES[host.role]))
    with plain_errors(f"read the key of {host.names.cluster}'s {OPERATOR_CA}"):
        authority = account.keyring(host.names.secret_prefix).authority(OPERATOR_CA)
    _present(tls, issue(authority, operator_name(account), lifetime=LIFETIME, client=True))
    return Channel(host=host, tls=tls)


def _present(tls: ssl.SSLContext, leaf: KeyPair) -> None:
    # The ssl module reads keys only from files.
    with tempfile.TemporaryDirectory() as private:
        pair = Path(private, "operator.pem")
        pair.write_text(leaf.certificate + leaf.key)
        tls.load_cert_chain(pair)
