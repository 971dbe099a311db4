"""A stand-in for STS, EC2, one secret and `access`. It takes a node's key at its word."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from ipaddress import IPv4Address
from urllib.parse import parse_qsl

from aiohttp import web

from infra.keys.certificates import KeyPair
from infra.keys.keyring import FORMAT, generate
from infra.keys.names import KUBERNETES_CA
from infra.plan.names import ClusterNames
from infra.protocol import access

ACCOUNT = "123456789012"
_MAX_FILTER_VALUES = 200


def instance_id(number: int) -> str:
    return f"i-{number:017x}"


def address_of(number: int) -> str:
    return str(IPv4Address("10.64.16.4") + number)


class FastAws:
    def __init__(self, names: ClusterNames) -> None:
        self._key, self._role = generate(KUBERNETES_CA), names.role("node")
        self._tags = "".join(
            f"<item><key>{key}</key><value>{value}</value></item>"
            for key, value in names.tags("work", "node").items()
        )
        self.authority = KeyPair(certificate=self._key.certificate, key=self._key.secret)
        self.ec2_calls = 0

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        runner = web.ServerRunner(web.Server(self._answer, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if "X-Amz-Target" in request.headers:
            secret = json.dumps({"format": FORMAT, "keys": [asdict(self._key)]})
            return web.json_response({"SecretString": secret})
        if request.path.endswith(access.KEY):
            return web.Response(text=access.encode({}))
        form = dict(parse_qsl(await request.text()))
        if form["Action"] == "GetCallerIdentity":
            [number] = re.findall(r"Credential=KEY(\d+)/", request.headers["Authorization"])
            arn = f"arn:aws:sts::{ACCOUNT}:assumed-role/{self._role}/{instance_id(int(number))}"
            result = f"<GetCallerIdentityResult><Arn>{arn}</Arn></GetCallerIdentityResult>"
            return web.Response(text=f"<Response>{result}</Response>")
        self.ec2_calls += 1
        ids = [value for value in form.values() if value.startswith("i-")]
        if len(ids) > _MAX_FILTER_VALUES:
            error = "<Errors><Error><Code>FilterLimitExceeded</Code></Error></Errors>"
            return web.Response(status=400, text=f"<Response>{error}</Response>")
        listed = "".join(map(self._reservation, ids))
        return web.Response(text=f"<Response><reservationSet>{listed}</reservationSet></Response>")

    def _reservation(self, instance: str) -> str:
        return (
            f"<item><instancesSet><item><instanceId>{instance}</instanceId>"
            "<instanceState><name>running</name></instanceState>"
            f"<privateIpAddress>{address_of(int(instance[2:], 16))}</privateIpAddress>"
            f"<tagSet>{self._tags}</tagSet></item></instancesSet></item>"
        )
