"""Outages, rivals and upgrades, each on an embedded job with a broker of its own."""

import contextlib
import itertools
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import (
    PLAIN,
    assert_each_seq_once,
    flink_isca,
    wait_for,
)
from trial import Embedded, Trial

from flink_isca.flink.transactions import commits_in
from flink_isca.kafka.topic import Topic

pytestmark = pytest.mark.flink

TIMEOUT = 20  # of a transaction, in the stories of outages
FORGETFUL = {
    "transactional.id.expiration.ms": "15000",
    "transaction.remove.expired.transaction.cleanup.interval.ms": "500",
}
CHANGED = """
model = {max_radius = 0.5, half_life = "1m"}
trigger = {refresh_interval = "1s", refresh_events = 20, events_per_cluster = 0}
rules = [{field = "a", above = 5, exclude = true}]
"""
LOSING_ITS_TASK_MANAGER = """
import time
from flink_isca.cli import main
from flink_isca.flink import monitor

def until(self, caught_up, until=monitor.JobMonitor.until):
    time.sleep(5)
    self._embedded.flink.cluster.result().terminateTaskManager(0).get()
    return until(self, caught_up)

monitor.JobMonitor.until = until
main()
"""


def assert_each_gap_is_mended(summaries):
    """Messages were lost, none came twice, and a key that lost one was published again."""
    gaps = 0
    for key, own in itertools.groupby(sorted(summaries, key=lambda s: s.key), lambda s: s.key):
        seq, owed = 0, False
        for summary in own:
            assert summary.seq > seq, key
            gaps += summary.seq > seq + 1
            seq, owed = summary.seq, (owed or summary.seq > seq + 1) and summary.reason != "resumed"
        assert not owed, key
    assert gaps


def weight_of(summary):
    return sum(cluster.weight for cluster in summary.clusters)


@contextlib.contextmanager
def lost_commit(folder, broker_properties=None):
    """The block begins between a checkpoint and its commit, and must outlast the transaction."""
    properties = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"}
    with Trial(folder, PLAIN, properties | (broker_properties or {}), linked=True) as trial:
        trial.arguments += ["--set", f"kafka.transaction_timeout={TIMEOUT}s"]
        trial.start().burst()
        job = Embedded(trial, None)
        job.job.wait_for(trial.learned)  # an empty output would be published again anyway
        trial.link.loses_commits = True
        trial.burst()
        job.job.wait_for(trial.link.lost.is_set, 60)
        yield trial, job
        trial.link.loses_commits = False
        job.job.wait_for(lambda: "may have discarded its last messages" in job.job.output)
        job.settle()
        trial.verify(check_seq=assert_each_gap_is_mended)
        print(job.job.output, end="")


def test_a_commit_lost_in_a_job_outage_is_mended(tmp_path):
    with lost_commit(tmp_path) as (trial, job):
        job.job.stop(signal.SIGKILL)
        wait_for(lambda: not trial.transactions("Ongoing"))
        job.start()


def test_a_commit_lost_in_a_broker_outage_is_mended(tmp_path):
    with lost_commit(tmp_path) as (trial, _):
        trial.restart_broker(down=TIMEOUT)
        wait_for(lambda: not trial.transactions("Ongoing"))


def test_a_job_resumes_after_a_week_long_outage(tmp_path):
    """By default a broker forgets a transactional id after a week."""
    with lost_commit(tmp_path, FORGETFUL) as (trial, job):
        job.job.stop(signal.SIGKILL)
        wait_for(lambda: not trial.transactions())
        job.start()


