"""Which of the detectors' findings become alerts.

One cause shows in several ways. A new group has unusual scores, moves the averages and takes share
from the personas. So a finding is dropped if an alert in force explains it, and one that says
little waits for a moment in case a better one follows.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from flink_isca.alerts import Ending
from flink_isca.compiled.layout import Array
from flink_isca.insight import alert_texts
from flink_isca.insight.alert_log import AlertLog, Moment
from flink_isca.insight.bands import VALUE
from flink_isca.insight.episodes import BEGAN, ENDED, NEW_HOUR
from flink_isca.insight.homes import Homes
from flink_isca.insight.landmarks import rows_of
from flink_isca.insight.names import shown_names
from flink_isca.insight.new_groups import NewGroups
from flink_isca.insight.ranges import Departure, Ranges
from flink_isca.insight.review import Review, Reviews
from flink_isca.insight.settings import InsightSettings
from flink_isca.insight.shares import Shares, Shift, anchor_column
from flink_isca.insight.usual_shares import UNUSUAL
from flink_isca.model.event_model import EventModel
from flink_isca.model.summary import CLUSTER_TRAITS, MOST_NEW_GROUPS, Alert

_RANGES_FROM, _SHARES_FROM = 32, 200  # events
_LEAST_WAIT, _MOST_WAIT = 2, 8  # checks
_SAME_CAUSE = 2048  # events
_STRIKING_SCORE = 6.0  # Some unusual event must have it.
_GAUGE_MEMORY = 100  # events
_NO_CLUSTER = 2**62  # an id that no landmark has
_NEWBORN, _FLOOD = 0.005, 0.85  # shares


class Alerts(msgspec.Struct, omit_defaults=True):
    log: AlertLog = msgspec.field(default_factory=AlertLog)
    zone: str | None = None
    ranges: Ranges | None = None
    shares: Shares | None = None
    new_groups: NewGroups = msgspec.field(default_factory=NewGroups)
    homes: Homes | None = None
    anchors: dict[int, str] = {}  # by cluster id
    episode: str = ""  # the id of the alert that the ranges raised
    waiting: Alert | None = None  # one that they would raise
    waited: int = 0
    announced_at: int = 0  # the events when a new group last was
    shifted_at: int = 0  # and when a persona's share last changed
    # The most unusual event of late, as float64, and the values of its categories.
    witness: bytes = b""
    witness_words: dict[float, str] = {}
    unwatched: dict[int, float] = {}  # by column: the usual share of a fall, until there are shares

    def note(
        self, rows: Array, scores: Array, returned: Array, values: Array, texts: Mapping[float, str]
    ) -> None:
        if self.shares and (top := self.shares.count(rows, scores, returned)) >= 0:
            self.witness, codes = values[top].tobytes(), values[top].tolist() if texts else ()
            self.witness_words = {code: texts[code] for code in codes if code in texts}

    def judge(
        self, news: int, now: Moment, model: EventModel, reviews: Reviews, settings: InsightSettings
    ) -> tuple[Shift, Alert] | None:
        """End the window. Returns a change of share that is news, if any."""
        if not settings.sensitivity:
            self.clear("accepted", now)
            self.ranges = None
            return None
        if not self.ranges:
            if now.events >= _RANGES_FROM:
                numbers = [field.column for field in model.fields if field.kind == "number"]
                self.ranges = Ranges.of([] if model.settings.scale == "cosine" else numbers)
            return None
        self._keep_weeks(self.ranges, settings.time_zone)
        if not self.shares:
            return None
        is_troubled = bool(self.episode) and self.ranges.is_active
        shift, has_ended = self.shares.judge(
            self.ranges.clock, news == NEW_HOUR, is_troubled, self.zone, settings.sensitivity
        )
        if has_ended:
            self._end_shifts(self.shares, now)
        return shift and (shift, self._alert_of(shift, now, model, reviews, settings))

    def follow(
        self,
        review: Review,
        now: Moment,
        model: EventModel,
        reviews: Reviews,
        settings: InsightSettings,
    ) -> None:
        """After a review."""
        if not self.ranges or not (self.shares or self.unwatched or now.events >= _SHARES_FROM):
            return
        listed = model.summary().clusters if model.settings.anchors else []
        self.anchors = {cluster.id: cluster.anchor for cluster in listed if cluster.anchor}
        table, descent = reviews.landmarks.table, review.descent
        anchor_rows = rows_of(table["id"], np.array(list(self.anchors), np.int64)) if listed else ()
        rows = dict(zip(self.anchors, anchor_rows, strict=True))
        sources, moved = np.empty(0, np.int64), np.empty((0, len(table)))
        if not self.shares:
            self.shares = self._first_shares(self.ranges, review, rows)
        elif descent:
            # Today's weight shows best how borders have moved, but a new group had none to take.
            sources, overlap = descent.overlap.ids, descent.overlap
            moved = np.where(
                rows_of(sources, table["segment"].copy()) >= 0, overlap.now, overlap.then
            )
        self.shares.follow(table, rows, sources, moved)
        if (absent := self.shares.absent()) or self.homes:
            self.homes = Homes.of(absent, reviews.lineage.personas, review.grouping.segments)
            self.shares.await_return(self.homes.columns if self.homes else [])
        self._end_shifts(self.shares, now)
        if review.has_newcomer:
            self._announce(self.shares, review, now, model, reviews, settings)
        self.new_groups.follow(review)

    def decide(
        self,
        news: int,
        found: tuple[Shift, Alert] | None,
        now: Moment,
        event: Array | None,
        model: EventModel,
        reviews: Reviews,
        settings: InsightSettings,
    ) -> None:
        """Raise what no other alert explains. `news` is what the ranges found in `event`."""
        for alert in self.log.in_force[::-1]:
            if alert.type == "new_group" and not _is_new(alert, now, settings.window):
                self.log.resolve(alert.id, "accepted", now)
        if not (ranges := self.ranges):
            return
        if news in (BEGAN, ENDED):
            ending: Ending = "accepted" if news == ENDED and ranges.has_stayed else "recovered"
            self.log.resolve(self.episode, ending, now)
            has_moved = self.episode and ending == "accepted" and ranges.departure.signal == VALUE
            if has_moved and self.shares and ranges.is_gauge:  # Its old states will not be back.
                self.shares.forget_past()
                self._end_shifts(self.shares, now)
            self.episode, self.waiting = "", None
        if news == BEGAN:
            start = ranges.departure
            alert = alert_texts.of_departure(now, start, model.features[start.column])
            if start.events == 1 and event is not None:
                alert = self._with_persona(alert, event, now, model, reviews, settings)
            self._begin_episode(start, alert, now)
        if found and not self._explains(ranges, found[0], now):
            self.log.add(found[1], now.key)
        if found and found[0].column >= 0:
            self.shifted_at = now.events
        if self.waiting:
            self._end_wait(ranges, self.waiting, now)

    def clear(self, ending: Ending, now: Moment) -> None:
        """Resolve all. Ranges that know a rhythm stay, since they took days to learn."""
        for alert in list(self.log.in_force):
            self.log.resolve(alert.id, ending, now)
        self.shares, self.homes, self.new_groups, self.unwatched = None, None, NewGroups(), {}
        self.episode, self.waiting, self.announced_at = "", None, 0
        self.witness, self.witness_words = b"", {}
        if self.ranges and not self.ranges.week.slots:
            self.ranges = None

    def _keep_weeks(self, ranges: Ranges, zone: str | None) -> None:
        """The hours of another zone would mislead, so a new one starts them afresh."""
        is_other, self.zone = zone != self.zone, zone
        if is_other if ranges.week.slots else ranges.could_fill_week:
            ranges.start_week()
        if self.shares and ranges.week.slots and (is_other or not self.shares.week.slots):
            self.shares.start_week()

    def _first_shares(self, ranges: Ranges, review: Review, anchors: Mapping[int, int]) -> Shares:
        flow, (segments, groups) = review.flow, review.grouping
        earlier = flow.arrived + flow.recent + flow.usual
        counts = dict(
            zip(segments.ids.tolist(), np.bincount(groups, earlier).tolist(), strict=True)
        )
        counts |= {anchor_column(cluster): earlier[row] for cluster, row in anchors.items()}
        shares = Shares.of(counts, ranges.clock)
        while self.unwatched:
            shares.resume_fall(*self.unwatched.popitem())
        return shares

    def _alert_of(
        self,
        shift: Shift,
        now: Moment,
        model: EventModel,
        reviews: Reviews,
        settings: InsightSettings,
    ) -> Alert:
        if shift.column == UNUSUAL:
            event = np.frombuffer(self.witness).copy()
            [causes] = model.explain(event[None], self.witness_words)
            alert = alert_texts.of_unusual(now, shift, causes)
            return self._with_persona(alert, event, now, model, reviews, settings)
        if shift.column < UNUSUAL:
            cluster = anchor_column(shift.column)
            return alert_texts.of_anchor(now, shift, cluster, self.anchors[cluster])
        name = self._name_of(shift.column, now, reviews, settings)
        return alert_texts.of_persona(now, shift, name)

    def _name_of(
        self, persona: int, now: Moment, reviews: Reviews, settings: InsightSettings
    ) -> str:
        table, personas = reviews.landmarks.table, reviews.lineage.personas
        owners = dict(zip(table["id"].tolist(), table["segment"].tolist(), strict=True))
        named = {*owners.values(), persona}
        own = {each: personas[each].name.text or f"group {each}" for each in named}
        given = {
            owners[cluster]: name for cluster, name in self.anchors.items() if cluster in owners
        }
        return shown_names(own, given | settings.names_for(now.key))[persona]

    def _with_persona(
        self,
        alert: Alert,
        event: Array,
        now: Moment,
        model: EventModel,
        reviews: Reviews,
        settings: InsightSettings,
    ) -> Alert:
        """Name the persona nearest to an event. With one feature that would only repeat it."""
        if len(model.features) < 2 or not (landmarks := reviews.landmarks).scale:
            return alert
        (row,) = landmarks.place(np.array([_NO_CLUSTER]), model.columns(event[None]))
        if row < 0:
            return alert
        persona = int(landmarks.table["segment"][row % len(landmarks)])
        return alert_texts.near_persona(alert, self._name_of(persona, now, reviews, settings))

    def _end_shifts(self, shares: Shares, now: Moment) -> None:
        for alert in self.log.of_type("anomaly", "share_halved", "share_surged", "anchor_quiet"):
            column = UNUSUAL if alert.segment is None else alert.segment
            column = column if alert.cluster is None else anchor_column(alert.cluster)
            if alert.id != self.episode and (ending := shares.ending_of(column)):
                self.log.resolve(alert.id, ending, now)

    def _announce(
        self,
        shares: Shares,
        review: Review,
        now: Moment,
        model: EventModel,
        reviews: Reviews,
        settings: InsightSettings,
    ) -> None:
        """A sensor meets new states all the time. Its ranges tell which of them matter."""
        personas = reviews.lineage.personas
        row = self.new_groups.find(review, not settings.wanted, personas, model.settings)
        if row is None or not (shares.is_mature and shares.is_steady):
            return
        if self.log.of_type("anomaly") or self._has_just_raised(now, "share_surged"):
            return
        if self.ranges and self.ranges.is_gauge and shares.since_unusual > _GAUGE_MEMORY:
            return  # A slow key's model forgets a state that comes once a day.
        if len(self.log.of_type("new_group")) < MOST_NEW_GROUPS:
            shown = review.scene.shown
            label = review.scene.labeller.labels(shown, CLUSTER_TRAITS)[row]
            alert = alert_texts.of_new_group(now, int(shown.ids[row]), label, int(shown.sizes[row]))
            self.log.add(alert, now.key)
            self.announced_at = now.events

    def _begin_episode(self, found: Departure, alert: Alert, now: Moment) -> None:
        if found.signal == VALUE:
            is_known = self.log.of_type("anomaly") or self._is_of_new_group(found, now)
            if not is_known and not self._has_just_raised(now, "share_surged"):
                self.episode = self.log.add(alert, now.key)
        elif not self._is_of_new_group(
            found, now
        ):  # An average moves whenever the mix of personas does.
            is_mix = bool(self.shares and self.shares.is_steady and not found.is_gauge)
            self.waiting, self.waited = alert, 0 if is_mix else _LEAST_WAIT

    def _is_of_new_group(self, found: Departure, now: Moment) -> bool:
        """The ranges take some hours to learn of a group that has been announced."""
        if not self.announced_at or now.events > self.announced_at + _SAME_CAUSE:
            return False
        if found.signal != VALUE:
            return True
        center = np.frombuffer(self.new_groups.places[-1].center)[found.column]
        return bool(
            abs(found.value - center)
            < min(abs(found.value - found.low), abs(found.value - found.high))
        )

    def _end_wait(self, ranges: Ranges, alert: Alert, now: Moment) -> None:
        is_shifting = self.shares and self.shares.is_shifting
        self.waited += 1
        if self.log.in_force:
            self.waiting = None
        elif self.waited > (_MOST_WAIT if is_shifting else _LEAST_WAIT):
            alert.seq, alert.time, alert.events = now.seq, now.time, now.events
            self.episode, self.waiting = self.log.add(alert, now.key), None

    def _explains(self, ranges: Ranges, shift: Shift, now: Moment) -> bool:
        if self.episode and ranges.is_active:
            found = ranges.departure
            began = now.events - shift.lasted
            has_followed = any(began <= alert.events for alert in self.log.of_type("anomaly"))
            if found.is_gauge or found.signal == VALUE or has_followed:
                return True
        is_soon = now.events - self.shifted_at <= _SAME_CAUSE and not shift.is_by_hour
        if is_soon and self.shifted_at and shift.is_surge and shift.share < _FLOOD:
            return True  # The mix is still settling.
        since = now.events - self.announced_at
        is_announced = bool(self.announced_at) and since <= shift.lasted + _SAME_CAUSE / 2
        if shift.column == UNUSUAL:
            is_faint = shift.top_score < _STRIKING_SCORE
            return is_faint or is_announced or bool(self.log.of_type("anomaly", "share_surged"))
        falls = [] if shift.is_surge or shift.column < 0 else self.log.of_type("share_halved")
        if any(now.events - shift.lasted <= alert.events for alert in falls):
            return True  # They fell together.
        if is_announced and shift.is_surge and shift.usual < _NEWBORN:
            return True
        # Where the hours are known, unusual events that raised nothing are a habit.
        is_told = is_announced or bool(self.log.of_type("anomaly"))
        return shift.is_of_unusual and (is_told or shift.is_by_hour)

    def _has_just_raised(self, now: Moment, kind: str) -> bool:
        return any(now.events - alert.events <= _SAME_CAUSE for alert in self.log.of_type(kind))


def _is_new(alert: Alert, now: Moment, window: float) -> bool:
    """Without times, a group is new for a while of events."""
    if now.time and alert.time:
        return abs(now.clock - alert.time.timestamp()) < window
    return now.events - alert.events < min(alert.events, 10 * _SAME_CAUSE)
