"""The pools and teams, as the add-ons last published them."""

from collections.abc import Callable

from agent.daemon import record
from agent.kubernetes import ApiError, ClusterApi, Copies, named, record_error
from infra.errors import KubespokeError
from infra.protocol.cluster_info import CLUSTER_INFO, ClusterInfo
from infra.protocol.config_maps import CONFIG_MAPS
from infra.protocol.objects import Object


class PublishedInfo:
    def __init__(self, on_change: Callable[[str], object]) -> None:
        self._copies = Copies(self._read, on_change)

    @property
    def known(self) -> bool:
        return self._copies.listed

    @property
    def now(self) -> ClusterInfo:
        return self._copies.items.get(CLUSTER_INFO, ClusterInfo())

    async def follow(self, api: ClusterApi) -> None:
        await api.follow(CONFIG_MAPS, named(CLUSTER_INFO), self._copies, self._failed)

    def _failed(self, error: ApiError) -> None:
        record_error(error)
        # Add-ons that grant no right to it have not published it either.
        self._copies.listed |= error.status == 403

    def _read(self, config_map: Object) -> ClusterInfo | None:
        try:
            return ClusterInfo.read(config_map)
        except (KubespokeError, ValueError, LookupError, TypeError) as error:
            record("unreadable", name=CLUSTER_INFO, why=str(error))
            return None
