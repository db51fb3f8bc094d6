"""JSON as producers really send it: in arrays, strings and envelopes, indented, or dumped."""

import base64
import itertools
import json
from decimal import Decimal

import numpy as np
import pytest
from decoding import decode

from flink_isca.decode import json_events
from flink_isca.decode.json_columns import JsonColumns
from flink_isca.decode.records import RecordReader
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import InputError
from flink_isca.files import json_lines
from flink_isca.files.reader import FileInput
from flink_isca.files.settings import FileSettings

EVENTS = [{"a": n, "b": {"c": [n, {"d": '}]\n"{'}]}} for n in range(40)]


def dumps(*records):
    return [
        record if isinstance(record, bytes) else json.dumps(record).encode() for record in records
    ]


def names_of(*records):
    return RecordReader(InputSettings()).field_names(dumps(*records))


def coded(unscaled):
    digits = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    return base64.b64encode(digits).decode()


def test_numbers_of_any_length_are_the_floats_that_python_reads():
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**63, 5000).view(np.float64)
    digits = random.integers(0, 10**19, 5000, np.uint64)
    spelled = [
        *map(repr, any_bits[np.isfinite(any_bits)].tolist()),
        *(f"{value:.17g}" for value in random.normal(0, 0.05, 5000).astype(np.float32)),
        *map("-{}e{}".format, digits, random.integers(-340, 300, 5000)),
        *map(str, random.integers(2**53, 2**56, 5000)),  # many lie halfway between two floats
        *("-0", "0e5", "1e23", "0.5000000000000000", "0." + "0" * 30 + "1", str(2**64)),
    ]
    expected = np.array(list(map(float, spelled))).tobytes()
    columns = JsonColumns.of([f'{{"a": {n}, "v": [{n}]}}'.encode() for n in spelled], ["a", "v"])
    assert columns.numbers(0).tobytes() == expected
    assert columns.lists(1).list.first().to_numpy().tobytes() == expected


@pytest.mark.parametrize("indent", [None, 1])
def test_a_record_means_the_same_whatever_records_came_before_it(indent):
    """The scanner tries the names of earlier records first."""
    long = "n" * 70
    event = {"a": 1, "é\t": 2, long: 3, "b": {"a": 4, "c": [5, {"a": 6}]}, "d": {"a": 7}, "e": "x"}
    whole, random = json.dumps(event, indent=indent).encode(), np.random.default_rng(0)
    records = []
    for at, byte in zip(range(len(whole)), itertools.cycle(b'a {",:}\\\n1'), strict=False):
        changes = whole[:at], whole[:at] + whole[at + 1 :], whole[:at] + bytes([byte]) + whole[at:]
        shuffled = {name: event[name] for name in random.permutation(list(event)).tolist()}
        records += [each for change in changes for each in (whole, change)] + dumps(shuffled)
    fields = ["a", "é\t", long, "b.a", "b.c.1.a", "d.a", "e"]
    together = JsonColumns.of(records, fields)
    alone = [JsonColumns.of([record], fields) for record in records]
    assert together.plain_numbers[0].tolist()[:6] == [1, 2, 3, 4, 6, 7]
    for part in ("verdicts", "kinds", "plain_numbers"):
        expected = np.concatenate([getattr(each, part) for each in alone])
        np.testing.assert_array_equal(getattr(together, part), expected)


def test_text_is_utf8_exactly_when_python_says_so():
    random = np.random.default_rng(0)
    edges = [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xE0, 0xED, 0xF0, 0xF4, 0xF5]
    texts = [
        bytes(four[: 1 + n % 4])
        for n, four in enumerate(random.choice(edges, (20_000, 4)).tolist())
    ]
    expected = [text.decode(errors="ignore").encode() == text for text in texts]
    records = [b'{"a":"%b%b"}' % (b"x" * (n % 70), text) for n, text in enumerate(texts)]
    assert (JsonColumns.of(records, ["a"]).verdicts == 0).tolist() == expected


def test_an_array_of_numbers_is_a_list_however_it_is_written():
    values = ["[ 1 ,\n2.5 ]", '"[1, 2.5]"', "[1, null]", "[]", '{"0": 1}', "7"]
    lists = JsonColumns.of([f'{{"v": {value}}}'.encode() for value in values], ["v"]).lists(0)
    assert lists.to_list() == [[1, 2.5], [1, 2.5], [1, None], [], None, None]


def test_each_event_in_an_array_is_learned_or_rejected_under_its_records_offset():
    records = dumps({"a": 0}, [{"a": 1}, 5, {"a": "x"}, {"a": 2}], b'\0\0\0\0\7[{"a": 3}]')
    events, rejected, _ = decode(records, keys=[b"p", b"q", b"r"], features=["a"], key="@key")
    assert events.values.ravel().tolist() == [0, 1, 2, 3]
    assert [events.keys[code] for code in events.codes] == ["p", "q", "q", "r"]
    assert [(r.position["offset"], r.record) for r in rejected] == [(1, "5"), (1, '{"a": "x"}')]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"[]", "no object in it"),
        (b'[1, "{", [{"a": 1}]]', "no object in it"),
        (b'[{"a": 1}, {"a": 2}', "not valid JSON"),
        (b'[{"a": 1} {"a": 2}]', "not valid JSON"),
        (b'[{"a": 1}, {"a": 2}, {"a": 3}, {"a": 4}]', "limit of 3 events"),
    ],
)
def test_an_array_that_is_damaged_or_has_no_object_stays_one_record(record, reason, monkeypatch):
    monkeypatch.setattr(json_events, "MAX_EVENTS", 3)
    events, (rejected,), _ = decode(dumps([{"a": 1}, {"a": 2}], record), features=["a"])
    assert (len(events), rejected.record.encode()) == (2, record)
    assert reason in rejected.reason