def test_a_rollback_resumes_although_the_producer_ids_have_changed(tmp_path):
    """A broker renews them after 18 hours of checkpoints, or when it has forgotten the old."""
    with Trial(tmp_path, PLAIN, FORGETFUL) as trial:
        trial.start().burst()
        run = [*trial.arguments, "--bounded"]
        flink_isca(*run)
        (stopped,) = tmp_path.glob("state/*/stopped/savepoint-*")
        old = shutil.copytree(stopped, tmp_path / "old")
        due = commits_in((old / "_metadata").read_bytes())
        wait_for(lambda: not trial.transactions())

        # This run is taken back, with all that it learned under another budget.
        trial.burst()
        job = Embedded(trial, None, "--set", "model.max_clusters=3")
        job.job.wait_for(lambda: trial.learned() == len(trial.sent))
        for _ in range(8):  # so that its checkpoints have the highest numbers to the end
            job.settle()
        assert job.job.stop() == 0
        known = {each.transactional_id: each.producer_id for each in trial.transactions()}
        assert due
        assert all(known[name] != producer for name, producer in due)

        assert "Restarting" not in flink_isca(*run, "--savepoint", old).stderr
        trial.burst()
        assert "/rollback-1/" in flink_isca(*run).stderr
        trial.verify(check_seq=list)


def test_a_lost_task_manager_is_replaced(tmp_path):
    """PyFlink brings this about only by chance, so the job is made to end its own."""
    with Trial(tmp_path) as trial:
        trial.start().burst()
        run = [*trial.arguments, "--bounded"]
        program = [sys.executable, "-c", LOSING_ITS_TASK_MANAGER, *map(str, run)]
        done = subprocess.run(program, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("Flink lost its TaskManager") == 1, done.stderr
        trial.verify()


def test_neighbours_leave_each_other_alone(tmp_path):
    """Jobs on one input and one checkpoint folder, where one output's name begins the other's."""
    with Trial(tmp_path) as trial:
        trial.start().burst()
        longer = Topic(trial.output.servers, f"{trial.output.name}-0")
        # Started together, so that neither twin can find anything of the other's in the output.
        twins = [
            Embedded(trial, None, "--checkpoints", tmp_path / name) for name in ("state", "twin")
        ]
        wait_for(lambda: any(twin.job.process.poll() for twin in twins))
        refused, job = sorted(twins, key=lambda twin: twin.job.process.poll() is None)
        assert "Another job is writing to out" in refused.job.output, refused.job.output
        neighbour = Embedded(trial, None, *job.options, "--output", longer)
        trial.verify()
        # A job that starts aborts the transactions that it takes for its own.
        job.kill_job()
        while not job.job.output.count("Running") or len(trial.sent) < 40_000:
            trial.burst()
            time.sleep(1)
        trial.verify()
        trial.verify(longer)
        assert "Restarting" not in job.job.output + neighbour.job.output


def test_upgrades_apply_each_changed_setting(tmp_path):
    """Each run ends with a savepoint, from which the next goes on under other settings."""
    with Trial(tmp_path) as trial:
        trial.start().burst()
        run = [*trial.arguments, "--bounded"]
        flink_isca(*run)
        trial.verify()
        first = list(trial.consumer.summaries())
        flink_isca(*run)
        assert list(trial.consumer.summaries()) == first

        (tmp_path / "changed.toml").write_text(CHANGED)
        trial.burst(20_000)
        before = trial.consumer.latest()
        flink_isca(*run, "--config", tmp_path / "changed.toml", "--set", "model.max_clusters=9")
        latest, excluded = trial.consumer.latest().values(), list(trial.consumer.rejected())
        assert len(excluded) == sum(event["a"] > 5 for event in trial.sent[2000:])
        assert sum(summary.events for summary in latest) == len(trial.sent) - len(excluded)
        assert all(s.max_radius == 0.5 and len(s.clusters) <= 9 for s in latest)
        assert all(len(summary.clusters) > 9 for summary in before.values())
        # A key has an event every 8 s, of which a half-life of a minute leaves about 11.
        for summary in latest:
            assert weight_of(summary) < 20 < 200 < weight_of(before[summary.key])
        # By default a message of nine clusters waits for 450 events, and a key has had 1,700.
        assert all(summary.seq - before[summary.key].seq >= 12 for summary in latest)
        assert_each_seq_once(trial.consumer.summaries())

        refused = flink_isca(*run, "--key", "a", check=False)
        assert "built with input.key = 'key'" in refused.stderr

        afresh = [*run, "--checkpoints", tmp_path / "afresh"]
        assert "--force" in flink_isca(*afresh, check=False).stderr
        flink_isca(*afresh, "--force")
        trial.verify(check_seq=list)
