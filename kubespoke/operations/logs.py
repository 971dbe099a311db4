"""A host's journal: from the host while it runs, and from the logs bucket once it is gone."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from infra.aws.account import LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import BadInputError, KubespokeError
from infra.fleet import Fleet
from infra.plan.names import ClusterNames
from infra.protocol.channel import FOLLOW, LOGS, LogQuery
from kubespoke.operations.clients.agent import channel_to
from kubespoke.operations.clients.hosts import NoSuchHostError, find_host
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.log_archive import archived_hosts


def host_logs(fleet: Fleet, wanted: str, query: LogQuery, *, archived: bool) -> dict[str, Any]:
    account = LiveAccount.of(fleet)
    missing = BadInputError(
        f"no host {wanted!r} has shipped a journal; give a control-plane host's id, address or name"
    )
    if not archived:
        try:
            found = find_host(account, fleet.name, wanted)
        except NoSuchHostError as error:
            missing = error
        else:
            about = {"id": found.id, "name": found.name, "address": found.address}
            answer = channel_to(account, found).ask(LOGS, query.parameters())
            return {"host": about, "archived": False} | answer

    clusters = (ClusterNames(fleet.name, name, fleet.region) for name in fleet.clusters)
    doing = f"read the shipped journal of {wanted}"
    try:
        with plain_errors(doing):
            matches = archived_hosts(account, clusters, wanted)
    except KubespokeError as error:
        if archived:
            raise
        # A mistyped name must not need the right to read the logs bucket.
        raise NoSuchHostError(f"{missing}\nIf it is gone: {error}") from error
    if not matches:
        raise missing
    with plain_errors(doing):
        if matches[1:]:
            ends = ((each.journal(host, None, 1)[0]["time"], host) for each, host in matches)
            lines = sorted(f"\n  until {end}  {host.id}  {host.address}" for end, host in ends)
            raise BadInputError(f"{len(lines)} hosts were {wanted}; give one's id:{''.join(lines)}")
        [(archive, host)] = matches
        journal = archive.journal(host, query.unit, query.lines)
    about = {"id": host.id, "name": host.name, "address": host.address}
    return {"host": about, "archived": True, "units": [], "journal": journal}


def follow_logs(
    fleet: Fleet, wanted: str, query: LogQuery, show: Callable[[dict[str, str]], None]
) -> NoReturn:
    account = LiveAccount.of(fleet)
    channel = channel_to(account, find_host(account, fleet.name, wanted))
    channel.ask(LOGS, replace(query, lines=0).parameters())  # which refuses an unknown unit

    async def follow() -> None:
        async with channel.stream(FOLLOW, query.parameters()) as socket:
            async for message in socket:
                if isinstance(message.data, str):
                    show(message.json())

    asyncio.run(follow())
    raise UnavailableError(f"the connection to {channel.host.id} was lost; run this again")
