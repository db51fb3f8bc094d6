"""The CPU that it takes to turn a record into an event, in each format.

python benchmarks/formats.py ROWS.parquet --features a,b,c --key FIELD --time FIELD
"""

import argparse
import io
import json
import os
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")  # as in a worker

import fastavro
import numpy as np
import polars as pl
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

from flink_isca.decode.decoder import Decoder
from flink_isca.decode.origin import Origin
from flink_isca.decode.records import RecordReader
from flink_isca.decode.settings import InputSettings

Field = descriptor_pb2.FieldDescriptorProto
BATCH = 20_000  # as in the job
AVRO = {
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    list: {"type": "array", "items": "double"},
    datetime: {"type": "long", "logicalType": "timestamp-micros"},
}
PROTOBUF = {
    bool: {"type": Field.TYPE_BOOL},
    int: {"type": Field.TYPE_INT64},
    float: {"type": Field.TYPE_DOUBLE},
    str: {"type": Field.TYPE_STRING},
    list: {"type": Field.TYPE_DOUBLE, "label": Field.LABEL_REPEATED},
    datetime: {"type": Field.TYPE_MESSAGE, "type_name": ".google.protobuf.Timestamp"},
}


def encoded(rows: list[dict], form: str, folder: Path) -> tuple[list[bytes], dict[str, str]]:
    """Flat rows as "json", "avro" or "protobuf" records, and the `[input]` that reads them."""
    kinds = {name: type(value) for row in rows for name, value in row.items() if value is not None}
    if form == "json":
        spelled = (json.dumps(row, separators=",:", default=datetime.isoformat) for row in rows)
        return [text.encode() for text in spelled], {}
    if form == "avro":
        fields = [{"name": name, "type": ["null", AVRO[kind]]} for name, kind in kinds.items()]
        schema = {"type": "record", "name": "Event", "fields": fields}
        (path := folder / "event.avsc").write_text(json.dumps(schema))
        parsed, records = fastavro.parse_schema(schema), []
        for row in rows:
            fastavro.schemaless_writer(out := io.BytesIO(), parsed, row)
            records.append(out.getvalue())
        return records, {"schema": str(path)}
    files, pool = descriptor_pb2.FileDescriptorSet(), descriptor_pool.DescriptorPool()
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    main = files.file.add(name="event.proto", dependency=[timestamp_pb2.DESCRIPTOR.name])
    message = main.message_type.add(name="Event")
    for number, (name, kind) in enumerate(kinds.items(), 1):
        message.field.add(
            name=name, number=number, **{"label": Field.LABEL_OPTIONAL} | PROTOBUF[kind]
        )
    for file in files.file:
        pool.Add(file)
    (path := folder / "event.desc").write_bytes(files.SerializeToString())
    event = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    return [event(**row).SerializeToString() for row in rows], {"schema": str(path)}


def microseconds(records: list[bytes], settings: InputSettings) -> tuple[float, int]:
    """For each record, at the best of several tries, and how many were rejected."""
    reader, decoder, rows = RecordReader(settings), Decoder(settings), np.arange(len(records))
    origin = Origin.in_topic(
        "events", time.time(), rows * 0 + int(time.time() * 1000), rows * 0, rows, None
    )
    column, seconds = pa.array(records), []
    for _ in range(25):
        started = time.process_time()
        decoded = decoder.decode(*reader.read(column, origin, decoder.fields))
        seconds.append(time.process_time() - started)
    return min(seconds) / len(records) * 1e6, len(decoded.rejected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--features", required=True, type=lambda names: tuple(names.split(",")))
    parser.add_argument("--key")
    parser.add_argument("--time")
    roles = vars(parser.parse_args())
    frame = pl.read_parquet(roles.pop("rows"), n_rows=BATCH)
    rows = frame.with_columns(pl.selectors.datetime().dt.replace_time_zone(str(UTC))).to_dicts()
    print("format    bytes  us a record  with 1% cut short (rejected)")
    with tempfile.TemporaryDirectory() as folder:
        for form in ("json", "avro", "protobuf"):
            records, own = encoded(rows, form, Path(folder))
            cut = [r[:-1] if number % 100 == 0 else r for number, r in enumerate(records)]
            settings = InputSettings(**roles, **own)
            (sound, _), (damaged, rejected) = (microseconds(r, settings) for r in (records, cut))
            size = sum(map(len, records)) / len(records)
            print(f"{form:9}{size:6.0f}{sound:13.3f}{damaged:19.3f} ({rejected})")


if __name__ == "__main__":
    main()
