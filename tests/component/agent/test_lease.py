import asyncio

from agent.api.lease import Lease
from agent.kubernetes import cluster_api


def test_one_host_holds_a_lease_until_it_stops_renewing(new_cluster):
    cluster = new_cluster(etcd_members=1)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    server = cluster.machine("api")
    server.boot_api()

    async def take_turns():
        async with cluster_api(f"https://{server.host.address}:6443", cluster.tls(), "test") as api:
            first, second = Lease(api, "turns", "a", 3600), Lease(api, "turns", "b", 1)
            assert await first.hold()
            for _ in range(3):
                assert not await second.hold()
                assert await first.hold()
            async with asyncio.timeout(60):
                while not await second.hold():
                    await asyncio.sleep(0.1)
            assert not await first.hold()

    asyncio.run(take_turns())
