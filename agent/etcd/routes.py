"""What the channel of an etcd member answers besides the usual."""

import re
from dataclasses import asdict
from typing import Any

from agent.channel.routes import Asked, Route
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.status import read_status
from infra.errors import BadInputError
from infra.protocol.etcd import ETCD_STATUS


def status(asked: Asked) -> dict[str, Any]:
    if not re.fullmatch(r"[1-9][0-9]{0,4}", wait := asked.data.get("milliseconds", "2000")):
        raise BadInputError("milliseconds must be a number from 1 to 99999")
    try:
        return {"status": asdict(read_status(Etcd(asked.root, asked.address), int(wait) / 1000))}
    except EtcdError as error:
        return {"status": None, "problem": str(error)}


ROUTES = [Route("GET", ETCD_STATUS, status)]
