"""Flat events like an example, as bare Avro or Protobuf records, with their schema file."""

import io
import json
from collections.abc import Callable

import fastavro
from google.protobuf import descriptor_pb2, message_factory

Encode = Callable[[dict], bytes]


def avro(example: dict) -> tuple[str, Encode]:
    kinds = {str: "string", int: "long", float: "double", bool: "boolean"}
    fields = [{"name": name, "type": kinds[type(value)]} for name, value in example.items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    parsed = fastavro.parse_schema(schema)

    def encode(event: dict) -> bytes:
        fastavro.schemaless_writer(record := io.BytesIO(), parsed, event)
        return record.getvalue()

    return json.dumps(schema), encode


def protobuf(example: dict) -> tuple[str, Encode]:
    kinds = {str: "string", int: "int64", float: "double", bool: "bool"}
    types = {name: kinds[type(value)] for name, value in example.items()}
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message, lines = file.message_type.add(name="Event"), []
    for number, (name, kind) in enumerate(types.items(), 1):
        message.field.add(name=name, number=number, type=f"TYPE_{kind.upper()}")
        lines.append(f"{kind} {name} = {number};")
    event_class = message_factory.GetMessages([file])["Event"]
    schema = f'syntax = "proto3"; message Event {{ {" ".join(lines)} }}'
    return schema, lambda event: event_class(**event).SerializeToString()


FORMATS = {"avro": (".avsc", avro), "protobuf": (".proto", protobuf)}
