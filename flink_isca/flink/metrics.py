"""The job's Flink metrics. Like all of Flink's, they start from zero at each restart."""

from collections.abc import Mapping
from typing import get_args

from pyflink.metrics import Counter, MetricGroup

from flink_isca.alerts import ALERT_TYPES, AlertRecord
from flink_isca.decode.rejected import Cause, Rejected
from flink_isca.model.summary import Summary
from flink_isca.publish.messages import Message

Counts = dict[str, int]

_RISING = ("accepted", "late", "stray_times", "merges", "forced_merges")
_MOST_BYTES = 1 << 32
_STATES = ("raised", "resolved")


class Metrics:
    def __init__(self, root: MetricGroup) -> None:
        self._group = group = root.add_group("isca")
        self._lost = group.counter("input_lost")
        self._lost_by_partition: dict[int, Counter] = {}
        self._summaries = group.counter("summaries")
        self._resumed = group.counter("republished")
        self._rejected = group.counter("rejected")
        self._causes = {cause: group.counter(f"rejected_{cause}") for cause in get_args(Cause)}
        self._rising = {name: group.counter(name) for name in _RISING}
        types = {name: group.add_group("type", name) for name in ALERT_TYPES}
        self._alerts = {
            (name, state): own.counter(f"alerts_{state}")
            for name, own in types.items()
            for state in _STATES
        }
        self._all_alerts = {state: group.counter(f"alerts_{state}") for state in _STATES}
        # Each key's clusters and bytes in one number, by its hash: there may be millions.
        self._sizes: dict[int, int] = {}
        self._clusters = self._bytes = 0
        group.gauge("keys", lambda: len(self._sizes))
        group.gauge("clusters", lambda: self._clusters)
        group.gauge("state_bytes", lambda: self._bytes)
        self._untouched = [self._summaries, self._resumed, self._rejected, *self._causes.values()]
        self._untouched += [self._lost, *self._rising.values()]
        self._untouched += [*self._alerts.values(), *self._all_alerts.values()]

    def count(self, message: Message) -> None:
        if isinstance(message, Summary):
            self._summaries.inc()
            if message.reason == "resumed":
                self._resumed.inc()
        elif isinstance(message, Rejected):
            self.count_rejected({message.cause: 1})
        elif isinstance(message, AlertRecord):
            self._all_alerts[message.state].inc()
            self._alerts[message.type, message.state].inc()
            if message.type == "input_lost":
                self._count_loss(*(int(message.details[name]) for name in ("partition", "records")))

    def count_rejected(self, causes: Mapping[Cause, int]) -> None:
        for cause, count in causes.items():
            self._rejected.inc(count)
            self._causes[cause].inc(count)

    def note(self, key: str, before: Counts, after: Counts, state_bytes: int) -> None:
        """A key's counts at either side of a delivery."""
        # A counter is reported only once an element has touched it, and an alert needs its zero.
        while self._untouched:
            self._untouched.pop().inc(0)
        for name, counter in self._rising.items():
            if (rise := after.get(name, 0) - before.get(name, 0)) > 0:
                counter.inc(rise)
        old_clusters, old_bytes = divmod(self._sizes.pop(hash(key), 0), _MOST_BYTES)
        clusters = after["clusters"] if state_bytes else 0
        if state_bytes:
            self._sizes[hash(key)] = clusters * _MOST_BYTES + state_bytes
        self._clusters += clusters - old_clusters
        self._bytes += state_bytes - old_bytes

    def _count_loss(self, partition: int, records: int) -> None:
        if partition not in self._lost_by_partition:
            group = self._group.add_group("partition", str(partition))
            self._lost_by_partition[partition] = group.counter("lost_records")
        self._lost.inc(records)
        self._lost_by_partition[partition].inc(records)
