import collections

import numpy as np
import polars as pl
import pytest
from commands import invoke, refusal, summarize
from shop import START, Shop, clicks

from flink_isca import Consumer


def kinds_by_segment(shop, kinds=2):
    """For each segment, how many users of each kind it has."""
    found = collections.defaultdict(lambda: [0] * kinds)
    for name, record in shop.current.items():
        found[record.segment][int(name[1:]) % kinds] += 1
    return sorted(found.values())


@pytest.mark.parametrize(
    ("features", "days"),
    [("bought,dwell,page", 30), ("bought", 0.05), ("action,dwell", 30), ("amount,dwell", 90)],
)
def test_users_who_differ_only_over_many_events_are_told_apart(features, days):
    frame = clicks([0.03, 0.4] * 200, each=max(60, 2 * days), days=days, seed=5)
    bought, amounts = pl.col("bought") > 0, np.random.default_rng(0).lognormal(3, 1, len(frame))
    frame = frame.with_columns(
        action=pl.when(bought).then(pl.lit("buy")).otherwise("page"),
        amount=pl.when(bought).then(pl.Series(amounts)),
    )
    shop = Shop({"input.features": features, "input.categories": "page,action"}).give(frame).end()
    (few, buyers), (browsers, others) = kinds_by_segment(shop)
    assert few + others <= 8
    assert min(buyers, browsers) >= 192


