"""A scale of "auto": heavy tails, fault codes and rounding."""

import numpy as np
import pytest
from model.streams import START, THREE, blobs, model_of, normal, settings_of

from flink_isca import ISCA
from flink_isca.model import Model

AMOUNTS, SHARES = np.array([5, 50, 500, 100_000]), [0.5, 0.3, 0.195, 0.005]


def amounts(count, seed=0):
    """A heavy-tailed feature in four groups, and a constant one."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(AMOUNTS, count, p=SHARES) * rng.lognormal(0, 0.2, count)
    return np.column_stack([sizes, np.full(count, 7.0)])


def learned(rows, **settings):
    model = model_of(rows.shape[1], **settings)
    model.learn(rows)
    return model


def group_shares(model):
    shown = model.published
    groups = np.abs(np.log(shown.centers[:, :1] / AMOUNTS)).argmin(axis=1)
    return np.bincount(groups, shown.sizes, 4) / shown.sizes.sum()


@pytest.mark.parametrize("settings", [{}, {"max_radius": 0.3}, {"max_clusters": 4}], ids=str)
@pytest.mark.parametrize("unit", [1, 1e-6, -1e9])
def test_whales_leave_the_small_amounts_apart(settings, unit):
    model = learned(amounts(6000) * [unit, 1], **settings)
    knee, none = model.summary().compression
    assert 1 < knee / abs(unit) < 20
    assert none == 0
    groups = np.abs(np.log(model.published.centers[:, :1] / unit / AMOUNTS)).argmin(axis=1)
    assert np.bincount(groups, model.published.sizes) / 6000 == pytest.approx(SHARES, abs=0.02)


def test_plain_features_give_the_bits_of_std():
    rows = blobs(normal(12, 4) * 3, 5000, spread=1)
    auto, std = learned(rows), learned(rows, scale="std")
    assert not auto.summary().compression
    np.testing.assert_array_equal(auto.published.centers, std.published.centers)


def test_a_reader_finds_the_distance_that_the_model_assigned():
    model, assigned = learned(amounts(3000)), (np.empty(1, np.int64), np.empty(1))
    for row in amounts(50, seed=1)[:, None]:
        model.learn(row, assigned=assigned)
        shown = model.published
        _, distance = shown.space.nearest(row, shown.centers[shown.ids == assigned[0][0]])
        assert assigned[1] == pytest.approx(distance, rel=0.1, abs=0.01)


def test_centres_anchors_and_expired_centres_are_in_input_units():
    anchors = [{"name": "middle", "center": [50.1, 7], "radius": 0.2}]
    model = learned(amounts(4000), max_radius=0.3, anchors=anchors)
    model.learn(np.array([[-1234.5678, 7]]))
    anchor, *others = Model.from_bytes(model.to_bytes()).summary().clusters
    assert anchor.center == [50.1, 7]
    assert others[-1].center == pytest.approx([-1234.5678, 7], rel=1e-13)
    model.clear_changes()
    model.expire_all()
    expired = {change.ids[0]: change.center for change in model.summary().changes}
    assert expired == {cluster.id: cluster.center for cluster in others}


def test_a_tail_that_comes_late_is_compressed_and_one_that_goes_is_not():
    plain = np.column_stack([np.random.default_rng(0).uniform(1, 10, 30_000), np.full(30_000, 7.0)])
    model, knees = model_of(2, half_life=1000, max_cluster_age=5000), []
    for number, rows in enumerate([plain, amounts(30_000), plain]):
        model.learn(rows, START + 30_000 * number + np.arange(30_000.0))
        knees.append(any(model.summary().compression))
    assert knees == [False, True, False]
    assert model.scale[0] == pytest.approx(plain[:, 0].std(), rel=0.2)


@pytest.mark.parametrize("scales", [("auto", "std"), ("std", "auto"), ("auto", "auto")], ids=str)
def test_merging_and_other_settings_keep_centres_in_input_units(scales):
    model, other = (learned(amounts(3000, seed), scale=scale) for seed, scale in enumerate(scales))
    successor = Model.from_bytes(model.to_bytes(), settings_of(scale=scales[1], half_life="1h"))
    assert successor.published.centers == pytest.approx(model.published.centers, rel=0.05)
    successor.learn(amounts(100))
    assert any(successor.summary().compression) == (scales[1] == "auto")
    before = other.to_bytes()
    model.merge(other)
    assert other.to_bytes() == before
    assert group_shares(model) == pytest.approx(SHARES, abs=0.02)


@pytest.mark.parametrize("rate", [0.002, 0.03])
def test_a_rare_flag_is_neither_a_fault_code_nor_a_tail(rate):
    rows = 1.0 * (np.random.default_rng(0).random((20_000, 1)) < rate)
    summary = learned(rows).summary()
    assert (summary.scale, summary.compression) == (pytest.approx([rows.std()], rel=0.1), [])


def test_a_key_that_has_expired_finds_its_tail_again_as_soon_as_a_new_one():
    model = learned(amounts(20_000))
    model.expire_all()
    model.learn(amounts(1500))
    assert any(model.summary().compression)


def test_a_tail_on_both_sides_of_zero_keeps_its_middle_whole():
    rows = np.random.default_rng(0).standard_t(2, (5000, 1))
    assert learned(rows).summary().compression[0] >= np.median(np.abs(rows))


@pytest.mark.parametrize("code", [65535, 2.0**63, -9999])
@pytest.mark.parametrize("at", [[0], [40], [2000], range(50, 4000, 200)], ids=str)
def test_a_fault_code_changes_no_scale_or_knee(code, at):
    rows = np.column_stack([blobs(THREE, 4000), np.exp(normal(4000, 1))])
    clean = learned(rows).summary()
    rows[at, 1] = code
    spoiled = learned(rows).summary()
    assert spoiled.compression == clean.compression
    assert spoiled.scale == pytest.approx(clean.scale, rel=0.08)
    assert sum(c.size for c in spoiled.clusters if abs(c.center[1]) > 20) == len(at)


@pytest.mark.parametrize(
    "values",
    [(0.3, 0.1 + 0.2), (0.3, float(np.float32(0.3))), (0.0, 1e-16), (1e20, 1e20 + 2**14)],
    ids=str,
)
def test_rounding_in_a_constant_column_changes_no_cluster(values):
    rows = np.column_stack([blobs(THREE, 3000, spread=1), np.full(3000, values[0])])
    clean = learned(rows, max_radius=0.5)
    rows[:, 2] = np.random.default_rng(0).choice(values, 3000)
    noisy = learned(rows, max_radius=0.5)
    assert noisy.scale == pytest.approx(clean.scale, rel=0.05)
    assert noisy.published.sizes.tolist() == clean.published.sizes.tolist()


def test_many_normal_features_are_not_taken_for_heavy_tails():
    rows = np.random.default_rng(0).normal(size=(5000, 400))
    assert not ISCA().partial_fit(rows).summary().compression
