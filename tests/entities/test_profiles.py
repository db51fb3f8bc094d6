import numpy as np
import polars as pl
import pytest
from shop import DAY, START, Shop, clicks

from flink_isca.entities import blocks, ledger
from flink_isca.limits import MOST_VALUES


def test_a_profile_says_how_often_how_lately_how_much_and_of_what():
    """Ann comes every noon for two items, and Bob stopped ten days ago."""
    rows = [
        ("ann", day * DAY + minute * 60, spend, page)
        for day in range(200)
        for minute, spend, page in ((0, 3.0, "milk"), (5, 7.0, "bread"))
    ]
    rows += [("bob", day * DAY, None, "fuel") for day in range(190)]
    frame = pl.DataFrame(rows, ["user", "at", "spend", "page"], orient="row").sort("at")
    settings = {"input.features": "spend,page", "input.categories": "page", "model.scale": "none"}
    found = Shop(settings).give(frame.with_columns(pl.col("at") + START)).profiles()
    ann, bob = found["ann"], found["bob"]
    assert (ann["visits"], ann["events"]) == pytest.approx((30, 60), rel=0.04)
    assert (ann["mean spend"], ann["total spend"]) == pytest.approx((5, 300), rel=0.04)
    assert (ann["page=milk"], ann["page=fuel"]) == pytest.approx((0.5, 0), abs=0.001)
    assert (ann["days since last event"], round(bob["days since last event"])) == (0, 10)
    assert (np.isnan(bob["mean spend"]), bob["total spend"], bob["page=fuel"]) == (True, 0, 1)


def test_without_times_nothing_decays():
    frame = clicks([0.5] * 20, days=900)
    found = Shop({"input.time": None}).give(frame).profiles()
    for user, events, total in frame.group_by("user").agg(pl.len(), pl.sum("dwell")).rows():
        assert (found[user]["events"], found[user]["total dwell"]) == pytest.approx((events, total))


def test_a_late_common_value_gets_a_place_and_inherits_nothing():
    early = clicks([0] * 50, each=40, days=1).with_columns(
        page=pl.format("v{}", pl.row_index() % 60)
    )
    late = clicks([0] * 50, each=40, days=1, first_day=1, prefix="n").with_columns(
        page=pl.lit("new")
    )
    shop = Shop({"input.features": "page", "input.categories": "page", "model.scale": "none"})
    found = shop.give(pl.concat([early, late])).profiles()
    assert len(shop.summaries[-1].fields[-1].values) == MOST_VALUES
    assert {found[f"u{user}"]["page=new"] for user in range(50)} == {0}
    assert np.mean([found[f"n{user}"]["page=new"] for user in range(50)]) > 0.9
    for profile in found.values():
        assert sum(share for name, share in profile.items() if "=" in name) == pytest.approx(1)


def test_entities_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(blocks, "hashes", lambda ids: np.zeros(len(ids), np.uint32))
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 1000)
    frame = clicks([0.5] * 300, each=5)
    found = Shop({"input.time": None}).give(frame, batch=100).profiles()
    assert {user: own["events"] for user, own in found.items()} == dict(
        frame["user"].value_counts().rows()
    )


@pytest.mark.parametrize("seed", range(3))
def test_batches_blocks_restarts_and_idleness_change_no_bit(seed, monkeypatch):
    settings = {
        "input.features": "bought,dwell,page",
        "input.describe": "item,price",
        "input.categories": "page,item",
        "entity.window": "5d",
    }
    random = np.random.default_rng(seed)
    parts = [clicks([0.03, 0.4] * 40, 20, 10, 10 * n, "abc"[n], seed + n) for n in range(3)]
    frame = pl.concat(parts)
    frame = frame.with_columns(
        page=pl.Series(random.zipf(1.5, len(frame)) + np.arange(len(frame)) // 200).cast(str),
        item=pl.Series(random.integers(40, size=len(frame))).cast(str),
        price=random.lognormal(size=len(frame)),
    )
    strays = random.choice([0, 1e8, -1e8], len(frame), p=[0.98, 0.01, 0.01])
    frame = frame.with_columns(at=frame["at"] + strays)
    whole = Shop(settings).give(frame).end()

    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 8000)
    monkeypatch.setattr(ledger, "_JOURNAL_PAGES", 3)
    cut = Shop(settings)
    for part in frame.iter_slices(int(random.integers(500, 900))):
        cut.give(part, batch=int(random.integers(20, 300)))
        cut.timer(random.choice(["idle", "end", "resumed"])).restart(settings)
    cut.end()

    def steps(shop):
        kept = [own for own in shop.summaries[:-1] if own.reason == "step"] + shop.summaries[-1:]
        for summary in kept:
            summary.seq = 0
        return [summary.to_json() for summary in kept]

    assert len(cut.pages) > 10
    assert len(steps(whole)) > 5
    assert steps(cut) == steps(whole)
    assert cut.current == whole.current


def test_a_delivery_writes_its_events_and_no_profile():
    shop = Shop().give(clicks([0.5] * 60_000, each=1, days=1)).end()
    before = dict(shop.pages)
    shop.give(clicks([0.5] * 100, each=1, days=0.01, first_day=1))
    written = [data for name, data in shop.pages.items() if data != before.get(name)]
    assert sum(map(len, written)) + len(shop.states.states["all"]) < 8000
    assert max(map(len, before.values())) < sum(map(len, before.values())) / 2
