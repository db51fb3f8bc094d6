"""The wanted fields of a Protobuf message, as a plain message for ptars to decode.

It has no recursion, maps, enums or well-known types. Those get their meaning from the shape.
"""

from typing import Any

import polars as pl
import ptars
from google.protobuf import descriptor_pb2, descriptor_pool

from flink_isca.decode import logical
from flink_isca.decode.schemas.schema import (
    Paths,
    SchemaError,
    Shape,
    by_field,
    check_wanted_types,
    in_items,
    in_values,
)

Field = descriptor_pb2.FieldDescriptorProto

MAX_FIELD_NUMBER = 1_000_000  # of a wanted field; ptars makes a table with a row for each number
_WRAPPED = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
# Each of these stands for whichever of its fields is set.
TRANSPARENT = {
    *(f"google.protobuf.{name}Value" for name in (*_WRAPPED, "List", "")),
    "google.protobuf.Struct",
    "google.type.Decimal",
}


def _timestamps(column: pl.Series) -> list[pl.Series]:
    seconds = column.struct.field("seconds").clip(-(10**12), 10**12)
    return logical.times(seconds * 10**6 + column.struct.field("nanos") // 1000, 1e6)


def _durations(column: pl.Series) -> list[pl.Series]:
    seconds = column.struct.field("seconds").cast(pl.Float64)
    return logical.seconds(seconds * 1e9 + column.struct.field("nanos"), 1e9)


def _times_of_day(column: pl.Series) -> list[pl.Series]:
    part = column.struct.unnest().cast(pl.Float64)
    seconds = part["hours"] * 3600 + part["minutes"] * 60 + part["seconds"]
    return logical.seconds(seconds * 1e9 + part["nanos"], 1e9)


def _dates(column: pl.Series) -> list[pl.Series]:
    part = column.struct.unnest().cast(pl.String)
    month, day = part["month"].str.zfill(2), part["day"].str.zfill(2)
    return [part["year"].str.zfill(4) + "-" + month + "-" + day]


# Each of these is one value, made of several fields.
COMPOUND: dict[str, logical.Reading] = {
    "google.protobuf.Timestamp": _timestamps,
    "google.protobuf.Duration": _durations,
    "google.type.TimeOfDay": _times_of_day,
    "google.type.Date": _dates,
    "confluent.type.Decimal": logical.scaled_decimals,
}


class Projection:
    def __init__(self, message: Any, paths: Paths) -> None:
        self._file = descriptor_pb2.FileDescriptorProto(name="wanted.proto", syntax="proto3")
        name, self.shape = self._message(message, paths, 1)
        file = descriptor_pool.DescriptorPool().AddSerializedFile(self._file.SerializeToString())
        plain = file.message_types_by_name[name]
        self.decode = ptars.HandlerPool([file]).get_for_message(plain).array_to_record_batch

    def _message(self, message: Any, paths: Paths, depth: int) -> tuple[str, Shape]:
        is_transparent, read = message.full_name in TRANSPARENT, COMPOUND.get(message.full_name)
        plain, shapes, wanted = self._new_message(depth), {}, by_field(paths)
        for field in message.fields:
            if not is_transparent:
                within = wanted.get(field.name, frozenset()) | ({""} if read else set())
                if within:
                    shapes[field.name] = self._field(plain, field, within, depth)
            elif field.name != "null_value" and (paths or field.label != Field.LABEL_REPEATED):
                shapes[field.name] = self._field(plain, field, paths, depth)
        if not shapes:  # Arrow loses count of the rows that have no column
            unused = min(set(range(1, len(message.fields) + 2)) - set(message.fields_by_number))
            plain.field.add(
                name="none", number=unused, type=Field.TYPE_BOOL, label=Field.LABEL_OPTIONAL
            )
        return plain.name, Shape("union" if is_transparent else "record", shapes, read)

    def _field(self, message: Any, field: Any, paths: Paths, depth: int) -> Shape:
        if field.number > MAX_FIELD_NUMBER:
            raise SchemaError(
                f"the number of its field {field.name!r} is over the limit of {MAX_FIELD_NUMBER:,}"
            )
        repeats = field.label == Field.LABEL_REPEATED
        label = Field.LABEL_REPEATED if repeats else Field.LABEL_OPTIONAL
        plain = message.field.add(
            name=field.name, number=field.number, type=field.type, label=label
        )
        plain.json_name = f"field{field.number}"  # `a_b` and `aB` would clash
        if is_map(field):
            entry, (key, value) = self._new_message(depth + 1), field.message_type.fields
            self._field(entry, key, frozenset(), depth + 1)
            plain.type_name = f".{entry.name}"
            return Shape("map", {"item": self._field(entry, value, in_values(paths), depth + 1)})
        shape, within = Shape("value"), in_items(paths) if repeats else paths
        if field.message_type:
            name, shape = self._message(field.message_type, within, depth + 1)
            plain.type, plain.type_name = Field.TYPE_MESSAGE, f".{name}"
        elif field.enum_type:
            plain.type, shape = Field.TYPE_INT32, Shape("value", read=_symbols(field.enum_type))
        elif field.type == Field.TYPE_BYTES:
            shape = Shape("value", read=logical.as_base64)
        if field.has_presence and not field.message_type:
            # In a oneof of its own, a field that is not sent is null and not its default.
            plain.oneof_index = len(message.oneof_decl)
            message.oneof_decl.add(name=f"_presence_of_{field.number}")
        return Shape("list", {"item": shape}) if repeats else shape

    def _new_message(self, depth: int) -> Any:
        check_wanted_types(count := len(self._file.message_type), depth)
        return self._file.message_type.add(name=f"Message{count}")


def is_map(field: Any) -> bool:
    return bool(field.message_type) and field.message_type.GetOptions().map_entry


def _symbols(enum: Any) -> logical.Reading:
    """A value that the schema does not name is its number."""
    names = {value.number: value.name for value in reversed(enum.values)}

    def read(column: pl.Series) -> list[pl.Series]:
        seen = column.drop_nulls().unique()
        spelled = pl.Series([names.get(number, str(number)) for number in seen], dtype=pl.String)
        return [column.replace_strict(seen, spelled, default=None, return_dtype=pl.String)]

    return read
