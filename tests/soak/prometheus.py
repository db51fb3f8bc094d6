"""A real Prometheus on loopback, with the rules of deploy/alerts.yaml on a faster clock."""

import contextlib
import json
import re
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from manifests import DEPLOY
from ruamel.yaml import YAML
from support import wait_for

from flink_isca.java.process import LOOPBACK, ProcessLog, child, free_port

(RULES,) = (group["rules"] for group in YAML(typ="safe").load(DEPLOY / "alerts.yaml")["groups"])
SPEED = 5
_LONGEST_FOR = 30  # seconds
_DURATION = re.compile(r"\b(\d+)([mh])\b")


def _seconds(duration):
    return int(duration[1]) * {"m": 60, "h": 3600}[duration[2]] // SPEED


def _hastened(rule):
    """Only durations change. Every threshold stays."""
    faster = rule | {"expr": _DURATION.sub(lambda d: f"{_seconds(d)}s", rule["expr"])}
    if "for" in rule:
        faster["for"] = f"{min(_seconds(_DURATION.match(rule['for'])), _LONGEST_FOR)}s"
    return faster


class Prometheus(contextlib.ExitStack):
    """It starts with no history, so no earlier fault is in a rule's window."""

    def __init__(self, folder, ports):
        super().__init__()
        folder, self._address = Path(tempfile.mkdtemp(dir=folder)), f"{LOOPBACK}:{free_port()}"
        targets = [{"targets": [f"{LOOPBACK}:{port}" for port in ports]}]
        config = {
            "global": dict.fromkeys(("scrape_interval", "evaluation_interval"), "2s"),
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "flink", "static_configs": targets}],
        }
        rules = {"groups": [{"name": "flink-isca", "rules": list(map(_hastened, RULES))}]}
        (folder / "rules.json").write_text(json.dumps(rules))
        (folder / "config.json").write_text(json.dumps(config))
        command = ["prometheus", f"--config.file={folder}/config.json"]
        command += [f"--storage.tsdb.path={folder}", f"--web.listen-address={self._address}"]
        self.enter_context(child(command, ProcessLog(folder / "prometheus.log")))

        def has_scraped():
            with contextlib.suppress(OSError):
                return self.value("count(count_over_time(up[1h]) > 1)") == len(ports)
            return False

        wait_for(has_scraped)

    def query(self, expression):
        url = f"http://{self._address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=60) as answer:
            return json.load(answer)["data"]["result"]

    def value(self, expression):
        found = self.query(expression)
        return float(found[0]["value"][1]) if found else None

    def fired(self):
        """The rules that have fired at any time."""
        return self._names('count_over_time(ALERTS{alertstate="firing"}[1h])')

    def active(self):
        """Those that fire now, or are about to."""
        return self._names("ALERTS")

    def _names(self, expression):
        return {series["metric"]["alertname"] for series in self.query(expression)}
