"""Avro's types, from bare records and from files."""

import base64
import io
import json
import pickle
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from commands import refusal, replay, summarize, write_lines
from decoding import damaged, decode, origin_of, reader_of, values_of
from registry import header, record
from support import EVENT_OPTIONS, blob_events

from flink_isca.decode.schemas.schema import MAX_SCHEMA_BYTES
from flink_isca.errors import InputError, SettingsError
from flink_isca.files import avro
from flink_isca.files.settings import FileSettings

MOMENT = datetime(2026, 5, 28, 20, 27, 1, 250_000, UTC)
ID = uuid.UUID(int=2**100 + 7)
BLOB = record("Blob", key="string", at="double", a="double", b="double", c="double")


def array(items):
    return {"type": "array", "items": items}


def logical(kind, meaning, **more):
    return {"type": kind, "logicalType": meaning, **more}


def encoded(schema, *events):
    parsed = fastavro.parse_schema(schema)
    records = [io.BytesIO() for _ in events]
    for out, event in zip(records, events, strict=True):
        fastavro.schemaless_writer(out, parsed, event)
    return [out.getvalue() for out in records]


@pytest.fixture
def bare(tmp_path):
    def reader(schema):
        (path := tmp_path / "event.avsc").write_text(json.dumps(schema))
        return reader_of(schema=str(path))

    return reader


DECIMAL = logical("bytes", "decimal", precision=40, scale=2)
VARYING = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
POINT = record("Point", x="double", y=["null", "int"])
TYPES = {
    "boolean": ("boolean", True, "f", 1),
    "long": ("long", -(2**40), "f", -(2**40)),
    "float": ("float", 0.1, "f", float(np.float32(0.1))),
    "null": ("null", None, "f", None),
    "string": ("string", "é😀", "f", "é😀"),
    "bytes": ("bytes", b"\xff\0", "f", "/wA="),
    "enum": ({"type": "enum", "name": "E", "symbols": ["FREE", "TEAM"]}, "TEAM", "f", "TEAM"),
    "null second": (["double", "null"], None, "f", None),
    "a union's number": (["string", "null", "long"], 7, "f", 7),
    "a union's text": (["string", "null", "long"], "x", "f", "x"),
    "a union's null": (["string", "null", "long"], None, "f", None),
    "a union's record": (["long", POINT], {"x": 1.5, "y": 2}, "f.y", 2),
    "a null record": (["null", POINT], None, "f.x", None),
    "a record as a whole": (POINT, {"x": 1.5, "y": 2}, "f", ...),
    "an array": (array("float"), [1.5, 2], "f", [1.5, 2]),
    "an array of unions": (array(["int", "double", "null"]), [1, 2.5, None], "f", [1, 2.5, None]),
    "an array of decimals": (["null", array(DECIMAL)], [Decimal("1.10")], "f", [1.1]),
    "an item": (array(POINT), [{"x": 1, "y": 2}, {"x": 3, "y": None}], "f.1.x", 3),
    "an item past the end": (array("long"), [1], "f.1", None),
    "a map": ({"type": "map", "values": POINT}, {"a.b": {"x": 1, "y": 2}}, "f.a.b.y", 2),
    "a map's absent key": ({"type": "map", "values": "long"}, {"a": 1}, "f.b", None),
    "decimal": (DECIMAL, Decimal("-12.35"), "f", -12.35),
    "a long decimal": (DECIMAL, Decimal(f"{10**25}.01"), "f", f"{10**25}.01"),
    "fixed decimal": (DECIMAL | {"type": "fixed", "name": "D", "size": 20}, Decimal(-1), "f", -1),
    "varying decimal": (VARYING, {"scale": 2, "value": b"\5\xff"}, "f", 15.35),
    "uuid": (logical("fixed", "uuid", name="U", size=16), ID.bytes, "f", str(ID)),
    "time of day": (logical("int", "time-millis"), 1100, "f", 1.1),
    "JSON in a string": ("string", '{"x": 4}', "f.x", 4),
}


