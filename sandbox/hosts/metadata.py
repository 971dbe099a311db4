"""The instance metadata service, which knows a caller by its address."""

import hmac
import json
import logging
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from sandbox.cloud.iam.hindrance import Hindrance
from sandbox.hosts.instances import Instance

TOKEN_HEADER = "X-aws-ec2-metadata-token"
LIFETIME_HEADER = "X-aws-ec2-metadata-token-ttl-seconds"
LONGEST_LIFETIME = 21600
CREDENTIALS = "meta-data/iam/security-credentials"
_VERSION = re.compile(r"^/(latest|\d{4}-\d\d-\d\d)/")


class Source(Protocol):
    def user_data(self, instance: Instance) -> bytes | None: ...
    def target_lifecycle_state(self, instance: Instance) -> str | None: ...
    def role(self, instance: Instance) -> str | None: ...
    def credentials(self, instance: Instance) -> Mapping[str, str]: ...


class MetadataService(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(
        self, listen: tuple[str, int], at: Callable[[str], Instance | None], source: Source
    ) -> None:
        super().__init__(listen, _Handler)
        self.at = at
        self.hindrance = Hindrance()
        self._source = source
        self._key = secrets.token_bytes()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def token(self, instance: Instance, expiry: str) -> str:
        signature = hmac.digest(self._key, f"{instance.id} {expiry}".encode(), "sha256")
        return f"{expiry}-{signature.hex()}"

    def admits(self, instance: Instance, token: str | None) -> bool:
        if token is None:
            return not instance.requires_token
        expiry = token.partition("-")[0]
        return token == self.token(instance, expiry) and time.time() < float(expiry)

    def look_up(self, instance: Instance, path: str) -> bytes | str | None:
        if path == "user-data":
            return self._source.user_data(instance)
        if path == "meta-data/autoscaling/target-lifecycle-state":
            return self._source.target_lifecycle_state(instance)
        if path.startswith(CREDENTIALS) and (role := self._source.role(instance)):
            if path == f"{CREDENTIALS}/{role}":
                return json.dumps(dict(self._source.credentials(instance)))
            return role if path == CREDENTIALS else None
        if value := (known := _constants(instance)).get(path):
            return value
        below = (key.removeprefix(f"{path}/") for key in known if key.startswith(f"{path}/"))
        return "\n".join(sorted({"".join(each.partition("/")[:2]) for each in below}))


def _constants(instance: Instance) -> dict[str, str]:
    interface = f"meta-data/network/interfaces/macs/{instance.mac}"
    identity = {
        "instanceId": instance.id,
        "instanceType": instance.type,
        "region": instance.region,
        "availabilityZone": instance.zone,
    }
    known = {
        "dynamic/instance-identity/document": json.dumps(identity),
        "meta-data/block-device-mapping/root": "/dev/xvda",
        "meta-data/instance-id": instance.id,
        "meta-data/instance-type": instance.type,
        "meta-data/local-hostname": instance.hostname,
        "meta-data/local-ipv4": instance.address,
        "meta-data/mac": instance.mac,
        f"{interface}/device-number": "0",
        f"{interface}/interface-id": instance.interface,
        f"{interface}/ipv4-prefix": "\n".join(instance.prefixes),
        f"{interface}/local-ipv4s": instance.address,
        "meta-data/placement/availability-zone": instance.zone,
        "meta-data/placement/region": instance.region,
    }
    return {path: value for path, value in known.items() if value}


class _Handler(BaseHTTPRequestHandler):
    server: MetadataService

    def do_PUT(self) -> None:
        instance = self.server.at(self.client_address[0])
        lifetime = self.headers.get(LIFETIME_HEADER, "")
        if self.server.hindrance.throttles():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE)
        elif not instance or self.path != "/latest/api/token":
            self._answer(HTTPStatus.FORBIDDEN)
        elif not lifetime.isdecimal() or not 1 <= int(lifetime) <= LONGEST_LIFETIME:
            self._answer(HTTPStatus.BAD_REQUEST)
        else:
            token = self.server.token(instance, f"{time.time() + int(lifetime):.3f}")
            # The hop limit is the answer's time to live. At 1, a host cannot pass it on to a pod.
            self.connection.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, instance.hop_limit)
            self._answer(HTTPStatus.OK, token, {LIFETIME_HEADER: lifetime})

    def do_GET(self) -> None:
        instance = self.server.at(self.client_address[0])
        if self.server.hindrance.throttles():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE)
        elif not instance:
            self._answer(HTTPStatus.FORBIDDEN)
        elif not self.server.admits(instance, self.headers.get(TOKEN_HEADER)):
            self._answer(HTTPStatus.UNAUTHORIZED)
        else:
            try:
                value = self.server.look_up(instance, _VERSION.sub("", self.path).strip("/"))
            except Exception:
                logging.exception("%s: no metadata at %s", instance.id, self.path)
                self._answer(HTTPStatus.INTERNAL_SERVER_ERROR)
            else:
                self._answer(HTTPStatus.OK if value else HTTPStatus.NOT_FOUND, value or "")

    def log_message(self, format: str, *args: object) -> None:
        """Hosts ask too often for that to be worth a line each."""

    def _answer(
        self, status: HTTPStatus, body: bytes | str = "", headers: Mapping[str, str] = {}
    ) -> None:
        content = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
