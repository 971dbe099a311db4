"""A client that mirrors a list by watching it, in every way that real clients do."""

import http.client
import json
import threading
import time
from collections import Counter


class _GoneError(Exception):
    pass


class Reflector(threading.Thread):
    def __init__(self, rig, servers, path, selectors, chance):
        super().__init__(daemon=True)
        self._rig, self._servers, self._path = rig, servers, path
        self.selectors, self._chance = selectors, chance
        self.state, self._version = {}, None
        self.did, self.faults, self.ending = Counter(), [], False

    def run(self):
        while not self.ending:
            server = self._chance.choice(self._servers)
            try:
                if self._version is not None:
                    self._watch(server, resourceVersion=self._version)
                elif self._chance.random() < 0.5:
                    self._list(server)
                else:
                    self._watch(server, sendInitialEvents=1, resourceVersionMatch="NotOlderThan")
            except _GoneError:
                self.did["gone"] += 1
                self._version = None
            except (OSError, http.client.HTTPException, json.JSONDecodeError):
                time.sleep(0.3)

    def _open(self, server, **query):
        response = self._rig.open(server, self._path, **self.selectors, **query)
        if response.status != 200:
            response.close()
            raise _GoneError if response.status == 410 else ConnectionError
        return response

    def _list(self, server):
        found, more = [], {}
        while True:
            with self._open(server, limit=self._chance.randint(1, 6), **more) as response:
                page = json.load(response)
            found += page["items"]
            if not (token := page["metadata"].get("continue")):
                break
            server, more = self._chance.choice(self._servers), {"continue": token}
        self._expect(len(versions(found)) == len(found), "a list repeats an object")
        self.state, self._version = versions(found), int(page["metadata"]["resourceVersion"])
        self.did["list"] += 1

    def _watch(self, server, **query):
        first = {} if "sendInitialEvents" in query else None
        query |= {"watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": 2}
        with self._open(server, **query) as response:
            for line in response:
                kind, thing = (event := json.loads(line))["type"], event["object"]
                if kind == "ERROR":
                    raise _GoneError if thing["code"] == 410 else ConnectionError
                version = int(thing["metadata"]["resourceVersion"])
                if first is None:
                    self._take(kind, thing, version)
                elif kind == "ADDED":
                    first |= versions([thing])
                elif thing["metadata"].get("annotations"):
                    self.state, self._version, first = first, version, None
                    self.did["streaming list"] += 1
                if self._chance.random() < 0.05:
                    return

    def _take(self, kind, thing, version):
        self._expect(version >= self._version, f"{kind} goes back to {version}")
        self._version = version
        self.did[kind] += 1
        if kind != "BOOKMARK":
            [name] = versions([thing])
            self._expect((name in self.state) != (kind == "ADDED"), f"{kind} of {name}")
            rest = {key: value for key, value in self.state.items() if key != name}
            self.state = rest if kind == "DELETED" else rest | {name: version}

    def _expect(self, condition, fault):
        if not condition:
            self.faults.append(fault)


def versions(things):
    names = (thing["metadata"] for thing in things)
    return {f"{m['namespace']}/{m['name']}": int(m["resourceVersion"]) for m in names}
