"""Simulates nodes in the cluster of a kubeconfig's context. Prints how many have joined."""

import argparse
import asyncio
import ssl
import sys

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_kube_config

from agent.kubernetes import ApiError, cluster_api
from sandbox.nodes.simulation import Simulation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("context")
parser.add_argument("count", type=int)
parser.add_argument("--pool")
parser.add_argument("--renew-seconds", type=float, default=10)
options = parser.parse_args()


async def simulate() -> None:
    settings = Configuration()
    load_kube_config(context=options.context, client_configuration=settings, persist_config=False)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    tls.load_cert_chain(str(settings.cert_file), settings.key_file)
    async with cluster_api(settings.host, tls, "simulated-nodes") as api:
        nodes = Simulation(
            api, options.count, pool=options.pool, renew_seconds=options.renew_seconds
        )
        await nodes.run(lambda joined: print(joined, flush=True))


try:
    asyncio.run(simulate())
except* (ApiError, ConfigException) as errors:
    sys.exit(str(errors.exceptions[0]))
