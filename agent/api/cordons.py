"""The cordons of `kubespoke scale` lapse, so that a killed command leaves no node out of use."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from infra.protocol.pools import CORDON_LABEL, LIFTED

if TYPE_CHECKING:
    import aiohttp


async def lift_lapsed(api: aiohttp.ClientSession) -> list[str]:
    # The API compares numbers in labels, so the usual answer is an empty list from its cache.
    lapsed = {"labelSelector": f"{CORDON_LABEL}<{int(time.time())}", "resourceVersion": "0"}
    async with api.get("/api/v1/nodes", params=lapsed, raise_for_status=True) as response:
        nodes = [node["metadata"] for node in (await response.json())["items"]]
    lifted = []
    for node in nodes:
        # With the version, it fails if the cordon has been renewed since.
        version = {"resourceVersion": node["resourceVersion"]}
        async with api.patch(
            f"/api/v1/nodes/{node['name']}",
            json=LIFTED | {"metadata": LIFTED["metadata"] | version},
            headers={"Content-Type": "application/merge-patch+json"},
        ) as response:
            if response.status not in (404, 409):
                response.raise_for_status()
                lifted.append(node["name"])
    return lifted
