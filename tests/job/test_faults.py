"""A few of the faults that the soak in faults.py throws by the dozen."""

import random

import pytest
from faults import Embedded, Trial

pytestmark = pytest.mark.flink


def test_nothing_is_lost_or_repeated_through_kills_a_broker_restart_and_a_new_partition(tmp_path):
    with Trial(tmp_path) as trial:
        job = Embedded(trial.start(), random.Random(0))
        trial.burst()
        job.settle()
        trial.burst()
        job.kill_worker()  # before the checkpoint of these events
        trial.add_partition()
        trial.burst()
        trial.verify()

        trial.restart_broker()
        trial.burst()
        job.settle()
        job.kill_job()  # after theirs, and nothing more will come
        trial.verify()
