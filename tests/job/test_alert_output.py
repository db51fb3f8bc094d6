"""The alerts topic of the real job, through a kill."""

import signal
import time
from collections import Counter

import pytest
from commands import invoke, replay
from fleet import FAULT, FLEET_OPTIONS, readings
from support import Background, Record, flink_isca, send
from webhook import Receiver

from flink_isca import Consumer
from flink_isca.errors import MissingOutputError

pytestmark = pytest.mark.flink


def test_a_killed_job_with_a_shadow_gives_the_alerts_of_a_replay_each_once(topic, tmp_path):
    source, output = topic(2), topic(0)
    records = [Record(e, n % 2, 1000 * e["at"]) for n, e in enumerate(readings())]
    first = [record for record in records if record.value["at"] < FAULT[0] + 3600]
    (shadow := tmp_path / "shadow.toml").write_text("insight = {sensitivity = 2}")
    run = ["run", source, "--output", output, *FLEET_OPTIONS, "--shadow", shadow]
    consumer, anomalies = Consumer(output), ["--type", "anomaly", "--bounded"]
    send(source, first)
    with Receiver() as hook:
        with Background(*run) as job:
            job.wait_for(lambda: "anomaly" in raised_so_far(consumer), 300)
            invoke("notify", output, "--webhook", hook.url, *anomalies)
            send(source, records[len(first) :])
            job.stop(signal.SIGKILL)
        flink_isca(*run, "--bounded")
        invoke("notify", output, "--webhook", hook.url, *anomalies)

    published = [record for record in consumer.alerts() if record.key]
    replayed = replay(source, *FLEET_OPTIONS, "--shadow", shadow)
    assert Counter(map(str, published)) == Counter(map(str, replayed.live.alerts))
    assert replayed.candidates[0].alerts
    assert sorted((record.key, record.type, record.state) for record in published) == [
        ("web-1", "anomaly", "raised"),
        ("web-1", "anomaly", "resolved"),
        ("web-2", "silent", "raised"),
        ("web-2", "silent", "resolved"),
    ]
    assert hook.seen == [(r.id, r.state) for r in published if r.type == "anomaly"]


def raised_so_far(consumer):
    time.sleep(1)  # each look is a new connection
    try:
        return {record.type for record in consumer.alerts()}
    except MissingOutputError:  # the job has yet to make it
        return set()
