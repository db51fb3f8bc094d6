"""The columns of a category or an array, which count as one field."""

import numpy as np
import pytest
from model.streams import START, accounted, normal, pieces, rough_case, settings_of

from flink_isca.model import Model


def shoppers(count, values=3, seed=0):
    """A number, and then a category as one-hot columns."""
    plans = np.random.default_rng(seed).integers(values, size=count)
    return np.column_stack([10 * normal(count, 1, seed)[:, 0] + 100 * plans, np.eye(values)[plans]])


def learned(rows, names=("spend", "a", "b", "c"), **settings):
    model = Model(settings_of(**settings), names, [-1] + [7] * (len(names) - 1))
    model.learn(rows, START + np.arange(len(rows), dtype=float))
    return model


def mean_of(model):
    return np.average(model.published.centers, axis=0, weights=model.published.sizes)


def test_a_group_shares_one_scale_and_counts_as_much_as_one_number():
    rows = normal(5000, 6) * [1, 2, 300, 4, 1e-3, 50]
    model = Model(settings_of(), "abcdef", [0, 0, -1, 0, 0, -1])
    model.learn(rows)
    assert len(set(model.scale[[0, 1, 3, 4]])) == 1
    terms = rows.var(axis=0) / model.scale**2 / 6
    assert [terms[[0, 1, 3, 4]].sum(), terms[2], terms[5]] == pytest.approx([1 / 3] * 3, rel=0.15)
    assigned = np.empty(1, np.int64), np.empty(1)
    model.learn(rows[:1], assigned=assigned)
    center = model.published.centers[model.published.ids == assigned[0][0]]
    assert assigned[1][0] == pytest.approx(
        np.sqrt(np.mean(((rows[0] - center) / model.scale) ** 2)), rel=0.1
    )


def test_an_arrays_items_are_not_compressed_and_one_wild_item_leaves_the_scale():
    rows = np.exp(normal(3000, 4))
    clean, spoiled = (Model(settings_of(), "abcd", [0] * 4) for _ in range(2))
    clean.learn(rows)
    rows[1000, 2] = 2.0**63
    spoiled.learn(rows)
    assert not clean.summary().compression
    assert spoiled.scale == pytest.approx(clean.scale, rel=0.2)


@pytest.mark.parametrize("settings", [{}, {"scale": [100, 1, 1]}, {"max_radius": 0.4}], ids=str)
def test_a_new_column_is_zero_for_earlier_events(settings):
    early, late = shoppers(1000, 2), shoppers(1000, 3, seed=1)
    model = learned(early, ("spend", "a", "b"), half_life="off", **settings)
    before = model.published
    model.add_column("c", 7)
    np.testing.assert_array_equal(model.published.ids, before.ids)
    np.testing.assert_array_equal(model.published.centers, np.pad(before.centers, [(0, 0), (0, 1)]))
    restored = Model.from_bytes(model.to_bytes(), model.settings)
    for twin in (model, restored):
        twin.learn(late)
    assert restored.to_bytes() == model.to_bytes()
    assert mean_of(model) == pytest.approx(
        np.vstack([np.pad(early, [(0, 0), (0, 1)]), late]).mean(axis=0)
    )
    assert len(set(model.scale[1:])) == 1


def test_a_reused_column_gives_its_events_to_another():
    rows = shoppers(2000)
    rows[::9, 1:] = np.nan
    model = learned(rows, half_life="off")
    before = model.published.centers
    model.reuse_column(3, 1, "d")
    assert Model.from_bytes(model.to_bytes()).features == ("spend", "a", "b", "d")
    assert model.published.centers[:, 1] == pytest.approx(before[:, 1] + before[:, 3], abs=0.02)
    assert not model.published.centers[:, 3].any()
    model.learn(shoppers(500))
    assert accounted(model.summary()) == 2500


@pytest.mark.parametrize("seed", range(20))
def test_batches_and_restores_change_nothing_while_columns_come_and_go(seed):
    settings, (values, *others) = rough_case(seed)
    count, width = values.shape
    groups = np.random.default_rng(seed).integers(-1, 2, width).tolist()
    wide = np.column_stack([values, shoppers(count, 2)[:, 1:]])
    half, results = count // 2, []
    for cuts in (0, 5):
        model = Model(settings_of(**settings), [f"f{n}" for n in range(width)], groups)
        for rows, table in ((slice(half), values), (slice(half, None), wide)):
            if table is wide:
                model.add_column("a", 1)
                model.add_column("b", 1)
            columns = [None if column is None else column[rows] for column in (table, *others)]
            for piece in pieces(columns, seed, cuts):
                model.learn(*piece)
                model = Model.from_bytes(model.to_bytes()) if cuts else model
        model.reuse_column(width, width + 1, "c")
        assert accounted(model.summary()) == model.events
        results.append(model.to_bytes())
    assert results[0] == results[1]


def test_an_anchor_may_name_a_column_before_it_exists():
    anchors = [{"name": "team", "center": {"spend": 200, "c": 1}}]
    model = learned(shoppers(300, 2), ("spend", "a", "b"), anchors=anchors)
    model.add_column("c", 7)
    model.learn(shoppers(900))
    anchor = model.summary().clusters[0]
    assert anchor.center == [200, 0, 0, 1]
    assert anchor.size == pytest.approx(300, rel=0.15)


def test_models_with_their_columns_in_another_order_merge():
    rows = shoppers(2000)
    model = learned(rows[:1000], half_life="off")
    model.merge(learned(rows[1000:, [0, 3, 1, 2]], ("spend", "c", "a", "b"), half_life="off"))
    assert mean_of(model) == pytest.approx(rows.mean(axis=0))
