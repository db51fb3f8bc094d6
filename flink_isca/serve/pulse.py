"""Whether what the page shows is current: is the broker there, and does the job still run?"""

import contextlib
import time
from collections.abc import Iterator, Set
from typing import Any, Literal

import msgspec

from flink_isca.analysis.report import words
from flink_isca.errors import IscaError
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.serve.follower import Follower

PROBE_SECONDS = 2.0
LOST_SECONDS = 8.0  # without an answer from the broker
STOPPED_SECONDS = 10.0  # with three checkpoint intervals, and no heartbeat
QUIET_SECONDS = 30.0  # without a message, where heartbeats cannot be seen

State = Literal["live", "reading", "checking", "ended", "quiet", "stopped", "unreadable", "lost"]
_LOOKS: dict[State, tuple[str, str]] = {
    "live": ("Live", "healthy"),
    "reading": ("Reading", "watch"),
    "checking": ("Checking the job", "past"),
    "ended": ("Input ended", "past"),
    "quiet": ("Nothing new", "watch"),
    "stopped": ("Job stopped", "alert"),
    "unreadable": ("Not current", "alert"),
    "lost": ("Broker lost", "alert"),
}


class Notice(msgspec.Struct):
    level: str
    text: str


class Liveness(msgspec.Struct):
    """What `/api/status` gives."""

    state: State
    headline: str
    level: str
    notices: list[Notice]
    version: str


class Pulse:
    """A job on a topic has a heartbeat at each checkpoint, though it may have nothing to say."""

    def __init__(self, follower: Follower, kafka: KafkaSettings) -> None:
        self._follower, self._kafka, place = follower, kafka, follower.consumer.place
        self._topic = place if isinstance(place, Topic) else None
        self._answered = self._beaten = time.monotonic()
        self._patience: float | None = None  # None until a heartbeat has been seen
        self._heartbeats: Set[object] | None = None
        self._has_beaten = False  # while this has watched
        self._topic_id: object = None

    def watch(self) -> None:
        """Until the follower ends."""
        from flink_isca.kafka import client  # a folder's page should not wait for it

        over, topic = self._follower.over, self._topic
        while topic and not over.is_set():
            with contextlib.suppress(IscaError, OSError), client.admin(topic, self._kafka) as admin:
                self._probe(admin, topic.name)
                while not over.wait(PROBE_SECONDS):
                    self._probe(admin, topic.name)
            over.wait(PROBE_SECONDS)

    def liveness(self) -> Liveness:
        state, text = self._state()
        headline, level = _LOOKS[state]
        notices = [Notice(level, text)] if text else []
        if state != "lost":
            notices += [Notice("watch", each) for each in self._others() if each != text]
        return Liveness(state, headline, level, notices, self._follower.version)

    def _state(self) -> tuple[State, str]:
        follower, now = self._follower, time.monotonic()
        if self._topic and (gone := now - self._answered) > LOST_SECONDS:
            return "lost", (
                f"The broker at {self._topic.servers} has not answered for {words.duration(gone)}. "
                "This page is out of date, and will catch up when the broker is back."
            )
        if trouble := follower.troubles.get("summaries"):
            return "unreadable", trouble
        if not follower.has_caught_up:
            return "reading", "Still reading the earlier messages, so this page is not yet current."
        quiet = follower.quiet_seconds
        # While the broker does not answer, nothing is known of the job.
        is_due = self._patience and min(self._answered - self._beaten, quiet) > self._patience
        if self._patience and self._has_beaten and not is_due:
            return "live", ""
        if follower.store.has_ended:
            return "ended", "The job has stopped, at the end of its input."
        if self._patience:
            if not is_due:
                return "checking", ""
            span = words.duration(min(now - self._beaten, quiet))
            return "stopped", (
                f"The job has stopped, or is stuck: it has made no checkpoint for at least {span}. "
                "This page shows its last messages."
            )
        if quiet > QUIET_SECONDS:
            span = words.duration(quiet)
            return (
                "quiet",
                f"No new message for {span}. The job has stopped, or its input is quiet.",
            )
        return "live", ""

    def _others(self) -> Iterator[str]:
        yield from list(self._follower.troubles.values())
        count, why = self._follower.unreadable
        if count:
            yield f"Passed over {words.counted(count, 'message')} that could not be read. {why}"

    def _probe(self, admin: Any, name: str) -> None:
        from kafka.errors import AuthorizationError

        from flink_isca.kafka.lease import BrokerLeases

        topic_id = admin.describe_topics([name])[0]["topic_id"]
        if (now := time.monotonic()) - self._answered > LOST_SECONDS:
            self._beaten = now  # the job too needs time to find the broker again
        self._answered = now
        if self._topic_id not in (None, topic_id):  # its offsets now mean other messages
            self._follower.start_anew()
        self._topic_id = topic_id
        with contextlib.suppress(AuthorizationError):
            heartbeats = (leases := BrokerLeases(admin)).heartbeats(name)
            if self._heartbeats is None or heartbeats - self._heartbeats:
                self._beaten, self._has_beaten = time.monotonic(), self._heartbeats is not None
            # Without the lease, the time between two checkpoints is not known.
            if heartbeats and heartbeats != self._heartbeats and (lease := leases.read(name)):
                self._patience = STOPPED_SECONDS + 3 * lease.interval
            self._heartbeats = heartbeats
