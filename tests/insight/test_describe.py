"""Fields that shape no cluster, and what each segment had in them."""

import json

import numpy as np
import pytest
from rig import Rig
from support import clusters_of

RANDOM = np.random.default_rng(0)
KINDS = RANDOM.integers(3, size=6000)
BUYING, SUBJECTS = [0.05, 0.3, 0.6], ["kayak", "violin", "compiler"]
FILLERS = ["how", "to", "the", "my", "best", "new", "about", "with"]
EVENTS = [
    dict(zip("abc", values, strict=True))
    | {"key": "eu", "at": 1.6e9 + number / 100, "vector": values}
    | {"buys": bool(RANDOM.random() < BUYING[kind]), "spend": None if kind else 10.0}
    | {"aisle": SUBJECTS[kind] if RANDOM.random() < 0.7 else f"aisle {RANDOM.integers(500)}"}
    | {"title": " ".join([*RANDOM.choice(FILLERS, 3), SUBJECTS[kind]])}
    for number, kind in enumerate(KINDS)
    for values in [(10 * np.eye(3)[kind] + RANDOM.normal(0, 0.5, 3)).tolist()]
]
DESCRIBED = {
    "input.describe": "buys,spend,aisle,title",
    "input.categories": "aisle",
    "input.texts": "title",
}


def last_summary(*settings, pieces=1):
    """Restarts under each of the settings in turn."""
    rig = Rig(settings[0])
    for number, rows in enumerate(np.array_split(np.arange(len(EVENTS)), pieces)):
        rig.restart(settings[number * len(settings) // pieces])
        rig.give([EVENTS[row] for row in rows], rows)
        rig.tick(max(rows[-1] - 50, 0))
    rig.end()
    return rig.summaries[-1]


def by_kind(summary):
    return sorted(summary.segments, key=lambda segment: np.argmax(segment.center))


@pytest.fixture(scope="module")
def summary():
    return last_summary(DESCRIBED)


def test_a_flag_is_given_as_each_segments_true_share_beside_the_average(summary):
    buys = np.array([event["buys"] for event in EVENTS])
    for kind, segment in enumerate(by_kind(summary)):
        said, share = segment.describe["buys"], buys[kind == KINDS].mean()
        assert (said.mean, said.average) == pytest.approx((share, buys.mean()), abs=0.003)
    assert said.text == f"buys {said.mean:.0%} (average {said.average:.0%})"


def test_a_field_that_a_segment_never_had_is_left_out(summary):
    texts = [each.describe["spend"].text for each in summary.segments if "spend" in each.describe]
    assert texts == ["spend 10 (average 10)"]


def test_a_category_gives_its_commonest_values_and_a_text_its_telling_words(summary):
    for subject, segment in zip(SUBJECTS, by_kind(summary), strict=True):
        assert segment.describe["aisle"].values[subject] == pytest.approx(0.7, abs=0.04)
        assert segment.describe["title"].words == [subject]
        assert [text.endswith(subject) for text in segment.describe["title"].examples] == [True] * 3


def test_describing_changes_no_cluster_and_does_not_depend_on_batches_or_restarts(summary):
    assert clusters_of({"eu": last_summary({})}) == clusters_of({"eu": summary})
    assert last_summary(DESCRIBED, pieces=23).segments == summary.segments


def test_a_field_can_be_described_from_a_resume_on():
    segments = by_kind(last_summary({"input.describe": "spend"}, DESCRIBED, pieces=2))
    assert [each.describe["buys"].mean for each in segments] == pytest.approx(BUYING, abs=0.05)


def test_segments_of_vectors_are_labelled_by_their_telling_words():
    vectors = {"input.features": "vector", "input.arrays": ["vector:3"]}
    summary = last_summary(DESCRIBED | vectors)
    assert [segment.label for segment in by_kind(summary)] == SUBJECTS
    assert json.loads(summary.to_json())["described"][-1] == {"name": "title", "kind": "text"}
