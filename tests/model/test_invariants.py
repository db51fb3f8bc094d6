"""What holds for every stream under every setting, tried on seeded random ones."""

import numpy as np
import pytest
from model.streams import accounted, model_of, pieces, rough_case, settings_of

from flink_isca.fields import Field
from flink_isca.model import Model
from flink_isca.model.summary import Summary
from flink_isca.publish.message_size import largest_summary
from flink_isca.settings import Settings

pytestmark = pytest.mark.parametrize("seed", range(60))


def fresh(settings, columns):
    return model_of(columns[0].shape[1], **settings)


def learned(settings, columns):
    model = fresh(settings, columns)
    model.learn(*columns)
    return model


def assert_sound(model):
    summary = model.summary()
    ids = [cluster.id for cluster in summary.clusters]
    assert accounted(summary) == summary.events
    assert ids == sorted(set(ids))
    assert len(ids) <= model.settings.max_clusters
    # JSON has no NaN or infinity, so this also shows that every number is finite.
    assert Summary.from_json(summary.to_json()) == summary
    assert len(summary.to_json()) <= largest_summary(
        Settings(model=model.settings), [Field(name, "number") for name in model.features], ids=True
    )
    assert Model.from_bytes(model.to_bytes()).summary() == summary


def test_batch_edges_reads_and_restores_change_nothing(seed):
    settings, columns = rough_case(seed)
    model = fresh(settings, columns)
    for number, piece in enumerate(pieces(columns, seed)):
        outputs = np.empty(len(piece[0]), np.int64), np.empty(len(piece[0]))
        model.learn(*piece, assigned=outputs if number % 3 else None)
        model.summary()
        model.nearest(columns[0][:5])
        if number % 2:
            model = Model.from_bytes(model.to_bytes())
    assert model.to_bytes() == learned(settings, columns).to_bytes()


def test_events_that_are_searched_for_together_go_where_they_would_go_alone(seed):
    settings, columns = rough_case(seed)
    settings["max_clusters"] = 80
    columns = [None if column is None else column[:600] for column in columns]
    model = fresh(settings, columns)
    for row in range(0, len(columns[0]), 3):
        model.learn(*(None if column is None else column[row : row + 3] for column in columns))
    assert model.to_bytes() == learned(settings, columns).to_bytes()


def test_scores_are_the_same_whatever_the_batches_and_asking_changes_nothing(seed):
    settings, columns = rough_case(seed)
    whole, model, found = fresh(settings, columns), fresh(settings, columns), []
    whole.learn(*columns, scores=(expected := np.empty(len(columns[0]))))
    for piece in pieces(columns, seed):
        model.anomaly_scores(columns[0][:5])
        model.learn(*piece, scores=(scores := np.empty(len(piece[0]))))
        model = Model.from_bytes(model.to_bytes())
        found += scores.tolist()
    np.testing.assert_array_equal(found, expected)
    assert whole.to_bytes() == learned(settings, columns).to_bytes()
    assert (np.isnan(expected) | (expected >= 0) & (expected < np.inf)).all()


def test_every_event_is_counted_and_every_summary_is_bounded(seed):
    settings, columns = rough_case(seed)
    model = fresh(settings, columns)
    for piece in pieces(columns, seed, count=5):
        model.learn(*piece)
        assert_sound(model)
    assert model.events + model.summary().outliers == len(columns[0])


def test_changes_lead_from_one_summary_to_the_next_and_no_id_returns(seed):
    settings, columns = rough_case(seed)
    settings["min_cluster_size"] = 1
    model, shown, gone = fresh(settings, columns), set(), set()
    for piece in pieces(columns, seed):
        model.learn(*piece)
        summary = model.summary()
        model.clear_changes()
        alive = set(shown)
        for change in summary.changes:
            if change.type == "born":
                alive |= set(change.ids)
            elif change.type == "split":
                alive.add(change.into[1])
            else:
                alive -= set(change.ids) - set(change.into or ())
        ids = {cluster.id for cluster in summary.clusters}
        assert ids == alive
        assert not ids & gone
        gone, shown = gone | (shown - ids), ids
    np.testing.assert_array_equal(
        model.published.centers, learned(settings, columns).published.centers
    )


def test_merging_and_changing_settings_lose_no_event(seed):
    settings, columns = rough_case(seed)
    model, other = (learned(settings, piece) for piece in pieces(columns, seed, count=1))
    events = model.events + other.events
    model.merge(other)
    assert_sound(model)
    changed = rough_case(seed + 1000)[0] | {"anchors": []}
    changed["scale"] = (
        settings["scale"] if "cosine" in (settings["scale"], changed["scale"]) else changed["scale"]
    )
    model = Model.from_bytes(model.to_bytes(), settings_of(**changed))
    assert_sound(model)
    assert model.events == events
    model.learn(*columns)
    assert_sound(model)
    model.expire_all()
    assert_sound(model)
    assert not model.summary().clusters
