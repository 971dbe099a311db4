"""The channel's question to its own host's issuer."""

import http.client
from contextlib import closing
from typing import Any

from agent.channel.routes import Asked
from infra.client_tls import from_files
from infra.errors import KubespokeError
from infra.keys.joining import JOINS
from infra.keys.proof import FORMAT
from infra.plan.spec import SPEC_FILE, HostSpec, read_versioned, trust_file


def joins(asked: Asked) -> dict[str, Any]:
    connection = http.client.HTTPSConnection(
        asked.address,
        HostSpec.decode(asked.path(SPEC_FILE).read_bytes()).issuer_port,
        timeout=3,
        source_address=(asked.address, 0),  # it answers no other
        context=from_files(asked.path(trust_file("kubernetes"))),
    )
    try:
        with closing(connection):
            connection.request("GET", JOINS)
            return read_versioned(connection.getresponse().read(), FORMAT, "the issuer's answer")
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise KubespokeError(f"its issuer does not answer ({error})") from error
