"""Categories, arrays and described fields: their kinds, and their columns in an event."""

import json

import numpy as np
import polars as pl
import pytest

from flink_isca import inputs
from flink_isca.decode.variants import Variants
from flink_isca.decode.words import code_of
from flink_isca.errors import SettingsError
from flink_isca.fields import Field
from flink_isca.files.reader import FileInput
from flink_isca.settings import load

ROWS = 120


def visits():
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "dwell": random.gamma(2, 30, ROWS),
            "plan": random.choice(["free", "team", "None"], ROWS),
            "paid": random.random(ROWS) < 0.3,
            "vector": random.normal(size=(ROWS, 384)).tolist(),
            "shop": random.choice([7.0, 12.0], ROWS),
            "title": [f"all about topic {number}" for number in range(ROWS)],
        }
    )


def save(frame, path):
    if path.suffix == ".csv":
        as_text = pl.col("vector").cast(pl.List(pl.String)).list.join(", ")
        frame.with_columns(vector="[" + as_text + "]").write_csv(path)
    else:
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_ndjson)(path)
    return path


def settled(path, known=(), **roles):
    settings = load(overrides={"input": roles})
    file = FileInput(path, settings.file, settings.input)
    return file, inputs.settle_file(file, settings, known=known)


def decoded(path, **roles):
    file, settings = settled(path, **roles)
    variants = Variants([settings])
    (batch,) = file.batches(variants.fields)
    return variants.decode(*batch)


def lines(tmp_path, *events):
    (path := tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in events))
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_each_kind_fills_the_same_columns_in_every_format(tmp_path, suffix):
    frame, path = visits(), save(visits(), tmp_path / f"a.{suffix}")
    roles = {"features": ["dwell", "plan", "vector", "paid", "shop"], "categories": ["shop"]}
    roles["describe"] = ["title", "plan"]
    settings = settled(path, **roles)[1].input
    assert [field.kind for field in settings.clustered] == [
        *("number", "category", "array", "flag", "category")
    ]
    assert settings.described == (Field("title", "text"), Field("plan", "category"))

    events = decoded(path, **roles).events
    shops = frame["shop"].cast(int).cast(str)
    plan, shop, title = (list(map(code_of, own)) for own in (frame["plan"], shops, frame["title"]))
    columns = [frame["dwell"], plan, frame["vector"].to_list(), frame["paid"], shop, title, plan]
    np.testing.assert_array_equal(events.values, np.column_stack(columns))
    assert events.words.columns == (4, 390, 391, 392)
    assert set(events.words.used_in(events.table)) == {*frame["plan"], "7", "12", *frame["title"]}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"v": [1, 2, 3]}, "'v' has 3 items; expected an array of 2 numbers"),
        ({"v": [1, None]}, "has an item that is no number"),
        ({"v": [1, 1e200]}, "has an item that is no number within"),
        ({"v": {"x": 1}}, "'v' is not a flat array"),
        ({"v": 5}, "'v' is '5'; expected an array"),
        ({"c": "x" * 257}, "at most 256 bytes"),
        ({"c": ["x"]}, "'c' is an object or array"),
        ({"v": [], "c": ""}, "none of the features"),
    ],
)
def test_a_bad_array_or_category_is_rejected_alone(tmp_path, bad, reason):
    good = {"v": [1, 2], "c": "x"}
    path = lines(tmp_path, good, good, good | bad, {"c": "x"}, {"v": [3, 4]})
    events, (rejected,), _ = decoded(path, features=["v", "c"])
    x = code_of("x")
    expected = [[1, 2, x], [1, 2, x], [np.nan, np.nan, x], [3, 4, np.nan]]
    np.testing.assert_array_equal(events.values, expected)
    assert reason in rejected.reason


def test_a_described_field_never_costs_a_record(tmp_path):
    good = {"a": 1, "n": 2, "t": "some words here"}
    path = lines(tmp_path, good, good, {"a": 1, "n": "many", "t": "é" * 9999}, {"a": 1, "t": {}})
    events, rejected, _ = decoded(path, features=["a"], describe=["n", "t"], texts=["t"])
    assert not rejected
    np.testing.assert_array_equal(
        events.values[2:, 1:], [[np.nan, code_of("é" * 500)], [np.nan] * 2]
    )


def test_a_declared_kind_wins_over_a_published_one_and_that_over_the_first_records(tmp_path):
    path = lines(tmp_path, {"a": 1, "b": 1, "c": "x"})
    known = [Field("a", "category"), Field("b", "category"), Field("c", "number")]
    settings = settled(path, known, features=["a", "b", "c"], numbers=["a"])[1]
    assert [field.kind for field in settings.input.clustered] == ["number", "category", "number"]