@pytest.mark.parametrize("name", TYPES)
def test_each_type_is_read_when_wanted_and_passed_when_not(bare, name):
    kind, value, field, expected = TYPES[name]
    schema = record("Event", before="int", f=kind, after="string")
    reader, records = bare(schema), encoded(schema, {"before": 1, "f": value, "after": "z"}) * 2
    assert values_of(reader, records, field, "after") == [[expected, "z"]] * 2
    assert values_of(reader, records, "after", "before") == [["z", 1]] * 2


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (logical("long", "timestamp-millis"), 1500),
        (logical("long", "local-timestamp-micros"), 1_500_000),
        (logical("long", "timestamp-nanos"), 1_500_000_000),
    ],
)
def test_a_timestamp_has_its_own_unit_whatever_its_size(bare, kind, count):
    schema = record("Event", at=kind, a="int")
    records = encoded(schema, {"at": count, "a": 1}, {"at": 2**63 - 1, "a": 1})
    events, (rejected,), _ = decode(records, reader=bare(schema), features=["a"], time="at")
    assert (events.times.tolist(), rejected.cause) == ([1.5], "time")


def test_a_date_is_the_start_of_its_day(bare):
    schema = record("Event", at=logical("int", "date"), a="int")
    records = encoded(schema, {"at": MOMENT.date(), "a": 1})
    events = decode(records, reader=bare(schema), features=["a"], time="at").events
    assert events.times.tolist() == [datetime(2026, 5, 28, tzinfo=UTC).timestamp()]


def test_a_record_may_be_one_of_several_types_or_an_array_of_events(bare):
    either = [record("Click", x="int"), record("Sale", x="double", paid="boolean")]
    records = encoded(either, ("Sale", {"x": 2.5, "paid": False}), ("Click", {"x": 1}))
    assert values_of(bare(either), records, "x", "paid") == [[2.5, 0], [1, None]]
    several = ["null", array(either[0])]
    records = encoded(several, [{"x": 1}, {"x": 2}], [], [{"x": 3}], None)
    events, (rejected, _), _ = decode(records, reader=bare(several), features=["x"])
    assert (events.values.ravel().tolist(), rejected.position["offset"]) == ([1, 2, 3], 1)


def test_debeziums_envelope_gives_its_row_and_names_a_delete(bare):
    row = record("Row", amount=DECIMAL, items=["null", "double"])
    schema = record("Envelope", before=["null", row], after=["null", "Row"], op="string")
    sale = {"amount": Decimal("15.35"), "items": 2.0}
    changes = {"before": None, "after": sale, "op": "c"}, {"before": sale, "after": None, "op": "d"}
    created, deleted = values_of(
        bare(schema), encoded(schema, *changes), "after.amount", "after.items"
    )
    assert (created, "a Debezium delete" in deleted) == ([15.35, 2], True)


def test_a_recursive_schema_is_read_to_the_limit_of_nesting(bare):
    schema = record("Node", n="int", next=["null", "Node"])
    reader, (short,) = bare(schema), encoded(schema, {"n": 1, "next": {"n": 2, "next": None}})
    first, second = values_of(reader, [short, b"\2\2" * 5000 + b"\2\0"], "next.n", "next.next.n")
    assert (first, reader.field_names([short])) == ([2, None], ["n", "next.n", "next.next"])
    assert "deeper than the limit of 64" in second


def test_an_array_may_come_in_blocks_that_give_their_size(bare):
    assert values_of(bare(record("E", v=array("int"))), [b"\3\4\2\4\2\6\0"], "v") == [[[1, 2, 3]]]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (None, "null or empty"),
        (b"\2x", "ends too soon at the field 'v'"),
        (b"\2\xff\0", "not UTF-8 at the field 's'"),
        (b"\2x\0\0", "goes on after its last field"),
        (b"\2x" + b"\xfe" * 8 + b"\x7f\0", "impossible value at the field 'v'"),
        (header(3) + b"\2x\0", "set input.registry"),
        (b'{"s": "x"}', "seems to be JSON"),
    ],
)
def test_a_damaged_record_is_rejected_alone_with_its_cause(bare, bad, reason):
    reader = bare(record("E", s="string", v=array("null")))
    before, found, after = values_of(reader, [b"\2a\0", bad, b"\2b\0"], "s")
    assert (before, after) == (["a"], ["b"])
    assert reason in found


