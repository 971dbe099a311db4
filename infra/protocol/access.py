"""A cluster's `access`, as the object in its bucket that the issuers poll."""

import json
from collections.abc import Mapping, Sequence

from infra.plan.spec import read_versioned

FORMAT = 1
KEY = "access.json"


def encode(access: Mapping[str, Sequence[str]]) -> str:
    return json.dumps({"format": FORMAT, "access": dict(access)}, indent=1)


def decode(content: bytes | str) -> dict[str, list[str]]:
    return dict(read_versioned(content, FORMAT, KEY)["access"])
