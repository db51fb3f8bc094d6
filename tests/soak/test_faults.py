"""Faults at chosen moments: before the checkpoint of some events, and after it."""

import random
import re

import pytest
from support import assert_each_seq_once
from trial import Embedded, Trial

from flink_isca import Consumer

pytestmark = pytest.mark.flink


def test_nothing_is_lost_or_repeated_through_faults_and_a_savepoint(tmp_path):
    with Trial(tmp_path) as trial:
        (tmp_path / "candidate.toml").write_text("[input]\nfeatures = ['c', 'a']")
        job = Embedded(trial.start(), random.Random(0), "--shadow", tmp_path / "candidate.toml")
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

        # The savepoint holds these events, read for the shadow too, and the next run has no shadow.
        trial.burst()
        job.settle()
        job.terminate_job("--parallelism", 2)
        shadow = Consumer(trial.output.beside("shadow"))
        before = list(shadow.summaries())
        trial.burst()
        trial.verify()
        assert re.search("Resuming from .*/savepoint-", job.job.output)
        assert_each_seq_once(before)
        assert list(shadow.summaries()) == before
