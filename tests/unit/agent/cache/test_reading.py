"""Real TLS connections on loopback, since that is where copies pile up."""

import asyncio
import json
import socket
import ssl
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from agent.watch_cache.callers import Seats
from agent.watch_cache.resource import Resource
from agent.watch_cache.server import Cache
from infra.keys.certificates import create_ca

PATH = "/api/v1/configmaps"
LARGE = 10**6


def changed(revision, size):
    metadata = {"name": "shared", "resourceVersion": str(revision)}
    return {"type": "MODIFIED", "object": {"metadata": metadata, "data": {"a": "x" * size}}}


def revision(event):
    return int(event["object"]["metadata"]["resourceVersion"])


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    pair, context = create_ca("cache"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (file := tmp_path_factory.mktemp("tls") / "pair.pem").write_text(pair.certificate + pair.key)
    context.load_cert_chain(file)
    return context


@pytest.fixture
def largest_held(monkeypatch):
    """The most that any connection has had in OpenSSL's buffer, which never gives memory back."""
    sizes = [0]
    process = asyncio.sslproto.SSLProtocol._process_outgoing

    def noting(protocol):
        sizes.append(protocol._outgoing.pending + protocol._transport.get_write_buffer_size())
        process(protocol)

    monkeypatch.setattr(asyncio.sslproto.SSLProtocol, "_process_outgoing", noting)
    return lambda: max(sizes)


@asynccontextmanager
async def serving(tls):
    described = {"kind": "ConfigMap", "name": "configmaps", "namespaced": False}
    resource = Resource(name="configmaps", namespaces=None, api_version="v1", described=described)
    resource.load([], 10)
    keys = SimpleNamespace(keys={"a": "key"}, bearer_of=str)
    seats = Seats(total=10, per_caller=10)
    cache = Cache(resources=[resource], keys=keys, seats=seats, stall_seconds=60)
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", cache.answer)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.SockSite(
        runner, listener := socket.create_server(("127.0.0.1", 0)), ssl_context=tls
    ).start()
    session = aiohttp.ClientSession(
        f"https://127.0.0.1:{listener.getsockname()[1]}",
        connector=aiohttp.TCPConnector(ssl=False),
        headers={"Authorization": "Bearer pod"},
    )
    try:
        async with session, asyncio.timeout(60):
            yield resource, session
    finally:
        await runner.cleanup()


async def events_of(response):
    return [json.loads(line) for line in (await response.read()).splitlines()]


@pytest.mark.parametrize("ask", ["/shared", "", "?watch=1", "?watch=1&resourceVersion=10"])
def test_a_connection_holds_no_copy_of_a_large_object_that_was_there(tls, largest_held, ask):
    async def run():
        async with serving(tls) as (resource, session):
            resource.follow([changed(11, LARGE)])
            url = PATH + ask + "&timeoutSeconds=1" * ("watch" in ask)
            return await events_of(await session.get(url))

    [answer] = asyncio.run(run())
    found = answer["items"][0] if "items" in answer else answer.get("object", answer)
    assert found["data"] == {"a": "x" * LARGE}
    assert largest_held() < 64 * 1024


@pytest.mark.parametrize(("count", "size"), [(3, LARGE), (400, 25_000), (400, 100)])
def test_a_watcher_gets_each_change_once_and_no_copy_is_held(tls, largest_held, count, size):
    async def run():
        async with serving(tls) as (resource, session):
            response, content = await session.get(f"{PATH}?watch=1&resourceVersion=10"), b""
            # The client reads nothing meanwhile.
            for number in range(11, 11 + count):
                resource.follow([changed(number, size)])
                await asyncio.sleep(0)
            lines = 0
            while lines < count:
                content += (data := await response.content.readany())
                lines += data.count(b"\n")
            response.close()
            return [json.loads(line) for line in content.splitlines()]

    assert list(map(revision, asyncio.run(run()))) == list(range(11, 11 + count))
    assert largest_held() < 64 * 1024


@pytest.mark.parametrize(("count", "size"), [(20, LARGE), (450, 50_000)])
@pytest.mark.parametrize("slow", ["client", "cache"])
def test_a_watch_that_times_out_while_catching_up_ends_where_the_next_resumes(
    tls, monkeypatch, slow, count, size
):
    write = web.StreamResponse.write

    async def write_slowly(response, data):
        await write(response, data)
        await asyncio.sleep(len(data) / 5e6)

    if slow == "cache":
        monkeypatch.setattr(web.StreamResponse, "write", write_slowly)

    async def run():
        async with serving(tls) as (resource, session):
            resource.follow([changed(number, size) for number in range(11, 11 + count)])
            url = f"{PATH}?watch=1&allowWatchBookmarks=1&timeoutSeconds=1&resourceVersion=10"
            response = await session.get(url)
            if slow == "client":
                await asyncio.sleep(1.5)  # the watch's time is up, with the socket full
            return await events_of(response)

    *events, bookmark = asyncio.run(run())
    assert 0 < len(events) < count
    assert list(map(revision, events)) == list(range(11, 11 + len(events)))
    assert (bookmark["type"], revision(bookmark)) == ("BOOKMARK", revision(events[-1]))
