"""Nodes join through one real issuer, with its real limits. STS and EC2 answer at once."""

import asyncio
import json
import os
import random
import socket
import ssl
import subprocess
import time
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import aiohttp
from botocore.credentials import ReadOnlyCredentials

from agent.boot.joining import JITTER_SECONDS
from benchmarks.loadtest.connections import make_room_for
from benchmarks.loadtest.joins_aws import ACCOUNT, FastAws, address_of, instance_id
from benchmarks.loadtest.plans import plan_for
from benchmarks.loadtest.report import Trial
from benchmarks.loadtest.waiting import for_each
from control_plane.daemons import Issuer
from control_plane.specs import render_specs
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair, issue, new_key
from infra.keys.joining import KUBE_PROXY, NODE, PATH, SERVING, Claim, audience
from infra.keys.proof import FORMAT, prove
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import CONFIG_DIRECTORY, certificate_file, key_file
from sandbox.processes import python

AT_ONCE = 1000  # as many as EC2 launches in one burst
_LEAVES = (NODE, KUBE_PROXY, SERVING, SERVING)


async def joins(trial: Trial) -> None:
    nodes = trial.largest
    make_room_for(AT_ONCE)
    times, calls = await _measure(trial, plan_for(nodes, trial.scratch))
    trial.rows.extend({"joined": size, "elapsed_s": times[size - 1]} for size in trial.sizes)
    trial.find(f"{nodes:,} joins through one issuer", times[-1], "s", trial.at_full_size(120))
    trial.find("EC2 calls for those joins", calls, "calls", trial.at_full_size(100))


async def _measure(trial: Trial, plan: ClusterPlan) -> tuple[list[float], int]:
    """When each node had its certificates, and the count of calls to EC2."""

    async def join(body: bytes) -> None:
        await _join(http, body)
        times.append(time.monotonic() - started)
        trial.say(f"{len(times):,} of {nodes:,} nodes have joined")

    nodes, scratch, times = trial.largest, trial.scratch, list[float]()
    trial.say(f"making keys for {nodes:,} nodes")
    aws, port = FastAws(plan.names), _free_port()
    async with aws.serving() as endpoint:
        # Each node makes its own keys and proof, so that is no part of the issuer's time.
        bodies = [_request(plan, number, endpoint) for number in range(nodes)]
        tls = ssl.create_default_context(cadata=aws.authority.certificate)
        # A connection for each request, as each node makes its own.
        connector = aiohttp.TCPConnector(ssl=tls, limit=0, force_close=True)
        issuer = _start_issuer(plan, scratch, aws.authority, endpoint, port)
        try:
            async with aiohttp.ClientSession(
                f"https://127.0.0.1:{port}", connector=connector
            ) as http:
                await _until_listening(http, scratch)
                started = time.monotonic()
                await for_each(bodies, join, AT_ONCE)
                return times, aws.ec2_calls
        finally:
            issuer.kill()
            issuer.wait()


def _request(plan: ClusterPlan, number: int, endpoint: str) -> bytes:
    claims = (
        Claim(instance_id=instance_id(number), address=address_of(number), profile=profile)
        for profile in _LEAVES
    )
    proof = prove(
        ReadOnlyCredentials(f"KEY{number}", "made-up", "made-up" * 150),
        audience(plan.names.bucket(ACCOUNT), plan.region),
        "".join(claim.request(new_key()) for claim in claims),
        endpoint,
    )
    return json.dumps({"format": FORMAT, **asdict(proof)}).encode()


async def _join(http: aiohttp.ClientSession, body: bytes) -> None:
    """With the agent's own jitter and way of trying again. A proof's expiry ends the tries."""
    await asyncio.sleep(random.uniform(0, JITTER_SECONDS))
    while True:
        try:
            async with http.post(PATH, data=body) as response:
                answer, wait = await response.json(), response.headers.get("Retry-After")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise KubespokeError(f"the issuer gave a node no answer: {error!r}") from None
        if len(answer.get("certificates", ())) == len(_LEAVES):
            return
        if not wait:
            raise KubespokeError(f"the issuer refused a node: {answer}")
        await asyncio.sleep(int(wait) * random.uniform(1, 2))


def _start_issuer(
    plan: ClusterPlan, scratch: Path, authority: KeyPair, endpoint: str, port: int
) -> subprocess.Popen[bytes]:
    spec = render_specs(plan, ACCOUNT)[0]["api"]
    leaf = issue(authority, Issuer.name, lifetime=timedelta(hours=1), serves=["127.0.0.1"])
    files = spec.files | {
        certificate_file(Issuer.name): leaf.certificate,
        key_file(Issuer.name): leaf.key,
    }
    for path, text in files.items():
        (file := scratch / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    flags = [
        each.replace(CONFIG_DIRECTORY, f"{scratch}{CONFIG_DIRECTORY}")
        for each in spec.units[Issuer.name].arguments("127.0.0.1")
        if each.startswith("--")
    ]
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "made-up"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
    }
    command = python("agent.api.issuer", *flags, f"--port={port}", "--webhook-port=0")
    with (scratch / "issuer.log").open("w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


async def _until_listening(http: aiohttp.ClientSession, scratch: Path) -> None:
    for _ in range(300):
        try:
            async with http.get("/healthz"):
                return
        except aiohttp.ClientConnectionError:
            await asyncio.sleep(0.2)
    raise KubespokeError(f"the issuer did not start:\n{(scratch / 'issuer.log').read_text()}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
