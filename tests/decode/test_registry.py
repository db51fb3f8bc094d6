"""Records in Confluent's framing, written by its own serializers."""

import json
import pickle
import ssl
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
import trustme
from confluent_kafka.schema_registry import SchemaReference
from decoding import damaged, decode, reader_of, values_of
from registry import LocalRegistry, descriptors, header, message_classes, record

from flink_isca.decode.schemas import registry as client
from flink_isca.decode.schemas.schema import MAX_SCHEMA_BYTES
from flink_isca.errors import SetupError

ROLES = {"features": ["n", "cart.total", "v.1"], "key": "plan", "time": "at", "id": "id"}
CART = 'syntax = "proto3"; package shop; message Cart { double total = 1; }'
VISIT = """syntax = "proto3"; package shop;
import "cart.proto"; import "google/protobuf/timestamp.proto";
message Other { int32 n = 1; }
message Outer {
  map<string, int32> counts = 1;
  message Visit {
    enum Plan { FREE = 0; TEAM = 1; }
    int64 id = 1; Plan plan = 2; google.protobuf.Timestamp at = 3; optional int32 n = 4;
    Cart cart = 5; repeated double v = 6;
  }
}"""
NUMBER = {"schema": json.dumps(record("E", n="int"))}


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.001)
    with LocalRegistry() as running:
        yield running


@pytest.fixture(scope="module")
def visits():
    """A registry, and the same events in each format."""
    random = np.random.default_rng(0)
    events = [
        {
            "id": 2**60 + number,
            "plan": str(random.choice(["FREE", "TEAM"])),
            "at": datetime.fromtimestamp(1.7e9 + random.integers(10**9) / 1000, UTC),
            "n": None if number % 7 == 0 else int(random.poisson(1)),
            "cart": {"total": Decimal(int(random.integers(-999, 99999))) / 100},
            "v": random.normal(size=2).tolist(),
        }
        for number in range(120)
    ]
    plain = [event | {"cart": {"total": float(event["cart"]["total"])}} for event in events]
    spelled = [event | {"at": event["at"].isoformat()} for event in plain]
    with LocalRegistry() as registry:
        total = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
        registry.register("a/cart", {"schema": json.dumps(record("shop.Cart", total=total))})
        schema = record(
            "Visit",
            id="long",
            plan={"type": "enum", "name": "Plan", "symbols": ["TEAM", "FREE"]},
            at={"type": "long", "logicalType": "timestamp-millis"},
            n=["null", "int"],
            cart="shop.Cart",
            v={"type": "array", "items": "double"},
        )
        references = [SchemaReference("shop.Cart", "a/cart", 1)]
        later = schema | {"fields": [{"name": "new", "type": "string"}, *schema["fields"][::-1]]}
        kind = message_classes(descriptors(cart=CART, visit=VISIT))("shop.Outer.Visit")
        records = {
            "JSON": [json.dumps(event).encode() for event in spelled],
            "JSON Schema": list(map(registry.json({"type": "object", "title": "V"}), spelled)),
            "Avro": list(map(registry.avro(schema, references), events)),
            "later Avro": list(
                map(registry.avro(later, references), [e | {"new": ""} for e in events])
            ),
            "Protobuf": list(map(registry.protobuf(kind), [kind(**event) for event in plain])),
        }
        records["all in turn"] = [list(records.values())[n % 5][n] for n in range(len(events))]
        registry.fetches.clear()
        yield registry, records


def bits_of(events):
    return [events.keys[code] for code in events.codes], events.table.tobytes(), events.ids.tolist()


@pytest.mark.parametrize("form", ["JSON Schema", "Avro", "later Avro", "Protobuf", "all in turn"])
def test_every_format_gives_the_bits_that_json_gives(visits, form):
    registry, records = visits
    events, rejected, _ = decode(records[form], registry=registry.url, **ROLES)
    assert not rejected
    assert bits_of(events) == bits_of(decode(records["JSON"], **ROLES).events)
    names = reader_of(registry=registry.url).field_names(records[form])
    assert set(names) - {"new"} == {"id", "plan", "at", "n", "cart.total", "v"}
    assert max(registry.fetches.values()) == 1


def test_a_record_is_read_alike_whatever_else_is_in_its_batch(visits):
    registry, records = visits
    sound = records["all in turn"]
    # Each other schema id would cost a request.
    mixed = [sound[n % 5][:5] + damaged([sound[n % 5][5:]], 1, n)[0] for n in range(200)]
    mixed += [None, b"", b"\0", header(99), b"[" + records["JSON"][0] + b",1]", *sound[:5]]
    reader, fields = reader_of(registry=registry.url), ("id", "plan", "n", "cart.total", "v")
    apart = [row for one in mixed for row in values_of(reader, [one], *fields)]
    np.testing.assert_equal(values_of(reader, mixed, *fields), apart)
    events, rejected, _ = decode(mixed, reader=reader, **ROLES)
    assert len(events) + len(rejected) == len(mixed) + 1
    assert len(events) > 30
    assert [r.size for r in rejected[:50]] == [
        len(mixed[r.position["offset"]]) for r in rejected[:50]
    ]


@pytest.mark.parametrize("form", ["Avro", "Protobuf"])
def test_without_a_registry_a_framed_record_says_what_to_set(visits, form):
    _, rejected, _ = decode(visits[1][form], **ROLES)
    assert ["set input.registry" in one.reason for one in rejected] == [True] * 120