def test_json_in_a_string_is_read_as_if_it_were_nested():
    row = {"x": 1, "in": json.dumps({"y": 2})}
    records = [{"after": {"x": 1, "in": {"y": 2}}}, {"after": json.dumps(row)}]
    records += [json.dumps(records[1]), {"after": '{"x": 1'}]
    events, (rejected,), _ = decode(dumps(*records), features=["after.x", "after.in.y"])
    assert events.values.tolist() == [[1, 2]] * 3
    assert rejected.reason.startswith("the text in 'after' is not valid JSON")
    assert {"after.x", "after.in.y"} <= set(names_of(records[2]))


@pytest.mark.parametrize(
    ("unscaled", "scale"), [(1535, 2), (-129, 1), (0, 0), (7, -3), (10**30 + 1, 25), (2**53 + 1, 0)]
)
def test_a_debezium_decimal_is_its_exact_value(unscaled, scale):
    exact = Decimal(f"{unscaled}e{-scale}")
    field = {"field": "n", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {"fields": [field | {"parameters": {"scale": str(scale)}}]}
    varying = {"payload": {"n": {"scale": scale, "value": coded(unscaled)}}}
    described = {"schema": schema, "payload": {"n": coded(unscaled)}}
    events = decode(dumps(varying, described), features=["payload.n"], key="payload.n").events
    assert events.values.ravel().tolist() == [float(exact)] * 2
    assert list(map(Decimal, events.keys)) == [exact]
    assert names_of(varying, described) == ["payload.n"]


def test_a_date_that_the_schema_beside_it_describes_is_a_day():
    schema = {"fields": [{"field": "day", "name": "io.debezium.time.Date"}]}
    records = dumps({"schema": schema, "payload": {"day": 20_000, "a": 1}})
    events = decode(records, features=["payload.a"], time="payload.day").events
    assert events.times.tolist() == [20_000 * 86_400]


def test_a_debezium_delete_is_rejected_as_one_unless_its_old_row_is_wanted():
    records = dumps(
        {"op": "u", "before": {"a": 1}, "after": {"a": 2}},
        {"op": "d", "before": {"a": 2}, "after": None},
    )
    events, (rejected,), _ = decode(records, features=["after.a"])
    assert events.values.tolist() == [[2]]
    assert "a Debezium delete" in rejected.reason
    assert not decode(records, features=["before.a", "after.a"]).rejected


def read_file(path):
    """The field `a` of each row, where the row is, and why it cannot be read."""
    rows = []
    for columns, origin in FileInput(path, FileSettings(), InputSettings()).batches(["a"]):
        for row, value in enumerate(columns.numbers(0).tolist()):
            place = list(origin.locate(row).values())[1]
            rows.append((columns.unreadable.get(row, value), place))
    return rows


def dumped(indent=None):
    ids = [b"\0\0\0\0\n", b"\0\0\0\n\r", b"\0\0\0\0\xef\xbf\xbd", b"\0\0\0\0{"]
    lines = [json.dumps(event, indent=indent).encode() + b"\n" for event in EVENTS]
    return b"".join(ids[number % 4] + line for number, line in enumerate(lines))


FILES = {
    "indented": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "indented by nothing": "".join(json.dumps(event, indent=0) for event in EVENTS),
    "an indented array": json.dumps(EVENTS, indent=2).replace("\n", "\r\n"),
    "an item on each line": "[" + ",\n".join(map(json.dumps, EVENTS)) + "]\n",
    "indented arrays": json.dumps(EVENTS[:7], indent=1) + json.dumps(EVENTS[7:], indent=1),
    "arrays on lines": "\n".join(json.dumps(EVENTS[n : n + 5]) for n in range(0, 40, 5)),
    "encoded twice": "\n".join(json.dumps(json.dumps(event)) for event in EVENTS),
    "a dump": dumped(),
    "an indented dump": dumped(2),
}


@pytest.mark.parametrize("block", [61, 1 << 20])
@pytest.mark.parametrize("layout", FILES)
def test_every_layout_of_a_file_gives_the_same_events(layout, block, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", block)
    data = FILES[layout]
    (tmp_path / "events").write_bytes(data if isinstance(data, bytes) else data.encode())
    assert [value for value, _ in read_file(tmp_path / "events")] == list(range(40))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_record_that_was_cut_short_costs_the_others_nothing(indent, tmp_path):
    records = [json.dumps({"z": "text", "a": n, "b": [1]}, indent=indent) for n in range(4)]
    records[0], records[3] = records[0][:10], records[3][:-1]
    (tmp_path / "events").write_text("\n".join(records))
    rows = read_file(tmp_path / "events")
    assert [value for value, _ in rows[1:3]] == [1, 2]
    assert [line for _, line in rows] == ([1, 3, 10, 17] if indent else [1, 2, 3, 4])
    assert all("not valid JSON" in reason for reason, _ in rows[::3])


def test_a_dump_of_binary_records_is_refused_with_the_way_to_read_them(tmp_path):
    (tmp_path / "dump.json").write_bytes(b"\0\0\0\0\1\4eu\2\n" * 9)
    with pytest.raises(InputError, match=r"dump of Avro or Protobuf.*input\.registry"):
        read_file(tmp_path / "dump.json")
