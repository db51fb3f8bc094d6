"""A record of the alerts output."""

from datetime import datetime
from typing import Literal, Self

import msgspec


class AlertRecord(msgspec.Struct, frozen=True, kw_only=True):
    """An alert that was raised or resolved. One about the whole input has the key ""."""

    id: str  # the same for the same alert, whatever the restarts
    key: str = ""
    type: str
    state: Literal["raised", "resolved"] = "raised"
    time: datetime | None
    text: str
    details: dict[str, str | int] = {}

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, message: str | bytes) -> Self:
        return msgspec.json.decode(message, type=cls)
