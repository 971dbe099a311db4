"""Runs the job controller against this host's own API server."""

import argparse
import asyncio
import ssl

from agent.api.cluster_api import cluster_api
from agent.api.jobs.controller import control

parser = argparse.ArgumentParser(description=__doc__)
for name in ("server", "trust", "certificate", "key"):
    parser.add_argument(f"--{name}", required=True)
options = parser.parse_args()


async def run() -> None:
    tls = ssl.create_default_context(cafile=options.trust)
    tls.load_cert_chain(options.certificate, options.key)
    async with cluster_api(options.server, tls, "kubespoke-jobs") as api:
        await control(api)


asyncio.run(run())
