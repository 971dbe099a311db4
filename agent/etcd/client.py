"""The member on this host, through etcd's JSON gateway. Its 64-bit numbers come as text."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infra.client_tls import from_files
from infra.errors import KubespokeError
from infra.plan.spec import certificate_file, key_file, trust_file
from infra.protocol.etcd import CLIENT_PORT


class EtcdError(KubespokeError):
    pass


@dataclass(frozen=True)
class Etcd:
    root: Path
    address: str

    @property
    def url(self) -> str:
        return f"https://{self.address}:{CLIENT_PORT}"

    @property
    def credentials(self) -> tuple[Path, ...]:
        """Whom to trust, a certificate and its key."""
        files = (trust_file("peers"), certificate_file("member"), key_file("member"))
        return tuple(self.root / file.lstrip("/") for file in files)

    def call(self, method: str, *, seconds: float = 10, **request: Any) -> dict[str, Any]:
        try:
            tls = from_files(*self.credentials)
            place = (self.address, CLIENT_PORT)
            with closing(http.client.HTTPSConnection(*place, timeout=seconds, context=tls)) as link:
                link.request("POST", f"/v3/{method}", json.dumps(request))
                response = link.getresponse()
                answer: dict[str, Any] = json.load(response)
        except (FileNotFoundError, ConnectionRefusedError) as error:
            raise EtcdError("etcd is not running") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise EtcdError(f"etcd does not answer ({error})") from error
        if response.status != 200:
            raise EtcdError(answer.get("message", f"etcd answered HTTP {response.status}"))
        return answer
