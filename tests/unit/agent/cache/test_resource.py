import asyncio
import json

import pytest

from agent.watch_cache import store
from agent.watch_cache.fanout import Watcher
from agent.watch_cache.query import RefusalError, Selector, parse_selector
from agent.watch_cache.resource import Resource

EVERY = parse_selector("pods", "", "", None)


class Wire(asyncio.WriteTransport):
    def __init__(self):
        self.chunks = []

    def write(self, data):
        self.chunks.append(data)

    def is_closing(self):
        return False

    def get_write_buffer_size(self):
        return 0

    def events(self):
        lines = (line for chunk in self.chunks for line in chunk.split(b"\r\n")[1].splitlines())
        events = map(json.loads, lines)
        return [(e["type"], int(e["object"]["metadata"]["resourceVersion"])) for e in events]


def pod(name, revision, node="", namespace="a"):
    metadata = {"name": name, "namespace": namespace, "resourceVersion": str(revision)}
    return {"metadata": metadata, "spec": {"nodeName": node}}


def pods(*documents, revision=10, namespaces=None):
    resource = Resource(
        name="pods", namespaces=namespaces, api_version="v1", described={"kind": "Pod"}
    )
    resource.load(map(resource.item, documents), revision)
    return resource


def on(node):
    return Watcher(parse_selector("pods", "", f"spec.nodeName={node}", "a"), Wire(), False, 10)


def names(resource, revision, after=""):
    return [item.key for item in resource.store.matching(EVERY, revision, after)]


def test_a_change_is_tested_only_against_the_watchers_of_its_own_node(monkeypatch):
    resource, tested = pods(), []
    watchers = [on(f"n{n}") for n in range(500)]
    held = [resource.fanout.including(watcher) for watcher in watchers]
    for each in held:
        each.__enter__()
    matches = Selector.matches
    monkeypatch.setattr(Selector, "matches", lambda s, f: tested.append(s) or matches(s, f))
    resource.follow([{"type": "ADDED", "object": pod("p", 11, "n7")}])
    resource.follow([{"type": "MODIFIED", "object": pod("p", 12, "n8")}])
    assert len(tested) < 10
    assert watchers[7].transport.events() == [("ADDED", 11), ("DELETED", 12)]
    assert watchers[8].transport.events() == [("ADDED", 12)]
    assert sum(bool(watcher.transport.chunks) for watcher in watchers) == 2


def test_all_watchers_of_a_selector_are_sent_the_very_same_bytes():
    resource, first, second = pods(), on("n1"), on("n1")
    with resource.fanout.including(first), resource.fanout.including(second):
        resource.follow([{"type": "ADDED", "object": pod(f"p{n}", n, "n1")} for n in (11, 12)])
    [sent], [same] = first.transport.chunks, second.transport.chunks
    assert sent is same
    assert first.position == 12


def test_after_a_fresh_list_only_those_who_missed_something_must_list_again():
    resource, lucky, unlucky = pods(pod("p", 5, "n1"), pod("q", 6, "n2")), on("n1"), on("n2")
    with resource.fanout.including(lucky), resource.fanout.including(unlucky):
        resource.load([resource.item(pod("p", 5, "n1"))], 20)
        assert (lucky.dismissed.is_set(), unlucky.dismissed.is_set()) == (False, True)
    assert resource.store.since(lucky.position) == []
    with pytest.raises(RefusalError, match="too old"):
        resource.store.since(unlucky.position)


def test_a_later_page_shows_the_moment_of_the_first():
    resource = pods(pod("p", 1), pod("q", 2), pod("r", 3))
    resource.follow(
        [{"type": "DELETED", "object": pod("q", 11)}, {"type": "ADDED", "object": pod("s", 12)}]
    )
    assert names(resource, 10, after="a/p") == ["a/q", "a/r"]
    assert names(resource, 12) == ["a/p", "a/r", "a/s"]


def test_history_is_bounded_and_what_has_left_it_is_gone(monkeypatch):
    monkeypatch.setattr(store, "HISTORY_BYTES", 2000)
    resource = pods()
    resource.follow([{"type": "MODIFIED", "object": pod("p", n)} for n in range(11, 100)])
    assert [change.revision for change in resource.store.since(97)] == [98, 99]
    with pytest.raises(RefusalError, match="too old"):
        names(resource, 50)


def test_other_namespaces_are_not_kept():
    resource = pods(pod("p", 1), pod("q", 2, namespace="c"), namespaces=["a", "b"])
    resource.follow([{"type": "ADDED", "object": pod("r", 11, namespace="c")}])
    assert names(resource, 11) == ["a/p"]