def test_a_damaged_record_is_never_read_otherwise_than_fastavro_reads_it(bare):
    kinds = ["null", "string", "long", POINT, array("Point")]
    plan = {"type": "enum", "name": "Plan", "symbols": ["A", "B"]}
    tags = {"type": "map", "values": ["boolean", "null"]}
    schema = record("E", u=kinds, p=plan, m=tags, b="bytes", v=array("float"), next=["null", "E"])
    last = {"u": "é", "p": "B", "m": {}, "b": b"", "v": [], "next": None}
    point = {"x": 1.5, "y": 300}
    events = [
        {"u": u, "p": "A", "m": {"k": True, "l": None}, "b": b"12", "v": [1.0, 2.0], "next": last}
        for u in (None, "日本", 5, point, [point, point])
    ]
    records, parsed = damaged(encoded(schema, *events), 4000), fastavro.parse_schema(schema)
    fields = "u.y", "u.1.y", "p", "m.k", "b", "v", "next.p"
    rows, sound = values_of(bare(schema), records, *fields), 0
    for data, row in zip(records, rows, strict=True):
        if not isinstance(row, str):
            event, sound = fastavro.schemaless_reader(stream := io.BytesIO(data), parsed), sound + 1
            u, following = event["u"], event["next"]
            expected = [
                u["y"] if isinstance(u, dict) else None,
                u[1]["y"] if isinstance(u, list) and len(u) > 1 else None,
                *(event["p"], event["m"].get("k"), base64.b64encode(event["b"]).decode()),
                *(event["v"], following and following["p"]),
            ]
            np.testing.assert_equal(row, expected)
            assert not stream.read()
    assert 500 < sound < 3000
    unwanted = values_of(bare(schema), records, "other")
    assert [isinstance(row, str) for row in unwanted] == [isinstance(row, str) for row in rows]


def random_type(random, depth):
    """A schema, and a function that draws one of its values."""
    choice, name = random.integers(9 if depth else 4), f"T{random.integers(10**9)}"
    if choice < 4:
        return [
            ("long", lambda: int(random.integers(-999, 999))),
            ("double", random.normal),
            ("string", lambda: "xé"[: random.integers(3)]),
            ("null", lambda: None),
        ][choice]
    kinds, draws = zip(*(random_type(random, depth - 1) for _ in range(3)), strict=True)
    if choice == 4:
        return array(kinds[0]), lambda: [draws[0]() for _ in range(random.integers(3))]
    if choice == 5:
        values = {"type": "map", "values": kinds[0]}
        return values, lambda: {key: draws[0]() for key in "ab"[: random.integers(3)]}
    fields = record(name, **dict(zip("abc", kinds, strict=True)))
    whole = lambda: {key: draw() for key, draw in zip("abc", draws, strict=True)}  # noqa: E731
    if choice == 6:
        return fields, whole
    branches = [(fields, whole), ("null", lambda: None), ("double", random.normal)][: choice - 5]
    return [kind for kind, _ in branches], lambda: branches[random.integers(len(branches))][1]()


@pytest.mark.parametrize("seed", range(25))
def test_any_schema_gives_the_values_that_json_gives(bare, seed):
    random = np.random.default_rng(seed)
    kinds, draws = zip(*(random_type(random, 3) for _ in range(3)), strict=True)
    schema = record("E", **dict(zip("abc", kinds, strict=True)))
    events = [{key: draw() for key, draw in zip("abc", draws, strict=True)} for _ in range(6)]
    paths = {".".join(random.choice(list("abc01"), random.integers(1, 5))) for _ in range(150)}
    fields = sorted(paths | set(reader_of().field_names([json.dumps(e).encode() for e in events])))
    both = [
        (reader_of(), [json.dumps(e).encode() for e in events]),
        (bare(schema), encoded(schema, *events)),
    ]
    texts, binaries = (
        reader.read(records, origin_of(records), fields)[0] for reader, records in both
    )
    np.testing.assert_array_equal(binaries.kinds, texts.kinds)
    np.testing.assert_array_equal(binaries.plain_numbers, texts.plain_numbers)


