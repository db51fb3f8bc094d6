"""Protobuf's types, from bare records."""

import base64
import pickle

import numpy as np
import pytest
from decoding import damaged, decode, reader_of, values_of
from google.protobuf import json_format
from registry import descriptors, header, message_classes

from flink_isca.errors import SettingsError

EVENT = """syntax = "proto3"; package shop;
import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
import "google/protobuf/any.proto"; import "google/type/date.proto";
import "google/type/decimal.proto"; import "google/type/timeofday.proto";
message Point { double x = 1; sint32 y = 2; }
message Event {
  enum Plan { FREE = 0; TEAM = 5; }
  double amount = 1; optional int64 count = 2; string name = 3; Plan plan = 4; bool paid = 5;
  Point point = 6; repeated Point path = 7; repeated float vector = 8; repeated uint64 codes = 9;
  map<string, Point> places = 10; map<int32, string> names = 11; bytes raw = 12; Event next = 13;
  oneof choice { int32 small = 14; string spelled = 15; }
  google.protobuf.Timestamp at = 20; google.protobuf.Duration took = 21;
  google.protobuf.DoubleValue wrapped = 22; google.protobuf.Struct extra = 23;
  google.protobuf.Any any = 24; google.type.Date day = 25; google.type.Decimal price = 26;
  google.type.TimeOfDay clock = 27; repeated google.protobuf.Int32Value boxes = 28;
  fixed32 far = 500000000;
}"""


@pytest.fixture(scope="module")
def described():
    return descriptors(event=EVENT)


@pytest.fixture(scope="module")
def event(described):
    kind = message_classes(described)("shop.Event")
    return lambda fields: json_format.ParseDict(fields, kind()).SerializeToString()


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    (path := tmp_path_factory.mktemp("proto") / "event.proto").write_text(EVENT)
    made = reader_of(schema=str(path))
    path.unlink()  # a worker has no such file
    return pickle.loads(pickle.dumps(made))


@pytest.mark.parametrize(
    ("fields", "name", "expected", "if_absent"),
    [
        ({"amount": 1.5}, "amount", 1.5, 0),
        ({"count": 0}, "count", 0, None),
        ({"name": "é"}, "name", "é", ""),
        ({"name": '{"x": 4}'}, "name.x", 4, None),
        ({"plan": "TEAM"}, "plan", "TEAM", "FREE"),
        ({"plan": 9}, "plan", "9", "FREE"),
        ({"paid": True}, "paid", 1, 0),
        ({"point": {"y": -2}}, "point.y", -2, None),
        ({"point": {"y": -2}}, "point.x", 0, None),
        ({"point": {}}, "point", ..., None),
        ({"path": [{}, {"x": 3}]}, "path.1.x", 3, None),
        ({"vector": [1.5, 2]}, "vector", [1.5, 2], []),
        ({"codes": [1, 2**63]}, "codes.1", 2**63, None),
        ({"places": {"a.b": {"x": 1}}}, "places.a.b.x", 1, None),
        ({"names": {"-7": "x"}}, "names.-7", "x", None),
        ({"raw": "/wA="}, "raw", "/wA=", ""),
        ({"next": {"next": {"plan": "TEAM"}}}, "next.next.plan", "TEAM", None),
        ({"small": 0}, "small", 0, None),
        ({"spelled": "x"}, "small", None, None),
        ({"at": "1970-01-01T00:00:01.500Z"}, "at", 1.5, None),
        ({"at": "1970-01-01T00:00:01.500Z"}, "at.nanos", 5e8, None),
        ({"took": "-1.100s"}, "took", -1.1, None),
        ({"wrapped": 0}, "wrapped", 0, None),
        ({"boxes": [1, 0]}, "boxes", [1, 0], []),
        ({"extra": {"a": {"b": "x"}}}, "extra.a.b", "x", None),
        ({"extra": {"a": [1, 2.5]}}, "extra.a", [1, 2.5], None),
        ({"extra": {"a": None}}, "extra.a", None, None),
        ({"day": {"year": 2026, "month": 5, "day": 8}}, "day", "2026-05-08", None),
        ({"price": {"value": "1.25"}}, "price", "1.25", None),
        ({"clock": {"hours": 1, "nanos": 10**8}}, "clock", 3600.1, None),
    ],
)
def test_each_type_is_read_and_an_absent_scalar_is_its_default(
    reader, event, fields, name, expected, if_absent
):
    records = [event(fields), b"", event(fields | {"far": 1})]
    assert values_of(reader, records, name) == [[expected], [if_absent], [expected]]


def test_a_sample_names_the_fields_that_can_be_read(reader, event):
    fields = {"at": "2026-05-28T00:00:00Z", "extra": {"a": 1}, "places": {"p": {}}, "wrapped": 1}
    names = reader.field_names([event(fields), b"\xff", None])
    assert {"amount", "vector", "at", "extra.a", "places.p.x", "wrapped"} <= set(names)
    assert not {"count", "at.seconds", "wrapped.value"} & set(names)


