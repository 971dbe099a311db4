"""The launches that the autoscaler has given up, in a ConfigMap that every group may read."""

from collections.abc import Mapping
from dataclasses import dataclass

from infra.protocol.config_maps import Packed
from infra.protocol.objects import Object

AUTOSCALER_LEASE = "kubespoke-autoscaler"
SHORTAGES = Packed("kubespoke-shortages", "shortages.json.gz")


@dataclass(frozen=True, kw_only=True)
class Shortage:
    asked: int
    got: int
    """The pool stays within this size meanwhile."""
    until: float
    """When it is tried again."""
    why: str = ""


def encode_shortages(by_pool: Mapping[str, Shortage]) -> Object:
    """The ConfigMap."""
    return SHORTAGES.holding({"pools": {pool: vars(each) for pool, each in by_pool.items()}})


def decode_shortages(config_map: Object | None) -> dict[str, Shortage]:
    pools = SHORTAGES.read(config_map)["pools"] if config_map else {}
    return {pool: Shortage(**each) for pool, each in pools.items()}
