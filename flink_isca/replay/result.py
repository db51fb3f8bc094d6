"""What `replay --json` and `compare --json` print."""

from datetime import datetime
from typing import Any, Literal, Self

import msgspec

from flink_isca.errors import InputError
from flink_isca.model.summary import Summary

Verdict = Literal["same", "better", "worse", "different"]
FindingType = Literal["merged", "split", "lost", "new"]
Cause = Literal["late records", "other settings", "a later start"]


class Estimate(msgspec.Struct):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Finding(msgspec.Struct, kw_only=True):
    """Something that a candidate did to the live clusters of one key."""

    type: FindingType
    key: str
    candidate: str  # its name
    text: str  # one sentence, in the user's units
    share: float  # of the key's events
    importance: float  # the squared error at stake, over that of the finer side
    live_ids: list[int]
    candidate_ids: list[int]
    center: dict[str, float]  # of the clusters concerned


class Measures(msgspec.Struct, kw_only=True):
    """How one side did. None is a figure that the input cannot give."""

    clusters: int
    error: float | None = None  # typical RMS distance of events to their cluster before learning
    coverage: float | None = None  # the share of events that fell inside a published cluster
    state_bytes: int | None = None
    outcome: Estimate | None = None  # the share of the outcome's variance between clusters
    # Against the live side:
    agreement: float | None = None  # the adjusted Rand index of the assignments
    error_change: Estimate | None = None  # 0.1 is a tenth more error
    outcome_change: Estimate | None = None


class Point(msgspec.Struct, kw_only=True):
    """The period that ended after the key's first `events` events. All sides share the periods."""

    events: int
    time: datetime | None
    clusters: int
    error: float | None
    coverage: float | None
    agreement: float | None
    state_bytes: int


class KeyResult(msgspec.Struct, kw_only=True):
    key: str
    verdict: Verdict | None = None  # the live side has none
    measures: Measures
    series: list[Point] = []
    summary: Summary | None  # the final one, unless the side has nothing for the key


class Side(msgspec.Struct, kw_only=True):
    """The live settings, or one candidate."""

    name: str
    changes: dict[str, Any] = {}  # by dotted name; the live side has its values of the same
    verdict: Verdict | None = None
    reason: str = ""
    measures: Measures  # over all keys
    findings: list[Finding] = []
    keys: list[KeyResult]  # every side has the same keys, in the same order


class Difference(msgspec.Struct, kw_only=True):
    """The first published message that a replay does not reproduce."""

    key: str
    seq: int
    events: int
    what: str
    cause: Cause
    evidence: str


class Verification(msgspec.Struct, kw_only=True):
    matched: int  # messages
    unchecked: int  # those past the replay's end, or after their key's first difference
    difference: Difference | None = None


class Comparison(msgspec.Struct, kw_only=True):
    """With several candidates, `verdict` is the worst of theirs and `findings` has them all."""

    verdict: Verdict
    reason: str
    findings: list[Finding]  # the most important first
    events: int
    scale: str  # the one in which every `error` is measured, in words
    outcome: str | None = None  # the field
    verification: Verification | None = None
    live: Side
    candidates: list[Side]

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"Expected the output of `replay --json`: {error}") from None
