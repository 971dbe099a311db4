"""Runs the policy cache against this host's own API server."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from agent.api.policy_cache.pods import WITH_AN_ADDRESS, Pods, namespaces_concerned
from agent.daemon import flags, record, run_daemon
from agent.kubernetes import CLIENT_FLAGS, WATCH_TIMEOUT, cluster_api
from agent.metrics import serve_metrics
from agent.serving import SERVER_FLAGS
from agent.watch_cache.callers import Seats, TokenKeys
from agent.watch_cache.listening import serve_cache
from agent.watch_cache.resource import Resource
from agent.watch_cache.server import Cache
from agent.watch_cache.upstream import Upstream
from infra.client_tls import from_files
from infra.protocol.objects import Object

_POLL_SECONDS = 0.5
_SETTLE_SECONDS = 3
"""Between a change of the namespaces and the new list. By then leases have moved etcd's revision,
and the other hosts have stopped too, so no watcher can resume past the list and miss its pods."""


async def main(options: Namespace) -> None:
    policies = Resource(name="networkpolicies.networking.k8s.io", namespaces=None)
    namespaces = Resource(name="namespaces", namespaces=None)
    pods = Pods(name="pods", namespaces=None, selectors=WITH_AN_ADDRESS)
    cache = Cache(
        resources=[policies, namespaces, pods],
        keys=TokenKeys(options.audience),
        seats=Seats(total=40_000, per_caller=32),
        stall_seconds=30,
        reader=options.reader,
    )

    def metrics() -> Iterator[GaugeMetricFamily]:
        stale = bool(cache.awaited) or any(each.stale_seconds > 5 for each in cache.resources)
        yield GaugeMetricFamily("kubespoke_policy_cache_stale", "1 while it lags the API", stale)

    await serve_cache({"": cache}, options)
    serve_metrics(Namespace(address=options.address, port=options.metrics_port), metrics)
    tls = from_files(options.trust, options.client_certificate, options.client_key)
    async with (
        cluster_api(options.server, tls, "kubespoke-policy-cache", WATCH_TIMEOUT) as client,
        asyncio.TaskGroup() as tasks,
    ):
        upstream, following, seen = Upstream(client), None, None
        tasks.create_task(upstream.follow_cluster(cache.keys, cache.version))
        for resource in (policies, namespaces):
            tasks.create_task(upstream.follow(resource))
            await resource.reach(1)
        while True:
            if seen != (seen := (policies.store.revision, namespaces.store.revision)):
                wanted = namespaces_concerned(_objects(policies), _objects(namespaces))
                if not following or wanted != pods.wanted:
                    record("following", namespaces=wanted)
                    if following:
                        following.cancel()
                        await asyncio.sleep(_SETTLE_SECONDS)
                    pods.wanted = wanted
                    following = tasks.create_task(upstream.follow(pods))
            await asyncio.sleep(_POLL_SECONDS)


def _objects(resource: Resource) -> list[Object]:
    return [json.loads(item.encoded) for item in resource.store.items.values()]


_FLAGS: dict[str, type] = {"metrics_port": int, "audience": str, "reader": str}
run_daemon(main, flags(__doc__, **CLIENT_FLAGS, **SERVER_FLAGS, **_FLAGS))
