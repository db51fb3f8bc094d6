"""The job's Flink metrics. Like all of Flink's, they start from zero at each restart."""

from typing import get_args

from pyflink.metrics import Counter, MetricGroup

from flink_isca.alerts import AlertRecord
from flink_isca.decode.rejected import Cause, Rejected
from flink_isca.model.summary import Summary
from flink_isca.publish.messages import Message

Counts = dict[str, int]

_RISING = ("accepted", "late", "stray_times", "merges", "forced_merges")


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
        self._sizes: dict[str, tuple[int, int]] = {}  # the clusters and bytes of each key seen
        self._clusters = self._bytes = 0
        group.gauge("keys", lambda: len(self._sizes))
        group.gauge("clusters", lambda: self._clusters)
        group.gauge("state_bytes", lambda: self._bytes)
        self._untouched = [self._summaries, self._resumed, self._rejected, *self._causes.values()]
        self._untouched += [self._lost, *self._rising.values()]

    def count(self, message: Message) -> None:
        if isinstance(message, Summary):
            self._summaries.inc()
            self._resumed.inc(int(message.reason == "resumed"))
        elif isinstance(message, Rejected):
            self._rejected.inc()
            self._causes[message.cause].inc()
        elif isinstance(message, AlertRecord) and message.type == "input_lost":
            partition, records = (int(message.details[name]) for name in ("partition", "records"))
            if partition not in self._lost_by_partition:
                group = self._group.add_group("partition", str(partition))
                self._lost_by_partition[partition] = group.counter("lost_records")
            self._lost.inc(records)
            self._lost_by_partition[partition].inc(records)

    def note(self, key: str, before: Counts, after: Counts, state_bytes: int) -> None:
        """A key's counts at either side of a delivery."""
        # A counter is reported only once an element has touched it, and an alert needs its zero.
        while self._untouched:
            self._untouched.pop().inc(0)
        for name, counter in self._rising.items():
            if (rise := after.get(name, 0) - before.get(name, 0)) > 0:
                counter.inc(rise)
        old_clusters, old_bytes = self._sizes.pop(key, (0, 0))
        clusters = after["clusters"] if state_bytes else 0
        if state_bytes:
            self._sizes[key] = clusters, state_bytes
        self._clusters += clusters - old_clusters
        self._bytes += state_bytes - old_bytes
