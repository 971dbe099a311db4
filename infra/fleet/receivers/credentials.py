"""Credentials that are typed in the fleet file. Each becomes a secret that is named by its hash.

So no spec, stack output or record holds one, and earlier settings still lead to their own.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from infra.fleet.kinds import STORED, Block, ListOf, Value, map_values
from infra.fleet.receivers.integrations import INTEGRATIONS
from infra.plan.names import ClusterNames

Receiver = Mapping[str, Any]
"""Its lists by key, as they were typed or as they were read."""

_RECEIVER = Block({key: ListOf(block) for key, block in INTEGRATIONS.items()})
# Every node can read the names, and must not be able to guess a password from one quickly.
_ROUNDS = 100_000


def stored_prefix(names: ClusterNames) -> str:
    return f"{names.secret_prefix}receivers/"


def without_credentials(receiver: Receiver, names: ClusterNames) -> Any:
    """With `{secret: NAME}` in place of each."""

    def conceal(kind: Value, setting: Any) -> Any:
        value = _credential(kind, setting)
        return {"secret": _name(kind, value, names)} if value else setting

    return map_values(_RECEIVER, receiver, conceal)


def credentials_of(receiver: Receiver, names: ClusterNames) -> dict[str, str]:
    """By the names that `without_credentials` gives them."""
    typed = ((kind, _credential(kind, setting)) for kind, setting in _values(receiver))
    return {_name(kind, value, names): value for kind, value in typed if value}


def ports_of(receiver: Receiver) -> set[int]:
    """Those that it connects to, as far as the fleet file tells."""
    ports = set()
    for kind, setting in _values(receiver):
        if kind.port and isinstance(setting, str):
            ports.add(kind.port(setting) or 0)
        elif kind.port and (stored := STORED.fullmatch(setting["secret"])):
            ports.add(int(stored[1] or 0))
    return ports - {0}


def _values(receiver: Receiver) -> list[tuple[Value, Any]]:
    found: list[tuple[Value, Any]] = []
    map_values(_RECEIVER, receiver, lambda kind, setting: found.append((kind, setting)))
    return found


def _credential(kind: Value, setting: Any) -> str:
    return setting.strip() if kind.is_credential and isinstance(setting, str) else ""


def _name(kind: Value, value: str, names: ClusterNames) -> str:
    """It tells an address's port, so that settings without the address give the same firewall."""
    prefix, port = stored_prefix(names), kind.port and kind.port(value)
    return prefix + _digest(value, prefix) + (f"/port-{port}" if port else "")


@cache
def _digest(value: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", value.encode(), salt.encode(), _ROUNDS, 16).hex()
