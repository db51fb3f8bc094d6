"""Who may write to an output. A producer that renews its id does what a job's sink does."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaProducer
from support import PLAIN, create_topic

from flink_isca.errors import SetupError
from flink_isca.flink import lease
from flink_isca.kafka import client
from flink_isca.kafka.lease import BrokerLeases, Lease


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(lease, "_START_SECONDS", 0)
    monkeypatch.setattr(lease, "_QUIET_SECONDS", 1.5)


def start(output, state, outputs=("summaries",), embedded=True, checkpointed=0):
    topics = frozenset(output.beside(each).name for each in outputs)
    with client.admin(output, PLAIN) as admin:
        wanted = Lease(output.name, topics, state, 0.1, time.time())
        lease.acquire(BrokerLeases(admin), wanted, embedded, checkpointed)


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
            start(output, "here", embedded=False)  # on a cluster, before the first checkpoint
        with pytest.raises(SetupError, match="with its state in here"):
            start(output, "here", embedded=False, checkpointed=time.time())
    start(output, "there")


def test_a_job_whose_lease_has_lapsed_is_still_noticed(topic):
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
