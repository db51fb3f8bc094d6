import numpy as np
import polars as pl
import pytest
from shop import DAY, START, Shop, clicks


def column(found, name):
    return np.array([found[user][name] for user in sorted(found)])


@pytest.mark.parametrize("offset", [400 * DAY, 20 * DAY, -400 * DAY])
@pytest.mark.parametrize("rows", [range(100, 6000, 150), range(3000, 3030), [5999]])
def test_stray_times_age_no_profile(offset, rows):
    frame = clicks([0.03, 0.4] * 50)
    wrong = frame.with_columns(pl.col("at") + offset * pl.row_index().is_in(list(rows)))
    right, shop = Shop().give(frame).profiles(), Shop().give(wrong, batch=700)
    found = shop.profiles()
    assert found.keys() == right.keys()
    assert column(found, "events") == pytest.approx(column(right, "events"), rel=0.01)
    assert column(found, "days since last event") == pytest.approx(
        column(right, "days since last event"), abs=0.2
    )
    assert shop.summaries[-1].stray_times == len(rows)


@pytest.mark.parametrize("pause", [3, 200])
def test_the_events_that_confirm_a_jump_count_at_their_own_times(pause):
    after = clicks([0.5] * 300, each=1, days=1, first_day=30 + pause, prefix="n")
    frame = pl.concat([clicks([0.5] * 100), after])
    shop = Shop().give(frame)
    found = shop.profiles()
    assert found == Shop().give(frame, batch=7).profiles()
    assert (len(found) - after["user"].n_unique(), shop.summaries[-1].stray_times) == (
        100 if pause < 90 else 0,
        0,
    )
    ones = after.filter(pl.len().over("user") == 1)
    ages = (after["at"].max() - ones["at"]).to_numpy() / DAY
    assert [found[user]["days since last event"] for user in ones["user"]] == pytest.approx(ages)
    weights = [found[user]["events"] for user in ones["user"]] * np.exp(ages / 15)
    assert weights == pytest.approx(weights[-1])


def test_profiles_go_on_after_the_clock_was_wrong_for_long():
    wrong = clicks([0.0] * 50, each=4, days=0.1, first_day=1000)
    frame = pl.concat([clicks([0.0] * 50, days=10), wrong, clicks([1.0] * 50, 200, 40, 10)])
    shop = Shop().give(frame)
    assert column(shop.profiles(), "mean bought").min() > 0.95
    assert shop.summaries[-1].time.timestamp() == pytest.approx(START + 50 * DAY, abs=DAY)


@pytest.mark.parametrize("days", [30, 300])
@pytest.mark.parametrize("order", ["by user", "shuffled"])
def test_a_file_that_is_not_in_order_of_time_gives_the_same_profiles(order, days):
    frame = clicks([0.1, 0.6] * 100, each=days, days=days)
    other = (
        frame.sort("user", "at")
        if order == "by user"
        else frame.sample(fraction=1, shuffle=True, seed=0)
    )
    right, found = (Shop().give(own).profiles() for own in (frame, other))
    for name in ("events", "mean bought", "total dwell"):
        assert np.isclose(column(found, name), column(right, name), rtol=0.05).mean() >= 0.9
