"""A record of the alerts output."""

from datetime import datetime
from typing import Literal, Self

import msgspec

KEY_ALERT_TYPES = ("anomaly", "share_halved", "share_surged", "new_group", "anchor_quiet", "silent")
ALERT_TYPES = (*KEY_ALERT_TYPES, "input_lost", "output_lost")

# Why an alert was resolved.
Ending = Literal[
    "recovered",  # Things are as usual again.
    "accepted",  # The change has lasted, and is now what is usual.
    "regrouped",  # Its segment or anchor is no more.
    "expired",  # The key's clusters expired in a silence.
    "forgotten",  # So did the key.
]
ENDINGS: dict[Ending, str] = {
    "recovered": "things are back to usual",
    "accepted": "it has lasted and now counts as usual",
    "regrouped": "the personas have changed",
    "expired": "the key's clusters have expired",
    "forgotten": "the key has been forgotten",
}


class AlertRecord(msgspec.Struct, frozen=True, kw_only=True):
    """An alert that was raised or resolved. One about the whole input has the key ""."""

    id: str  # the same for the same alert, whatever the restarts
    key: str = ""
    type: str
    state: Literal["raised", "resolved"] = "raised"
    time: datetime | None  # the event time at which it was raised, or resolved
    text: str
    began: datetime | None = None  # the first sign of it
    events: int | None = None  # the key's, up to the one that raised or resolved it
    segment: int | None = None
    label: str | None = None  # the segment's name
    ended: Ending | None = None
    details: dict[str, str | int | float] = {}

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, message: str | bytes) -> Self:
        return msgspec.json.decode(message, type=cls)
