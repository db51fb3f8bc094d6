"""What is settled from a topic's first records, and from what a job has published."""

import msgspec
import pytest
from support import PLAIN, Record, send

from flink_isca.errors import InputError, SettingsError
from flink_isca.fields import Field
from flink_isca.inputs import settle_topic
from flink_isca.kafka.reader import open_topic
from flink_isca.published import published_fields
from flink_isca.settings import load

FRAMED = Record(b"\0\0\0\0\x01\x04eu\x02")


def settled(source, known=(), **roles):
    with open_topic(source, PLAIN) as reader:
        return settle_topic(reader, load(overrides={"input": roles}), known=known).input


def filled(topic, records):
    send(source := topic(), records)
    return source


def test_kinds_and_the_order_of_day_and_month_are_settled(topic):
    event = {"at": "28/05/2026", "a": 1.5, "plan": "team", "paid": True, "v": [1, 2]}
    source = filled(topic, [Record(event), Record(event | {"plan": "free"})] * 3)
    settings = settled(source, time="at", features="a,plan,paid,v")
    assert [field.kind for field in settings.clustered] == ["number", "category", "flag", "array"]
    assert settings.day_first is True
    with pytest.raises(SettingsError, match="suggest: --features a,plan,paid,v"):
        settled(source, time="at")


def test_the_kinds_of_the_newest_summary_win_over_the_first_records(topic, tmp_path):
    source, output = filled(topic, [Record({"shop": 7})]), topic(0)
    assert published_fields(output, PLAIN) == published_fields(tmp_path, PLAIN) == []
    messages = [
        msgspec.json.encode({"key": "all", "seq": seq, "fields": [Field("shop", kind)]})
        for seq, kind in enumerate(["number", "category"])
    ]
    known = published_fields(filled(topic, list(map(Record, messages))), PLAIN)
    assert settled(source, known, features="shop").clustered == (Field("shop", "category"),)


def test_days_since_1970_are_refused_and_one_odd_date_is_not(topic):
    with pytest.raises(InputError, match=r"input\.time_unit=d"):
        settled(filled(topic, [Record({"at": 20601, "a": 1})]), time="at", features="a")
    records = [Record({"at": at, "a": 1}) for at in (1.7e9, "01/02/2026", 1.7e9)]
    assert settled(filled(topic, records), time="at", features="a").day_first is None


def test_a_topic_that_needs_a_registry_is_refused_unless_it_has_turned_to_json(topic):
    source = filled(topic, [FRAMED] * 1000)
    with pytest.raises(InputError, match=r"cannot be read: .*input\.registry"):
        settled(source, features="a")
    send(source, [Record({"a": 1})])
    assert settled(source, features="a").features == ("a",)
