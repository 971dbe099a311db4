"""A status report for people. Its length does not grow with the number of nodes."""

from collections.abc import Iterator, Mapping
from textwrap import indent
from typing import Any

from kubespoke.cli.escaping import escaped
from kubespoke.cli.table import aligned, table

Report = Mapping[str, Any]

_SHOWN = 5


def render(name: str, report: Report) -> str:
    report = printable(report)
    rates = report["rates"] and "{requests:.1f} requests/s, 429s {throttled:.1%}, 5xx {failed:.1%}"
    about = [rates.format(**report["rates"])] if rates else []
    about += ["no alert firing"] if report["alerts"] == [] else []
    head = f"{name} is {'healthy' if report['healthy'] else 'UNHEALTHY'}"
    throttled = report["throttled"]
    sections = (
        "\n".join(_findings(report)),
        _table(_servers(report)),
        _table(_members(report)),
        _table(_replicas(report)),
        _table(_pools(report)),
        _table(_blocks(report)),
        table(
            {"429S AT LEVEL": "{priority_level}", "FLOW SCHEMA": "{flow_schema}"}
            | {"REASON": "{reason}", "A SECOND": "{rate:.1f}"},
            (throttled["priority_levels"] or [])[:_SHOWN],
        ),
        table(
            {"429S TO CLIENT": "{user}", "AGENT": "{agent}", "REQUEST": "{request}"}
            | {f"IN {throttled['seconds']} S": "{count}"},
            throttled["clients"][:_SHOWN],
        ),
    )
    head += f": {', '.join(about)}" if about else ""
    return "\n\n".join([head, *(indent(section, "  ") for section in sections if section)])


def printable(value: Any) -> Any:
    """Whoever can choose a user agent or a log line must not get to steer the terminal."""
    if isinstance(value, Mapping):
        return {key: printable(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(printable, value))
    if isinstance(value, str):
        return escaped(value)
    return value


def _findings(report: Report) -> Iterator[str]:
    for finding in report["findings"]:
        yield "{severity:7}  {message}".format(**finding)
        if finding["fix"]:
            yield f"{'':7}  -> {finding['fix']}"


def _servers(report: Report) -> Iterator[dict[str, object]]:
    for server in report["servers"] or ():
        rates, healer = server["rates"], server["healer"]
        yield {
            "API SERVER": server["id"],
            "ADDRESS": server["address"],
            "STATE": _state(server),
            "SPEC": _spec(server),
            "HEALER": healer and healer["state"],
            "REQUESTS/S": rates and f"{rates['requests']:.1f}",
            "429": rates and f"{rates['throttled']:.1%}",
            "5XX": rates and f"{rates['failed']:.1%}",
        }


def _replicas(report: Report) -> Iterator[dict[str, object]]:
    for each in report.get("cache") or ():
        row = {"CACHE REPLICA": each["id"], "ADDRESS": each["address"]}
        yield row | {"STATE": _state(each), "SPEC": _spec(each)}


def _state(server: Report) -> object:
    waiting = server["target"] if server["lifecycle"] == "InService" else server["lifecycle"]
    return "ready" if server["ready"] else waiting


def _members(report: Report) -> Iterator[dict[str, object]]:
    for etcd in filter(None, report["stores"].values()):
        for member in etcd["members"]:
            role = "leader" if member["name"] == etcd["leader"] else "follower"
            size, quota = member["size_bytes"], etcd["quota_bytes"]
            ailing = "down" if member["version"] else "unseen"
            yield {
                "MEMBER": member["name"],
                "HOST": member["id"],
                "STATE": role if member["healthy"] else ailing,
                "SPEC": _spec(member),
                "VERSION": member["version"],
                "DATABASE": size and f"{size / 2**20:,.1f} MiB",
                "OF QUOTA": size and f"{size / quota:.0%}",
            }


def _pools(report: Report) -> Iterator[dict[str, object]]:
    listed = ("spares", "faulty", "not_ready", "not_joined", "cordoned", "outdated")
    for name, pool in report["pools"].items():
        if pool:
            yield {
                "POOL": name,
                "BOUNDS": "{min}-{max}".format(**pool),
                "DESIRED": pool["desired"],
                "READY": pool["ready"],
            } | {
                key.upper().replace("_", " "): None if pool[key] is None else len(pool[key])
                for key in listed
            }


def _blocks(report: Report) -> Iterator[dict[str, object]]:
    for name, pool in report["pools"].items():
        if block := pool and pool["capacity_block"]:
            row = {"CAPACITY BLOCK": block["id"], "POOL": name, "STATE": block["state"]}
            times = {
                key: block[key] and block[key][:16].replace("T", " ") for key in ("start", "end")
            }
            yield row | {f"{key.upper()} (UTC)": time for key, time in times.items()}


def _spec(host: Report) -> str | None:
    return {True: "behind", False: "current"}.get(host["behind"])


def _table(rows: Iterator[dict[str, object]]) -> str:
    listed = list(rows)
    cells = (["?" if cell is None else str(cell) for cell in row.values()] for row in listed)
    return "\n".join(aligned([*listed[:1], *cells]))
