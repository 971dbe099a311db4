"""What a cluster shows to every group, in ConfigMaps."""

from collections.abc import Iterator

from infra.errors import KubespokeError
from infra.protocol import occupancy
from infra.protocol.cluster_info import CLUSTER_INFO, ClusterInfo
from infra.protocol.config_maps import CONFIG_MAPS
from infra.protocol.objects import Object
from infra.protocol.queues import BOARD, Board
from infra.protocol.shortages import SHORTAGES, Shortage, decode_shortages
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors


def cluster_info(api: Kubernetes) -> ClusterInfo:
    return ClusterInfo.read(_required(api, CLUSTER_INFO, "its pools and teams"))


def occupants(api: Kubernetes) -> Iterator[tuple[str, occupancy.Occupant]]:
    return occupancy.decode(_required(api, occupancy.OCCUPANCY.name, "who holds its nodes"))


def board(api: Kubernetes) -> Board:
    return Board.read(_required(api, BOARD.name, "its queues"))


def shortages(api: Kubernetes) -> dict[str, Shortage]:
    return decode_shortages(_read(api, SHORTAGES.name))


def _required(api: Kubernetes, name: str, what: str) -> Object:
    if found := _read(api, name):
        return found
    raise KubespokeError(
        f"the cluster does not show you {what} (the ConfigMap kube-system/{name}); ask its "
        "operator to roll it out, with gang scheduling on and with your role in `access`"
    )


def _read(api: Kubernetes, name: str) -> Object | None:
    with api_errors(f"read the ConfigMap {name}"):
        return api.if_there("GET", f"{CONFIG_MAPS}/{name}", also=(403,))
