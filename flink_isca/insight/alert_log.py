"""A key's alerts in force, and the records that tell of each one's start and end."""

import math
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from flink_isca.alerts import ENDINGS, AlertRecord, Ending
from flink_isca.model.reading import moment
from flink_isca.model.summary import Alert


class Moment(NamedTuple):
    """A point in a key's life. `seq` is that of its next message."""

    key: str
    seq: int
    clock: float
    events: int

    @property
    def time(self) -> datetime | None:
        return datetime_of(self.clock)

    def alert(self, kind: str, text: str, began: float | None = None, **about: Any) -> Alert:
        start = self.time if began is None or math.isnan(began) else datetime_of(began)
        about |= {"seq": self.seq, "time": self.time, "events": self.events}
        return Alert(type=kind, text=text, began=start, **about)


def datetime_of(clock: float) -> datetime | None:
    return moment(clock) if clock > -math.inf else None


class AlertLog(msgspec.Struct, omit_defaults=True):
    in_force: list[Alert] = []
    unsent: list[AlertRecord] = []

    def add(self, alert: Alert, key: str) -> str:
        """Returns its id, in which nothing counts that the wall clock could have changed."""
        facts = key, alert.type, alert.time, alert.events, alert.segment, alert.cluster, alert.text
        alert = replace(alert, id=xxh3_64_hexdigest(msgspec.json.encode(facts)))
        self.in_force.append(alert)
        self.unsent.append(_record(alert, key))
        return alert.id

    def resolve(self, alert_id: str, ended: Ending, now: Moment) -> None:
        """An id that is not in force is passed over."""
        for alert in [alert for alert in self.in_force if alert.id == alert_id]:
            self.in_force.remove(alert)
            end = {"state": "resolved", "time": now.time, "events": now.events, "ended": ended}
            text = f"Resolved, as {ENDINGS[ended]}: {alert.text}"
            self.unsent.append(replace(_record(alert, now.key), text=text, **end))

    def adopt(self, key: str) -> None:
        """Raise the alerts that came with a savepoint from before alerts had records."""
        for alert in [alert for alert in self.in_force if not alert.id]:
            self.in_force.remove(alert)
            self.add(alert, key)

    def of_type(self, *types: str) -> list[Alert]:
        return [alert for alert in self.in_force if alert.type in types]

    def take(self) -> list[AlertRecord]:
        records, self.unsent = self.unsent, []
        return records


def _record(alert: Alert, key: str) -> AlertRecord:
    shared = "id", "type", "time", "text", "began", "events", "segment", "label", "details"
    return AlertRecord(key=key, **{name: getattr(alert, name) for name in shared})
