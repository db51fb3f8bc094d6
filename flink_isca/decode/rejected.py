"""The message for a record that was not learned."""

import base64
from typing import Literal, Self

import msgspec

KEPT_BYTES = 64 << 10  # escaped sixfold and in base64 too, this still fits a Kafka message

Cause = Literal["format", "key", "time", "feature", "weight", "id", "entity", "excluded", "outlier"]
Position = dict[str, str | int]


class Rejected(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    cause: Cause
    reason: str
    position: Position  # topic, partition and offset, or file and line
    size: int
    record: str  # the first `KEPT_BYTES`, as text
    base64: str | None = None  # the same bytes exactly, when they are not UTF-8

    @classmethod
    def of(cls, record: bytes, position: Position, cause: Cause, reason: str) -> Self:
        kept = record[:KEPT_BYTES]
        text = kept.decode(errors="replace")
        exact = None if kept.isascii() or text.encode() == kept else base64.b64encode(kept).decode()
        return cls(cause, reason, position, len(record), text, exact)

    @property
    def where(self) -> str:
        named = self.position.items()
        return ", ".join(str(at) if name == "file" else f"{name} {at}" for name, at in named)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, message: str | bytes) -> Self:
        return msgspec.json.decode(message, type=cls)
