"""The most bytes that a summary can take, so that too small a topic is refused at the start."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from flink_isca.fields import ClusteredField, Description, Field
from flink_isca.limits import LONGEST_CATEGORY, LONGEST_ID, MOST_VALUES, SHOWN_BYTES
from flink_isca.model import compact
from flink_isca.model.summary import (
    CLUSTER_TRAITS,
    EXEMPLARS,
    MOST_ABSENT,
    MOST_NEW_GROUPS,
    MOST_SEGMENT_CHANGES,
    MOST_SEGMENTS,
    SEGMENT_TRAITS,
    Alert,
    Change,
    Cluster,
    Health,
    Segment,
    SegmentChange,
    Summary,
    most_changes,
)
from flink_isca.settings import Settings

# The longest of their kind. JSON must escape a quote.
_COUNT, _NUMBER, _SHARE = 2**63 - 1, -1.2345678901234567e-100, 0.999999
_MOMENT, _SHOWN = datetime.max.replace(tzinfo=UTC), '"' * SHOWN_BYTES
_DESCRIBED_BYTES = {"category": 6 * (6 * SHOWN_BYTES + 64), "text": 2500}


def largest_summary(settings: Settings, fields: Sequence[Field], ids: bool) -> int:
    """An upper bound on the bytes of its Kafka record, without the key and the reason."""
    plain = _size(settings, fields, settings.input.described, ids, 0)
    item_bytes = compact.item_bytes(fields, settings.model.max_clusters)
    if not item_bytes or plain <= compact.LARGEST_PLAIN:
        return plain
    return max(_size(settings, fields, (), False, item_bytes), compact.LARGEST_PLAIN)


def _size(
    settings: Settings,
    fields: Sequence[Field],
    described: Sequence[Field],
    ids: bool,
    item_bytes: int,
) -> int:
    model, insight = settings.model, settings.insight
    packed = [field for field in fields if item_bytes and field.kind == "array"]
    point = [value for field in fields if field not in packed for value in _longest_center(field)]
    arrays = sum(compact.packed_size(field, item_bytes) for field in packed)
    named = [field.name + _SHOWN * (field.kind == "category") for field in fields]
    trait = f"typical {max(named, key=_bytes_of, default='')} ({_NUMBER}), "
    rule = max((rule.name for rule in insight.rules), key=_bytes_of, default=None)
    reason = " " * (295 if rule else 235)
    shared: dict[str, Any] = {
        "id": _COUNT,
        "center": point,
        "present": [0.999] * len(point),
        "radius": _NUMBER,
        "size": _COUNT,
        "share": _NUMBER,
        "exemplars": ('"' * LONGEST_ID,) * EXEMPLARS if ids else (),
        "health": Health("yellow", 999.99, 0.999, False, "bursting", rule, 0.999, reason),
    }
    cluster = Cluster(
        **shared, weight=_NUMBER, ldr=_NUMBER, last_update=_MOMENT, label=trait * CLUSTER_TRAITS
    )
    if packed:
        cluster.health = msgspec.structs.replace(shared["health"], reason=None)
    anchors = [anchor.name for anchor in model.anchors]
    segment = Segment(
        **shared,
        name=max([trait * 4, *(given.name for given in insight.names)], key=_bytes_of),
        label=trait * SEGMENT_TRAITS,
        recent_share=_NUMBER,
        members=[],
        anchor=max(anchors, key=_bytes_of, default=None),
        describe={
            field.name: Description(text=field.name + " " * _DESCRIBED_BYTES.get(field.kind, 160))
            for field in described
        },
    )
    of_share = _alert(f"{'words and figures':90}{segment.name}", segment.name, {})
    of_group = _alert(f"{'words and figures':90}{cluster.label}", cluster.label, {})
    causes = f"{'words and figures':100}{trait}{_SHOWN}{_SHOWN}" * 3
    of_anomaly = _alert(causes + segment.name, segment.name, {"feature": trait, "value": _NUMBER})
    budget, segments = model.max_clusters, min(model.max_clusters, MOST_SEGMENTS)
    expired = min(budget, compact.MOST_EXPIRED_CENTERS) if packed else budget
    ended = SegmentChange(type="ended", ids=[_COUNT], returned=True)
    pieces = [
        (1, _frame(fields, described)),
        (1, [settings.input.weight, insight.limits]),
        (1, [{"anchor": name} for name in anchors]),
        (budget, [cluster, _COUNT]),  # with its id among a segment's members
        (segments, [segment, ended, ended]),
        (MOST_SEGMENT_CHANGES, SegmentChange(type="merged", ids=[_COUNT] * 4, into=[_COUNT])),
        (segments + MOST_ABSENT + len(anchors), of_share),
        (MOST_NEW_GROUPS, of_group),
        (2, of_anomaly),
        (budget, Change(type="expired", ids=[_COUNT], size=_COUNT)),
        (expired, {"center": point}),
        (most_changes(budget), Change(type="merged", ids=[_COUNT, _COUNT], into=[_COUNT])),
    ]
    rest = sum(times * (_bytes_of(piece) + 1) for times, piece in pieces)
    return rest + (budget + segments + expired) * arrays


def _alert(text: str, label: str, details: dict[str, Any]) -> Alert:
    """The text also has the key."""
    counts: dict[str, Any] = dict.fromkeys(("seq", "events", "cluster"), _COUNT)
    about: dict[str, Any] = {
        "id": "0" * 16,
        "label": label,
        "details": details | {"share": 0.9999, "usual": 0.9999},
    }
    moments: dict[str, Any] = {"time": _MOMENT, "began": _MOMENT}
    return Alert(type="share_halved", text=text + _SHOWN, **counts | about | moments)


def _longest_center(field: Field) -> list[float]:
    return [_SHARE] * (1 + MOST_VALUES) if field.kind == "category" else [_NUMBER] * field.length


def _frame(fields: Sequence[Field], described: Sequence[Field]) -> Summary:
    values = {str(place).rjust(LONGEST_CATEGORY, '"'): 9999 for place in range(MOST_VALUES)}
    names, placed = [], []
    for field in fields:
        own = values if field.kind == "category" else {}
        names += [f"{field.name}={value}" for value in ["*", *own]] if own else field.names
        placed.append(
            ClusteredField(
                field.name, field.kind, field.length, column=9999, values=own, item_bytes=1
            )
        )
    is_number = [field.kind == "number" for field in fields for _ in _longest_center(field)]
    counters = (field.name for field in msgspec.structs.fields(Summary) if field.type is int)
    return msgspec.structs.replace(
        Summary(events=0, features=names, scale=[_NUMBER] * len(names), rmse=_NUMBER, clusters=[]),
        time=_MOMENT,
        fields=placed,
        described=list(described),
        compression=[_NUMBER if each else 0.0 for each in is_number],
        metric="cosine",
        max_radius=_NUMBER,
        **dict.fromkeys(counters, _COUNT),
    )


def _bytes_of(piece: object) -> int:
    return len(msgspec.json.encode(piece))
