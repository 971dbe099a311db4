"""From a fleet file or a mapping to a `Fleet`, or to one report of all its problems."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from infra.fleet.cidrs import check_cidrs
from infra.fleet.file import FleetSource, Node, find_fleet_file, read_document
from infra.fleet.model import FORMAT, Cluster, Fleet
from infra.fleet.problems import FatalProblemError, FleetError, Problem, shown
from infra.fleet.report import Report, report_shape
from infra.fleet.rules import check_rules
from infra.fleet.section import LOADING
from infra.fleet.values import flag_name


def load_fleet(source: FleetSource | None = None) -> Fleet:
    """Applies every rule. By default it reads the file that `find_fleet_file` gives."""
    return _load(source)[0]


def checked_fields(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """What `Fleet` takes for a mapping that passes every rule, with its defaults merged in."""
    return _load(mapping)[1]


def _load(source: FleetSource | None) -> tuple[Fleet, dict[str, Any]]:
    path = None if isinstance(source, Mapping) else find_fleet_file(source)
    try:
        written = read_document(source)
        _require_known_format(written.root)
    except FatalProblemError as error:
        raise FleetError(path, [error.problem]) from None

    root = _with_defaults(written.root)
    report, fields = Report(root), root.plain()
    fleet = _validate(fields.pop("defaults", None), fields, report)
    check_rules(fleet, report)
    check_cidrs(fleet, report)
    if found := {*written.problems, *_respelt_flags(written.root), *report.problems}:
        raise FleetError(path, found)
    return fleet, fields


def _require_known_format(root: Node) -> None:
    if not isinstance(root.value, dict):
        raise FatalProblemError(
            "is not a fleet file, which has keys such as `name:` and `clusters:`; "
            "`kubespoke init DIR` writes one"
        )
    # A newer file's other problems would only be noise.
    node = root.value.get("format")
    if node and re.fullmatch("[0-9]{1,9}", text := str(node.value)) and int(text) > FORMAT:
        raise FatalProblemError(
            f"{text} is newer than this kubespoke, which reads format {FORMAT}; upgrade kubespoke",
            node.place,
        )


def _with_defaults(root: Node) -> Node:
    defaults, clusters = root.children.get("defaults"), root.children.get("clusters")
    if not (defaults and defaults.children and clusters and clusters.children):
        return root
    merged = {name: _merge(defaults, cluster) for name, cluster in clusters.children.items()}
    return replace(root, value=root.children | {"clusters": replace(clusters, value=merged)})


def _merge(default: Node | None, own: Node) -> Node:
    if not (default and default.children and isinstance(own.value, dict | None)):
        return own
    inherited = {key: node for key, node in default.children.items() if key not in own.children}
    merged = {key: _merge(default.children.get(key), node) for key, node in own.children.items()}
    # A cluster's own keys come last, so that its flag wins over another spelling in the defaults.
    return replace(own, value=inherited | merged)


def _validate(defaults: object, data: dict[str, object], report: Report) -> Fleet:
    try:
        # By themselves too, or a bad default would hide until the first cluster relied on it.
        Cluster.model_validate(defaults)
    except ValidationError as error:
        report_shape(error, report, defaults=True)
    try:
        return Fleet.model_validate(data, context=LOADING)
    except ValidationError as error:
        report_shape(error, report)
        return Fleet.salvage(data)


def _respelt_flags(node: Node) -> Iterator[Problem]:
    """`--event-ttl` and `event_ttl` are one flag, though to YAML they are two keys."""
    for key, child in node.children.items():
        if key != "api_server_flags":
            yield from _respelt_flags(child)
            continue
        seen: dict[str, Node] = {}
        for flag, value in child.children.items():
            if (first := seen.setdefault(flag_name(flag), value)) is not value:
                message = f"{shown(flag)} is repeated from {first.key_place}; keep one"
                yield Problem(place=value.key_place, message=message)