def test_a_candidate_has_the_live_kinds_and_settles_its_own_fields(tmp_path):
    file, live = settled(save(visits(), tmp_path / "a.parquet"), features=["dwell", "plan"])
    assert inputs.settle_candidate(file, live, load()).input == live.input
    wider = load(overrides={"input.features": "plan,vector"})
    assert inputs.settle_candidate(file, live, wider).input.clustered == (
        Field("plan", "category"),
        Field("vector", "array", 384),
    )


def test_amounts_with_a_unit_are_not_taken_for_categories(tmp_path):
    path = lines(tmp_path, *({"a": f"{number} ms"} for number in range(5)))
    events, rejected, _ = decoded(path, features=["a"])
    assert (len(events), len(rejected)) == (0, 5)
    assert "input.categories" in rejected[0].reason


@pytest.mark.parametrize(
    ("roles", "complaint"),
    [
        ({"features": ["long"]}, "5,000 numbers.*limit is 4,096"),
        ({"features": ["a"], "arrays": ["a:99999999"]}, "limit is 4,096"),
        ({"features": ["a"], "describe": ["long"]}, "'long' is an object or array"),
        ({"features": ["a"], "texts": ["a"]}, "move it from features to describe"),
        ({"categories": ["a"], "flags": ["a"]}, "declared twice"),
        ({"features": ["a"], "absent_as_zero": ["b"]}, "'b', which is not a feature"),
    ],
)
def test_kinds_that_cannot_work_are_refused(tmp_path, roles, complaint):
    with pytest.raises(SettingsError, match=complaint):
        settled(lines(tmp_path, {"a": 1, "long": [0.5] * 5000}), **roles)


def test_the_default_features_leave_out_ids_times_and_free_text(tmp_path, caplog):
    random = np.random.default_rng(1)
    others = {
        "browser": random.integers(1, 6, ROWS),
        "token": [f"t{number:x}y" for number in range(ROWS)],
        "city": [f"c{number // 2}y" for number in range(ROWS)],
        "seen": ["Thu May 28 20:27:09 2026", "Fri May 29 20:27:09 2026"] * (ROWS // 2),
        "week": np.arange(ROWS) // 50,
        "line": np.arange(ROWS)[::-1] * 3,
        "source": ["web"] * ROWS,
        "tags": [["a", "b"]] * ROWS,
        "basket": [[1.5] * (1 + number % 4) for number in range(ROWS)],
    }
    caplog.set_level("INFO", "flink_isca")
    settings = settled(save(visits().hstack(pl.DataFrame(others)), tmp_path / "a.jsonl"))[1]
    assert settings.input.features == ("dwell", "plan", "paid", "vector", "shop", "browser")
    assert "plan (category), paid, vector (384 numbers), shop, browser (category)" in caplog.text
    for reason in (
        "'title' is free text",
        "'token' looks like an id",
        "'city' has 60 values",
        "'seen' looks like a time",
        "'week' looks like a time",
        "'line' looks like an id",
        "'source' has one value",
        "'tags' is neither",
        "'basket' is a list whose length varies",
    ):
        assert reason in caplog.text


def test_of_a_debezium_event_only_the_row_is_chosen_and_a_bare_decimal_is_named(tmp_path, caplog):
    caplog.set_level("INFO", "flink_isca")
    rows = [{"items": n % 3, "plan": ["free", "team"][n % 2], "price": "AAX/"} for n in range(12)]
    path = lines(tmp_path, *({"op": "c", "after": row, "source": {"lsn": 0.5}} for row in rows))
    assert settled(path)[1].input.features == ("after.items", "after.plan")
    assert "'source.lsn' belongs to Debezium's envelope" in caplog.text
    assert "'after.price' has text such as 'AAX/'. If this is one of Debezium's" in caplog.text
    assert "decimal.handling.mode" in decoded(path, features=["after.price"]).rejected[0].reason


NUMBERS = ("dwell", "week", "browser")


@pytest.mark.parametrize(
    ("given", "features"),
    [
        ({}, ("dwell", "browser", "plan", "v")),
        ({"model.scale": [1, 2, 3]}, NUMBERS),
        ({"model.scale": [1, 2, 3, 4, 5]}, (*NUMBERS, "v")),
        ({"model.scale_half_life": ["1h"] * 3}, NUMBERS),
        ({"model.scale": "cosine"}, (*NUMBERS, "v")),
        ({"model.anchors": [{"name": "a", "center": dict.fromkeys(NUMBERS, 1)}]}, NUMBERS),
        ({"insight.rules": [{"name": "late", "above": {"week": 1}}]}, (*NUMBERS, "plan", "v")),
    ],
)
def test_the_default_features_fit_the_settings_that_name_or_count_them(tmp_path, given, features):
    events = [
        {"dwell": n / 2, "week": n // 8, "browser": n % 3, "plan": "ab"[n % 2], "v": [n, 1]}
        for n in range(24)
    ]
    settings = load(overrides=given)
    file = FileInput(lines(tmp_path, *events), settings.file, settings.input)
    assert inputs.settle_file(file, settings).input.features == features