def test_a_timestamp_in_no_year_is_rejected_alone(reader, event):
    endless = b"\xa2\1\x0a\x08" + b"\xff" * 8 + b"\x7f"
    records = [event({"at": "2026-05-28T00:00:00.000001Z"}), endless]
    events, (rejected,), _ = decode(records, reader=reader, features=["amount"], time="at")
    assert (events.times.tolist(), rejected.cause) == ([1779926400.000001], "time")


def nested(depth):
    record = b""
    for _ in range(depth):
        record = bytes([0x6A, len(record) & 0x7F | 0x80, len(record) >> 7]) + record
    return record


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (None, "null or empty"),
        (b"\x09\0\0", "ends too soon at the field 'amount'"),
        (b"\x1a\1\xff", "not UTF-8 at the field 'name'"),
        (b"\x08\1", "another type at the field 'amount'"),
        (b"\x32\2\x09\0", "ends too soon at the field 'x'"),
        (b"\x42\3\0\0\0", "ends too soon at the field 'vector'"),
        (b"\xf8\7\1", "none of the schema's fields"),
        (nested(100), "deeper than the limit of 64"),
        (header(3) + b"\0\x28\1", "set input.registry"),
        (b'{"name": "x"}', "seems to be JSON"),
    ],
    ids=range(10),
)
def test_a_damaged_record_is_rejected_alone_with_its_cause(reader, bad, reason):
    before, found, after = values_of(reader, [b"\x1a\1a", bad, b"\x1a\1b\xf8\7\1"], "name")
    assert (before, after) == (["a"], ["b"])
    assert reason in found


def test_a_damaged_record_is_never_read_otherwise_than_googles_library_reads_it(
    reader, event, described
):
    point = {"x": 1.5, "y": -300}
    events = [
        {"count": 7, "name": "日本", "plan": "TEAM", "point": point, "path": [point, point]},
        {"vector": [1, 2], "codes": [1, 300], "places": {"k": point}, "raw": "/wA=", "paid": True},
        {"at": "2026-05-28T00:00:00.5Z", "next": {"name": "x"}, "extra": {"a": [1]}, "wrapped": 2},
    ]
    records, kind = (
        damaged(list(map(event, events)), 6000),
        message_classes(described)("shop.Event"),
    )
    fields = (
        "count",
        "name",
        "point.y",
        "path.1.y",
        "vector",
        "codes",
        "places.k.y",
        "raw",
        "next.name",
    )
    rows, sound = values_of(reader, records, *fields, "at", "extra.a", "wrapped", "plan"), 0
    for data, row in zip(records, rows, strict=True):
        if not isinstance(row, str):
            read, sound = kind.FromString(data), sound + 1
            expected = [
                *(float(read.count) if read.HasField("count") else None, read.name),
                read.point.y if read.HasField("point") else None,
                read.path[1].y if len(read.path) > 1 else None,
                *(list(read.vector), list(map(float, read.codes))),
                read.places["k"].y if "k" in read.places else None,
                base64.b64encode(read.raw).decode(),
                read.next.name if read.HasField("next") else None,
            ]
            np.testing.assert_equal(row[: len(fields)], expected)
    assert 1000 < sound < 5000


def test_a_field_with_a_vast_number_can_be_passed_but_not_wanted(reader, event):
    assert "over the limit of 1,000,000" in values_of(reader, [event({"far": 1})], "far")[0]


def test_the_message_is_the_one_named_or_else_the_one_with_the_features(described, event, tmp_path):
    (path := tmp_path / "event.desc").write_bytes(described)
    point = event({"amount": 2})
    assert values_of(reader_of(schema=str(path)), [point], "amount") == [[2]]
    assert values_of(reader_of(schema=f"{path}#Point"), [point], "x") == [[2]]
    assert values_of(reader_of(schema=str(path), features=["x"]), [point], "x") == [[2]]
    with pytest.raises(SettingsError, match=r"no message 'Visit'\. It has: Point, Event"):
        reader_of(schema=f"{path}#Visit")


def test_a_file_finds_its_imports_in_the_folders_above_it(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/point.proto").write_text("message Point { optional int32 x = 1; }")
    main = 'import "shop/point.proto"; message A { required Point p = 1; optional int32 n = 2; }'
    (path := tmp_path / "shop/a.proto").write_text(main)
    assert values_of(reader_of(schema=str(path)), [b"\x0a\2\x08\7"], "p.x", "n") == [[7, None]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.proto", "message A { int32 x = 1 }", r"protoc says: .*a\.proto:1:"),
        ("a.proto", 'import "b.proto";', r"b\.proto: File not found"),
        ("a.proto", "message A {} message B {}", "any of its messages A, B.*#A"),
        ("a.desc", "message A {}", "not a whole set of descriptors"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(SettingsError, match=cause):
        reader_of(schema=str(tmp_path / name))
