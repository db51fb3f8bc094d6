"""Send events to a job while breaking things under it, then check that nothing shows.

`--faults` strike the cluster of deploy/, and a third as many an embedded job.
"""

import collections
import contextlib
import itertools
import random
import signal
import threading
import time

import psutil
import pytest
from soak.brokers import NODES
from soak.deployment import Deployment
from trial import Embedded, Trial

pytestmark = pytest.mark.flink


class Faults:
    """Each method breaks one thing. Whatever was killed is started again, as by Kubernetes."""

    def __init__(self, deployment, chance):
        self.deployment, self.flink, self.chance = deployment, deployment.flink, chance
        self.partitions = 12

    def plan(self, count):
        shares = {
            self.kill_leader: 9,
            self.kill_broker: 8,
            self.kill_task_manager: 6,
            self.kill_worker: 6,
            self.freeze_object_store: 4,
            self.restart_zookeeper: 3,
            self.kill_standby: 3,
            self.interrupt_registry: 3,
            self.upgrade_by_savepoint: 3,
            self.upgrade_by_last_state: 3,
            self.add_partition: 2,
        }
        # In shuffled rounds, so that the first few faults are one of each kind.
        rounds = ([fault for fault in shares if shares[fault] > n % 9] for n in itertools.count())
        shuffled = (fault for each in rounds for fault in self.chance.sample(each, len(each)))
        return list(itertools.islice(shuffled, count))

    def kill_leader(self):
        self.flink.kill(self.flink.leader())

    def kill_standby(self):
        (standby,) = {"jobmanager-0", "jobmanager-1"} - {self.flink.leader()}
        self.flink.kill(standby)

    def kill_task_manager(self):
        self.flink.kill(f"taskmanager-{self.chance.randrange(self.deployment.job['parallelism'])}")

    def kill_worker(self):
        workers = self.flink.wait_for(self.flink.workers)
        with contextlib.suppress(psutil.NoSuchProcess):  # the fault before has just ended it
            workers[int(self.chance.random() * len(workers))].kill()

    def kill_broker(self):
        """It stays down until the job has checkpointed without it."""
        self.deployment.brokers.revive()
        self.deployment.brokers.await_replicas()
        self.deployment.brokers.kill(self.chance.choice(NODES))

    def freeze_object_store(self):
        self.deployment.store.freeze(self.chance.uniform(2, 8))

    def restart_zookeeper(self):
        self.flink.restart_zookeeper()

    def interrupt_registry(self):
        """Just as the job needs it for a new schema."""
        registry = self.deployment.registry
        registry.down_for = f"schemas/ids/{len(registry.schemas) + 1}"
        self.deployment.evolve_schema()
        time.sleep(self.chance.uniform(2, 6))
        registry.down_for = None

    def upgrade_by_savepoint(self):
        self.flink.await_checkpoint()  # the operator, too, waits for a running job
        self._redeploy(self.flink.stop_with_savepoint())

    def upgrade_by_last_state(self):
        self._redeploy(self.flink.suspend())

    def add_partition(self):
        self.partitions += 1
        self.deployment.brokers.revive()
        self.deployment.brokers.await_replicas()
        with self.deployment.brokers.admin() as admin:
            admin.create_partitions({"events": self.partitions})

    def _redeploy(self, resume):
        self.deployment.job["parallelism"] = self.chance.choice([1, 1, 2])
        self.flink.deploy(resume)
        self.flink.await_checkpoint()


def test_random_faults_on_a_cluster_do_not_show(tmp_path, pytestconfig):
    """Each strikes at a random moment after a burst. One in three comes before the job is back.

    SIGUSR1 cuts the plan short, and all is still checked.
    """
    enough = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: enough.set())
    count, chance = pytestconfig.option.faults, random.Random(pytestconfig.option.seed)
    with Deployment(tmp_path) as deployment:
        faults, flink = Faults(deployment.start(), chance), deployment.flink
        deployment.add_options("--entity", "customer")
        deployment.job["parallelism"] = 1
        flink.deploy()
        flink.await_checkpoint()
        tally = collections.Counter()
        for fault in itertools.takewhile(lambda _: not enough.is_set(), faults.plan(count)):
            tally[fault.__name__] += 1
            deployment.burst()
            time.sleep(chance.uniform(0, 3))
            began = time.monotonic()
            fault()
            deployment.burst()
            outcome = "the next comes at once"
            if chance.random() > 1 / 3:
                flink.await_checkpoint()
                outcome = f"checkpointed after {time.monotonic() - began:.0f} s"
                deployment.brokers.revive()
            print(f"{tally.total()}. {fault.__name__}: {outcome}", flush=True)
        flink.await_checkpoint()
        counts = deployment.verify()
    print(f"Passed: {counts}, {dict(tally)}, pods that crashed: {dict(flink.crashes)}", flush=True)
    assert all(counts.values())


def test_random_faults_in_an_embedded_job_do_not_show(tmp_path, pytestconfig):
    """Each strikes at a random point of the checkpoint interval after a burst of events."""
    count, chance = pytestconfig.option.faults // 3, random.Random(pytestconfig.option.seed)
    with Trial(tmp_path) as trial:
        job = Embedded(trial.start(), chance)
        faults = [job.kill_worker, job.kill_job, job.terminate_job]
        faults += trial.restart_broker, trial.add_partition
        job.settle()
        for fault in chance.sample([faults[n % len(faults)] for n in range(count)], count):
            trial.burst()
            time.sleep(chance.uniform(0, 3))
            began = time.monotonic()
            fault()
            trial.burst()
            job.settle()
            print(f"{fault.__name__}: recovered in {time.monotonic() - began:.0f} s", flush=True)
        trial.verify()