def test_a_registry_may_give_proto_text_that_uses_confluents_own_types(registry):
    money = """syntax = "proto3";
    import "confluent/type/decimal.proto"; import "confluent/meta.proto";
    message Money { confluent.type.Decimal sum = 1 [(confluent.field_meta) = {doc: "EUR"}]; }"""
    registry.register("money", {"schemaType": "PROTOBUF", "schema": money})
    sale = """syntax = "proto3"; import "shop/money.proto";
    message Sale { map<string, int32> m = 1; Money price = 2; message In { int32 n = 1; } }"""
    references = [{"name": "shop/money.proto", "subject": "money", "version": 1}]
    start = registry.register(
        "sale", {"schemaType": "PROTOBUF", "schema": sale, "references": references}
    )
    bodies = b"\0\x12\x08\x0a\6\x0a\2\5\xff\x18\2", b"\4\0\0\x08\7", b"\2\2", b"\1"
    rows = values_of(
        reader_of(registry=registry.url), [start + b for b in bodies], "price.sum", "n"
    )
    assert rows[:2] == [[15.35, None], [None, 7]]
    assert all("indexes name no message" in reason for reason in rows[2:])


def test_a_time_may_be_a_count_in_one_version_and_a_timestamp_in_the_next(registry):
    versions = "long", {"type": "long", "logicalType": "timestamp-micros"}
    old, new = (registry.avro(record("E", at=kind, n="int")) for kind in versions)
    records = [old({"at": 1_700_000_000_250, "n": 1}), new({"at": 1_500_000, "n": 1})]
    events = decode(records, registry=registry.url, features=["n"], time="at").events
    assert events.times.tolist() == [1_700_000_000.25, 1.5]


def test_an_unknown_id_is_rejected_alone_and_only_until_it_is_registered(registry):
    records, reader = [header(1) + b"\2", header(2) + b"\4"] * 3, reader_of(registry=registry.url)
    registry.register("a", NUMBER)
    assert values_of(reader, records, "n")[:2] == [
        [1],
        f"the schema registry at {registry.url} has no schema id 2",
    ]
    registry.register("a", {"schema": json.dumps(record("E", n="long"))})
    assert values_of(reader, records, "n") == [[1], [2]] * 3
    assert registry.fetches == {"schemas/ids/1": 1, "schemas/ids/2": 2}


def refers_to(name, subject):
    return {"references": [{"name": name, "subject": subject, "version": 1}]}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"schema": "{"}, "not a valid Avro schema"),
        ({"schema": "", "schemaType": "THRIFT"}, "its type is 'THRIFT'"),
        ({"schema": "message {", "schemaType": "PROTOBUF"}, "protoc says"),
        ({"schema": " " * (MAX_SCHEMA_BYTES + 1)}, "limit of 2 MiB"),
        ({"schema": " " * (4 * MAX_SCHEMA_BYTES)}, "limit of 2 MiB"),
        (NUMBER | refers_to("X", "gone"), "the subject 'gone', which the registry does not have"),
        ({"schema": "", "schemaType": "PROTOBUF"} | refers_to("../x", "a"), "no relative path"),
    ],
    ids=range(7),
)
def test_a_schema_that_cannot_be_used_costs_only_its_own_records(registry, schema, cause):
    records = [registry.register("a", NUMBER) + b"\2", registry.register("b", schema) + b"\0"]
    for _ in range(2):
        sound, reason = values_of(reader_of(registry=registry.url), records, "n")
        assert (sound, cause in reason) == ([1], True), reason
    assert registry.fetches["schemas/ids/2"] == 1


def test_a_registry_that_is_down_is_named_and_waited_for(registry, caplog):
    records = [registry.register("a", NUMBER) + b"\2"]
    registry.outage = [None, (503, ""), (429, ""), (404, "<h1>No backend</h1>"), (200, "Back soon")]
    assert values_of(reader_of(registry=registry.url), records, "n") == [[1]]
    assert not registry.outage
    down, back = caplog.messages
    assert f"{registry.url} is not answering" in down
    assert "answering again" in back


def test_a_url_that_is_no_registrys_rejects_nothing(registry):
    with pytest.raises(SetupError, match=r"Check that input\.registry is the URL"):
        values_of(reader_of(registry=f"{registry.url}/other"), [header(1)], "n")


def test_a_password_reaches_the_registry_and_nothing_else(registry, monkeypatch, tmp_path):
    records, registry.login = [registry.register("a", NUMBER) + b"\2"], "me:s3crét"
    (tmp_path / "password").write_text("s3crét\n")
    reader = reader_of(
        registry=registry.url, username="me", password_file=str(tmp_path / "password")
    )
    assert values_of(reader, records, "n") == [[1]]
    assert b"s3cr" not in pickle.dumps(reader)
    monkeypatch.setenv("PASSWORD", "s3cret")
    with pytest.raises(SetupError, match="denied access to the user 'me'") as refusal:
        values_of(
            reader_of(registry=registry.url, username="me", password_env="PASSWORD"), records, "n"
        )
    assert "s3cr" not in str(refusal.value)


def test_tls_checks_the_registry_and_can_prove_the_client(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ca_file": str(tmp_path / "ca.pem"), "identity_file": str(tmp_path / "me.pem")}
    authority.cert_pem.write_to_path(files["ca_file"])
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(files["identity_file"])
    with LocalRegistry(tls) as registry:
        records = [registry.register("a", NUMBER) + b"\2"]
        assert values_of(reader_of(registry=registry.url, **files), records, "n") == [[1]]
        with pytest.raises(SetupError, match=r"certificate verify failed.*input\.ca_file"):
            values_of(reader_of(registry=registry.url), records, "n")
