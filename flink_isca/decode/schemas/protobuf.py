"""Protobuf records: Google's library parses the schema, and ptars decodes the wanted fields."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from flink_isca.decode.json_scan import MAX_DEPTH
from flink_isca.decode.raw import RawRecords, groups
from flink_isca.decode.schemas import protobuf_scan, wire
from flink_isca.decode.schemas.protobuf_shapes import (
    COMPOUND,
    TRANSPARENT,
    Field,
    Projection,
    is_map,
)
from flink_isca.decode.schemas.schema import Decoding, Paths, Schema, SchemaError, rows_without

_WIRE_TYPES = {
    **dict.fromkeys(
        [Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64], protobuf_scan.FIXED64
    ),
    **dict.fromkeys(
        [Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32], protobuf_scan.FIXED32
    ),
    **dict.fromkeys([Field.TYPE_STRING, Field.TYPE_BYTES, Field.TYPE_MESSAGE], protobuf_scan.SIZED),
    Field.TYPE_GROUP: protobuf_scan.GROUP,
}


class ProtobufSchema(Schema):
    def __init__(self, descriptors: bytes, name: str, message: str | None = None) -> None:
        """`descriptors` is a set of files, with the main one last.

        Without a `message`, each record begins with the indexes of its own.
        """
        self.name, pool = name, descriptor_pool.DescriptorPool()
        self._message = functools.lru_cache(maxsize=256)(_Message)
        try:
            files = descriptor_pb2.FileDescriptorSet.FromString(descriptors).file
            self._file = [pool.AddSerializedFile(file.SerializeToString()) for file in files][-1]
        except (DecodeError, IndexError, TypeError) as error:
            raise SchemaError(
                f"it is not a whole set of descriptors, as `protoc --include_imports -o` writes "
                f"({error})"
            ) from None
        self._only = message and self._named(message)

    def choose(self, features: Sequence[str]) -> str:
        """The message that bare records are: one that no other holds, and that has the features."""
        messages = list(self._file.message_types_by_name.values())
        held = {
            field.message_type
            for one in messages
            for field in one.fields
            if field.message_type != one
        }
        held |= {
            field.message_type.fields[1].message_type
            for one in messages
            for field in one.fields
            if is_map(field)
        }
        tops = {name.partition(".")[0] for name in features}
        fitting = [one for one in messages if tops and tops <= set(one.fields_by_name)]
        for found in (fitting, [one for one in fitting or messages if one not in held]):
            if len(found) == 1:
                return found[0].full_name
        names = [one.name for one in fitting or messages]
        if not names:
            raise SchemaError("it has no message")
        raise SchemaError(
            f"the records could be any of its messages {', '.join(names[:20])}. Say which, by "
            f"adding #{names[0]} to the file's name"
        )

    def events(self, bodies: RawRecords) -> Iterator[Any]:
        for message, own, _ in self._by_message(bodies, {}):
            kind = message_factory.GetMessageClass(message.descriptor)
            for row in np.flatnonzero(message.check(own)[:, 0] == wire.SOUND).tolist():
                with contextlib.suppress(DecodeError):
                    yield _as_python(kind.FromString(own[row]))

    def _decode(self, bodies: RawRecords, paths: Paths, faults: dict[int, str]) -> list[Decoding]:
        decodings = []
        for message, own, rows in self._by_message(bodies, faults):
            verdicts = message.check(own)
            faults.update(wire.damages(self.name, rows, verdicts, message.fields))
            if len(sound := np.flatnonzero(verdicts[:, 0] == wire.SOUND)):
                projection = message.projection(paths)
                batch = projection.decode(own.take(sound).to_arrow().cast(pa.binary()))
                column = pl.Series(batch.to_struct_array())
                decodings.append(Decoding(projection.shape, column, rows[sound]))
        return decodings

    def _by_message(
        self, bodies: RawRecords, faults: dict[int, str]
    ) -> Iterator[tuple["_Message", RawRecords, np.ndarray]]:
        rows = rows_without(faults, len(bodies))
        bodies = bodies.take(rows)
        if self._only:
            yield self._message(self._only), bodies, rows
            return
        indexes = np.empty(len(bodies), np.int64)
        protobuf_scan.read_indexes(bodies.data, bodies.starts, bodies.ends, indexes)
        for packed, own in groups(indexes):
            if descriptor := self._at(packed):
                yield self._message(descriptor), bodies.take(own), rows[own]
            else:
                reason = f"the record's message indexes name no message of {self.name}"
                faults.update(dict.fromkeys(rows[own].tolist(), reason))

    def _at(self, packed: int) -> Any:
        found, choices = None, list(self._file.message_types_by_name.values())
        while packed > 0:
            packed, place = divmod(packed, 1 << protobuf_scan.INDEX_BITS)
            if place <= len(choices) and choices[place - 1].GetOptions().map_entry:
                # A producer that counts in the schema's text does not see the types of its maps.
                choices = [one for one in choices if not one.GetOptions().map_entry]
            if place > len(choices):
                return None
            found = choices[place - 1]
            choices = list(found.nested_types)
        return found

    def _named(self, name: str) -> Any:
        for full_name in (f"{self._file.package}.{name}", name):
            with contextlib.suppress(KeyError):
                return self._file.pool.FindMessageTypeByName(full_name)
        others = ", ".join(list(self._file.message_types_by_name)[:20])
        raise SchemaError(f"it has no message {name!r}. It has: {others}")


class _Message:
    """One type of record, with the table of all the fields that it can hold."""

    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.projection = functools.lru_cache(maxsize=4)(functools.partial(Projection, descriptor))
        messages, places = [descriptor], {descriptor: 0}
        table, bounds, self.fields = [], [0], []
        for message in messages:  # which grows meanwhile
            for field in sorted(message.fields, key=lambda field: field.number):
                wire_type = _WIRE_TYPES.get(field.type, protobuf_scan.VARINT)
                holds = protobuf_scan.BYTES
                if inner := field.message_type:
                    if (holds := places.setdefault(inner, len(messages))) == len(messages):
                        messages.append(inner)
                elif field.type == Field.TYPE_STRING:
                    holds = protobuf_scan.STRING
                elif field.label == Field.LABEL_REPEATED and wire_type != protobuf_scan.SIZED:
                    holds = protobuf_scan.PACKED
                table.append((field.number, wire_type, holds))
                self.fields.append(field.name)
            bounds.append(len(table))
        self.fields.append("")  # the last place is that of no field
        self._table = np.array(table, np.int64).reshape(-1, 3), np.array(bounds)

    def check(self, bodies: RawRecords) -> np.ndarray:
        stack, verdicts = np.empty((MAX_DEPTH, 2), np.int64), np.zeros((len(bodies), 2), np.int32)
        protobuf_scan.scan(bodies.data, bodies.starts, bodies.ends, *self._table, stack, verdicts)
        return verdicts


def _as_python(message: Any) -> Any:
    """Enough of a message to name its fields."""
    kind = getattr(message, "DESCRIPTOR", None)
    if kind is None or kind.full_name in COMPOUND:
        return message
    event: dict[str, Any] = {}
    for field in kind.fields:
        value = getattr(message, field.name)
        if is_map(field):
            keys = {key: key if isinstance(key, str) else str(key).lower() for key in sorted(value)}
            event[field.name] = {name: _as_python(value[key]) for key, name in keys.items()}
        elif not field.has_presence or message.HasField(field.name):
            event[field.name] = _as_python(value)
    return next(iter(event.values()), None) if kind.full_name in TRANSPARENT else event
