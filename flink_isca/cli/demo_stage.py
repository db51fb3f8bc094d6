"""A broker, a producer and the job, for as long as someone watches."""

import contextlib
import logging
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from kafka import KafkaProducer

from flink_isca.cli import demo_shop as shop
from flink_isca.consumer import Consumer, Update
from flink_isca.errors import SetupError
from flink_isca.java.jars import jars
from flink_isca.java.process import ProcessLog, child, find_java, free_port
from flink_isca.kafka import client
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.kafka.topic import Topic
from flink_isca.publish.warm_up import warm_up
from flink_isca.serve.server import serving

log = logging.getLogger(__name__)

_EVENTS_PER_SECOND = 1000
_JOB_OPTIONS = (
    *("--key", "region", "--time", "at", "--features", ",".join(shop.FEATURES)),
    *("--set", "model.max_radius=0.5", "--set", "model.half_life=8s"),
    *("--set", "model.min_cluster_size=10", "--set", "trigger.refresh_interval=2s"),
    *("--set", "trigger.refresh_events=100"),
)


@contextlib.contextmanager
def shop_summaries(seconds: float) -> Iterator[tuple[str, Iterator[Update]]]:
    """Yields the live page's address, and the summaries until `seconds` after the first."""
    find_java()
    jars("connector")
    warm_up()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flink-isca-demo-")))
        log.info("Starting Kafka.")
        broker = stack.enter_context(local_broker(scratch / "kafka", free_port()))
        events, summaries = Topic(broker.servers, "visits"), Topic(broker.servers, "summaries")
        with client.admin(events, KafkaSettings()) as admin:
            shape = {"num_partitions": 3, "replication_factor": 1}
            admin.create_topics({events.name: shape, summaries.name: shape}, wait_for_metadata=True)

        address = stack.enter_context(serving(Consumer(summaries), KafkaSettings(), "Demo shop"))
        log.info("Starting the job: flink-isca run %s --output %s ...", events, summaries)
        command = [sys.executable, "-m", "flink_isca", "run", str(events), *_JOB_OPTIONS]
        command += ["--output", str(summaries), "--checkpoints", str(scratch / "state")]
        printed = ProcessLog(scratch / "job.log")
        job = stack.enter_context(child(command, printed))
        traffic = stack.enter_context(_Traffic(events))

        def updates() -> Generator[Update, None, None]:
            for update in Consumer(summaries).updates(follow=True):
                if job.poll() is not None:
                    raise SetupError(f"The job stopped:\n{printed.recent}")
                if update and traffic.began is None:
                    traffic.began = time.monotonic()
                if traffic.elapsed > seconds:
                    return
                yield update

        log.info(
            "Watch the group with about 28 pages drift towards buying, and bots with 60 pages "
            "appear after %d seconds. Ctrl-C ends it all.",
            shop.BOTS_FROM_SECONDS,
        )
        yield address, stack.enter_context(contextlib.closing(updates()))


class _Traffic:
    def __init__(self, topic: Topic) -> None:
        self.began: float | None = None  # the story waits for its audience
        self._topic, self._over = topic, threading.Event()
        self._thread = threading.Thread(target=self._send)

    @property
    def elapsed(self) -> float:
        return 0.0 if self.began is None else time.monotonic() - self.began

    def __enter__(self) -> "_Traffic":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def _send(self) -> None:
        producer = KafkaProducer(**client.client_options(self._topic, KafkaSettings()))
        random = np.random.default_rng(0)
        while not self._over.wait(0.1):
            for number, event in enumerate(
                shop.visits(random, _EVENTS_PER_SECOND // 10, self.elapsed)
            ):
                producer.send(self._topic.name, event, partition=number % 3)
        producer.close()
