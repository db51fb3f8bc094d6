"""The summary message: a whole snapshot of one key's clusters."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, TypeVar

import msgspec

from flink_isca.errors import InputError
from flink_isca.fields import ClusteredField, Description
from flink_isca.limits import LONGEST_ID
from flink_isca.model.settings import ModelSettings

SCHEMA = 2
EXEMPLARS = 3
LONGEST_RULE_NAME = 40
CLUSTER_TRAITS, SEGMENT_TRAITS = 2, 3  # the most features that a label names
MOST_SEGMENTS = 64
MOST_SEGMENT_CHANGES = 64  # merges and splits in one message
LONGEST_NAME = 200
MOST_NEW_GROUPS = 8

ALERT_TYPES = ("share_halved", "new_group", "anchor_quiet")

Status = Literal["green", "yellow", "red"]


class Health(msgspec.Struct, omit_defaults=True, gc=False):
    """`drift` is None until it is known. `fit` is to `rule`, the business rule that fits best."""

    status: Status
    drift: float | None
    freshness: float
    needs_review: bool
    activity: Literal["steady", "bursting"]
    rule: str | None = None
    fit: float | None = None
    reason: str | None = None  # why it is not green


class Cluster(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A published sphere. `size` counts events, and `weight` is their decayed, weighted mass."""

    id: int
    center: list[float]
    radius: float
    size: int
    weight: float
    share: float
    ldr: float
    last_update: datetime | None
    present: list[float] | None = None  # each feature's share of the events, unless all had all
    exemplars: tuple[str, ...] = ()
    anchor: str | None = None
    label: str = ""
    health: Health | None = None


