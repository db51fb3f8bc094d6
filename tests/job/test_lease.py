"""Who may write to an output. A producer that renews its id does what a job's sink does."""

import contextlib
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaProducer
from support import PLAIN, create_topic

from flink_isca.errors import SetupError
from flink_isca.kafka import client, lease


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(lease, "_START_SECONDS", 0)
    monkeypatch.setattr(lease, "quiet_after", lambda _: 1.5)


def start(output, state, outputs=("summaries",), own_until=math.inf):
    lease.lease_output(output, outputs, PLAIN, state, 1, own_until)


@contextlib.contextmanager
def checkpointing(output):
    name, over = f"flink-isca.{output.name}.0123456789ab-0-0", threading.Event()

    def renew():
        producer = KafkaProducer(**client.client_options(output, PLAIN), transactional_id=name)
        producer.init_transactions()
        producer.close()

    def go_on():
        while not over.wait(0.1):
            renew()

    renew()
    with ThreadPoolExecutor() as pool:
        pool.submit(go_on)
        try:
            yield
        finally:
            over.set()


def test_an_output_is_free_again_once_its_job_has_ended(topic):
    output = topic()
    start(output, "here")
    with checkpointing(output):
        with pytest.raises(SetupError, match="with its state in here"):
            start(output, "there")
        with pytest.raises(SetupError, match="with its state in here"):
            start(output, "here", own_until=0)  # on a cluster, before the first checkpoint
    start(output, "there")


def test_a_job_whose_claim_has_lapsed_is_still_noticed(topic):
    with checkpointing(output := topic()), pytest.raises(SetupError, match="another folder"):
        start(output, "there")


def test_a_shadows_topic_is_not_another_jobs_output_but_a_longer_name_may_be(topic):
    output = topic()
    for name in ("shadow", "2"):
        create_topic(output.beside(name), 1)
    start(output, "here", ["summaries", "shadow"])
    with checkpointing(output):
        start(output.beside("2"), "there")
        with pytest.raises(SetupError, match=f"writing to {output.name}.shadow"):
            start(output.beside("shadow"), "there")