def test_more_kinds_than_a_mass_is_cut_into_are_found_once_their_gaps_open():
    frame, random = clicks([0] * 2700, each=16), np.random.default_rng(0)
    kinds = frame["user"].str.slice(1).cast(int).to_numpy() % 9
    noise = random.normal(0, 0.4, (2, len(frame)))
    frame = frame.with_columns(bought=kinds // 3 + noise[0], dwell=kinds % 3 + noise[1])
    found = kinds_by_segment(Shop().give(frame).end(), 9)
    assert sorted(np.argmax(found, axis=1)) == list(range(9))
    assert np.max(found, axis=1).sum() >= 0.98 * 2700


@pytest.mark.parametrize("every", [3, 5])
def test_a_majority_that_differs_only_by_luck_is_not_cut_and_a_boolean_reads_as_a_share(every):
    frame = clicks([0.4, *[0.03] * (every - 1)] * (900 // every), each=100, days=17)
    shop = Shop({"input.flags": "bought"}).give(frame.cast({"bought": pl.Boolean})).end()
    buyers, others = sorted(shop.summaries[-1].segments, key=lambda own: own.size)
    assert buyers.size == pytest.approx(900 / every, abs=3)
    assert buyers.label.startswith("high share of bought (0.")
    assert others.label.startswith("low share of bought (0.0")


def test_a_few_whales_are_a_segment_of_their_own():
    frame, whales = clicks([0.03, 0.4] * 400), ["u1", "u2", "u3", "u4"]
    factors = pl.when(pl.col("user").is_in(whales)).then(300).otherwise(1)
    current = Shop().give(frame.with_columns(pl.col("dwell") * factors)).end().current
    assert (
        sorted(name for name in current if current[name].segment == current["u1"].segment) == whales
    )
    assert current["u0"].segment != current["u5"].segment


def test_users_who_differ_only_by_luck_are_one_segment():
    assert len(Shop().give(clicks([0.2] * 500)).end().summaries[-1].segments) == 1


def test_users_who_have_stopped_coming_are_a_segment():
    frame = clicks([0.2] * 400)
    stays = (pl.col("user").str.slice(1).cast(int) % 2 == 0) | (pl.col("at") < START + 1e6)
    shop = Shop().give(frame.filter(stays)).end()
    assert kinds_by_segment(shop) == [[0, 200], [200, 0]]
    assert all("days since last event" in own.label for own in shop.summaries[-1].segments)


def test_one_mass_keeps_its_cuts_and_their_ids_from_step_to_step():
    random = np.random.default_rng(0)
    frame = clicks(random.beta(2, 2, 600), each=240, days=120)
    users = frame["user"].str.slice(1).cast(int).to_numpy()
    frame = frame.with_columns(dwell=frame["dwell"] * random.lognormal(0, 0.7, 600)[users])
    steps = Shop().give(frame).summaries[-20:]
    assert 3 <= len(steps[-1].segments) <= 7
    assert not any(summary.segment_changes for summary in steps)


def test_a_user_who_changes_moves_to_the_other_segment_and_the_ids_stay():
    shop = Shop({"entity.window": "10d"}).give(clicks([0.03, 0.6] * 100, each=120, days=20)).end()
    before = shop.current
    shop.give(clicks([0.6, 0.6] + [0.03, 0.6] * 99, each=120, days=20, first_day=20)).end()
    changed = {name for name, own in shop.current.items() if own.segment != before[name].segment}
    assert changed == {"u0"}
    assert shop.current["u0"].segment == before["u1"].segment


def test_the_number_of_segments_and_their_names_can_be_given():
    settings = {"insight.segments": 3}
    frame = clicks(np.linspace(0, 1, 300))
    shop = Shop(settings).give(frame).end()
    first, *_ = segments = shop.summaries[-1].segments
    assert len(segments) == 3
    shop.restart(settings | {"insight.names": [{"segment": first.id, "name": "Window shoppers"}]})
    shop.give(clicks(np.linspace(0, 1, 300), each=1, days=0.1, first_day=30)).timer("idle")
    labels = {own.label for own in shop.current.values() if own.segment == first.id}
    assert labels == {"Window shoppers"}


def test_segments_are_described_with_each_entity_counted_once():
    frame = pl.concat([clicks([0.03, 0.6] * 100), clicks([0.6], each=3000, prefix="bot")])
    buyer = pl.col("user").str.contains("[13579]$|bot")
    frame = frame.sort("at").with_columns(
        age=pl.when(pl.col("user") == "bot0").then(1000).when(buyer).then(50).otherwise(20),
        aisle=pl.when(buyer).then(pl.lit("wine")).otherwise(pl.format("a{}", pl.row_index() % 40)),
        query=pl.when(buyer).then(pl.lit("a cheap Rioja")).otherwise(pl.lit("a map")),
    )
    settings = {"input.describe": "age,aisle,query", "insight.segments": 2}
    shop = Shop(settings | {"input.categories": "aisle", "input.texts": "query"}).give(frame).end()
    segments = {own.id: own for own in shop.summaries[-1].segments}
    buyers = segments[shop.current["u1"].segment].describe
    assert (buyers["age"].mean, buyers["age"].average) == pytest.approx(
        (6000 / 101, 8000 / 201), rel=1e-5
    )
    assert buyers["aisle"].values == {"wine": 1}
    assert buyers["aisle"].averages["wine"] == pytest.approx(101 / 201, abs=1e-4)
    assert (buyers["query"].words, buyers["query"].examples) == (
        ["cheap", "rioja"],
        ["a cheap Rioja"],
    )


def test_entities_with_embeddings_are_told_apart_by_their_mean_direction():
    frame, random = clicks([0] * 60, each=20), np.random.default_rng(0)
    users = frame["user"].str.slice(1).cast(int).to_numpy()
    vectors = random.normal(size=(3, 96))[users % 3] + random.normal(0, 2, (len(users), 96))
    frame = frame.with_columns(seen=pl.Series(vectors))
    for scale in ("auto", "cosine"):
        shop = Shop({"input.features": "seen", "input.arrays": "seen:96", "model.scale": scale})
        assert kinds_by_segment(shop.give(frame).end(), 3) == [[0, 0, 20], [0, 20, 0], [20, 0, 0]]


def test_the_commands_write_and_read_a_folder_of_entities(tmp_path):
    file, out = tmp_path / "clicks.csv", tmp_path / "out"
    old = clicks([0.5] * 10, each=40, days=1, prefix="old")
    pl.concat([old, clicks([0.03, 0.6] * 30, each=200, days=100)]).sort("at").write_csv(file)
    (summary,) = summarize(file, "--entity", "user", "--time", "at", "--output", out).values()
    assert {"visits", "mean dwell", "total dwell"} <= set(summary.features)

    consumer = Consumer(out)
    current, frame = consumer.entities(), consumer.entity_frame()
    assert current.keys() == {("all", f"u{user}") for user in range(60)}
    assert frame.select("key", "entity", "segment", "label", "time").rows() == [
        (*name, own.segment, own.label, own.time) for name, own in sorted(current.items())
    ]
    latest = invoke("consume", out, "--entities", "--latest").stdout.splitlines()
    assert sorted(latest) == sorted(own.to_json() for own in current.values())
    every = invoke("consume", out, "--entities").stdout.splitlines()
    assert every == [own.to_json() for own in consumer.entity_changes()]
    assert sum('"segment":null' in line for line in every) == 10

    clicks([0.5] * 5).write_csv(file)
    summarize(file, "--entity", "user", "--output", out, "--force")
    assert len(consumer.entities()) == 5

    assert "Did you mean 'user'" in refusal("summarize", file, "--entity", "usr")
    assert "the key too" in refusal("summarize", file, "--entity", "user", "--key", "user")
