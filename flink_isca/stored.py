"""The one envelope for stored bytes: a version, a checksum, and MessagePack with named fields.

| Bytes | Content |
|---|---|
| 2 | the format's version, little-endian |
| 8 | XXH3 checksum of the body |
| | the body |
"""

import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from flink_isca.errors import StateError

_HEADER = struct.Struct("<HQ")

T = TypeVar("T")
Migration = Callable[[Any], Any]


class Format(Generic[T]):
    """How one kind of thing is stored.

    `layout` is today's version. Migration `i` takes the plain lists and dicts of version `i` and
    gives those of the next, so each new version adds one.
    """

    def __init__(self, name: str, layout: type[T], *migrations: Migration) -> None:
        self.name, self.version = name, 1 + len(migrations)
        self._migrations, self._decoder = migrations, msgspec.msgpack.Decoder(layout)

    def encode(self, value: T) -> bytes:
        return seal(self.version, msgspec.msgpack.encode(value))

    def decode(self, data: bytes | memoryview) -> T:
        body: bytes | memoryview = memoryview(data)[_HEADER.size :]
        version, checksum = _HEADER.unpack_from(data) if body else (0, None)
        if checksum != xxh3_64_intdigest(body) or not version:
            raise self.damaged("its checksum does not match")
        if version > self.version:
            raise StateError(
                f"The stored {self.name} has format {version}, and this release reads up to "
                f"{self.version}. Upgrade flink-isca."
            )
        try:
            if version < self.version:
                value = msgspec.msgpack.decode(body)
                for migrate in self._migrations[version - 1 :]:
                    value = migrate(value)
                body = msgspec.msgpack.encode(value)
            return self._decoder.decode(body)
        except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
            # The checksum does not cover the version, so a migration may meet anything.
            raise self.damaged(str(error)) from None

    def damaged(self, reason: str) -> StateError:
        return StateError(
            f"The stored {self.name} is damaged: {reason}. Go back to an older copy or savepoint."
        )


def seal(version: int, body: bytes) -> bytes:
    return _HEADER.pack(version, xxh3_64_intdigest(body)) + body


def named(values: list[Any], names: str) -> dict[str, Any]:
    """For migrations from a version that stored fields by their place."""
    return dict(zip(names.split(), values, strict=True))
