"""Which runs on files are the same job."""

import pytest

from flink_isca.flink.file_jobs import folder_of, released_folder_of
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import load

STAMP = [("/events.csv", 10, 20)]
CHANGED = {
    "model": {"max_radius": 0.5, "max_missing_rate": 1, "degraded_sample": 1},
    "file": {"missing": ["-1"], "day_first": True},
    "job.parallelism": 2,
}
LISTS = {
    "rules": [{"field": "a", "above": 5, "exclude": True}],
    "model.anchors": [{"name": "x", "center": [1, 2]}],
}
# The folders that release 0.1.0 made, with the settings and any shadow's.
RELEASED = [
    ("files-dea8e686d684", {}, None),
    ("files-dea8e686d684", {"model.half_life": "7h", "model.scale": "std"}, None),
    ("files-09f6eaaaf9fd", {"model.preset": "news"}, None),
    ("files-6ee6043fe8ce", CHANGED, None),
    ("files-507a378e450f", LISTS, None),
    ("files-a4886a12b733", {}, {"model.max_clusters": 9}),
]


def variants(given, shadow=None):
    given = {"input.features": "a,b", "input.key": "k"} | given
    live = load(overrides=given)
    return [live, KeyOperator(live, load(overrides=given | shadow)).candidate] if shadow else [live]


@pytest.mark.parametrize(("name", "given", "shadow"), RELEASED)
def test_a_job_of_the_release_is_recognised(tmp_path, name, given, shadow):
    for each, *_ in RELEASED:
        (tmp_path / each).mkdir(exist_ok=True)
    assert released_folder_of(tmp_path, STAMP, variants(given, shadow)) == tmp_path / name
    assert not released_folder_of(tmp_path, [("/events.csv", 11, 20)], variants(given, shadow))
    other = variants(given | {"model.max_clusters": 7}, shadow)
    assert not released_folder_of(tmp_path, STAMP, other)


def test_only_settings_that_shape_the_output_make_a_new_job(tmp_path):
    def folder(given, shadow=None):
        return folder_of(tmp_path, STAMP, variants(given, shadow))

    assert folder({}) == folder({"job.parallelism": 3, "model.max_clusters": 200})
    assert len({folder(given, shadow) for _, given, shadow in RELEASED[2:]} | {folder({})}) == 5
