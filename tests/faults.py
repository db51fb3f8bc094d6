"""Send events to a job while breaking things under it, then check that nothing shows.

    python tests/faults.py [--seed N] [--faults N]

runs that as a soak: two thirds of the faults on a standalone cluster, the rest on an embedded job.
"""

import argparse
import collections
import contextlib
import random
import signal
import tempfile
import time
from pathlib import Path

from cluster import Cluster
from support import (
    EVENT_OPTIONS,
    PLAIN,
    Background,
    Record,
    assert_each_seq_once,
    blob_events,
    clusters_of,
    create_topic,
    library_summaries,
    send,
    wait_for,
)

from flink_isca import Consumer
from flink_isca.java.process import free_port
from flink_isca.kafka import client
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

BUDGET = 20  # small, so that every burst of events causes merges, splits and messages


class Trial(contextlib.ExitStack):
    """A broker of its own, a job's two topics, and a record of all that was sent."""

    def __init__(self, folder, kafka=PLAIN, broker_properties=None):
        super().__init__()
        self.folder, self.kafka, self.port = folder, kafka, free_port()
        self.source, self.output = (Topic(f"127.0.0.1:{self.port}", name) for name in ("in", "out"))
        self.consumer, self.sent, self.partitions = Consumer(self.output, kafka), [], 3
        self.arguments = ["run", self.source, "--output", self.output, *EVENT_OPTIONS]
        self.arguments += [
            "--checkpoints",
            folder / "state",
            "--set",
            f"model.max_clusters={BUDGET}",
        ]
        self._properties = broker_properties
        self._broker, self._record_time = self.enter_context(contextlib.ExitStack()), 0

    def start(self):
        self._start_broker()
        create_topic(self.source, self.partitions, kafka=self.kafka)
        create_topic(self.output, 2, kafka=self.kafka)
        return self

    def burst(self, count=2000):
        """The same record time for all, so that their order is (partition, offset)."""
        events = blob_events(count, list("abcdefgh"), len(self.sent), 1.6e9 + len(self.sent))
        self._record_time = max(self._record_time + 1, int(time.time() * 1000))
        records = [
            Record(e, n * self.partitions // count, self._record_time) for n, e in enumerate(events)
        ]
        send(self.source, records, self.kafka)
        self.sent += events

    def restart_broker(self, down=0):
        self.broker.process.kill()
        self._broker.close()
        time.sleep(down)
        self._start_broker()

    def add_partition(self):
        self.partitions += 1
        with client.admin(self.source, self.kafka) as admin:
            admin.create_partitions({self.source.name: self.partitions})

    def verify(self):
        wait_for(
            lambda: sum(s.events for s in self.consumer.latest().values()) >= len(self.sent), 240
        )
        latest = self.consumer.latest()
        assert_each_seq_once(self.consumer.summaries())
        assert [summary.late for summary in latest.values()] == [0] * len(latest)
        assert clusters_of(latest) == clusters_of(library_summaries(self.sent, max_clusters=BUDGET))

    def _start_broker(self):
        broker = local_broker(self.folder / "kafka", self.port, self._properties)
        self.broker = self._broker.enter_context(broker)


class OnCluster:
    def __init__(self, trial, cluster, chance, *options):
        self.trial, self.cluster, self.chance = trial, cluster, chance
        self.arguments = [*trial.arguments, *options]
        self.job = cluster.submit(*self.arguments, "--parallelism", 2)

    def settle(self):
        self.cluster.await_checkpoint(self.job)

    def kill_worker(self):
        self.chance.choice(self.cluster.workers())[0].kill()

    def kill_task_manager(self):
        self.cluster.replace_task_manager(self.chance.choice(self.cluster.workers())[1])

    def rescale(self, *options, parallelism=None):
        savepoint = self.cluster.stop(self.job)
        parallelism = parallelism or self.chance.choice([1, 2, 3])
        arguments = *self.arguments, *options, "--parallelism", parallelism
        self.job = self.cluster.submit(*arguments, savepoint=savepoint)


class Embedded:
    def __init__(self, trial, chance):
        self.trial, self.chance = trial, chance
        self._start()

    def settle(self):
        def checkpoints():
            return set(self.trial.folder.glob("state/*/*/chk-*/_metadata"))

        for _ in range(2):  # the first may have begun before this call
            known = checkpoints()
            self.job.wait_for(lambda known=known: checkpoints() - known, 240)

    def kill_worker(self):
        family = self.job.process.children(recursive=True)
        self.chance.choice([p for p in family if p.name().startswith("python")]).kill()

    def kill_job(self):
        self.job.stop(signal.SIGKILL)
        self._start()

    def terminate_job(self):
        assert self.job.stop(signal.SIGTERM) == 0, self.job.output
        self._start()

    def _start(self):
        self.job = self.trial.enter_context(Background(*self.trial.arguments))


def soak(trial, job, faults, count, chance):
    """Each fault strikes at a random point of the checkpoint interval after a burst of events."""
    faults = [*faults, trial.restart_broker, trial.add_partition]
    plan = chance.sample([faults[number % len(faults)] for number in range(count)], count)
    job.settle()
    for fault in plan:
        trial.burst()
        time.sleep(chance.uniform(0, 3))
        began = time.monotonic()
        fault()
        trial.burst()
        job.settle()
        print(f"{fault.__name__}: recovered in {time.monotonic() - began:.0f} s", flush=True)
    trial.verify()
    messages = sum(1 for _ in trial.consumer.summaries())
    tally = dict(collections.Counter(fault.__name__ for fault in plan))
    print(f"Passed: {len(trial.sent):,} events, {messages:,} summaries, {tally}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=30)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "cluster")
        with Trial(folder) as trial, Cluster(folder) as cluster:
            job = OnCluster(trial.start(), cluster.start(), chance)
            faults = job.kill_worker, job.kill_task_manager, job.rescale
            soak(trial, job, faults, options.faults - options.faults // 3, chance)
        with Trial(Path(scratch, "embedded")) as trial:
            job = Embedded(trial.start(), chance)
            faults = job.kill_worker, job.kill_job, job.terminate_job
            soak(trial, job, faults, options.faults // 3, chance)


if __name__ == "__main__":
    main()
