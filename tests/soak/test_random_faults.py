"""Send events to a job while breaking things under it, then check that nothing shows.

Two thirds of `--faults` strike a standalone cluster, and the rest an embedded job.
"""

import collections
import random
import time

import pytest
from cluster import Cluster
from trial import Embedded, OnCluster, Trial

pytestmark = pytest.mark.flink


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


def test_random_faults_on_a_cluster_do_not_show(tmp_path, pytestconfig):
    count, chance = pytestconfig.option.faults, random.Random(pytestconfig.option.seed)
    with Trial(tmp_path) as trial, Cluster(tmp_path) as cluster:
        job = OnCluster(trial.start(), cluster.start(), chance)
        faults = job.kill_worker, job.kill_task_manager, job.rescale
        soak(trial, job, faults, count - count // 3, chance)


def test_random_faults_in_an_embedded_job_do_not_show(tmp_path, pytestconfig):
    count, chance = pytestconfig.option.faults, random.Random(pytestconfig.option.seed)
    with Trial(tmp_path) as trial:
        job = Embedded(trial.start(), chance)
        faults = job.kill_worker, job.kill_job, job.terminate_job
        soak(trial, job, faults, count // 3, chance)
