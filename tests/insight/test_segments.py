import numpy as np
import pytest
from generated import CENTERS, SPREAD, messages, segment_near, visits

from flink_isca import ISCA
from flink_isca.errors import InputError, SettingsError


@pytest.mark.parametrize("seed", range(5))
def test_three_clear_groups_give_three_segments_that_keep_their_ids(seed):
    run = messages(visits(20_000, seed=seed), trigger={"events_per_cluster": 2})
    # Among a key's first few events the model may join two groups in a cluster, until it splits it.
    run = [each for each in run if each.events > 50 or max(c.radius for c in each.clusters) < 0.5]
    for center, share in zip(CENTERS, (0.5, 0.3, 0.2), strict=False):
        assert len({segment_near(summary, center).id for summary in run}) == 1
        assert segment_near(run[-1], center).share == pytest.approx(share, abs=0.02)
        assert segment_near(run[-1], center).center == pytest.approx(center, abs=0.6)
    assert {len(summary.segments) for summary in run} == {3}


def test_one_mass_is_cut_into_a_few_segments_that_stay_put():
    run = messages(np.random.default_rng(0).lognormal(size=(40_000, 3)))
    assert 2 <= len(run[-1].segments) <= 5
    assert len({tuple(segment.id for segment in summary.segments) for summary in run[-8:]}) == 1


def test_a_new_group_gets_a_new_id_and_the_others_keep_theirs():
    run = messages(np.vstack([visits(15_000), visits(8000, (5, 3, 2, 1))]))
    before = next(summary for summary in run if summary.events > 10_000)
    old = [segment_near(before, center).id for center in CENTERS[:3]]
    assert [segment_near(run[-1], center).id for center in CENTERS] == [*old, max(old) + 1]


@pytest.mark.parametrize("wanted", [1, 2, 9, 64])
def test_segments_share_out_the_clusters(wanted):
    rows = visits(3000)
    summary = ISCA().fit(rows, ids=range(3000)).summary(segments=wanted)
    assert len(summary.segments) == wanted
    members = sorted(member for segment in summary.segments for member in segment.members)
    assert members == [cluster.id for cluster in summary.clusters]
    assert sum(segment.size for segment in summary.segments) == 3000
    assert sum(segment.share for segment in summary.segments) == pytest.approx(1, abs=1e-5)
    assert all(segment.exemplars for segment in summary.segments)


@pytest.mark.parametrize("scale", ["std", "cosine"])
def test_a_segments_centre_and_radius_are_those_of_its_events(scale):
    rows = visits(2000)
    summary = ISCA(scale=scale).fit(rows).summary(segments=1)
    if scale == "cosine":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        center = rows.mean(axis=0) / np.linalg.norm(rows.mean(axis=0))
        radius = 1 - (rows @ center).mean()
    else:
        center = rows.mean(axis=0)
        radius = np.sqrt((((rows - center) / summary.scale) ** 2).mean())
    assert summary.segments[0].center == pytest.approx(center, rel=1e-3)
    assert summary.segments[0].radius == pytest.approx(radius, rel=1e-2)


def test_exemplars_are_events_of_their_segment():
    rows = visits(3000)
    for segment in ISCA().fit(rows, ids=range(3000)).summary().segments:
        examples = rows[[int(name) for name in segment.exemplars]]
        assert (np.abs(examples - segment.center) < 5 * SPREAD).all()


def test_the_library_keeps_ids_from_a_previous_summary():
    model = ISCA().fit(visits(2000))
    previous = model.summary()
    for segment in previous.segments:
        segment.id += 40
    later = model.partial_fit(visits(2000, seed=1)).summary(previous)
    for center in CENTERS[:3]:
        assert segment_near(later, center).id == segment_near(previous, center).id
    with pytest.raises(InputError, match="previous summary"):
        ISCA().fit([[1.0]]).summary(previous)


def test_too_many_segments_are_refused():
    with pytest.raises(SettingsError, match="segments"):
        ISCA().fit([[1.0]]).summary(segments=65)
