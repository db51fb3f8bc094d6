"""A broker, its topics and a job, with the means to break each."""

import contextlib
import signal
import socket
import threading
import time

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
from flink_isca.java.process import LOOPBACK, free_port
from flink_isca.kafka import client
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

BUDGET = 20  # small, so that every burst of events causes merges, splits and messages
END_TRANSACTION = (26).to_bytes(2)  # how that request begins


class Link(contextlib.ExitStack):
    """The network in front of a broker. It can lose commits, which no kill could be timed to do."""

    def __init__(self, broker_port):
        super().__init__()
        self.loses_commits, self.lost = False, threading.Event()
        self._broker = LOOPBACK, broker_port
        self._server = self.enter_context(socket.create_server((LOOPBACK, 0)))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._server.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._broker) as far:
            threading.Thread(target=self._answer, args=[far, near], daemon=True).start()
            while size := near.recv(4, socket.MSG_WAITALL):
                request = near.recv(int.from_bytes(size), socket.MSG_WAITALL)
                if self.loses_commits and request.startswith(END_TRANSACTION):
                    self.lost.set()
                    break
                far.sendall(size + request)
            far.shutdown(socket.SHUT_RDWR)

    def _answer(self, far, near):
        with contextlib.suppress(OSError):
            while data := far.recv(1 << 16):
                near.sendall(data)
        with contextlib.suppress(OSError):
            near.shutdown(socket.SHUT_RDWR)


class Trial(contextlib.ExitStack):
    """A broker of its own, a job's two topics, and a record of all that was sent."""

    def __init__(self, folder, kafka=PLAIN, broker_properties=None, linked=False):
        super().__init__()
        self.folder, self.kafka, self.port = folder, kafka, free_port()
        self.link = self.enter_context(Link(self.port)) if linked else None
        servers = f"{LOOPBACK}:{(self.link or self).port}"
        self.source, self.output = Topic(servers, "in"), Topic(servers, "out")
        self.consumer, self.sent, self.partitions = Consumer(self.output, kafka), [], 3
        self.arguments = ["run", self.source, "--output", self.output, *EVENT_OPTIONS]
        self.arguments += [
            "--checkpoints",
            folder / "state",
            "--set",
            f"model.max_clusters={BUDGET}",
        ]
        self._properties = {"advertised.listeners": f"CLIENT://{servers}"}
        self._properties |= broker_properties or {}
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
        self._broker.close()
        time.sleep(down)
        self._start_broker()

    def add_partition(self):
        self.partitions += 1
        with client.admin(self.source, self.kafka) as admin:
            admin.create_partitions({self.source.name: self.partitions})

    def transactions(self, *states):
        with client.admin(self.source, self.kafka) as admin:
            (listed,) = client.patiently(admin.list_transactions).values()
        return [each for each in listed if each.state in states or not states]

    def learned(self, output=None):
        latest = Consumer(output or self.output, self.kafka).latest()
        return sum(summary.events for summary in latest.values())

    def verify(self, output=None, check_seq=assert_each_seq_once):
        consumer = Consumer(output or self.output, self.kafka)
        wait_for(lambda: self.learned(output) >= len(self.sent), 240)
        latest = consumer.latest()
        check_seq(consumer.summaries())
        assert [summary.late for summary in latest.values()] == [0] * len(latest)
        assert clusters_of(latest) == clusters_of(library_summaries(self.sent, max_clusters=BUDGET))

    def _start_broker(self):
        broker = local_broker(self.folder / "kafka", self.port, self._properties)
        self._broker.callback(self._broker.enter_context(broker).process.kill)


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
    def __init__(self, trial, chance, *options):
        self.trial, self.chance = trial, chance
        self.start(*options)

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
        self.start(*self.options)

    def terminate_job(self, *options):
        assert self.job.stop(signal.SIGTERM) == 0, self.job.output
        self.start(*options)

    def start(self, *options):
        self.options = options
        self.job = self.trial.enter_context(Background(*self.trial.arguments, *options))