def test_a_field_that_lies_too_deep_for_the_decoder_is_refused(bare):
    reader = bare(record("Node", n="int", next=["null", "Node"]))
    assert values_of(reader, [b"\2\0"], "next." * 13 + "n") == [[None]]
    assert "over 28 types deep" in values_of(reader, [b"\2\0"], "next." * 14 + "n")[0]


def test_a_worker_gets_the_schema_without_its_file(bare, tmp_path):
    reader = bare(record("E", x="int"))
    assert values_of(reader, [b"\2"], "x") == [[1]]
    (tmp_path / "event.avsc").unlink()
    assert values_of(pickle.loads(pickle.dumps(reader)), [b"\2"], "x") == [[1]]


def test_a_schema_that_doubles_at_every_level_costs_little(bare):
    schema = record("T0")
    for level in range(1, 60):
        schema = record(f"T{level}", left=schema, right=f"T{level - 1}")
    started = time.process_time()
    assert "does not fit" in values_of(bare(schema), [b""] * 100, "left.left")[0]
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not a valid Avro schema"),
        (json.dumps(record("E", x="Money")), "uses the type Money"),
        ("[" * 100_000, "nests too deeply"),
        (" " * (MAX_SCHEMA_BYTES + 1), "limit of 2 MiB"),
        ('{"type": "object", "properties": {}}', "JSON Schema"),
    ],
    ids=range(5),
)
def test_a_schema_that_cannot_be_used_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "event.avsc").write_text(text)
    with pytest.raises(SettingsError, match=rf"input\.schema names .*{cause}"):
        reader_of(schema=str(path))


def write_file(path, events, **options):
    with path.open("wb") as out:
        fastavro.writer(out, BLOB, events, sync_interval=1000, **options)
    return path


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    events = blob_events(400)
    lines = write_lines(tmp_path_factory.mktemp("blobs") / "blobs.jsonl", events)
    return events, lines, summarize(lines, *EVENT_OPTIONS)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_a_file_gives_the_messages_that_json_gives(blobs, codec, tmp_path, monkeypatch):
    monkeypatch.setattr(avro, "_BATCH_BYTES", 5000)
    events, _, expected = blobs
    write_file(tmp_path / "blobs.avro", events, codec=codec)
    assert summarize(tmp_path, "--key", "key", "--time", "at") == expected


def test_a_file_is_replayed_as_json_is(blobs, tmp_path):
    events, lines, _ = blobs
    options = *EVENT_OPTIONS, "--sweep", "model.max_clusters=20"
    results = [replay(path, *options) for path in (lines, write_file(tmp_path / "a", events))]
    assert results[0].events == len(events)
    assert results[0].personas == results[1].personas


def test_a_damaged_file_is_read_or_refused_in_one_line(blobs, tmp_path):
    data = write_file(path := tmp_path / "blobs.avro", blobs[0][:40]).read_bytes()
    path.write_bytes(data[:-30])
    assert "damaged or cut short" in refusal("summarize", path)
    path.write_bytes(data.replace(b"\4eu", b"\6eu", 1))
    assert "The block of rows 1 to 29 is damaged" in refusal("summarize", path)
    refused = 0
    for broken in damaged([data[4:]], 300):
        path.write_bytes(data[:4] + broken)
        try:
            assert (
                sum(
                    len(batch.columns)
                    for batch in avro.AvroFile(path, FileSettings()).batches(["a"])
                )
                <= 40
            )
        except InputError:
            refused += 1
    assert 50 < refused < 300
