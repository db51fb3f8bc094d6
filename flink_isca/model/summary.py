"""The summary message: a whole snapshot of one key's clusters."""

from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from flink_isca.alerts import ALERT_TYPES
from flink_isca.errors import InputError
from flink_isca.fields import ClusteredField, Description, Field

SCHEMA = 2
EXEMPLARS = 3
LONGEST_RULE_NAME = 40
CLUSTER_TRAITS, SEGMENT_TRAITS = 2, 3  # the most features that a label names
MOST_SEGMENTS = 64
MOST_SEGMENT_CHANGES = 64  # merges and splits in one message
LONGEST_NAME = 200
MOST_NEW_GROUPS = 8
MOST_ABSENT = 8  # segments that have ended and are still watched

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


class Limits(msgspec.Struct, frozen=True, gc=False):
    """The job's settings by which a `Health` got its colour."""

    window: str
    max_drift: float | None  # JSON has null for infinity
    min_freshness: float
    min_fit: float


class Cluster(msgspec.Struct, omit_defaults=True, gc=False):
    """A published cluster. `size` counts events, and `weight` is their decayed, weighted mass."""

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
    """It is listed while it holds, with the fields of the `AlertRecord` that raised it."""

    id: str = ""  # Schema 1 had none.
    type: str  # one of `ALERT_TYPES`
    text: str
    seq: int  # of the first message that listed it
    time: datetime | None
    events: int
    began: datetime | None = None
    segment: int | None = None
    label: str | None = None
    cluster: int | None = None
    details: dict[str, str | int | float] = {}


class Change(msgspec.Struct, omit_defaults=True, gc=False):
    """The clusters `ids` were born, became the clusters `into`, or expired at `center`."""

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
    weighted_by: str | None = None  # the field of `input.weight`
    limits: Limits | None = None
    features: list[str]
    fields: list[ClusteredField] = []
    described: list[Field] = []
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

    def to_record(self) -> str:
        """For Kafka: as `to_json`, but with long arrays packed if it would be too large."""
        from flink_isca.model import compact  # The command line starts without NumPy.

        plain = msgspec.json.encode(self)
        if len(plain) > compact.LARGEST_PLAIN and any(field.item_bytes for field in self.fields):
            plain = msgspec.json.encode(compact.packed(msgspec.to_builtins(self), self.fields))
        return plain.decode()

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
    start = message[:60] if isinstance(message, str) else message[:60].decode(errors="replace")
    try:
        if part is not Head and start.startswith('{"packed"'):
            from flink_isca.model.compact import unpacked

            summary = msgspec.convert(unpacked(msgspec.json.decode(message)), part)
        else:
            summary = msgspec.json.decode(message, type=part)
    except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        if part is not Head and type(error) is not msgspec.DecodeError:
            read_summary(message, Head)  # a newer schema is the better explanation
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

    Between two messages each published cluster may leave and another arrive. The rest is room
    for clusters that came and went in between, which are the only ones ever dropped.
    """
    return 3 * max_clusters + 16
