"""Compile, or load, the kernels that only some formats need. Each otherwise does so when met."""

import json

import polars as pl
from google.protobuf import descriptor_pb2, wrappers_pb2

from flink_isca.decode import logical
from flink_isca.decode.json_events import read_json
from flink_isca.decode.raw import RawRecords
from flink_isca.decode.schemas.avro import AvroSchema
from flink_isca.decode.schemas.protobuf import ProtobufSchema


def warm_up_formats() -> None:
    read_json(RawRecords.of([b'[{"v": [1]}]', b"\xff"]), ["v"]).columns.lists(0)
    logical.decimals(pl.Series([b"\1"]), 2)
    zero = RawRecords.of([b"\0"])
    AvroSchema([json.dumps({"type": "map", "values": "int"})], "").read(zero, 0, ["v"])
    files = descriptor_pb2.FileDescriptorSet()
    wrappers_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    ProtobufSchema(files.SerializeToString(), "").read(zero, 0, ["v"])
