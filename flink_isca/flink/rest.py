"""What Flink's REST interface says about one job."""

import json
import re
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_RELIST_SECONDS = 10.0


class JobApi:
    def __init__(self, address: str, job_id: str) -> None:
        self._root = f"http://{address}"
        self._url = f"{self._root}/jobs/{job_id}"
        self._names: dict[str, list[str]] = {}  # of the metrics at each path
        self._listed = -_RELIST_SECONDS

    def failures(self) -> list[dict[str, Any]]:
        return self.get("/exceptions")["exceptionHistory"]["entries"]

    def completed_checkpoints(self) -> int:
        return self.get("/checkpoints")["counts"]["completed"]

    def task_managers(self) -> int:
        return _fetch(f"{self._root}/overview")["taskmanagers"]

    def metrics(self, pattern: str, over_subtasks: str = "sum") -> dict[str, int]:
        """The metrics whose names end in `pattern`, by what its group matches."""
        wanted = re.compile(f"{pattern}$")
        known = any(wanted.search(name) for names in self._names.values() for name in names)
        if not known or time.monotonic() - self._listed > _RELIST_SECONDS:
            paths = (
                f"/vertices/{part['id']}/subtasks/metrics" for part in self.get("")["vertices"]
            )
            self._names = {path: [metric["id"] for metric in self.get(path)] for path in paths}
            self._listed = time.monotonic()
        found = {}
        for path, names in self._names.items():
            if labels := {match.string: match[1] for match in map(wanted.search, names) if match}:
                query = urllib.parse.urlencode({"agg": over_subtasks, "get": ",".join(labels)})
                for metric in self.get(f"{path}?{query}"):
                    found[labels[metric["id"]]] = int(metric[over_subtasks])
        return found

    def checkpoint(self) -> Callable[[], bool | None]:
        """Start a checkpoint. Returns the question "did it succeed?". None is "not yet"."""
        path = f"/checkpoints/{self.get('/checkpoints', b'{}')['request-id']}"

        def outcome() -> bool | None:
            operation = self.get(path).get("operation")
            return None if operation is None else "checkpointId" in operation

        return outcome

    def get(self, path: str, post: bytes | None = None) -> Any:
        return _fetch(self._url + path, post)


def _fetch(url: str, post: bytes | None = None) -> Any:
    with _DIRECT.open(url, post, timeout=5) as answer:
        return json.load(answer)
