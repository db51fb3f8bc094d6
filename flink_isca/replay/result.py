"""What `replay --json` and `compare --json` print. People keep it, so it has a version."""

import itertools
from datetime import datetime
from typing import Any, Literal, Self

import msgspec

from flink_isca.alerts import AlertRecord
from flink_isca.errors import InputError
from flink_isca.model.summary import Summary

SCHEMA = 2  # 1 had no `schema` and nothing on personas

Verdict = Literal["same", "better", "worse", "different"]
BEST_FIRST: tuple[Verdict, ...] = ("better", "same", "different", "worse")
FindingType = Literal["merged", "split", "lost", "new"]
PersonaChangeType = Literal["merged", "split", "appeared", "vanished"]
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
    importance: float  # the squared error at stake, over that of the finer variant
    live_ids: list[int]
    candidate_ids: list[int]
    center: dict[str, float]  # of the clusters concerned


class PersonaChange(msgspec.Struct, kw_only=True):
    """Something that a candidate did to the live personas of one key."""

    type: PersonaChangeType
    key: str
    text: str
    share: float  # of the key's events
    distinct: bool  # whether it crosses a real gap, or only cuts one mass of events elsewhere
    live_ids: list[int]  # of segments
    candidate_ids: list[int]


class Personas(msgspec.Struct, kw_only=True):
    """One variant's final personas. None is a figure that the input cannot give."""

    variant: str  # its name
    count: int
    sharpness: float | None = None  # the share of the features' variance between personas
    outcome: Estimate | None = None  # the share of the outcome's variance between personas
    # Against the live variant:
    outcome_change: Estimate | None = None
    moved: float | None = None  # the share of the events that change persona
    moved_events: int | None = None
    moved_entities: int | None = None  # with --entity, where every share is of entities
    lost: float | None = None  # the share of the events in distinct personas that it loses
    found: float | None = None  # and in those that only it has
    changes: list[PersonaChange] = []  # the distinct ones first, and then by events


class Measures(msgspec.Struct, kw_only=True):
    """How one variant did. None is a figure that the input cannot give."""

    clusters: int
    error: float | None = None  # typical RMS distance of events to their cluster before learning
    coverage: float | None = None  # the share of events that fell inside a published cluster
    state_bytes: int | None = None
    outcome: Estimate | None = None  # the share of the outcome's variance between clusters
    # Against the live variant:
    agreement: float | None = None  # the adjusted Rand index of the assignments
    error_change: Estimate | None = None  # 0.1 is a tenth more error
    outcome_change: Estimate | None = None


class Point(msgspec.Struct, kw_only=True):
    """The period that ended after the key's first `events` events. All variants share it."""

    events: int
    time: datetime | None
    clusters: int
    error: float | None
    coverage: float | None
    agreement: float | None
    state_bytes: int


class Incident(msgspec.Struct, frozen=True):
    """A time in which something is known to have been wrong."""

    key: str | None  # None is any
    start: datetime
    end: datetime


class IncidentScore(msgspec.Struct, kw_only=True):
    """How well one variant's alerts match the known incidents."""

    incidents: int
    caught: int  # incidents in which an alert was raised
    false: int  # alerts that were raised in no incident
    delay: float | None  # the median of the seconds from a caught one's start to its first alert
    missed: list[Incident]


class KeyResult(msgspec.Struct, kw_only=True):
    key: str
    verdict: Verdict | None = None  # the live variant has none
    reason: str = ""
    measures: Measures
    personas: Personas | None = None
    series: list[Point] = []
    summary: Summary | None  # the final one, unless the variant has nothing for the key


class VariantResult(msgspec.Struct, kw_only=True):
    """The live settings, or one candidate."""

    name: str
    changes: dict[str, Any] = {}  # by dotted name; the live variant has its values of the same
    verdict: Verdict | None = None
    reason: str = ""
    measures: Measures  # over all keys
    findings: list[Finding] = []
    alerts: list[AlertRecord] | None = None  # as `OUT.alerts` would have them; `compare` has none
    incidents: IncidentScore | None = None
    keys: list[KeyResult]  # every variant has the same keys, in the same order

    @property
    def raised(self) -> list[AlertRecord]:
        return [record for record in self.alerts or () if record.state == "raised"]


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


class _Versioned(msgspec.Struct):
    schema: int = 1


class Comparison(msgspec.Struct, kw_only=True):
    """With several candidates, `verdict` is the worst of theirs and `findings` has them all."""

    schema: int = SCHEMA
    verdict: Verdict
    reason: str
    personas: list[Personas] = []  # over all keys: the live variant's, and then each candidate's
    findings: list[Finding]  # the most important first
    events: int
    scale: str  # the one in which every `error` is measured, in words
    outcome: str | None = None  # the field
    verification: Verification | None = None
    live: VariantResult
    candidates: list[VariantResult]

    @property
    def members(self) -> str:
        """What the clusters are of."""
        return (
            "entities"
            if any(key.summary and key.summary.entity for key in self.live.keys)
            else "events"
        )

    def variants(self) -> list[tuple[VariantResult, Personas | None]]:
        """The live one and then each candidate, with its personas if they were compared."""
        return list(itertools.zip_longest([self.live, *self.candidates], self.personas))

    def ranked(self) -> list[VariantResult]:
        """The candidates, best first: by verdict, then by incidents, outcome and error."""

        def rank(own: VariantResult, personas: Personas | None) -> tuple[float, ...]:
            found = (-own.incidents.caught, own.incidents.false) if own.incidents else (0, 0)
            outcome = (personas and personas.outcome) or own.measures.outcome
            figures = -outcome.value if outcome else 0, own.measures.error or 0
            return BEST_FIRST.index(own.verdict or "same"), *found, *figures

        return [own for own, _ in sorted(self.variants()[1:], key=lambda pair: rank(*pair))]

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            schema = msgspec.json.decode(text, type=_Versioned).schema
            if schema > SCHEMA:
                raise InputError(
                    f"Expected a replay's result of schema {SCHEMA}, got {schema}. "
                    "Upgrade flink-isca."
                )
            # Each later schema has only added fields, whose defaults say "not measured".
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"Expected the output of `replay --json`: {error}") from None
