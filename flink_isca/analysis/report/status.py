"""How a key and each of its personas are doing, and why. Every colour on a page comes from here."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

import msgspec

from flink_isca.analysis.report import words
from flink_isca.analysis.report.episodes import Episode
from flink_isca.analysis.report.history import History, Life, Sketch
from flink_isca.model.summary import Health

STATUSES = ("alert", "act", "silent", "watch", "empty", "healthy")  # the worst first
_OF_HEALTH = {"red": "act", "yellow": "watch", "green": "healthy"}
_MOST_REASONS = 2
_DAY = 86_400
_LONGEST_PATIENCE = 35  # days
_AT_REST = ("idle", "end", "expired", "read")  # reasons for a message


class Condition(NamedTuple):
    status: str
    reason: str = ""  # a sentence, unless it is healthy


class KeyRow(msgspec.Struct, kw_only=True, gc=False):
    """A key in the overview, and in `/api/keys`."""

    key: str
    status: str
    reasons: list[str]  # the first few for its status
    alerts: int  # in force
    time: datetime | None  # of its newest event
    behind: float | None = None  # seconds, from that to the newest event of any key
    seq: int
    events: int
    entities: int | None
    personas: int

    @classmethod
    def of(cls, sketch: Sketch, history: History, in_force: Sequence[Episode]) -> "KeyRow":
        """As it stands by itself. `seen_at` then sets it against the other keys."""
        personas = history.personas()
        told = (alert.told(personas) for alert in in_force if alert.type != "silent")
        conditions = [Condition("alert", text) for text in told]
        for segment in sorted(sketch.segments, key=lambda each: -each.share):
            status, reason = _by_health(segment.health)
            if reason:
                conditions.append(Condition(status, f'"{personas[segment.id].name}": {reason}.'))
        if sketch.degraded:
            conditions.append(Condition("watch", "Many of its values are missing."))
        if not sketch.segments:
            conditions.append(Condition("empty", "It has no personas."))
        conditions.sort(key=lambda each: STATUSES.index(each.status))
        status = conditions[0].status if conditions else "healthy"
        reasons = [each.reason for each in conditions if each.status == status]
        if others := reasons[_MOST_REASONS:]:
            reasons[_MOST_REASONS:] = [f"And {len(others)} more."]
        return cls(
            key=sketch.key,
            status=status,
            reasons=reasons,
            alerts=len(in_force),
            time=sketch.time,
            seq=sketch.seq,
            events=sketch.events,
            entities=sketch.entities,
            personas=len(sketch.segments),
        )

    def seen_at(self, newest: float | None, is_silent: bool) -> "KeyRow":
        """`newest` is the newest time of any key. A silent key's health is old news."""
        if self.time and newest is not None:
            self.behind = max(newest - self.time.timestamp(), 0)
        if is_silent:
            span = f"for {words.duration(self.behind)}" if self.behind else "lately"
            alerts = self.reasons if self.status == "alert" else []
            self.reasons = [f"Silent {span}, while other keys had events.", *alerts]
            self.status = "silent"
        return self


def silent_after(sketch: Sketch, history: History) -> float | None:
    """The time of other keys at which this one counts as silent, if no alert has said so.

    That is three times its longer pauses, in the days on which it is known to have had events.
    """
    if not sketch.time:
        return None
    times = [each.last_update for each in sketch.clusters]
    times += [stamp.time for life in history.lives.values() for stamp in (life.first, life.last)]
    days: list[date] = sorted({time.date() for time in (*times, sketch.time) if time})
    pauses = sorted((later - earlier).days for earlier, later in itertools.pairwise(days[-31:]))
    patience = 3 * pauses[len(pauses) * 9 // 10] if pauses else 1
    if sketch.reason not in _AT_REST:  # it may have had events that no message has shown yet
        patience = _LONGEST_PATIENCE
    return sketch.time.timestamp() + _DAY * min(patience, _LONGEST_PATIENCE)


def condition_of(
    health: Health | None, alerts: Iterable[Episode], row: KeyRow, personas: Mapping[int, Life]
) -> Condition:
    """A persona's, given the alerts in force about it."""
    if told := [alert.told(personas) for alert in alerts]:
        return Condition("alert", told[0])
    if row.status == "silent":
        return Condition("silent")
    status, reason = _by_health(health)
    return Condition(status, f"{words.capitalised(reason)}." if reason else "")


def why_not_green(health: Health) -> str:
    """A message that gives no reason has the figures from which it follows."""
    if health.reason or health.status == "green":
        return health.reason or ""
    if health.status == "red":
        misfit = health.fit is not None and health.fit < 1
        causes = ["its typical event has shifted too far"] * bool(health.drift)
        return ", or ".join(causes + ["it fits no business rule"] * misfit)
    return (
        "its events are few and scattered" if health.needs_review else "it has had no events lately"
    )


def _by_health(health: Health | None) -> Condition:
    if not health:
        return Condition("healthy")
    return Condition(_OF_HEALTH[health.status], why_not_green(health))