class Segment(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """A persona: the clusters `members` as one. `anchor` is the heaviest one's, if it has one."""

    id: int
    name: str = ""
    label: str
    share: float
    recent_share: float | None = None
    size: int
    center: list[float]
    radius: float
    present: list[float] | None = None  # each feature's share of the events, unless all had all
    members: list[int]
    exemplars: tuple[str, ...]
    anchor: str | None = None
    health: Health | None = None
    describe: dict[str, Description] = {}


class SegmentChange(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """The segments `ids` were born, became the segments `into`, or ended."""

    type: Literal["born", "merged", "split", "ended"]
    ids: list[int]
    into: list[int] | None = None
    returned: bool = False  # of one that is born: the id has been in use before, for the same kind


class Alert(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """It is listed while it holds. `seq`, `time` and `events` are of the message that raised it."""

    type: str  # one of `ALERT_TYPES`
    text: str
    seq: int
    time: datetime | None
    events: int
    segment: int | None = None
    cluster: int | None = None


class Change(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """The spheres `ids` were born, became the spheres `into`, or expired at `center`."""

    type: Literal["born", "merged", "split", "expired"]
    ids: list[int]
    into: list[int] | None = None
    center: list[float] | None = None
    size: int | None = None


class Summary(msgspec.Struct, kw_only=True):
    """`events` is the clusters' sizes plus `hidden_size`, `expired_size` and `skipped`."""

    schema: int = SCHEMA
    key: str = ""
    seq: int = 0
    time: datetime | None = None
    reason: str = "read"
    events: int
    late: int = 0
    stray_times: int = 0
    entity: str | None = None  # the field. With it, each `size` counts entities.
    entities: int | None = None  # how many have a profile
    features: list[str]
    fields: list[ClusteredField] = []
    scale: list[float]
    compression: list[float] = []
    metric: Literal["rms", "cosine"] = "rms"
    rmse: float
    max_radius: float | None = None
    forced_merges: int = 0
    hidden_size: int = 0
    expired_size: int = 0
    outliers: int = 0
    skipped: int = 0
    degraded: bool = False
    warming_up: bool = False
    segments: list[Segment] = []
    segment_changes: list[SegmentChange] = []
    alerts: list[Alert] = []
    clusters: list[Cluster]
    changes: list[Change] = []
    changes_dropped: int = 0

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, message: str | bytes) -> "Summary":
        return read_summary(message, cls)


class Head(msgspec.Struct, kw_only=True, gc=False):
    """Enough of a summary to tell it from an event, and much quicker to read than all of it."""

    schema: int = SCHEMA
    key: str
    seq: int


Part = TypeVar("Part", bound=Summary | Head)


def read_summary(message: str | bytes, part: type[Part]) -> Part:
    """A summary of any schema so far, or the fields of it that a subclass of `Head` declares.

    Each schema has only added fields. Unknown fields and unknown types of alert are passed over.
    """
    try:
        summary = msgspec.json.decode(message, type=part)
    except (msgspec.DecodeError, UnicodeError) as error:
        if part is not Head and isinstance(error, msgspec.ValidationError):
            read_summary(message, Head)  # a newer schema is the better explanation
        start = message[:60] if isinstance(message, str) else message[:60].decode(errors="replace")
        raise InputError(
            f"Expected a summary message, as `run` and `summarize` write them, got {start!r}: "
            f"{error}"
        ) from None
    if summary.schema > SCHEMA:
        raise InputError(
            f"Expected a summary of schema {SCHEMA}, got {summary.schema}. Upgrade flink-isca."
        )
    if alerts := getattr(summary, "alerts", None):
        alerts[:] = [alert for alert in alerts if alert.type in ALERT_TYPES]
    return summary


def most_changes(max_clusters: int) -> int:
    """The length of the log of births, merges and splits.

    Between two messages each published sphere may leave and another arrive. The rest is room
    for spheres that came and went in between, which are the only ones ever dropped.
    """
    return 3 * max_clusters + 16


def largest_message(settings: ModelSettings, features: Sequence[str], ids: bool = True) -> int:
    """An upper bound on the bytes of a summary, without its key and reason.

    With `ids` it allows for exemplars of the greatest length, made of characters that JSON must
    escape.
    """
    count, number = 2**63 - 1, -1.2345678901234567e-100
    point, moment = [number] * len(features), datetime.max.replace(tzinfo=UTC)
    trait = f"typical {max(features, key=_encoded_size, default='')} ({number}), "
    rule = "\0" * LONGEST_RULE_NAME
    health = Health("yellow", 999.99, 0.999, False, "bursting", rule, 0.999, f"{'reasons':240}")
    names = [anchor.name for anchor in settings.anchors]
    cluster = Cluster(
        id=count,
        center=point,
        radius=number,
        size=count,
        weight=number,
        share=number,
        ldr=number,
        last_update=moment,
        exemplars=('"' * LONGEST_ID,) * EXEMPLARS if ids else (),
        label=trait * CLUSTER_TRAITS,
        health=health,
    )
    segment = Segment(
        id=count,
        name=max(trait * 4, "\0" * LONGEST_NAME, key=_encoded_size),
        label=trait * SEGMENT_TRAITS,
        share=number,
        recent_share=number,
        size=count,
        center=point,
        radius=number,
        present=[0.999] * len(features),
        members=[],
        exemplars=cluster.exemplars,
        anchor=max(names, key=_encoded_size, default=None),
        health=health,
    )
    text = f"{'words and figures':80}{segment.label}{segment.name}"
    alert = Alert(
        type="share_halved", text=text, seq=count, time=moment, events=count, cluster=count
    )
    counters = (field.name for field in msgspec.structs.fields(Summary) if field.type is int)
    frame = msgspec.structs.replace(
        Summary(events=0, features=list(features), scale=point, rmse=number, clusters=[]),
        time=moment,
        metric="cosine",
        max_radius=number,
        **dict.fromkeys(counters, count),
    )
    budget, born = settings.max_clusters, SegmentChange(type="ended", ids=[count], returned=True)
    pieces = [
        (1, frame),
        (1, [{"anchor": name} for name in names]),
        (budget, [cluster, count]),  # with its id among a segment's members
        (min(budget, MOST_SEGMENTS), [segment, born, born]),
        (MOST_SEGMENT_CHANGES, SegmentChange(type="merged", ids=[count] * 4, into=[count])),
        (min(budget, MOST_SEGMENTS) + len(names) + MOST_NEW_GROUPS, alert),
        (budget, Change(type="expired", ids=[count], center=point, size=count)),
        (most_changes(budget), Change(type="merged", ids=[count, count], into=[count])),
    ]
    return sum(times * (_encoded_size(piece) + 1) for times, piece in pieces)


def _encoded_size(piece: object) -> int:
    return len(msgspec.json.encode(piece))
