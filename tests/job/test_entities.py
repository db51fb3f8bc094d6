"""Entities in the real job, which is killed on the way."""

import collections
import json
import signal
import time

import polars as pl
import pytest
from commands import invoke
from shop import clicks
from support import PLAIN, Background, Record, assert_each_seq_once, flink_isca, send

from flink_isca import Consumer
from flink_isca.entities.records import EntityRecord
from flink_isca.kafka import client
from flink_isca.kafka.outputs import _setting
from flink_isca.kafka.reader import open_topic

pytestmark = pytest.mark.flink

OPTIONS = [
    *("--entity", "user", "--key", "shop", "--time", "at", "--features", "bought,dwell,page"),
    *("--set", "entity.window=2d", "--set", "input.categories=page"),
]


@pytest.fixture(scope="module")
def runs(topic, tmp_path_factory):
    """What the job wrote, and what `summarize` wrote for the same events."""
    folder, source, output = tmp_path_factory.mktemp("entities"), topic(3), topic(0)
    # The first customers are forgotten by the end, and the last fill several blocks.
    first = clicks([0.03, 0.4] * 100, each=40, days=2, prefix='o"ld')
    events = pl.concat([first, clicks([0.03, 0.4] * 7500, each=2, days=8, first_day=2)])
    events = events.with_columns(
        shop=pl.when(pl.col("user").str.ends_with("7")).then(1).otherwise(2)
    )
    events.write_ndjson(folder / "events.jsonl")
    invoke("summarize", folder / "events.jsonl", *OPTIONS, "--output", folder / "out")

    began = int(time.time() * 1000) - len(events)
    records = [Record(e, n % 3, began + n) for n, e in enumerate(events.iter_rows(named=True))]
    send(source, records[:25_000])
    run = ["run", source, "--output", output, *OPTIONS]
    with Background(*run, "--set", "job.checkpoint_interval=1s") as job:
        job.wait_for(lambda: "Running" in job.output or "job " in job.output)
        job.wait_for(lambda: len(Consumer(output).entities()) > 5000)
        job.stop(signal.SIGKILL)
    send(source, records[25_000:])
    (folder / "shadow.toml").write_text("[model]\nmax_clusters = 20")
    flink_isca(*run, "--bounded", "--parallelism", 2, "--shadow", folder / "shadow.toml")
    return Consumer(output), Consumer(folder / "out")


def test_a_killed_job_ends_with_the_entities_and_segments_of_an_unbroken_run(runs):
    job, file = runs
    assert len(job.entities()) > 10_000
    assert job.entities() == file.entities()
    assert_each_seq_once(job.summaries())
    for key, summary in job.latest().items():
        unbroken = file.latest()[key]
        assert (summary.segments, summary.clusters) == (unbroken.segments, unbroken.clusters)
    sizes = {(key, own.id): own.size for key, s in job.latest().items() for own in s.segments}
    assert collections.Counter((own.key, own.segment) for own in job.entities().values()) == sizes


def test_the_topic_is_compacted_by_key_and_entity_with_a_tombstone_for_the_forgotten(runs):
    topic = runs[0].place.beside("entities")
    with open_topic(topic, PLAIN) as reader:
        records = [own for batch in reader.batches(reader.starts(), reader.ends()) for own in batch]
    for record in filter(lambda own: own.value, records):
        value = EntityRecord.from_json(record.value)
        assert json.loads(record.key) == {"entity": value.entity, "key": value.key}
    gone = collections.Counter(json.loads(own.key)["entity"] for own in records if not own.value)
    assert {gone[f'o"ld{user}'] for user in range(200)} == {1}
    with client.admin(topic, PLAIN) as admin:
        assert _setting(admin, "topic", topic.name, "cleanup.policy") == "compact"


def test_a_shadow_that_is_added_later_has_all_the_entities(runs):
    shadows = Consumer(runs[0].place.beside("shadow")).latest()
    for key, live in runs[0].latest().items():
        assert shadows[key].entities == live.entities
        assert len(shadows[key].clusters) <= 20 < len(live.clusters)
